#include "doctor/forms/repairs.h"

#include <numeric>

#include "doctor/decompose/decompositions.h"
#include "doctor/evaluate_node.h"
#include "edit/emit.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

using onnx::int_attribute;
using onnx::ints_attribute;

Shape first_axes(size_t count, int64_t first = 0) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// A list for some axes, as one for all of them.
template <class T>
std::vector<T> spread(const std::vector<T>& values, const std::vector<int64_t>& axes, std::vector<T> all, size_t rank) {
  if (rank == 0 || values.size() != axes.size() * all.size() / rank) fail("a list does not fit its axes");
  for (size_t index = 0; index < values.size(); ++index)
    all[index / axes.size() * rank + checked_axis(axes[index % axes.size()], rank)] = values[index];
  return all;
}

/// Opset 13 made such lists inputs.
void set_list(Editor& editor, const Node& node, const char* attribute, const std::vector<int64_t>& values) {
  if (editor.opset() < 13) return editor.edit(node).set(ints_attribute(attribute, values));
  editor.edit(node).inputs = {node.inputs[0], emit::ints(editor, values)};
}

}  // namespace

NodeRepair erasing(std::string_view attribute, std::string_view action) {
  return {action, [attribute](Editor& editor, const Node& node) { erase_attribute(editor.edit(node), attribute); }};
}

NodeRepair setting(onnx::Attribute attribute, std::string_view action) {
  return {action,
          [attribute = std::move(attribute)](Editor& editor, const Node& node) { editor.edit(node).set(attribute); }};
}

NodeRepair decomposing() {
  return {"decompose it into operators that the release has",
          [](Editor& editor, const Node& node) { editor.replace(node, {decomposition_of(node)(editor, node)}); }};
}

NodeRepair combining_updates() {
  return {"combine the updates with the data first, where no index repeats", combine_before_scatter};
}

void drop_extra_outputs(Editor& editor, const Node& node) {
  if (is(&node, "BatchNormalization")) fail("with them it normalizes by the batch's own mean");
  editor.replace(node, editor.add(node, 1));
}

void drop_absent_inputs(Editor& editor, const Node& node) {
  Names& inputs = editor.edit(node).inputs;
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
}

void pass_input_on(Editor& editor, const Node& node) {
  if (!is(&node, "Ceil Floor Round ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum"))
    fail("it still changes each element");
  editor.replace(node, {node.inputs[0]});
}

void drop_empty_axes(Editor& editor, const Node& node) { editor.edit(node).inputs.resize(1); }

void slice_whole_shape(Editor& editor, const Node& node) {
  const auto bound = [&](const char* name, int64_t fallback) {
    return std::clamp(int_of(node, name, fallback), -emit::to_the_end, emit::to_the_end);
  };
  editor.replace(node, {emit::slice(editor, editor.add("Shape", node.inputs), 0, bound("start", 0),
                                    bound("end", emit::to_the_end))});
}

void list_split_sizes(Editor& editor, const Node& node) {
  const int64_t size = editor.model().known_size(node.inputs[0], int_of(node, "axis", 0)),
                count = std::ssize(node.outputs);
  std::vector<int64_t> sizes(count, ceil_div(size, count));
  sizes.back() = size - (count - 1) * sizes[0];
  if (sizes.back() < 0) fail("\"{}\" has more parts than fit", node.label());
  set_list(editor, node, "split", sizes);
  erase_attribute(editor.edit(node), "num_outputs");
}

void list_slice_axes(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  const int64_t count = model.known_size(node.inputs[1], 0);
  if (count > std::ssize(model.known_shape(node.inputs[0]))) fail("it has more starts than axes");
  const Tensor axes = converted(make_tensor({count}, first_axes(count)), model.known_type(node.inputs[1]));
  Names& inputs = editor.edit(node).inputs;
  inputs.resize(std::max<size_t>(inputs.size(), 4));
  inputs[3] = editor.constant(axes);
}

