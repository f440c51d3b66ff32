// One quantizer for boxes and scores together: a step that suits pixels rounds every score away.

#include "doctor/fault.h"
#include "doctor/quantizers.h"

namespace kiln::doctor {
namespace {

/// Coarser steps leave too few levels between 0 and 1 to rank boxes.
constexpr double coarsest_step = 1.0 / 16;

bool passes_values(const Node* node) {
  return moves_values(node) || is(node, "Concat QuantizeLinear DequantizeLinear");
}

/// The tensors from which values pass unchanged into `start`.
std::set<std::string> sources_of(const Patient& patient, Names start) {
  std::set<std::string> sources;
  while (!start.empty()) {
    const std::string name = std::move(start.back());
    start.pop_back();
    const Node* node = patient.producer(name);
    if (!sources.insert(name).second || !passes_values(node)) continue;
    for (size_t input = 0; input < (is(node, "Concat") ? node->inputs.size() : 1); ++input)
      start.push_back(node->inputs[input]);
  }
  return sources;
}

}  // namespace

void find_collapsed_scores(Exam& exam) {
  const Patient& patient = exam.patient;
  const std::set<std::string> shown = sources_of(patient, output_names(patient.model().graph));
  for (const Quantizer& quantizer : quantizers_of(patient)) {
    const Node* node = quantizer.quantize;
    if (node == nullptr || !shown.contains(node->outputs[0])) continue;
    const Tensor scale = patient.fixed(node->inputs[1]);
    if (scale.count() != 1 || !(to_vector<double>(scale)[0] > coarsest_step)) continue;
    const std::set<std::string> sources = sources_of(patient, {node->inputs[0]});
    const auto scores = std::find_if(sources.begin(), sources.end(), [&](const std::string& name) {
      return is(patient.producer(name), "Sigmoid Softmax");
    });
    if (scores == sources.end()) continue;
    exam.report("collapsed-scores", Severity::warning, node,
                fmt::format("the scores \"{}\", which lie between 0 and 1, share the boxes' quantization step of "
                            "{:.3g} and are rounded away",
                            *scores, to_vector<double>(scale)[0]))
        .remedy("quantize again, and leave out the head's last Concat and what follows it")
        .repaired_by("leave the output in floating point",
                     [quantizer](Editor& editor) { remove_quantizer(editor, quantizer); });
  }
}

}  // namespace kiln::doctor
