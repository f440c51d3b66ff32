#pragma once

#include "doctor/forms/form.h"

// The repairs that the tables of forms name. Each computes what the node did, in a form that older releases take.
namespace kiln::doctor {

NodeRepair erasing(std::string_view attribute, std::string_view action);
NodeRepair setting(onnx::Attribute attribute, std::string_view action);
NodeRepair decomposing();
/// For a scatter with a reduction; `sum_otherwise` is the remedy where it declines.
NodeRepair combining_updates();
constexpr std::string_view sum_otherwise =
    "sum by other means in the model's code, such as a product with a one-hot matrix";

void drop_extra_outputs(Editor& editor, const Node& node);
void drop_absent_inputs(Editor& editor, const Node& node);
void pass_input_on(Editor& editor, const Node& node);
void drop_empty_axes(Editor& editor, const Node& node);

void slice_whole_shape(Editor& editor, const Node& node);
void list_split_sizes(Editor& editor, const Node& node);
void list_slice_axes(Editor& editor, const Node& node);
void list_squeezed_axes(Editor& editor, const Node& node);
void pad_every_axis(Editor& editor, const Node& node);
void resize_every_axis(Editor& editor, const Node& node);

void negate_top_k(Editor& editor, const Node& node);
void reverse_arg_extreme(Editor& editor, const Node& node);
void compare_with_zero(Editor& editor, const Node& node);
void make_indices_positive(Editor& editor, const Node& node);
void count_in_integers(Editor& editor, const Node& node);
void combine_before_scatter(Editor& editor, const Node& node);
void put_time_first(Editor& editor, const Node& node);

struct Padding {
  std::string mode;
  std::vector<int64_t> amounts;  ///< ahead of each axis, then behind each
  double value = 0;

  int64_t rank() const { return std::ssize(amounts) / 2; }
  std::vector<int64_t> padded_axes() const;
};

/// Nothing where it is not constant.
std::optional<Padding> padding_of(const ModelIndex& model, const Node& node);
void pad_by_concat(Editor& editor, const Node& node);

}  // namespace kiln::doctor
