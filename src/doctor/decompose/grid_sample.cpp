#include "doctor/decompose/decompositions.h"
#include "edit/emit.h"

namespace kiln::doctor {
namespace {

constexpr DataType real = DataType::float32;

/// A row or a column to read for each point, and its weight: both [batch, 1, points].
struct Tap {
  std::string index, weight;
};

struct Sampling {
  bool is_nearest = false, aligns_corners = false, pads_with_zeros = true;
};

/// `coordinates` run from -1 to 1 over `size` pixels.
std::vector<Tap> taps_along(Editor& editor, const std::string& coordinates, const std::string& size,
                            const Sampling& how) {
  const auto with = [&](const char* op_type, const std::string& a, double b) {
    return editor.add(op_type, {a, emit::scalar(editor, real, b)});
  };
  const std::string count = emit::cast(editor, size, real), last = with("Sub", count, 1);
  const auto inside = [&](const std::string& place) { return editor.add("Min", {editor.add("Relu", {place}), last}); };
  const std::string share = with("Mul", with("Add", coordinates, 1), 0.5);
  std::string position =
      how.aligns_corners ? editor.add("Mul", {share, last}) : with("Sub", editor.add("Mul", {share, count}), 0.5);
  if (!how.pads_with_zeros) position = inside(position);

  std::vector<Tap> taps;
  if (how.is_nearest) {
    taps = {{editor.add("Round", {position}), emit::scalar(editor, real, 1)}};
  } else {
    const std::string below = editor.add("Floor", {position}), above = with("Add", below, 1);
    taps = {{below, editor.add("Sub", {above, position})}, {above, editor.add("Sub", {position, below})}};
  }
  for (Tap& tap : taps) {
    const std::string nearest = inside(tap.index);
    tap.weight = editor.add("Mul", {tap.weight, emit::cast(editor, editor.add("Equal", {nearest, tap.index}), real)});
    tap.index = emit::cast(editor, nearest, DataType::int64);
  }
  return taps;
}

}  // namespace

std::string decompose_grid_sample(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  const std::string x = node.inputs[0], grid = node.inputs[1];
  const std::string mode = string_of(node, "mode", "linear"), padding = string_of(node, "padding_mode", "zeros");
  if (model.known_shape(x).size() != 4) fail("it samples a volume");
  if (!is_listed(mode, "linear bilinear nearest")) fail("its mode is {}", mode);
  if (!is_listed(padding, "zeros border")) fail("its padding is by {}", padding);
  const Sampling how{mode == "nearest", int_of(node, "align_corners", 0) != 0, padding == "zeros"};

  const std::string points =
      emit::transpose(editor, emit::reshape(editor, emit::cast(editor, grid, real), {0, -1, 2}), {0, 2, 1});
  const std::string width = emit::size(editor, x, 3), channels = emit::size(editor, x, 1);
  const std::vector<Tap> columns = taps_along(editor, emit::slice(editor, points, 1, 0, 1), width, how);
  const std::vector<Tap> rows = taps_along(editor, emit::slice(editor, points, 1, 1, 2), emit::size(editor, x, 2), how);
  const std::string pixels = emit::reshape(editor, x, {0, 0, -1});
  const std::string every_channel =
      emit::concat(editor, {emit::ints(editor, {1}), channels, emit::ints(editor, {1})}, 0);
  std::string sum;
  for (const Tap& row : rows) {
    for (const Tap& column : columns) {
      const std::string index = editor.add("Add", {editor.add("Mul", {row.index, width}), column.index});
      const std::string values = editor.add("GatherElements", {pixels, editor.add("Expand", {index, every_channel})},
                                            {onnx::int_attribute("axis", 2)});
      const std::string weight =
          emit::cast(editor, editor.add("Mul", {row.weight, column.weight}), model.known_type(x));
      const std::string term = editor.add("Mul", {values, weight});
      sum = sum.empty() ? term : editor.add("Add", {sum, term});
    }
  }
  return editor.add(
      "Reshape",
      {sum, emit::concat(editor, {emit::ints(editor, {0, 0}), emit::size(editor, grid, 1), emit::size(editor, grid, 2)},
                         0)});
}

}  // namespace kiln::doctor
