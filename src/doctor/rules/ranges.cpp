// INT8 ranges that do not suit the model or the release.

#include "doctor/ranges.h"
#include "base/text.h"
#include "doctor/rules.h"

namespace kiln::doctor {
namespace {

/// TensorRT names the tensors that its parser makes up in this way.
bool is_made_up(const std::string& name) { return name.starts_with("(Unnamed Layer"); }

std::string a_few(Names names) {
  constexpr size_t shown = 3;
  const bool has_more = names.size() > shown;
  names.resize(std::min(names.size(), shown));
  return "\"" + joined(names, "\", \"") + (has_more ? "\", ..." : "\"");
}

void check_names(ReleaseChecker& checker, const Ranges& ranges) {
  Names unmatched, tensors;
  size_t matches = 0;
  for (const auto& [name, range] : ranges) {
    if (checker.model.has_tensor(name)) ++matches;
    if (!checker.model.has_tensor(name) && !is_made_up(name)) unmatched.push_back(name);
  }
  if (unmatched.empty() && matches > 0) return;
  for (const Node* node : checker.model.nodes()) {
    if (!is(node, "Constant") && !ranges.contains(node->outputs[0])) tensors.push_back(node->outputs[0]);
  }
  std::string message = fmt::format("{} of the ranges' names match a tensor, and {} do not ({})", matches,
                                    unmatched.size(), a_few(unmatched));
  if (!tensors.empty()) message += "; the model has " + a_few(tensors);
  checker.report("unmatched-ranges", matches == 0 ? Severity::error : Severity::warning, nullptr, message)
      .tensorrt_logs("Missing scale and zero-point for tensor")
      .remedy("make the ranges from this very file: exporting again, or simplifying, renames tensors");
}

void check_concats(ReleaseChecker& checker, const Ranges& ranges) {
  for (const Node* node : checker.model.nodes()) {
    if (!is(node, "Concat")) continue;
    std::set<float> values;
    for (const std::string& input : node->inputs) {
      if (ranges.contains(input)) values.insert(ranges.at(input));
    }
    if (values.size() < 2) continue;
    const bool can_abort = checker.is_before({8, 0});
    checker
        .report(
            "unequal-concat-scales", can_abort ? Severity::error : Severity::note, node,
            fmt::format("this Concat's inputs have ranges from {:.4g} to {:.4g}; {}", *values.begin(), *values.rbegin(),
                        can_abort ? checker.tensorrt() + " can abort on that"
                                  : "TensorRT 7 can abort on that, and later ones may have to copy them"))
        .remedy("give them all the widest range, as `kiln fix --ranges` does");
  }
}

bool is_silu(const ModelIndex& model, const Node& sigmoid) {
  const std::vector<const Node*>& readers = model.readers(sigmoid.outputs[0]);
  return std::any_of(readers.begin(), readers.end(), [&](const Node* reader) {
    return is(reader, "Mul") && std::count(reader->inputs.begin(), reader->inputs.end(), sigmoid.inputs[0]) > 0;
  });
}

void check_silu(ReleaseChecker& checker) {
  const std::optional<Ranges>& ranges = checker.options.ranges;
  for (const Node* node : checker.model.nodes()) {
    const Node* conv = is(node, "Sigmoid") ? checker.model.producer(node->inputs[0]) : nullptr;
    if (!is(conv, "Conv") || !is_silu(checker.model, *node)) continue;
    const bool has_range = ranges && ranges->contains(conv->inputs[0]);
    if (!has_range && !is(checker.model.producer(conv->inputs[0]), "DequantizeLinear")) continue;
    checker
        .report("int8-silu", has_range ? Severity::error : Severity::warning, conv,
                "TensorRT 8.4.0, a preview, can fail to build an INT8 convolution that SiLU follows")
        .tensorrt_logs("Could not find any implementation for node " + conv->label() + " + PWN(...)")
        .remedy("move to TensorRT 8.4.1 or later (JetPack 5.0.2), or build in FP16");
  }
}

}  // namespace

Ranges with_shared_concat_ranges(const onnx::Graph& graph, Ranges ranges) {
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (const Node& node : graph.nodes) {
      if (node.outputs.empty() ||
          !(is(&node, "Concat") || (is(&node, "MaxPool Resize Upsample") && moves_values(&node))))
        continue;
      Names members = is(&node, "Concat") ? Names(node.inputs) : Names{node.inputs[0]};
      const bool are_inputs_known =
          std::all_of(members.begin(), members.end(), [&](const auto& name) { return ranges.contains(name); });
      if (are_inputs_known) has_changed |= ranges.try_emplace(node.outputs[0], 0).second;
      members.push_back(node.outputs[0]);
      std::erase_if(members, [&](const std::string& name) { return !ranges.contains(name); });
      float widest = 0;
      for (const std::string& name : members) widest = std::max(widest, ranges[name]);
      for (const std::string& name : members) has_changed |= std::exchange(ranges[name], widest) < widest;
    }
  }
  return ranges;
}

void find_range_faults(ReleaseChecker& checker) {
  if (checker.release && checker.release->is_early_8_4()) check_silu(checker);
  if (!checker.options.ranges) return;
  check_names(checker, *checker.options.ranges);
  check_concats(checker, *checker.options.ranges);
  if (checker.release && !checker.is_before({11, 0})) {
    checker
        .report("ranges-need-qdq", Severity::error, nullptr,
                checker.tensorrt() + " takes no ranges or calibration caches, only Q/DQ nodes")
        .tensorrt_logs("Unknown option: --calib")
        .remedy("run `kiln fix --ranges`, which writes them into the model");
  }
}

}  // namespace kiln::doctor
