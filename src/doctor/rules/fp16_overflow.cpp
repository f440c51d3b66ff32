// Values that FP16 cannot hold.

#include "doctor/bounds.h"
#include "doctor/rules.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

constexpr double largest_half = 65504;
constexpr std::string_view keep_in_fp32 =
    "keep this node in FP32 (trtexec: --precisionConstraints=obey --layerPrecisions), or scale the values down";

/// The first reader that computes with the constant. As a bound or a mask, infinity serves as well as a large number.
const Node* computing_reader(const ModelIndex& model, const std::string& name) {
  for (const Node* reader : model.readers(name)) {
    if (!is(reader, "Clip Min Max Where Less Greater LessOrEqual GreaterOrEqual Equal Pad Cast QuantizeLinear"))
      return reader;
  }
  return nullptr;
}

void check_constant(ReleaseChecker& checker, const std::string& name) {
  const Tensor value = checker.model.stored(name);
  const Node* reader = value && is_float(value.type()) ? computing_reader(checker.model, name) : nullptr;
  if (reader == nullptr) return;
  const Extremes extremes = extremes_of(value);
  if (!extremes.all_finite && is(reader, "Conv ConvTranspose Gemm MatMul BatchNormalization")) {
    checker
        .report("non-finite-weights", Severity::error, reader,
                fmt::format("the weights \"{}\" hold NaN or infinity", name))
        .remedy(
            "export a checkpoint from before training diverged; if they overflowed in a conversion to FP16, export in "
            "FP32");
  } else if (extremes.magnitude() > largest_half && value.type() != DataType::bfloat16) {
    checker
        .report("fp16-overflow", Severity::warning, reader,
                fmt::format("the constant \"{}\" holds a magnitude of {:.6g}, and FP16 ends at 65504", name,
                            extremes.magnitude()))
        .tensorrt_logs("Detected finite FP32 values which would overflow in FP16")
        .remedy(std::string(keep_in_fp32));
  }
}

}  // namespace

void find_fp16_overflow(ReleaseChecker& checker) {
  const ModelIndex& model = checker.model;
  for (const std::string& name : model.constants()) check_constant(checker, name);
  const Bounds bounds(model);
  const auto overflows = [&](const std::string& name) {
    return bounds.of(name).value_or(Interval()).magnitude() > largest_half;
  };
  for (const Node* node : model.nodes()) {
    if (!is(node, "Mul Cast") || !is_float(model.type(node->outputs[0]).value_or(DataType::int64))) continue;
    if (model.type(node->outputs[0]) == DataType::bfloat16) continue;
    // Bounds on a product of two variables are too loose to warn of.
    if (is(node, "Mul") && !model.stored(node->inputs[0]) && !model.stored(node->inputs[1])) continue;
    if (is(node, "Cast") && is_float(model.type(node->inputs[0]).value_or(DataType::float32))) continue;
    if (model.folded(node->outputs[0]) || !overflows(node->outputs[0])) continue;
    if (is(node, "Mul") && std::any_of(node->inputs.begin(), node->inputs.end(), overflows)) continue;
    checker
        .report("fp16-overflow", Severity::warning, node,
                fmt::format("its result can reach {:.6g}, and FP16 ends at 65504",
                            bounds.of(node->outputs[0])->magnitude()))
        .remedy(std::string(keep_in_fp32));
  }
}

}  // namespace kiln::doctor
