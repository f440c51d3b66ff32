#include <cmath>

#include "ops/import/table.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

Terms literal(OnnxNode& node) {
  const auto typed = [&](std::string_view name, DataType type) {
    return constant(node.graph(), converted(node.tensor(name), type));
  };
  if (node.has("value")) return {constant(node.graph(), node.tensor("value"))};
  if (node.has("value_int")) return {typed("value_int", DataType::int64).reshape({})};
  if (node.has("value_ints")) return {typed("value_ints", DataType::int64)};
  if (node.has("value_float")) return {typed("value_float", DataType::float32).reshape({})};
  if (node.has("value_floats")) return {typed("value_floats", DataType::float32)};
  fail("string and sparse constants are not supported");
}

Terms constant_of_shape(OnnxNode& node) {
  const Tensor fill = node.has("value") ? node.tensor("value") : Tensor(DataType::float32, {});
  return {constant(node.graph(), fill).reshape({}).expand(to_vector<int64_t>(node.value(0)))};
}

Terms shape_of(OnnxNode& node) {
  const Shape& shape = node.input().shape();
  const int64_t rank = std::ssize(shape);
  const auto place = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = place(node.integer("start", 0));
  const int64_t end = std::max(place(node.integer("end", rank)), start);
  return {constant(node.graph(), make_tensor({end - start}, Shape(shape.begin() + start, shape.begin() + end)))};
}

Terms element_total(OnnxNode& node) {
  return {constant(node.graph(), make_tensor<int64_t>({}, {node.input().count()}))};
}

Terms range(OnnxNode& node) {
  constexpr double beyond_any_limit = 1e15;
  node.ignore({"stash_type"});
  const double steps = std::ceil((node.real_input(1) - node.real_input(0)) / node.real_input(2));
  if (!std::isfinite(steps)) fail("the range has no end");
  const DataType type = node.input().type();
  const DataType wide = is_float(type) ? DataType::float64 : DataType::int64;
  const Term counts = positions(node.graph(), static_cast<int64_t>(std::clamp(steps, 0.0, beyond_any_limit)));
  return {(counts.cast(wide) * node.input(2).reshape({}).cast(wide) + node.input(0).reshape({}).cast(wide)).cast(type)};
}

/// For each element of the last two axes, its column less its row.
Term diagonal_numbers(Term x) {
  return positions(x.graph(), x.size(x.rank() - 1)) - positions(x.graph(), x.size(x.rank() - 2)).unsqueeze(1);
}

Terms eye_like(OnnxNode& node) {
  const Term diagonals = diagonal_numbers(node.input());
  const DataType type = node.has("dtype") ? onnx::data_type_from_code(node.integer("dtype")) : node.declared_type(0);
  node.gives_declared_types();
  return {equal_to(diagonals, diagonals.like(static_cast<double>(node.integer("k", 0)))).cast(type)};
}

Terms triangle(OnnxNode& node) {
  const Term x = node.input();
  const Term diagonals = diagonal_numbers(x);
  const Term edge = node.optional_input(1) ? node.input(1).reshape({}) : diagonals.like(0);
  return {either(node.flag("upper", true) ? less_than(diagonals, edge) : less_than(edge, diagonals), x.like(0), x)};
}

Terms one_hot(OnnxNode& node) {
  const Term indices = node.input().cast(DataType::int64);
  const int64_t depth = node.integer_input(1);
  const int axis = checked_axis(node.integer("axis", -1), indices.rank() + 1);
  const Term classes = positions(node.graph(), depth).along_axis(axis, indices.rank() + 1);
  const Term from_start = either(less_than(indices, indices.like(0)), indices + static_cast<double>(depth), indices);
  const Term values = node.input(2).flat();
  node.gives(node.declared_type(2));
  return {either(equal_to(from_start.unsqueeze(axis), classes), values.at(0, 1), values.at(0, 0))};
}

}  // namespace

OperatorFamily constant_operators() {
  static constexpr Operator operators[] = {
      {"Constant", literal, 0, "Strings and sparse values are refused"},
      {"ConstantOfShape", constant_of_shape, needs(0)},
      {"EyeLike", eye_like},
      {"OneHot", one_hot, needs(1)},
      {"Range", range, needs(0, 1, 2)},
      {"Shape", shape_of},
      {"Size", element_total},
      {"Trilu", triangle},
  };
  return {"Constants, shapes and masks", operators};
}

}  // namespace kiln::importing
