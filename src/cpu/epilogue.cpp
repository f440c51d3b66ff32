#include "cpu/epilogue.h"

namespace kiln::cpu {
namespace {

constexpr int pixel_axes = 3;
constexpr int block_axis = 3;
constexpr int channel_axis = 4;

/// A pixel in each row, and a channel in each column.
std::vector<MatrixStack> stacks_of_block(const Plan& plan, const Formula& formula, int64_t block) {
  std::vector<View> views = formula.operands;
  views.insert(views.begin(), formula.destination);
  for (View& view : views) {
    view.offset += block * view.strides[block_axis];
    view = with_axes(view, {0, 1, 2, channel_axis});
  }
  join_leading_axes(views, pixel_axes);
  std::vector<MatrixStack> stacks;
  stacks.reserve(views.size());
  for (const View& view : views) stacks.emplace_back(plan, view, view.rank() - 2, view.rank() - 1);
  return stacks;
}

}  // namespace

Epilogue::Epilogue(const Plan& plan, std::span<const Store> stores, int64_t channels, const Isa& isa) {
  for (const Store& store : stores) {
    for (int64_t block = 0; block < store.blocks; ++block) {
      const std::vector<MatrixStack> stacks = stacks_of_block(plan, store.formula, block);
      segments_.push_back({channels / store.blocks * block + store.first,
                           Program(store.formula.code, stacks, *isa.kernels),
                           match_post_ops(plan, store.formula.code, stacks, isa)});
    }
  }
}

int64_t Epilogue::scratch_bytes() const {
  int64_t bytes = 0;
  for (const Segment& segment : segments_) bytes = std::max(bytes, segment.program.scratch_bytes());
  return bytes;
}

Finishing Epilogue::finishing_of(const Segment& segment, Bases bases, const Region& region, const Matrix& sums) {
  const MatchedPostOps& matched = *segment.matched;
  const auto start = [&](const MatrixStack& stack) {
    return static_cast<char*>(stack.at(bases, region.outer, region.row, region.column).data);
  };
  const MatrixStack& target = segment.program.stacks()[0];
  FinishBlock block{.sums = static_cast<const float*>(sums.data),
                    .sums_pitch = sums.row_stride,
                    .target = start(target),
                    .target_pitch = target.row_stride * target.element_bytes,
                    .pixels = region.extent.rows,
                    .first_channel = region.column,
                    .channels = region.extent.columns};
  if (matched.residual >= 0) {
    const MatrixStack& residual = segment.program.stacks()[matched.residual];
    block.residual = start(residual);
    block.residual_pitch = residual.row_stride * residual.element_bytes;
  }
  return {matched.finish, &matched.post_ops, block};
}

/// Calls `visit(segment, region, its sums)`.
template <class Visit>
void Epilogue::for_each_region(const Sums& sums, const Visit& visit) const {
  for (const Segment& segment : segments_) {
    const auto [rows, columns] = segment.program.stacks()[0].extent;
    const int64_t first = std::max(sums.first_channel, segment.first_channel);
    const int64_t end = std::min(sums.first_channel + sums.channels, segment.first_channel + columns);
    for (int64_t done = 0; first < end && done < sums.pixels;) {
      const int64_t pixel = sums.first_pixel + done;
      Region region{0, pixel, first - segment.first_channel};
      if (pixel >= rows) region = {pixel / rows, pixel % rows, region.column};
      region.extent = {std::min(sums.pixels - done, rows - region.row), end - first};
      float* taken = sums.data + done * sums.pitch + (first - sums.first_channel);
      visit(segment, region, float_matrix(taken, sums.pitch));
      done += region.extent.rows;
    }
  }
}

void Epilogue::run(Bases bases, const Sums& sums, char* scratch) const {
  for_each_region(sums, [&](const Segment& segment, const Region& region, const Matrix& taken) {
    if (!segment.matched) return segment.program.run(bases, region, taken, scratch);
    const Finishing finishing = finishing_of(segment, bases, region, taken);
    finishing.finish(*finishing.post_ops, finishing.block);
  });
}

std::optional<Finishing> Epilogue::in_one_pass(Bases bases, const Sums& sums) const {
  std::optional<Finishing> found;
  int regions = 0;
  for_each_region(sums, [&](const Segment& segment, const Region& region, const Matrix& taken) {
    if (++regions == 1 && segment.matched) found = finishing_of(segment, bases, region, taken);
  });
  return regions == 1 ? found : std::nullopt;
}

}  // namespace kiln::cpu
