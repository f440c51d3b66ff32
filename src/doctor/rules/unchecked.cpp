// What Kiln could not check. That is Kiln's limit, and never a fault of the file or of TensorRT.

#include "base/text.h"
#include "doctor/operators.h"
#include "doctor/rules.h"
#include "onnx/types.h"

namespace kiln::doctor {
namespace {

constexpr std::string_view check_elsewhere = "compare TensorRT's results with those of ONNX Runtime";

void note_lacking_types(ReleaseChecker& checker) {
  const ModelIndex& model = checker.model;
  std::set<std::string> types;
  for_each_graph(model.graph(), [&](const onnx::Graph& graph) {
    for (const std::string& name : own_names(graph)) {
      if (model.is_opaque(name) && onnx::is_lacking_type(model.type_code(name)))
        types.insert(onnx::type_name(model.type_code(name)));
    }
  });
  if (types.empty()) return;
  checker
      .report("not-checked", Severity::note, nullptr,
              fmt::format("Kiln cannot evaluate {}; operators, attributes and shapes were checked, but no values that "
                          "have such a type or come from one, such as scales",
                          joined({types.begin(), types.end()}, " and ")))
      .remedy(std::string(check_elsewhere));
}

}  // namespace

bool is_beyond_kiln(const ModelIndex& model, const ImportFault& fault) {
  // Import words its own limits in these ways, and a fault of the file in others.
  constexpr std::string_view phrases[] = {" supported", "past the limit"};
  const Node& node = model.graph().nodes.at(fault.node);
  const auto has_lacking_type = [&](const std::string& name) { return onnx::is_lacking_type(model.type_code(name)); };
  return fault.unknown_operator || std::ranges::any_of(node.inputs, has_lacking_type) ||
         std::ranges::any_of(node.outputs, has_lacking_type) ||
         std::ranges::any_of(phrases,
                             [&](std::string_view phrase) { return fault.message.find(phrase) != std::string::npos; });
}

void find_unchecked(ReleaseChecker& checker) {
  const ModelIndex& model = checker.model;
  if (checker.release && is_newer_than_rules(*checker.release)) {
    checker
        .report("not-checked", Severity::note, nullptr,
                fmt::format("{} is newer than the rules; those of {} were applied", checker.tensorrt(),
                            known_releases().back().name()))
        .remedy("its release notes may lift a limit that is reported here");
  }
  if (checker.release && model.opset() > newest_documented_opset) {
    checker
        .report("not-checked", Severity::note, nullptr,
                fmt::format("no release documents opset {}, so what it changed after {} was not checked", model.opset(),
                            newest_documented_opset))
        .remedy(fmt::format("export with opset {} or lower", newest_documented_opset));
  }
  note_lacking_types(checker);
  for (const ImportFault& fault : model.inference().faults) {
    const Node& node = model.graph().nodes.at(fault.node);
    if (node.outputs.empty() || !is_beyond_kiln(model, fault)) continue;
    checker
        .report(
            "not-checked", Severity::note, &node,
            fmt::format("Kiln cannot evaluate this {} ({}), so the shapes and values that follow it were not checked",
                        node.op_type, fault.message))
        .remedy(std::string(check_elsewhere));
  }
}

}  // namespace kiln::doctor
