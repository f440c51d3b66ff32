#include "plan/stores.h"

#include <algorithm>

#include "plan/formulas.h"
#include "plan/views.h"

namespace kiln {
namespace {

constexpr int result_height_axis = 1, result_channel_axis = 3;
/// Enough for upsampling by 4.
constexpr int64_t most_stores_of_a_formula = 16;

/// How the axes of a formula become those of stores.
struct StoreAxes {
  /// [N, H, W, blocks, channels taken], in the formula's index space
  std::vector<Embedding::Axis> kept = std::vector<Embedding::Axis>(store_channel_axis + 1);
  std::vector<int> unrolled;  ///< a store for each position along these
};

/// Blocks of whole vectors are stored fastest one by one.
bool prefers_unrolling(int64_t blocks, int64_t taken) {
  constexpr int64_t few_blocks = 4;
  constexpr int64_t vector_width = 8;
  return blocks <= few_blocks && taken % vector_width == 0;
}

/// `box` lays the formula's index space into the result.
std::optional<StoreAxes> sort_axes(const Embedding& box, const Shape& result) {
  StoreAxes axes;
  for (int index = static_cast<int>(box.axes.size()); index-- > 0;) {
    const auto [size, along, step] = box.axes[index];
    const Embedding::Axis whole{size, index, 1};
    const bool is_channel = along == result_channel_axis;
    if (along >= 0 && !is_channel) {
      if (step != 1) return std::nullopt;
      axes.kept[along] = whole;
    } else if (is_channel && step == 1) {
      axes.kept[store_channel_axis] = whole;
    } else if (is_channel && step * size == result[along] &&
               !prefers_unrolling(size, axes.kept[store_channel_axis].size)) {
      axes.kept[store_block_axis] = whole;
    } else if (along < 0 && result[result_height_axis] == 1) {
      // A gate that is spread over a picture. Its stores would vary with the picture's size, and so would the kernel.
      return std::nullopt;
    } else {
      axes.unrolled.push_back(index);
    }
  }
  for (int axis = 0; axis < result_channel_axis; ++axis) {
    if (axes.kept[axis].size != result[axis]) return std::nullopt;
  }
  return axes;
}

Formula with_sum(const Formula& formula, int operand) {
  return substituted(formula, operand, {.code = {{.kind = Instruction::Kind::sum}}});
}

}  // namespace

Formula as_formula(const Store& store, const Shape& result) {
  const Shape blocks = {result[0], result[1], result[2], store.blocks, result[3] / store.blocks};
  Formula formula = store.formula;
  for (Instruction& instruction : formula.code) {
    if (instruction.kind != Instruction::Kind::sum) continue;
    instruction = {.kind = Instruction::Kind::load, .args = {static_cast<int>(formula.operands.size())}};
  }
  formula.operands.push_back(narrowed(dense_view(sum_buffer, blocks), store_channel_axis, store.first,
                                      formula.destination.shape[store_channel_axis]));
  return formula;
}

std::optional<std::vector<Store>> as_stores(const Formula& formula, const Shape& result) {
  const auto is_sum = [](const View& view) { return view.buffer == sum_buffer; };
  const std::vector<View>& operands = formula.operands;
  if (std::count_if(operands.begin(), operands.end(), is_sum) != 1) return std::nullopt;
  const auto sum = static_cast<int>(std::find_if(operands.begin(), operands.end(), is_sum) - operands.begin());

  const Formula simple = coalesced(formula, operands[sum]);
  const std::optional<Overlap> overlap = locate(simple.operands[sum], dense_view(sum_buffer, result));
  if (!overlap || overlap->count != formula.destination.count()) return std::nullopt;
  const Embedding& in_result = overlap->second;
  const std::optional<StoreAxes> axes = sort_axes(in_result, result);
  if (!axes) return std::nullopt;

  Shape counts(in_result.axes.size(), 1);
  for (const int axis : axes->unrolled) counts[axis] = in_result.axes[axis].size;
  if (element_count(counts) > most_stores_of_a_formula) return std::nullopt;
  const Formula whole = with_sum(rebased(simple, overlap->first), sum);
  std::vector<Store> stores;
  Embedding box{.start = Shape(counts.size()), .axes = axes->kept};
  do {
    int64_t first = in_result.start[result_channel_axis];
    for (const int axis : axes->unrolled) first += box.start[axis] * in_result.axes[axis].step;
    stores.push_back({axes->kept[store_block_axis].size, first, rebased(whole, box)});
  } while (next_index(box.start, counts));
  return stores;
}

}  // namespace kiln
