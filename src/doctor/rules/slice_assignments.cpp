// PyTorch exports `x[..., a:b] = y` as a ScatterND that lists every position.

#include "doctor/rules.h"
#include "edit/emit.h"
#include "ops/slice_assignment.h"

namespace kiln::doctor {
namespace {

/// What a ScatterND assigns to, at one set of input shapes.
struct Assignment {
  Shape shape;
  Slice part;

  int64_t end(size_t axis) const { return part.starts[axis] + (part.sizes[axis] - 1) * part.steps[axis] + 1; }
};

/// The part of one axis that is assigned to, in a form that holds at every input shape. Negative places count from the
/// end.
struct Cut {
  int64_t axis = 0;
  int64_t start = 0, end = emit::to_the_end, step = 1;
};

/// One for each set of input shapes; none if any shows something other than a slice.
std::vector<Assignment> assignments_of(const ModelIndex& model, const Node& node) {
  if (!is(&node, "ScatterND") || string_of(node, "reduction", "none") != "none") return {};
  std::vector<Assignment> found;
  for (const ShapeInference& inference : model.inferences()) {
    const KnownTensor *data = inference.find(node.inputs[0]), *indices = inference.find(node.inputs[1]);
    if (data == nullptr || indices == nullptr || !indices->constant || inference.find(node.outputs[0]) == nullptr)
      return {};
    const std::optional<Slice> part = assigned_slice(indices->constant, data->type.shape);
    if (!part || (!found.empty() && found[0].shape.size() != data->type.shape.size())) return {};
    found.push_back({data->type.shape, *part});
  }
  return found;
}

std::vector<Cut> cuts_of(const Assignment& first, const Assignment& last) {
  std::vector<Cut> cuts;
  for (size_t axis = 0; axis < first.shape.size(); ++axis) {
    const int64_t size = first.shape[axis], later_size = last.shape[axis];
    if (first.part.sizes[axis] == size && last.part.sizes[axis] == later_size) continue;
    const auto lasting = [&](int64_t place, int64_t later_place) {
      if (place == size && later_place == later_size) return emit::to_the_end;
      if (place == later_place) return place;
      if (place - size == later_place - later_size) return place - size;
      fail("the slice moves with the size of axis {}", axis);
    };
    const Cut cut{static_cast<int64_t>(axis), lasting(first.part.starts[axis], last.part.starts[axis]),
                  lasting(first.end(axis), last.end(axis)), first.part.steps[axis]};
    if (cut.step != last.part.steps[axis] || (cut.step > 1 && size != later_size))
      fail("the slice takes steps along a dynamic axis");
    cuts.push_back(cut);
  }
  return cuts;
}

/// `x` with `middle` in the place of `cut`.
std::string splice(Editor& editor, const std::string& x, const Cut& cut, const Assignment& seen,
                   const std::string& middle) {
  if (cut.step > 1) {
    const int64_t size = seen.shape[cut.axis];
    std::vector<int64_t> sources;
    for (int64_t place = 0; place < size; ++place) sources.push_back(place);
    for (int64_t item = 0; item < seen.part.sizes[cut.axis]; ++item) sources[cut.start + item * cut.step] = size + item;
    return emit::gather(editor, emit::concat(editor, {x, middle}, cut.axis), emit::ints(editor, sources), cut.axis);
  }
  Names parts;
  if (cut.start != 0) parts.push_back(emit::slice(editor, x, cut.axis, 0, cut.start));
  parts.push_back(middle);
  if (cut.end != emit::to_the_end) parts.push_back(emit::slice(editor, x, cut.axis, cut.end, emit::to_the_end));
  return emit::concat(editor, parts, cut.axis);
}

void replace_scatter(Editor& editor, const Node& node, const std::vector<Assignment>& seen) {
  const ModelIndex& model = editor.model();
  const std::vector<Cut> cuts = cuts_of(seen.front(), seen.back());
  Names nested = {node.inputs[0]};
  for (const Cut& cut : cuts)
    nested.push_back(emit::slice(editor, nested.back(), cut.axis, cut.start, cut.end, cut.step));

  const auto has_slice_shape = [&](const std::string& name) {
    for (size_t inference = 0; inference < seen.size(); ++inference) {
      const KnownTensor* known = model.inferences()[inference].find(name);
      if (known == nullptr || known->type.shape != seen[inference].part.sizes) return false;
    }
    return true;
  };
  // The exporter's own Reshape and Expand of the updates would keep the computation of the indices alive.
  std::string result = node.inputs[2];
  if (const Node* maker = model.producer(result); is(maker, "Reshape")) result = maker->inputs[0];
  if (const Node* maker = model.producer(result); is(maker, "Expand") && has_slice_shape(maker->inputs[0]))
    result = maker->inputs[0];
  if (!has_slice_shape(result)) result = editor.add("Reshape", {result, editor.add("Shape", {nested.back()})});
  for (size_t depth = cuts.size(); depth-- > 0;)
    result = splice(editor, nested[depth], cuts[depth], seen.front(), result);
  editor.replace(node, {result});
}

}  // namespace

bool is_slice_assignment(const ModelIndex& model, const Node& node) { return !assignments_of(model, node).empty(); }

void find_slice_assignments(ReleaseChecker& checker) {
  for (const Node* node : checker.model.nodes()) {
    const std::vector<Assignment> seen = assignments_of(checker.model, *node);
    if (seen.empty()) continue;
    const bool is_lacking = checker.is_before({8, 0}), is_plugin = checker.is_before({8, 2});
    const std::string trouble = is_lacking  ? checker.tensorrt() + " lacks the operator"
                                : is_plugin ? "TensorRT 8.0 runs it as a plugin, which every program must initialise"
                                            : "it lists every position that it writes, and TensorRT 7 lacks it";
    Fault& fault = checker
                       .report("slice-assignment",
                               is_lacking  ? Severity::error
                               : is_plugin ? Severity::warning
                                           : Severity::note,
                               node, "this ScatterND is an assignment to a slice; " + trouble)
                       .remedy("build the result with torch.cat in the model's code (YOLOv5: inplace=False)")
                       .repaired_by("replace it with Slice and Concat",
                                    [node, seen](Editor& editor) { replace_scatter(editor, *node, seen); });
    if (is_plugin) fault.tensorrt_logs("getPluginCreator could not find plugin ScatterND version 1");
  }
}

}  // namespace kiln::doctor
