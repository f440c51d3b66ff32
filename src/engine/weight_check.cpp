#include "engine/weight_check.h"

#include <algorithm>
#include <cmath>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/matmul.h"

namespace kiln {

void check_weights(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    // Other operators may well take a NaN to fill with, and a sum may take an infinity as a mask.
    const Op& op = node.op;
    const auto* elementwise = op.as<Elementwise>();
    const bool multiplies = op.as<Conv>() || op.as<ConvTranspose>() || op.as<Int8Conv>() || op.as<MatMul>();
    const bool is_arithmetic = elementwise != nullptr && elementwise->function.op >= ScalarOp::add &&
                               elementwise->function.op <= ScalarOp::div;
    if (!multiplies && !is_arithmetic && op.as<Gather>() == nullptr) continue;
    for (const ValueId id : node.inputs) {
      const Value& value = graph.value(id);
      if (!value.constant || value.type.type != DataType::float32) continue;
      const std::span<const float> weights = elements<float>(value.constant);
      const auto bad =
          std::ranges::find_if(weights, [&](float x) { return multiplies ? !std::isfinite(x) : std::isnan(x); });
      if (bad == weights.end()) continue;
      throw Error(fmt::format("node \"{}\": its weights{} hold {}", node.sources.empty() ? op.name() : node.sources[0],
                              value.names.empty() ? "" : " \"" + value.names[0] + "\"",
                              std::isnan(*bad) ? "NaN" : "an infinity"),
                  "training diverged, or an export to FP16 overflowed: export an earlier checkpoint, in FP32");
    }
  }
}

}  // namespace kiln
