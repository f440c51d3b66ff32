#include "doctor/decompose/decompositions.h"

namespace kiln::doctor {

const Decompositions& all_decompositions() {
  static const Decompositions all = [] {
    Decompositions merged = arithmetic_decompositions();
    merged.merge(layer_decompositions());
    merged.merge(indexing_decompositions());
    return merged;
  }();
  return all;
}

Decomposition decomposition_of(const Node& node) {
  const Decompositions& all = all_decompositions();
  const auto found = all.find(onnx::is_standard_domain(node.domain) ? node.op_type : node.domain + "." + node.op_type);
  return found == all.end() ? nullptr : found->second;
}

}  // namespace kiln::doctor