void list_squeezed_axes(Editor& editor, const Node& node) {
  std::vector<int64_t> axes;
  for (const int64_t axis : first_axes(editor.model().known_shape(node.inputs[0]).size())) {
    if (editor.model().known_size(node.inputs[0], axis) == 1) axes.push_back(axis);
  }
  axes.empty() ? editor.replace(node, {node.inputs[0]}) : set_list(editor, node, "axes", axes);
}

void pad_every_axis(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  const size_t rank = model.known_shape(node.inputs[0]).size();
  const std::vector<int64_t> axes = model.known_ints(node.inputs[3]);
  // A 0 follows the given pads, for the other axes to pick.
  const auto zero_place = static_cast<int64_t>(2 * axes.size());
  const Shape picks = spread(first_axes(zero_place), axes, Shape(2 * rank, zero_place), rank);
  const std::string pads =
      model.folded(node.inputs[1])
          ? emit::ints(editor, spread(model.known_ints(node.inputs[1]), axes, Shape(2 * rank), rank))
          : emit::gather(editor, emit::concat(editor, {node.inputs[1], emit::ints(editor, {0})}, 0),
                         emit::ints(editor, picks), 0);
  Names& inputs = editor.edit(node).inputs;
  inputs[1] = pads;
  inputs.resize(node.inputs[2].empty() ? 2 : 3);
}

void resize_every_axis(Editor& editor, const Node& node) {
  if (string_of(node, "keep_aspect_ratio_policy", "stretch") != "stretch" ||
      string_of(node, "coordinate_transformation_mode", "") == "tf_crop_and_resize")
    fail("\"{}\" crops, or keeps its axes' proportions", node.label());
  const ModelIndex& model = editor.model();
  const std::vector<int64_t> axes = ints_of(node, "axes");
  const size_t rank = model.known_shape(node.inputs[0]).size(), input = node.inputs[3].empty() ? 2 : 3;
  std::string all;
  if (const Tensor scales = input == 2 ? model.folded(node.inputs[2]) : Tensor()) {
    all = editor.constant(make_tensor({static_cast<int64_t>(rank)},
                                      spread(to_vector<float>(scales), axes, std::vector<float>(rank, 1), rank)));
  } else {
    const std::string kept = input == 2 ? editor.constant(filled(DataType::float32, {static_cast<int64_t>(rank)}, 1))
                                        : editor.add("Shape", {node.inputs[0]});
    const Shape picks = spread(first_axes(axes.size(), static_cast<int64_t>(rank)), axes, first_axes(rank), rank);
    all = emit::gather(editor, emit::concat(editor, {kept, node.inputs[input]}, 0), emit::ints(editor, picks), 0);
  }
  editor.edit(node).inputs[input] = all;
  erase_attribute(editor.edit(node), "axes");
}

void negate_top_k(Editor& editor, const Node& node) {
  if (!is_float(editor.model().known_type(node.inputs[0]))) fail("not every integer has a negative");
  Node largest = node;
  erase_attribute(largest, "largest");
  largest.inputs[0] = editor.add("Neg", {node.inputs[0]});
  const Names results = editor.add(largest, 2);
  editor.replace(node, {editor.add("Neg", {results[0]}), results[1]});
}

void reverse_arg_extreme(Editor& editor, const Node& node) {
  const int64_t axis = checked_axis(int_of(node, "axis", 0), editor.model().known_shape(node.inputs[0]).size());
  Node first = node;
  erase_attribute(first, "select_last_index");
  first.inputs[0] = emit::slice(editor, node.inputs[0], axis, -1, -emit::to_the_end, -1);
  const std::string size =
      emit::gather(editor, emit::size(editor, node.inputs[0], axis), emit::scalar(editor, DataType::int64, 0), 0);
  editor.replace(node, {editor.add("Sub", {editor.add("Sub", {size, emit::scalar(editor, DataType::int64, 1)}),
                                           editor.add(first, 1)[0]})});
}

