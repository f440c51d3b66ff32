// Functions that the model defines for itself, as PyTorch's newer exporter writes them.

#include "doctor/rules.h"
#include "onnx/functions.h"

namespace kiln::doctor {

void find_local_functions(ReleaseChecker& checker) {
  const onnx::Model& model = checker.model.proto();
  if (model.functions.empty()) return;
  const bool is_refused = checker.is_before(first_with_functions);
  const auto& nodes = checker.model.nodes();
  const auto call = std::find_if(nodes.begin(), nodes.end(),
                                 [&](const Node* node) { return onnx::called_function(model, *node) != nullptr; });
  if (call == nodes.end()) return;
  Fault& fault =
      checker
          .report("local-function", is_refused ? Severity::error : Severity::note, *call,
                  fmt::format("the model defines its own functions, such as {}, which TensorRT takes from 9.0",
                              (*call)->op_type))
          .repaired_by("put each function's body in place of its calls",
                       [](Editor& editor) { editor.then(onnx::inline_functions); });
  if (is_refused)
    fault.tensorrt_logs(fmt::format("getPluginCreator could not find plugin {} version 1", (*call)->op_type));
}

}  // namespace kiln::doctor
