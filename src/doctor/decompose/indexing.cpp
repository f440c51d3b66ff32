#include <numeric>

#include "doctor/bounds.h"
#include "doctor/decompose/decompositions.h"
#include "doctor/evaluate_node.h"
#include "edit/emit.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

/// Tables are stored in the model, so they must stay small beside its weights.
void require_small(int64_t count) {
  constexpr int64_t most_elements = int64_t{1} << 24;
  if (count > most_elements) fail("it would take a table of {} elements", count);
}

Tensor counting(DataType type, const Shape& shape, double first = 0) {
  require_small(element_count(shape));
  std::vector<double> values(element_count(shape));
  std::iota(values.begin(), values.end(), first);
  return tensor_of(type, shape, values);
}

/// 0, 1, 2, ... up to `count`, a vector of one element, laid along one of `rank` axes.
std::string places(Editor& editor, const std::string& count, size_t axis, size_t rank) {
  emit::require_opset(editor, 11, "a Range");
  const auto number = [&](double value) { return emit::scalar(editor, DataType::int64, value); };
  Shape shape(rank, 1);
  shape[axis] = -1;
  return emit::reshape(editor, editor.add("Range", {number(0), emit::gather(editor, count, number(0), 0), number(1)}),
                       shape);
}

/// As INT64, with negative ones counted from `size`.
std::string plain_indices(Editor& editor, const std::string& indices, const std::string& size) {
  const ModelIndex& model = editor.model();
  std::string wide = model.type(indices) == DataType::int64 ? indices : emit::cast(editor, indices, DataType::int64);
  if (Bounds(model).of(indices).value_or(Interval{-1, 0}).least >= 0) return wide;
  const std::string raised = editor.add("Add", {wide, size});
  return editor.add("Sub", {raised, editor.add("Mul", {editor.add("Div", {raised, size}), size})});
}

/// Gathers from the flattened data.
std::string gather_elements(Editor& editor, const Node& node) {
  const std::string data = node.inputs[0], indices = node.inputs[1];
  const size_t rank = editor.model().shape(data).value_or(editor.model().shape(indices).value_or(Shape())).size();
  if (rank == 0) fail("the rank of \"{}\" is unknown", data);
  const int64_t gathered = checked_axis(int_of(node, "axis", 0), rank);
  std::string flat;
  for (int64_t axis = 0; axis < static_cast<int64_t>(rank); ++axis) {
    const std::string size = emit::size(editor, data, axis);
    const std::string place = axis == gathered ? plain_indices(editor, indices, size)
                                               : places(editor, emit::size(editor, indices, axis), axis, rank);
    flat = axis == 0 ? place : editor.add("Add", {editor.add("Mul", {flat, size}), place});
  }
  return emit::gather(editor, emit::reshape(editor, data, {-1}), flat, 0);
}

/// Gathers from the data with its indexed axes merged.
std::string gather_nd(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  const std::string data = node.inputs[0], indices = node.inputs[1];
  const int64_t batch_axes = int_of(node, "batch_dims", 0), width = model.known_size(indices, -1);
  const int64_t rank = std::ssize(model.known_shape(data)), last = std::ssize(model.known_shape(indices)) - 1;
  if (last == 0 || batch_axes < 0 || batch_axes > last || batch_axes + width > rank)
    fail("its indices have too few axes");
  std::string flat;
  for (int64_t axis = 0; axis < batch_axes + width; ++axis) {
    const std::string size = emit::size(editor, data, axis);
    const std::string place =
        axis < batch_axes
            ? places(editor, size, axis, last)
            : plain_indices(
                  editor,
                  emit::gather(editor, indices,
                               emit::scalar(editor, DataType::int64, static_cast<double>(axis - batch_axes)), last),
                  size);
    flat = axis == 0 ? place : editor.add("Add", {editor.add("Mul", {flat, size}), place});
  }
  Names merged = {emit::ints(editor, {-1})};
  for (int64_t axis = batch_axes + width; axis < rank; ++axis) merged.push_back(emit::size(editor, data, axis));
  return emit::gather(editor, editor.add("Reshape", {data, emit::concat(editor, merged, 0)}), flat, 0);
}

