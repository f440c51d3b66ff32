// Outputs that nobody wants, such as a YOLO head's raw grids beside its decoded boxes.

#include "base/text.h"
#include "doctor/rules.h"

namespace kiln::doctor {
namespace {

onnx::ValueInfo output_info(const ModelIndex& model, const std::string& name) {
  for (const onnx::ValueInfo& output : model.graph().outputs) {
    if (output.name == name) return output;
  }
  const std::optional<DataType> type = model.type(name);
  if (!type) return {.name = name};
  const std::optional<Shape> shape = model.shape(name);
  if (!shape) return {.name = name, .element_type = static_cast<int32_t>(*type)};
  return onnx::make_value_info(name, *type, *shape);
}

void keep_chosen(ReleaseChecker& checker, const Names& present) {
  const ModelIndex& model = checker.model;
  const Names& chosen = checker.options.outputs;
  if (chosen == present) return;
  std::vector<onnx::ValueInfo> outputs;
  for (const std::string& name : chosen) {
    if (!model.has_tensor(name)) {
      throw Error(fmt::format("there is no tensor \"{}\"", name), "the outputs are " + joined(present, ", "));
    }
    if (std::count(chosen.begin(), chosen.end(), name) > 1) fail("the output \"{}\" is named twice", name);
    outputs.push_back(output_info(model, name));
  }
  checker.report("spare-output", Severity::note, nullptr, "the outputs are " + joined(present, ", "))
      .repaired_by("keep only " + joined(chosen, ", "), [outputs](Editor& editor) {
        for (const onnx::ValueInfo& output : outputs) editor.forget(output.name);
        editor.then([outputs](onnx::Model& model) { model.graph.outputs = outputs; });
      });
}

}  // namespace

void find_unchosen_outputs(ReleaseChecker& checker) {
  if (!checker.options.outputs.empty()) keep_chosen(checker, output_names(checker.model.graph()));
}

void find_spare_outputs(ReleaseChecker& checker) {
  if (!checker.options.outputs.empty()) return;
  Names raw, finished;
  for (const std::string& name : output_names(checker.model.graph())) {
    const std::vector<const Node*>& readers = checker.model.readers(name);
    const bool is_decoded_later =
        std::any_of(readers.begin(), readers.end(), [](const Node* one) { return is(one, "Sigmoid"); });
    (is_decoded_later ? raw : finished).push_back(name);
  }
  if (raw.empty() || finished.empty()) return;
  checker
      .report("spare-output", Severity::note, nullptr,
              fmt::format("the outputs {} are raw values that the model goes on to decode; a program that expects one "
                          "output may read the wrong one, and each costs a copy",
                          joined(raw, ", ")))
      .remedy(fmt::format("run `kiln fix --outputs {}`", joined(finished, ",")));
}

}  // namespace kiln::doctor
