#include "doctor/batch/batches.h"

#include "edit/emit.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

/// The vector `list`, with `item` at `place`.
std::string with_item(Editor& editor, const std::string& list, int64_t length, int64_t place, const std::string& item) {
  Names parts;
  if (place > 0) parts.push_back(emit::slice(editor, list, 0, 0, place));
  parts.push_back(item);
  if (place + 1 < length) parts.push_back(emit::slice(editor, list, 0, place + 1, length));
  return emit::concat(editor, parts, 0);
}

/// Whether a batch that has `ahead` elements ahead of it lies within the axis.
bool holds_batch(const Shape& shape, size_t axis, int64_t ahead, int64_t batch) {
  const int64_t before = elements_before(shape, axis);
  return ahead % before == 0 && before * shape[axis] % (ahead * batch) == 0;
}

/// At a batch of 1, it may lie on the boundary of two axes. An axis of its own is best. Else it joins the later one, as
/// in [length, batch * heads, width], unless that is the last, which holds features.
std::optional<size_t> axis_after_reshape(const Shape& output, int64_t ahead, int64_t batch) {
  std::optional<size_t> found;
  for (size_t axis = 0; axis < output.size(); ++axis) {
    if (!holds_batch(output, axis, ahead, batch)) continue;
    if (output[axis] == batch) return axis;
    if (!found || axis + 1 < output.size()) found = axis;
  }
  return found;
}

Repair reshape_repair(const Batches& batches, const Node& node, bool is_asked_for) {
  const std::optional<size_t> axis = batches.batch_axis(node.inputs[0]);
  if (!axis || !batches.is_same(node.inputs[1])) return nullptr;
  const Shape &input = batches.shape(node.inputs[0]), &output = batches.shape(node.outputs[0]);
  const std::vector<int64_t> wanted = to_vector<int64_t>(batches.value(node.inputs[1]));
  const int64_t ahead = batches.elements_ahead(node.inputs[0]);
  const std::optional<size_t> place = axis_after_reshape(output, ahead, batches.usual_size);
  // A size of -1 takes the batch whether or not it should.
  if (const std::optional<size_t> arrival = batches.batch_axis(node.outputs[0])) {
    const bool passes_own_axis =
        place && output[*place] == batches.usual_size && output[*arrival] != batches.usual_size;
    const bool is_misplaced =
        is_asked_for && (passes_own_axis || !holds_batch(output, *arrival, ahead, batches.usual_size));
    if (arrival == place || (!is_misplaced && (*axis != 0 || wanted.at(0) != input[0]))) return nullptr;
  }
  return [=, &node](Editor& editor) {
    if (!place) fail("no axis of the result can hold the batch");
    const auto at = static_cast<int64_t>(*place);
    const bool can_copy = *place == *axis && output[at] == input[at] && int_of(node, "allowzero", 0) == 0;
    const bool can_infer = std::count(wanted.begin(), wanted.end(), -1) == 0;
    std::string shape;
    if ((can_copy || can_infer) && editor.model().stored(node.inputs[1])) {
      std::vector<int64_t> sizes = wanted;
      sizes[at] = can_copy ? 0 : -1;
      shape = editor.constant(make_tensor({std::ssize(sizes)}, sizes), node.inputs[1]);
    } else {
      const std::string held = emit::gather(editor, editor.add("Shape", {node.inputs[0]}),
                                            emit::ints(editor, {static_cast<int64_t>(*axis)}), 0);
      const std::string size = can_copy || can_infer
                                   ? emit::ints(editor, {can_copy ? 0 : -1})
                                   : editor.add("Div", {editor.add("Mul", {held, emit::ints(editor, {output[at]})}),
                                                        emit::ints(editor, {input[*axis]})});
      shape = with_item(editor, node.inputs[1], std::ssize(wanted), at, size);
    }
    editor.edit(node).inputs[1] = shape;
  };
}

Repair resize_repair(const Batches& batches, const Node& node) {
  const std::string sizes = node.inputs[3];
  if (batches.batch_axis(node.inputs[0]) != 0 || !batches.is_same(sizes)) return nullptr;
  const int64_t rank = std::ssize(batches.shape(node.inputs[0]));
  if (batches.value(sizes).count() != rank) return nullptr;
  return [=, &node](Editor& editor) {
    const std::string batch = emit::slice(editor, editor.add("Shape", {node.inputs[0]}), 0, 0, 1);
    editor.edit(node).inputs[3] = with_item(editor, sizes, rank, 0, batch);
  };
}

/// Where a tensor holds the usual batch: along `axis`, which is [outer, batch, the rest].
struct BatchPlace {
  std::string tensor;
  size_t axis = 0;
  int64_t size = 1, outer = 1, batch = 1;
};