/// With constant indices, each element of the result has one known source among the data and the updates.
std::string scatter(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  if (string_of(node, "reduction", "none") != "none") fail("it combines its updates with the data");
  const std::string data = node.inputs[0], updates = node.inputs[2];
  const Tensor indices = model.known_value(node.inputs[1]);
  const Tensor old = counting(DataType::int64, model.fixed_shape(data));
  const Tensor sources = evaluate_node(
      node, editor.opset(),
      {old, indices, counting(DataType::int64, model.fixed_shape(updates), static_cast<double>(old.count()))});
  const std::string all =
      emit::concat(editor, {emit::reshape(editor, data, {-1}), emit::reshape(editor, updates, {-1})}, 0);
  return emit::gather(editor, all, editor.constant(sources), 0);
}

/// Whether each of `indices`, which has size 1 along `axis`, is each place from 0 to `depth`.
std::string matches(Editor& editor, const std::string& indices, const std::string& depth, size_t axis, size_t rank) {
  return editor.add("Equal", {indices, places(editor, depth, axis, rank)});
}

std::string one_hot(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  const size_t rank = model.known_shape(node.inputs[0]).size() + 1;
  const int64_t axis = checked_axis(int_of(node, "axis", -1), rank);
  const std::string depth = emit::ints(editor, {model.known_number<int64_t>(node.inputs[1])});
  const std::string indices = emit::unsqueeze(editor, emit::cast(editor, node.inputs[0], DataType::int64), {axis});
  const std::string from_end = editor.add("Add", {indices, depth});
  const std::string is_hot =
      editor.add("Or", {matches(editor, indices, depth, axis, rank), matches(editor, from_end, depth, axis, rank)});
  const auto value = [&](int64_t place) {
    return emit::reshape(editor, emit::slice(editor, node.inputs[2], 0, place, place + 1), Shape(rank, 1));
  };
  return editor.add("Where", {is_hot, value(1), value(0)});
}

std::string hardmax(Editor& editor, const Node& node) {
  const std::string x = node.inputs[0];
  const size_t rank = editor.model().known_shape(x).size();
  const int64_t axis = checked_axis(int_of(node, "axis", editor.opset() >= 13 ? -1 : 1), rank);
  if (editor.opset() < 13 && axis + 1 != static_cast<int64_t>(rank)) fail("it works over several axes");
  const std::string best = editor.add("ArgMax", {x}, {onnx::int_attribute("axis", axis)});
  return emit::cast(editor, matches(editor, best, emit::size(editor, x, axis), axis, rank),
                    editor.model().known_type(x));
}

std::string triangle(Editor& editor, const Node& node) {
  const std::string x = node.inputs[0];
  const size_t rank = editor.model().known_shape(x).size();
  if (rank < 2) fail("its input is no matrix");
  const auto along = [&](size_t axis) {
    return places(editor, emit::size(editor, x, static_cast<int64_t>(axis)), axis, rank);
  };
  const std::string diagonal = node.inputs[1].empty() ? emit::scalar(editor, DataType::int64, 0) : node.inputs[1];
  const std::string distance = editor.add("Sub", {along(rank - 1), along(rank - 2)});
  const std::string is_cleared = editor.add(int_of(node, "upper", 1) != 0 ? "Less" : "Greater", {distance, diagonal});
  return editor.add("Where", {is_cleared, editor.constant(Tensor(editor.model().known_type(x), Shape(rank, 1))), x});
}

/// A product with a triangle of ones.
std::string cumulative_sum(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  const std::string x = node.inputs[0];
  const DataType type = model.known_type(x);
  if (!is_float(type)) fail("TensorRT multiplies no integer matrices");
  const int64_t axis = model.known_number<int64_t>(node.inputs[1]), size = model.known_size(x, axis);
  require_small(size * size);
  const Tensor ones = evaluate_node(node, editor.opset(), {identity_matrix(size), make_tensor<int64_t>({}, {1})});
  return emit::along_axis(editor, x, model.known_shape(x).size(), axis, [&](const std::string& rows) {
    return editor.add("MatMul", {rows, editor.constant(converted(ones, type))});
  });
}

}  // namespace

Decompositions indexing_decompositions() {
  return {{"CumSum", cumulative_sum},
          {"Einsum", decompose_einsum},
          {"GatherElements", gather_elements},
          {"GatherND", gather_nd},
          {"GridSample", decompose_grid_sample},
          {"Hardmax", hardmax},
          {"OneHot", one_hot},
          {"Scatter", scatter},
          {"ScatterElements", scatter},
          {"ScatterND", scatter},
          {"Trilu", triangle}};
}

}  // namespace kiln::doctor
