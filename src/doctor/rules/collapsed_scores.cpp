// One quantizer for boxes and scores together: a step that suits pixels rounds every score away.

#include "doctor/rules.h"
#include "edit/quantizers.h"

namespace kiln::doctor {
namespace {

/// Coarser steps leave too few levels between 0 and 1 to rank boxes.
constexpr double coarsest_step = 1.0 / 16;

bool passes_values(const Node* node) {
  return moves_values(node) || is(node, "Concat QuantizeLinear DequantizeLinear");
}

/// The tensors from which values pass unchanged into `start`.
std::set<std::string> sources_of(const ModelIndex& model, Names start) {
  std::set<std::string> sources;
  while (!start.empty()) {
    const std::string name = std::move(start.back());
    start.pop_back();
    const Node* node = model.producer(name);
    if (!sources.insert(name).second || !passes_values(node)) continue;
    for (size_t input = 0; input < (is(node, "Concat") ? node->inputs.size() : 1); ++input)
      start.push_back(node->inputs[input]);
  }
  return sources;
}

}  // namespace

void find_collapsed_scores(ReleaseChecker& checker) {
  const ModelIndex& model = checker.model;
  const std::set<std::string> shown = sources_of(model, output_names(model.graph()));
  for (const Quantizer& quantizer : quantizers_of(model)) {
    const Node* node = quantizer.quantize;
    if (node == nullptr || !shown.contains(node->outputs[0])) continue;
    const Tensor scale = model.folded(node->inputs[1]);
    if (scale.count() != 1 || !(to_vector<double>(scale)[0] > coarsest_step)) continue;
    const std::set<std::string> sources = sources_of(model, {node->inputs[0]});
    const auto scores = std::find_if(sources.begin(), sources.end(), [&](const std::string& name) {
      return is(model.producer(name), "Sigmoid Softmax");
    });
    if (scores == sources.end()) continue;
    checker
        .report("collapsed-scores", Severity::warning, node,
                fmt::format("the scores \"{}\", which lie between 0 and 1, share the boxes' quantization step of "
                            "{:.3g} and are rounded away",
                            *scores, to_vector<double>(scale)[0]))
        .remedy("quantize again, and leave out the head's last Concat and what follows it")
        .repaired_by("leave the output in floating point",
                     [quantizer](Editor& editor) { remove_quantizer(editor, quantizer); });
  }
}

}  // namespace kiln::doctor