/// Repeats the constant `name` along its `axis`, which meets that of `place`, for each picture of the batch.
std::string repeated_for_batch(Editor& editor, const BatchPlace& place, const std::string& name, size_t axis) {
  const auto& [batched, batch_axis, size, outer, batch] = place;
  if (size % (outer * batch) != 0) fail("the batch is spread over several axes of \"{}\"", batched);
  const Tensor whole = editor.model().known_value(name);
  Shape shape = whole.shape();
  const int64_t rows = elements_before(shape, axis) * outer, columns = whole.count() / (rows * batch);

  // As [rows, batch, columns], it must hold the same for each picture.
  Tensor part(whole.type(), {rows, 1, columns});
  const std::string_view bytes(whole.data<char>(), whole.bytes());
  const size_t length = columns * size_of(whole.type());
  for (int64_t run = 0; run < rows * batch; ++run) {
    const std::string_view first = bytes.substr(run / batch * batch * length, length);
    if (bytes.substr(run * length, length) != first) fail("\"{}\" differs from picture to picture", name);
    first.copy(part.data<char>() + run / batch * length, length);
  }
  const std::string held =
      emit::gather(editor, editor.add("Shape", {batched}), emit::ints(editor, {static_cast<int64_t>(batch_axis)}), 0);
  const std::string pictures = size == batch ? held : editor.add("Div", {held, emit::ints(editor, {size / batch})});
  const std::string one = emit::ints(editor, {1});
  shape[axis] = -1;
  return emit::reshape(
      editor, editor.add("Expand", {editor.constant(part, name), emit::concat(editor, {one, pictures, one}, 0)}),
      shape);
}

/// For a node that fails at the larger batch, because a constant was made for the usual one.
Repair operand_repair(const Batches& batches, const Node& node) {
  const auto batched =
      std::ranges::find_if(node.inputs, [&](const auto& name) { return batches.batch_axis(name).has_value(); });
  if (batched == node.inputs.end() || batches.larger.find(node.outputs[0]) != nullptr) return nullptr;
  const Shape& shape = batches.shape(*batched);
  const size_t from_end = shape.size() - batches.batch_axis(*batched).value();
  const bool broadcasts = !is(&node, "Concat GatherElements GridSample ScatterElements");
  if (is(&node, "MatMul") && from_end <= 2) return nullptr;
  std::map<size_t, size_t> baked;  // by input, its axis that meets the batch
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const std::string& name = node.inputs[input];
    if (batches.larger.find(name) == nullptr) return nullptr;
    if (!batches.is_same(name) || batches.shape(name).size() < from_end || (is(&node, "Gemm") && input < 2)) continue;
    const size_t axis = batches.shape(name).size() - from_end;
    const int64_t size = batches.shape(name)[axis];
    if (size == shape[shape.size() - from_end] && (size > 1 || !broadcasts) && batches.value(name).count() > 0)
      baked[input] = axis;
  }
  if (baked.empty()) return nullptr;
  const size_t along = shape.size() - from_end;
  const BatchPlace place{*batched, along, shape[along], batches.outer_size(*batched), batches.usual_size};
  return [&node, baked, place](Editor& editor) {
    Names inputs = node.inputs;
    for (const auto& [input, axis] : baked) inputs[input] = repeated_for_batch(editor, place, inputs[input], axis);
    editor.edit(node).inputs = inputs;
  };
}

/// For a Reshape whose shape follows the batch, and whose data is a constant for one picture.
Repair constant_data_repair(const Batches& batches, const Node& node) {
  const KnownTensor *usual = batches.usual.find(node.inputs[1]), *larger = batches.larger.find(node.inputs[1]);
  if (usual == nullptr || larger == nullptr || !usual->constant || !larger->constant || usual->type != larger->type ||
      differing_elements(usual->constant, larger->constant) != 1 || batches.larger.find(node.outputs[0]) != nullptr) {
    return nullptr;
  }
  const Shape before = to_vector<int64_t>(usual->constant), after = to_vector<int64_t>(larger->constant);
  const int64_t axis = std::ranges::mismatch(before, after).in1 - before.begin();
  if (before[axis] != 1 || after[axis] != batches.larger_size) return nullptr;
  return [&node, axis, shape = batches.shape(node.outputs[0])](Editor& editor) {
    const std::string one_picture = editor.constant(editor.model().known_value(node.inputs[0]).reshaped(shape));
    const std::string batch = emit::slice(editor, node.inputs[1], 0, axis, axis + 1);
    const std::string sizes = with_item(editor, emit::ints(editor, shape), std::ssize(shape), axis, batch);
    editor.replace(node, {editor.add("Expand", {one_picture, sizes})});
  };
}

Repair expand_repair(const Batches& batches, const Node& node) {
  if (batches.batch_axis(node.inputs[0]) != 0 || !batches.is_same(node.inputs[1])) return nullptr;
  const int64_t rank = batches.value(node.inputs[1]).count();
  if (batches.larger.find(node.outputs[0]) != nullptr || rank != std::ssize(batches.shape(node.inputs[0])))
    return nullptr;
  return [=, &node](Editor& editor) {
    editor.edit(node).inputs[1] = with_item(editor, node.inputs[1], rank, 0, emit::ints(editor, {1}));
  };
}

}  // namespace

Repair batch_repair(const Batches& batches, const Node& node, bool is_asked_for) {
  if (node.inputs.empty() || batches.usual.find(node.outputs[0]) == nullptr) return nullptr;
  if (is(&node, "Reshape") && batches.is_same(node.inputs[0])) return constant_data_repair(batches, node);
  if (is(&node, "Reshape")) return reshape_repair(batches, node, is_asked_for);
  if (is(&node, "Resize")) return resize_repair(batches, node);
  if (is(&node, "Expand")) return expand_repair(batches, node);
  const bool has_operands = is(&node,
                               "Add Concat Div Equal GatherElements Gemm Greater GridSample Less MatMul Max Min Mul "
                               "Pow ScatterElements Sub Where");
  if (!has_operands) return nullptr;
  const Repair alignment = is_asked_for && !is(&node, "Gemm") ? alignment_repair(batches, node) : nullptr;
  return alignment ? alignment : operand_repair(batches, node);
}

}  // namespace kiln::doctor