void compare_with_zero(Editor& editor, const Node& node) {
  emit::require_opset(editor, 11, "comparing floats");
  const std::string zero = emit::scalar(editor, editor.model().known_type(node.inputs[0]), 0);
  editor.replace(node, {editor.add("Not", {editor.add("Equal", {node.inputs[0], zero})})});
}

void make_indices_positive(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  const Tensor indices = model.known_value(node.inputs[1]);
  const Shape shape = model.known_shape(node.inputs[0]);
  const int64_t axis = checked_axis(int_of(node, "axis", 0), shape.size()), size = shape[axis];
  std::vector<int64_t> places = to_vector<int64_t>(indices), from_end;
  for (int64_t& place : places) {
    if (size >= 0 && place < -size) fail("an index is out of range");
    from_end.push_back(place < 0 ? 1 : 0);
    if (size >= 0 && place < 0) place += size;
  }
  std::string positive = editor.constant(make_tensor(indices.shape(), places), node.inputs[1]);
  if (size < 0) {
    const std::string count =
        emit::gather(editor, emit::size(editor, node.inputs[0], axis), emit::scalar(editor, DataType::int64, 0), 0);
    positive = editor.add(
        "Add", {positive, editor.add("Mul", {editor.constant(make_tensor(indices.shape(), from_end)), count})});
  }
  editor.edit(node).inputs[1] = positive;
}

void count_in_integers(Editor& editor, const Node& node) {
  const DataType type = editor.model().known_type(node.outputs[0]);
  const std::string start = node.inputs[0], step = node.inputs[2];
  const std::string count = editor.add("Ceil", {editor.add("Div", {editor.add("Sub", {node.inputs[1], start}), step})});
  const std::string places =
      editor.add("Range", {emit::scalar(editor, DataType::int64, 0), emit::cast(editor, count, DataType::int64),
                           emit::scalar(editor, DataType::int64, 1)});
  editor.replace(node, {editor.add("Add", {editor.add("Mul", {emit::cast(editor, places, type), step}), start})});
}

void combine_before_scatter(Editor& editor, const Node& node) {
  static const std::map<std::string, std::string> operators = {
      {"add", "Add"}, {"mul", "Mul"}, {"max", "Max"}, {"min", "Min"}};
  const ModelIndex& model = editor.model();
  const auto combine = operators.find(string_of(node, "reduction", ""));
  if (combine == operators.end()) fail("its reduction is unknown");
  const Tensor indices = model.known_value(node.inputs[1]);
  const auto filled_like = [&](size_t input, double value) {
    return filled(DataType::float32, model.fixed_shape(node.inputs[input]), value);
  };
  Node plain = node;
  plain.set(onnx::string_attribute("reduction", "add"));
  if (extremes_of(evaluate_node(plain, editor.opset(), {filled_like(0, 0), indices, filled_like(2, 1)})).most > 1)
    fail("an index repeats");
  erase_attribute(plain, "reduction");
  const std::string old = editor.add(is(&node, "ScatterND") ? "GatherND" : "GatherElements",
                                     {node.inputs[0], node.inputs[1]}, plain.attributes);
  plain.inputs[2] = editor.add(combine->second, {old, node.inputs[2]});
  editor.replace(node, editor.add(plain, 1));
}

void put_time_first(Editor& editor, const Node& node) {
  Node plain = node;
  erase_attribute(plain, "layout");
  // The sequence, and the initial hidden and cell states.
  for (const size_t input : {0, 5, 6}) {
    if (!node.inputs[input].empty()) plain.inputs[input] = emit::transpose(editor, node.inputs[input], {1, 0, 2});
  }
  Names results = editor.add(plain, node.outputs.size());
  for (size_t output = 0; output < results.size(); ++output)
    results[output] = emit::transpose(editor, results[output], output == 0 ? Shape{2, 0, 1, 3} : Shape{1, 0, 2});
  editor.replace(node, results);
}

}  // namespace kiln::doctor
