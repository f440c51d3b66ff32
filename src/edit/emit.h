#pragma once

#include <limits>

#include "edit/editor.h"

/// Adds common nodes in the form that the editor's opset gives them. Each function returns the result's name.
namespace kiln::edit::emit {

/// The end of any axis, in a form that fits INT32.
constexpr int64_t to_the_end = std::numeric_limits<int32_t>::max();

std::string scalar(Editor& editor, DataType type, double value);
std::string ints(Editor& editor, const std::vector<int64_t>& values);

std::string cast(Editor& editor, const std::string& x, DataType type);
/// Adds no node for a tensor that has the type, or is stored.
std::string as_type(Editor& editor, const std::string& x, DataType type);
std::string clip(Editor& editor, const std::string& x, DataType type, double least, double most);
std::string reshape(Editor& editor, const std::string& x, const Shape& shape);
std::string transpose(Editor& editor, const std::string& x, const std::vector<int64_t>& order);
std::string unsqueeze(Editor& editor, const std::string& x, const std::vector<int64_t>& axes);
std::string slice(Editor& editor, const std::string& x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
std::string concat(Editor& editor, const Names& parts, int64_t axis);
std::string gather(Editor& editor, const std::string& x, const std::string& indices, int64_t axis);
std::string reduce(Editor& editor, const std::string& op_type, const std::string& x, const std::vector<int64_t>& axes,
                   bool keeps_axes = true);

/// The size along a non-negative axis, as a vector of one element: a constant where it does not vary.
std::string size(Editor& editor, const std::string& x, int64_t axis);

/// Puts `body`, which works along the last axis, to work along another.
std::string along_axis(Editor& editor, const std::string& x, size_t rank, int64_t axis,
                       const std::function<std::string(const std::string&)>& body);

/// Throws Error, naming `what`, if the model's opset is older.
void require_opset(const Editor& editor, int64_t version, std::string_view what);

}  // namespace kiln::edit::emit
