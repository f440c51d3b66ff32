// At a batch of 1, moving the batch among a tensor's axes changes nothing, so optimisers drop the Transpose nodes that
// did it. Operands then meet with the batch in different places, and those nodes have to come back.

#include "doctor/batch/batches.h"
#include "edit/emit.h"

namespace kiln::doctor {
namespace {

/// An operand that holds the batch, with axes of size 1 put ahead until it has the rank of the others.
struct Batched {
  size_t input = 0;
  Shape shape;
  size_t axis = 0;
  int64_t outer = 1;  ///< the part of that axis which lies ahead of the batch

  int64_t elements_ahead() const { return elements_before(shape, axis) * outer; }
  bool has_place_of(const Batched& other) const { return axis == other.axis && outer == other.outer; }
};

std::vector<Batched> batched_operands(const Batches& batches, const Node& node) {
  std::vector<Batched> operands;
  size_t rank = 0;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const std::string& name = node.inputs[input];
    const std::optional<size_t> axis = batches.batch_axis(name);
    if (!axis) continue;
    operands.push_back({input, batches.shape(name), *axis, batches.outer_size(name)});
    rank = std::max(rank, batches.shape(name).size());
  }
  for (Batched& operand : operands) {
    operand.axis += rank - operand.shape.size();
    operand.shape.insert(operand.shape.begin(), rank - operand.shape.size(), 1);
  }
  return operands;
}

/// `x`, which is `from`, with its batch in the place that `to` has it.
std::string moved(Editor& editor, std::string x, const Batched& from, const Batched& to) {
  const int64_t source = from.elements_ahead(), target = elements_before(from.shape, to.axis) * to.outer;
  const int64_t near = std::min(source, target), far = std::max(source, target), count = element_count(from.shape);
  if (far % near != 0 || count % far != 0) fail("the batch of \"{}\" cannot be moved", x);
  const std::string pictures =
      editor.add("Div", {emit::reshape(editor, editor.add("Size", {x}), {1}), emit::ints(editor, {count})});
  const auto size = [&](int64_t value) { return emit::ints(editor, {value}); };
  if (near != far) {
    // As [near, batch, between, rest], or with the middle two swapped.
    Names sizes = {size(near), pictures, size(far / near), size(count / far)};
    if (source > target) std::swap(sizes[1], sizes[2]);
    x = emit::transpose(editor, editor.add("Reshape", {x, emit::concat(editor, sizes, 0)}), {0, 2, 1, 3});
  }
  Names sizes;
  for (const int64_t each : from.shape) sizes.push_back(size(each));
  sizes[to.axis] = editor.add("Mul", {pictures, sizes[to.axis]});
  return editor.add("Reshape", {x, emit::concat(editor, sizes, 0)});
}

bool has_only_dynamic_batch(const onnx::Graph& graph) {
  return std::ranges::all_of(onnx::required_inputs(graph), [](const onnx::ValueInfo& input) {
    const Shape shape = onnx::declared_shape(input).value_or(Shape());
    return shape.empty() || std::find(shape.begin() + 1, shape.end(), -1) == shape.end();
  });
}

}  // namespace

Repair alignment_repair(const Batches& batches, const Node& node) {
  const std::vector<Batched> operands = batched_operands(batches, node);
  if (batches.usual_size != 1 || operands.size() < 2) return nullptr;
  // A matrix product would mix the pictures along its last two axes.
  const auto usable_axes = std::ssize(operands[0].shape) - (is(&node, "MatMul") ? 2 : 0);
  const auto suits_all = [&](const Batched& place) {
    const auto has_its_size = [&](const Batched& operand) {
      return operand.shape[place.axis] == place.shape[place.axis];
    };
    return static_cast<int64_t>(place.axis) < usable_axes && std::ranges::all_of(operands, has_its_size);
  };
  // The earliest place that an operand has, or else the very front.
  std::vector<Batched> places = operands;
  std::ranges::sort(places, {}, [](const Batched& one) { return std::pair(one.axis, one.outer); });
  places.push_back({.shape = operands[0].shape});
  const auto found = std::ranges::find_if(places, suits_all);
  if (found == places.end() ||
      std::ranges::all_of(operands, [&](const Batched& one) { return one.has_place_of(*found); }))
    return nullptr;
  return [&node, operands, place = *found](Editor& editor) {
    if (!has_only_dynamic_batch(editor.model().graph())) fail("more sizes than the batch are dynamic");
    Names inputs = node.inputs;
    for (const Batched& operand : operands) {
      if (!operand.has_place_of(place)) inputs[operand.input] = moved(editor, inputs[operand.input], operand, place);
    }
    editor.edit(node).inputs = inputs;
  };
}

}  // namespace kiln::doctor
