#include "quant/range_table.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "base/text.h"
#include "ops/linear_input.h"

namespace kiln {
namespace {

std::string a_few(std::vector<std::string> names) {
  constexpr size_t shown = 4;
  const bool more = names.size() > shown;
  names.resize(std::min(names.size(), shown));
  return fmt::format("\"{}\"{}", joined(names, "\", \""), more ? ", ..." : "");
}

std::vector<std::string> tensor_names(const onnx::Graph& graph) {
  std::vector<std::string> names;
  for (const onnx::ValueInfo& input : onnx::required_inputs(graph)) names.push_back(input.name);
  for (const onnx::Node& node : graph.nodes) {
    if (node.op_type != "Constant") names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  }
  return names;
}

}  // namespace

const TensorRange* find_range(const RangeTable& table, const Value& value) {
  for (const std::string& name : value.names) {
    if (is_linear_input_name(name)) continue;
    if (const auto found = table.find(name); found != table.end()) return &found->second;
  }
  return nullptr;
}

const TensorRange* find_linear_range(const RangeTable& table, const Value& value) {
  for (const std::string& name : value.names) {
    if (is_linear_input_name(name) && table.contains(name)) return &table.at(name);
  }
  return nullptr;
}

void report_matches(const Ranges& ranges, const onnx::Graph& graph) {
  const std::vector<std::string> tensors = tensor_names(graph);
  const std::set<std::string_view> known(tensors.begin(), tensors.end());
  std::vector<std::string> strangers;
  for (const auto& [name, range] : ranges) {
    if (!known.contains(name)) strangers.push_back(name);
  }
  if (strangers.size() == ranges.size()) {
    throw Error(fmt::format("none of the {} names in the ranges matches a tensor of the model: the ranges have {}, and "
                            "the model has {}",
                            ranges.size(), a_few(strangers), a_few(tensors)),
                "use ranges that were made for this very export, or --calibrate with sample pictures");
  }
  log_note("{} of the {} names in the ranges match tensors of the model", ranges.size() - strangers.size(),
           ranges.size());
}

}  // namespace kiln
