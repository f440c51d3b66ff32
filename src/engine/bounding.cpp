#include "engine/bounding.h"

#include <algorithm>

namespace kiln {
namespace {

struct PaddingBudget {
  int64_t flops, bytes;
};

/// Stages would cost a GPU its kernels. A CPU loses little by them, so it spends on padding only a millisecond, or a
/// few percent of what comes before.
PaddingBudget budget_after(const Graph& graph, const Device& device) {
  if (device.cuda) return {int64_t{1} << 42, int64_t{1} << 33};
  constexpr int64_t least_flops = 1 << 26, least_bytes = 1 << 22, flops_share = 20, flops_for_a_byte = 500;
  int64_t flops = 0;
  for (const Node& node : graph.nodes()) flops += node.op.flops(graph.types(node.inputs));
  return {std::max(least_flops, flops / flops_share), std::max(least_bytes, flops / flops_for_a_byte)};
}

}  // namespace

std::string bound_shapes(Imported& imported, const onnx::Model& model, const ImportOptions& options,
                         const Device& device, bool keeps_stages) {
  BoundedImport bounded;
  try {
    bounded = import_bounded(model, options);
  } catch (const Error& error) {
    return fmt::format("its shapes have no bounds: {}", error.what());
  }
  const PaddingBudget budget = budget_after(imported.graph, device);
  const bool is_wasteful = bounded.padded_flops > budget.flops || bounded.padded_bytes > budget.bytes;
  if (!is_wasteful && !keeps_stages) {
    imported = std::move(bounded.imported);
    return "";
  }
  for (size_t i = 0; i < imported.outputs.size(); ++i) {
    const bool is_deferred = imported.outputs[i].deferred;
    imported.outputs[i] = bounded.imported.outputs[i];
    imported.outputs[i].deferred = is_deferred;
  }
  if (!is_wasteful) return "the engine was built to run in stages";
  return fmt::format("at their bounds, its tensors would take {} MB and {:.3g} GFLOP", bounded.padded_bytes >> 20,
                     static_cast<double>(bounded.padded_flops) / 1e9);
}

}  // namespace kiln
