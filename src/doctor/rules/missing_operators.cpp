// Operators that a release's parser lacks. It looks for a plugin of that name, and so blames a plugin.

#include "doctor/decompose/decompositions.h"
#include "doctor/rules.h"
#include "heads/append_nms.h"

namespace kiln::doctor {
namespace {

Decomposition decomposition_of(const Node& node) {
  static const Decompositions all = [] {
    Decompositions merged = arithmetic_decompositions();
    merged.merge(layer_decompositions());
    merged.merge(indexing_decompositions());
    return merged;
  }();
  const auto found = all.find(onnx::is_standard_domain(node.domain) ? node.op_type : node.domain + "." + node.op_type);
  return found == all.end() ? nullptr : found->second;
}

/// Plugins that come with TensorRT are named so.
bool is_stock_plugin(const Node& node) { return node.op_type.ends_with("_TRT"); }

std::string remedy_for(const Node& node, std::optional<Release> first) {
  if (is(&node, "DynamicQuantizeLinear ConvInteger MatMulInteger")) {
    return "give TensorRT the float model, or one that is quantized statically in the Q/DQ form";
  }
  const std::string cut = "cut the model ahead of this node with `kiln fix --outputs`";
  return first ? fmt::format("use TensorRT {} or later, or {}", first->name(), cut)
               : "load a plugin of that name, or " + cut;
}

void offer_repair(Fault& fault, const ModelIndex& model) {
  const Node* node = fault.node;
  if (const Tensor value = node->outputs.size() == 1 ? model.folded(node->outputs[0]) : Tensor()) {
    fault.repaired_by("fold it into a constant", [node, value](Editor& editor) {
      editor.replace(*node, {editor.constant(value, node->outputs[0])});
    });
  } else if (const Decomposition decomposition = decomposition_of(*node)) {
    fault.repaired_by("decompose it into operators that the release has",
                      [node, decomposition](Editor& editor) { editor.replace(*node, {decomposition(editor, *node)}); });
  }
}

}  // namespace

void find_missing_operators(ReleaseChecker& checker) {
  for (const Node* node : checker.model.nodes()) {
    // The parser goes by the operator's name, whatever its domain.
    const std::optional<Release> first = first_release_with(node->op_type);
    if (heads::plugin_form(*node) || (first && !checker.is_before(*first))) continue;
    if (is_slice_assignment(checker.model, *node)) continue;
    const bool is_known = is_known_operator(*node);
    if (is_stock_plugin(*node) || (!checker.release && !is_known)) {
      checker
          .report("plugin-needed", Severity::warning, node,
                  fmt::format("{} is no standard operator that Kiln knows, so what follows it is not checked in full; "
                              "TensorRT needs a plugin of that name",
                              node->op_type))
          .remedy("initialise TensorRT's plugins, or load your own, before parsing");
    } else if (checker.release) {
      const std::string when = first ? fmt::format(", which came with {}", first->name()) : "";
      Fault& fault = checker
                         .report("missing-operator", Severity::error, node,
                                 fmt::format("{} lacks the operator {}{}", checker.tensorrt(), node->op_type, when))
                         .tensorrt_logs(fmt::format("No importer registered for op: {0}. Attempting to import as "
                                                    "plugin. ... getPluginCreator could not find plugin {0} version 1",
                                                    node->op_type))
                         .remedy(remedy_for(*node, first));
      offer_repair(fault, checker.model);
    }
  }
}

}  // namespace kiln::doctor
