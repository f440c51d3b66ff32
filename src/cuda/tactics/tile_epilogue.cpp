#include "cuda/tactics/tile_epilogue.h"

#include <bit>

#include "plan/layer_info.h"

namespace kiln::cuda {

TileEpilogue::TileEpilogue(Stores stores, int64_t channels, const StepContext& step_context, bool may_run)
    : context(step_context), stores_(stores), channels_(channels), pattern_(store_pattern(stores, channels)) {
  const auto element_bytes = [&](const View& view) { return static_cast<int64_t>(size_of(context.plan.type(view))); };
  const auto share_of = [&](const View& view) {
    return static_cast<double>(view.shape[3] * view.shape[4] * element_bytes(view)) / static_cast<double>(channels);
  };
  int views = 0;
  for (const Store& store : stores) {
    result_bytes_ += share_of(store.formula.destination);
    views += 1 + static_cast<int>(store.formula.operands.size());
    for (const View& operand : store.formula.operands) {
      if (context.plan.buffers[operand.buffer].constant) continue;
      result_bytes_ += share_of(operand);
      operand_registers_ += static_cast<double>(element_bytes(operand)) / 4;
    }
  }
  constexpr double unpacked_work = 2.5;
  if (pattern_ != StorePattern::packs) result_work_ = unpacked_work;
  if (pattern_ != StorePattern::channels) return;
  constexpr int64_t longest_run = 128;
  if (const int64_t length = may_run ? run_length(stores, channels) : 0; length <= longest_run) run_ = length;
  const int64_t run_bytes = run_ * element_bytes(stores[0].formula.destination);
  staging_bytes_ = static_cast<int>(16 * (run_ > 0 ? run_bytes : 36 * 4 + views * 8));
}

std::vector<int> TileEpilogue::tile_widths(std::initializer_list<int> widths) const {
  if (needs_whole_rows()) return {row_width()};
  const int64_t least = round_up(channels_, 16);
  std::vector<int> fitting;
  for (const int width : widths) {
    // A width that is no power of two is slower for each column, so it is offered only where it pads little.
    const int64_t spare = std::has_single_bit<unsigned>(width) ? least / 3 : least / 16;
    if (round_up(channels_, width) <= least + spare) fitting.push_back(width);
  }
  return fitting;
}

std::vector<int64_t> TileEpilogue::padded_channels(int width) const {
  const int64_t taken = run_ > 0 ? run_ : width;
  std::vector<int64_t> padded(column_tiles(width) * width, -1);
  for (int64_t channel = 0; channel < channels_; ++channel) padded[channel / taken * width + channel % taken] = channel;
  return padded;
}

int TileEpilogue::registers(int /*warp_columns*/) const { return pattern_ == StorePattern::packs ? 38 : 56; }

void TileEpilogue::add_tile(int block_columns, int warp_columns, KernelBuilder& kernel,
                            const std::optional<Forwarded>& forwarded, const OnChip& on_chip) const {
  const int width = run_ > 0 ? warp_columns : block_columns;
  add_stores(stores_, channels_, kernel, forwarded, run_ > 0, on_chip);
  kernel.constants({{"RUN_LENGTH", run_},
                    {"BLOCK_COLUMNS", block_columns},
                    {"WARP_COLUMNS", warp_columns},
                    {"PADDED_COLUMNS", column_tiles(width) * width},
                    {"STAGING_BYTES", staging_bytes_}});
}

OperatorEpilogue::OperatorEpilogue(const OpStep& step, const StepContext& step_context)
    : TileEpilogue(step.stores, result_shape(step).back(), step_context, false), step_(step) {}

void OperatorEpilogue::add_to(int columns, KernelBuilder& kernel) const {
  add_result_shape(step_, kernel);
  kernel.alias("Accumulator", "float");
  add_tile(columns, columns, kernel);
}

}  // namespace kiln::cuda
