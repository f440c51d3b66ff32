// TensorRT before 9 narrows INT64 constants to INT32, and clamps those that do not fit.

#include "doctor/rules.h"
#include "edit/emit.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

constexpr int64_t largest_int32 = emit::to_the_end;

bool is_bound_of(const Node& node, const std::string& name, const Extremes& extremes) {
  if (is(&node, "Slice Clip NonMaxSuppression")) return node.inputs[0] != name;
  if (is(&node, "Loop")) return node.inputs[0] == name && std::count(node.inputs.begin(), node.inputs.end(), name) == 1;
  return is(&node, "Shape Size") || is(&node, extremes.least >= -largest_int32 ? "Min"
                                              : extremes.most <= largest_int32 ? "Max"
                                                                               : "");
}

/// Whether the values serve only as bounds, where anything beyond INT32 means "no bound".
bool only_bounds(const ModelIndex& model, const std::string& start, const Extremes& extremes) {
  std::set<std::string> seen;
  for (Names pending = {start}; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (model.is_output(name)) return false;
    if (!seen.insert(name).second) continue;
    for (const Node* reader : model.readers(name)) {
      const bool is_data = reader->inputs[0] == name;
      if (is_bound_of(*reader, name, extremes)) continue;
      const bool stays_wide = is(reader, "Cast") && model.type(reader->outputs[0]) == DataType::int64;
      if (!stays_wide && !is(reader, "Concat") && !(moves_values(reader) && is_data)) return false;
      pending.insert(pending.end(), reader->outputs.begin(), reader->outputs.end());
    }
  }
  return true;
}

std::vector<int64_t> clamped(std::vector<int64_t> values) {
  for (int64_t& value : values) value = std::clamp(value, -largest_int32, largest_int32);
  return values;
}

void check_int64_constant(ReleaseChecker& checker, const std::string& name) {
  const ModelIndex& model = checker.model;
  const Tensor value = model.stored(name);
  if (!value || value.type() != DataType::int64 || model.readers(name).empty()) return;
  const Extremes extremes = extremes_of(value);
  if (extremes.least >= -largest_int32 - 1 && extremes.most <= largest_int32) return;
  const bool is_harmless = only_bounds(model, name, extremes);
  Fault& fault =
      checker
          .report(
              "clamped-int64", is_harmless ? Severity::note : Severity::error, model.readers(name)[0],
              fmt::format("the constant \"{}\" holds {:.4g}, which {} clamps to INT32; {}", name,
                          extremes.most > largest_int32 ? extremes.most : extremes.least, checker.tensorrt(),
                          is_harmless ? "it is only a bound, so the warning is harmless" : "that changes the result"))
          .tensorrt_logs("One or more weights outside the range of INT32 was clamped")
          .remedy("compute with smaller numbers in the model's code, or use TensorRT 10");
  if (!is_harmless) return;
  fault.repaired_by("make it fit INT32", [name, value](Editor& editor) {
    const std::string narrow = editor.constant(make_tensor(value.shape(), clamped(to_vector<int64_t>(value))), name);
    for (const Node* reader : editor.model().readers(name)) {
      Names& inputs = editor.edit(*reader).inputs;
      std::replace(inputs.begin(), inputs.end(), name, narrow);
    }
  });
}

}  // namespace

void find_clamped_int64(ReleaseChecker& checker) {
  if (!checker.is_before(first_with_int64)) return;
  for (const std::string& name : checker.model.constants()) check_int64_constant(checker, name);
  const onnx::Graph& graph = checker.model.graph();
  for (const std::vector<onnx::ValueInfo>& infos : {onnx::required_inputs(graph), graph.outputs}) {
    for (const onnx::ValueInfo& info : infos) {
      if (info.element_type != static_cast<int32_t>(DataType::int64)) continue;
      checker
          .report(
              "narrowed-int64", Severity::note, nullptr,
              fmt::format("\"{}\" is int64 in the file, and int32 in an engine of {}", info.name, checker.tensorrt()))
          .remedy("give it a buffer of 4-byte integers; from TensorRT 9, of 8-byte ones");
    }
  }
}

}  // namespace kiln::doctor
