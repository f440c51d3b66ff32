#include "ops/import/table.h"

#include <map>

#include "ops/plugin_registry.h"

namespace kiln::importing {

std::vector<OperatorFamily> operator_families() {
  return {convolution_operators(),   pooling_operators(),   sampling_operators(), elementwise_operators(),
          normalization_operators(), reduction_operators(), matrix_operators(),   recurrent_operators(),
          movement_operators(),      indexing_operators(),  constant_operators(), quantized_operators(),
          suppression_operators(),   plugin_operators(),    control_operators(),  sequence_operators()};
}

const Operator* find_operator(const onnx::Node& node) {
  static const auto by_name = [] {
    std::multimap<std::string_view, const Operator*> entries;
    for (const OperatorFamily& family : operator_families()) {
      for (const Operator& entry : family.operators) entries.emplace(entry.name, &entry);
    }
    return entries;
  }();
  const Domain domain = onnx::is_standard_domain(node.domain) ? Domain::standard
                        : node.domain == "com.microsoft"      ? Domain::onnx_runtime
                                                              : Domain::plugin;
  const Operator* built_in = nullptr;
  for (auto [at, end] = by_name.equal_range(node.op_type); at != end; ++at) {
    if (at->second->domain == Domain::plugin) {
      built_in = at->second;
    } else if (at->second->domain == domain) {
      return at->second;
    }
  }
  return find_custom_operator(node.domain, node.op_type) != nullptr ? &custom_operator_entry() : built_in;
}

}  // namespace kiln::importing
