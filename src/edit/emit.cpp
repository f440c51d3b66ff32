#include "edit/emit.h"

#include <numeric>

#include "edit/values.h"

namespace kiln::edit::emit {

using onnx::float_attribute;
using onnx::int_attribute;
using onnx::ints_attribute;

std::string scalar(Editor& editor, DataType type, double value) { return editor.constant(filled(type, {}, value)); }

std::string ints(Editor& editor, const std::vector<int64_t>& values) {
  return editor.constant(make_tensor({std::ssize(values)}, values));
}

std::string cast(Editor& editor, const std::string& x, DataType type) {
  return editor.add("Cast", {x}, {int_attribute("to", static_cast<int64_t>(type))});
}

std::string as_type(Editor& editor, const std::string& x, DataType type) {
  if (editor.model().type(x) == type) return x;
  const Tensor value = editor.model().stored(x);
  return value ? editor.constant(converted(value, type), x) : cast(editor, x, type);
}

std::string clip(Editor& editor, const std::string& x, DataType type, double least, double most) {
  if (editor.opset() >= 11) return editor.add("Clip", {x, scalar(editor, type, least), scalar(editor, type, most)});
  return editor.add(
      "Clip", {x},
      {float_attribute("min", static_cast<float>(least)), float_attribute("max", static_cast<float>(most))});
}

std::string reshape(Editor& editor, const std::string& x, const Shape& shape) {
  return editor.add("Reshape", {x, ints(editor, shape)});
}

std::string transpose(Editor& editor, const std::string& x, const std::vector<int64_t>& order) {
  if (std::is_sorted(order.begin(), order.end())) return x;
  return editor.add("Transpose", {x}, {ints_attribute("perm", order)});
}

std::string unsqueeze(Editor& editor, const std::string& x, const std::vector<int64_t>& axes) {
  if (editor.opset() >= 13) return editor.add("Unsqueeze", {x, ints(editor, axes)});
  return editor.add("Unsqueeze", {x}, {ints_attribute("axes", axes)});
}

std::string slice(Editor& editor, const std::string& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  if (step != 1) require_opset(editor, 10, "a Slice with steps");
  if (editor.opset() < 10) {
    return editor.add(
        "Slice", {x},
        {ints_attribute("starts", {start}), ints_attribute("ends", {end}), ints_attribute("axes", {axis})});
  }
  return editor.add("Slice",
                    {x, ints(editor, {start}), ints(editor, {end}), ints(editor, {axis}), ints(editor, {step})});
}

std::string concat(Editor& editor, const Names& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : editor.add("Concat", parts, {int_attribute("axis", axis)});
}

std::string gather(Editor& editor, const std::string& x, const std::string& indices, int64_t axis) {
  return editor.add("Gather", {x, indices}, {int_attribute("axis", axis)});
}

std::string reduce(Editor& editor, const std::string& op_type, const std::string& x, const std::vector<int64_t>& axes,
                   bool keeps_axes) {
  const onnx::Attribute keep = int_attribute("keepdims", keeps_axes ? 1 : 0);
  if (editor.opset() >= (op_type == "ReduceSum" ? 13 : 18)) return editor.add(op_type, {x, ints(editor, axes)}, {keep});
  return editor.add(op_type, {x}, {ints_attribute("axes", axes), keep});
}

std::string size(Editor& editor, const std::string& x, int64_t axis) {
  const Shape shape = editor.model().shape(x).value_or(Shape());
  if (axis < std::ssize(shape) && shape[axis] >= 0) return ints(editor, {shape[axis]});
  return gather(editor, editor.add("Shape", {x}), ints(editor, {axis}), 0);
}

std::string along_axis(Editor& editor, const std::string& x, size_t rank, int64_t axis,
                       const std::function<std::string(const std::string&)>& body) {
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  const int64_t place = checked_axis(axis, rank);
  std::swap(order[place], order.back());
  return transpose(editor, body(transpose(editor, x, order)), order);
}

void require_opset(const Editor& editor, int64_t version, std::string_view what) {
  if (editor.opset() >= version) return;
  throw Error(fmt::format("{} needs opset {}, and the model has {}", what, version, editor.opset()),
              fmt::format("export the model with opset {} or later", version));
}

}  // namespace kiln::edit::emit
