// Operators that a release's parser lacks. It looks for a plugin of that name, and so blames a plugin.

#include "doctor/decompose/decompositions.h"
#include "doctor/forms/repairs.h"
#include "doctor/operators.h"
#include "heads/append_nms.h"

namespace kiln::doctor {
namespace {

constexpr std::string_view cut_the_model = "cut the model ahead of this node with `kiln fix --outputs`";

std::string plugin_not_found(const Node& node) {
  return fmt::format("getPluginCreator could not find plugin {} version 1", node.op_type);
}

void check_stock_plugin(ReleaseChecker& checker, const Node& node, Releases releases) {
  if (checker.release && !checker.is_within(releases)) {
    checker
        .report("missing-plugin", Severity::error, &node,
                fmt::format("{} has no plugin {}; the releases with it are: {}", checker.tensorrt(), node.op_type,
                            releases.text()))
        .tensorrt_logs(plugin_not_found(node))
        .remedy(fmt::format("build the plugin from NVIDIA's sources and load it, or {}", cut_the_model));
  } else {
    checker
        .report("stock-plugin", Severity::note, &node,
                fmt::format("{} is a plugin that comes with TensorRT; Kiln cannot evaluate it, so what follows it is "
                            "not checked in full",
                            node.op_type))
        .remedy("call initLibNvInferPlugins before parsing the model, and before loading its engine");
  }
}

void report_missing(ReleaseChecker& checker, const Node& node, std::optional<Releases> releases) {
  const std::string when = releases ? fmt::format(", which came with {}", releases->first.name()) : "";
  std::string remedy = releases ? with_later_release(cut_the_model, before(releases->first))
                                : fmt::format("load a plugin of that name, or {}", cut_the_model);
  if (is(&node, "DynamicQuantizeLinear ConvInteger MatMulInteger"))
    remedy = "give TensorRT the float model, or one that is quantized statically in the Q/DQ form";
  Fault& fault =
      checker
          .report("missing-operator", Severity::error, &node,
                  fmt::format("{} lacks the operator {}{}", checker.tensorrt(), node.op_type, when))
          .tensorrt_logs(fmt::format("No importer registered for op: {}. Attempting to import as plugin. ... {}",
                                     node.op_type, plugin_not_found(node)))
          .remedy(remedy);
  offer_repair(fault, checker.model, decomposition_of(node) != nullptr ? decomposing() : NodeRepair());
}

}  // namespace

void find_missing_operators(ReleaseChecker& checker) {
  for (const Node* node : checker.model.nodes()) {
    // The parser goes by the operator's name, whatever its domain.
    const std::optional<Releases> releases = find_releases(parser_operators(), node->op_type);
    if (releases && !checker.is_before(releases->first)) continue;
    // Other rules deal with these.
    if (heads::plugin_form(*node) || is(node, "If") || is_sequence_operator(node->op_type) ||
        is_slice_assignment(checker.model, *node))
      continue;
    const bool is_known =
        releases || is_never_parsed(node->op_type) || (is_known_operator(*node) && !is_plugin_operator(*node));
    if (const std::optional<Releases> stock = releases ? std::nullopt : find_releases(stock_plugins(), node->op_type)) {
      check_stock_plugin(checker, *node, *stock);
    } else if (!is_known && (!checker.release || node->op_type.ends_with("_TRT"))) {
      checker
          .report(
              "plugin-needed", Severity::warning, node,
              fmt::format("{} is neither a standard operator nor a stock plugin, so what follows it is not checked in "
                          "full; TensorRT needs a plugin of that name",
                          node->op_type))
          .remedy("load your plugin before parsing");
    } else if (checker.release) {
      report_missing(checker, *node, releases);
    }
  }
}

}  // namespace kiln::doctor
