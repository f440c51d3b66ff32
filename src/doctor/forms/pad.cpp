// Pad, of Slice, Expand and Concat.

#include "doctor/forms/repairs.h"
#include "edit/emit.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

/// What `amount` elements of padding hold, at one end of an axis.
std::string margin(Editor& editor, const std::string& x, const Padding& padding, DataType type, int64_t axis,
                   bool is_ahead) {
  const int64_t amount = padding.amounts[axis + (is_ahead ? 0 : padding.rank())];
  if (padding.mode == "reflect")
    return is_ahead ? emit::slice(editor, x, axis, amount, 0, -1) : emit::slice(editor, x, axis, -2, -2 - amount, -1);
  if (padding.mode == "wrap")
    return is_ahead ? emit::slice(editor, x, axis, -amount, emit::to_the_end) : emit::slice(editor, x, axis, 0, amount);
  std::string edge = is_ahead ? emit::slice(editor, x, axis, 0, 1) : emit::slice(editor, x, axis, -1, emit::to_the_end);
  Shape copies(padding.rank(), 1);
  if (padding.mode == "constant")
    edge = editor.add("Expand", {editor.constant(filled(type, copies, padding.value)), editor.add("Shape", {edge})});
  copies[axis] = amount;
  return editor.add("Expand", {edge, emit::ints(editor, copies)});
}

}  // namespace

std::vector<int64_t> Padding::padded_axes() const {
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (amounts[axis] != 0 || amounts[axis + rank()] != 0) axes.push_back(axis);
  }
  return axes;
}

std::optional<Padding> padding_of(const ModelIndex& model, const Node& node) {
  Padding padding{string_of(node, "mode", "constant"), ints_of(node, "pads"), float_of(node, "value", 0)};
  if (model.opset() < 11) return padding;
  const Tensor amounts = model.folded(node.inputs[1]), value = model.folded(node.inputs[2]);
  if (!amounts || (!value && !node.inputs[2].empty()) || !node.inputs[3].empty()) return std::nullopt;
  padding.amounts = to_vector<int64_t>(amounts);
  if (value.count() > 0) padding.value = to_vector<double>(value)[0];
  return padding;
}

void pad_by_concat(Editor& editor, const Node& node) {
  const std::optional<Padding> constant = padding_of(editor.model(), node);
  if (!constant) fail("its pads are known only at run time");
  const Padding& padding = *constant;
  std::string x = node.inputs[0];
  const DataType type = editor.model().known_type(x);
  if (padding.rank() != std::ssize(editor.model().shape(x).value_or(Shape(padding.rank()))))
    fail("its pads do not fit its input");
  for (int64_t axis = 0; axis < padding.rank(); ++axis) {
    const int64_t ahead = padding.amounts[axis], behind = padding.amounts[axis + padding.rank()];
    if (std::min(ahead, behind) < -emit::to_the_end || std::max(ahead, behind) > emit::to_the_end)
      fail("its pads do not fit INT32");
    if (ahead < 0 || behind < 0)
      x = emit::slice(editor, x, axis, std::max<int64_t>(-ahead, 0), behind < 0 ? behind : emit::to_the_end);
    if (is_listed(padding.mode, "reflect wrap")) {
      const int64_t size = editor.model().shape(node.inputs[0]).value_or(Shape(padding.rank(), -1))[axis];
      if (size >= 0 && std::max(ahead, behind) >= size + (padding.mode == "wrap" ? 1 : 0))
        fail("its pads are longer than axis {}", axis);
    }
    Names parts = {x};
    if (ahead > 0) parts.insert(parts.begin(), margin(editor, x, padding, type, axis, true));
    if (behind > 0) parts.push_back(margin(editor, x, padding, type, axis, false));
    x = emit::concat(editor, parts, axis);
  }
  editor.replace(node, {x});
}

}  // namespace kiln::doctor
