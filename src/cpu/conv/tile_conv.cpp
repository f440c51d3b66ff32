// The convolution on AMX. A tile register takes 16 evenly spaced rows, so a block of input is copied to a patch in
// which the windows of one output row run on into those of the next. The few windows in between give sums that are
// dropped. With a stride, the input's rows are dealt out to planes, so that the windows of a plane's rows follow one
// another. A pointwise layer reads its input in place.

#include <cstring>
#include <utility>

#include "cpu/conv/conv_layer.h"

namespace kiln::cpu {
namespace {

class TileConv final : public ConvLayer {
 public:
  explicit TileConv(const ConvParts& parts)
      : ConvLayer(parts),
        joined_(problem.with_joined_axes()),
        y_(joined_.y),
        x_(joined_.x),
        kernels_(*machine.isa.tiles),
        pixel_bytes_(layout.pixel_elements * layout.element_bytes),
        groups_(Split::exactly(std::ssize(layout.panels), parts.choice.vectors / 2)),
        zero_(static_cast<int8_t>(parts.conv.input_zero)) {
    choose_blocks(int64_t{parts.choice.block} << 10);
    place_tiles();
    if (problem.is_int8()) {
      scale_ = layout.by_column(parts.conv.scale);
      for (int64_t column = 0; column < layout.columns(); ++column) starts_.push_back(start_of(column, zero_));
    }
    // The last tile's rows, and a byte row's last tile, reach beyond the patch.
    const int64_t slack = tile_side * window_pitch_ + layout.steps * step_bytes;
    patch_at_ = scratch().add<char>(in_place_ ? 0 : planes() * plane_bytes_ + slack);
    sums_at_ = scratch().add<float>(2 * batch_size);
    divide_work(joined_.batch * rows_.parts * columns_.parts, groups_.parts);
    if (scratch_bytes() > INT32_MAX) fail("the filter's window takes more than 2 GiB");
  }

  std::string tactic() const override {
    return fmt::format("amx {}x{}x{}", rows_.size, columns_.size, groups_.size * layout.widest());
  }

 private:
  /// The sums that are finished at once.
  static constexpr int64_t batch_rows = 2 * tile_side, batch_panels = 2, batch_columns = batch_panels * 2 * tile_side;
  static constexpr int64_t batch_size = batch_rows * batch_columns;

  struct Area {
    int64_t image, top, left, height, width;
  };

  /// Windows whose products have been started. The sums' rows count from the window `start`.
  struct Batch {
    Sums sums;
    int64_t start = 0, first = 0, end = 0;
    int64_t column = 0;
  };

  int64_t planes() const { return std::min(y_.stride, y_.reach()); }

  /// Blocks fit the budget, and are so many that every thread gets the same number of tasks.
  void choose_blocks(int64_t budget) {
    constexpr int64_t most_pixels = 4096, fewest_columns = 32;
    const int64_t area = y_.output * x_.output;
    const int64_t fitting = std::clamp(budget / (pixel_bytes_ * y_.stride * x_.stride), 2 * batch_rows, most_pixels);
    const int64_t blocks = round_up(ceil_div(area, fitting), ceil_div(machine.threads, groups_.parts * joined_.batch));
    const int64_t pixels = std::max(ceil_div(area, blocks), batch_rows);
    const bool is_pointwise = y_.is_pointwise() && x_.is_pointwise();
    in_place_ =
        is_pointwise && problem.channels * layout.element_bytes == layout.steps * step_bytes && x_.output >= batch_rows;
    if (in_place_ || y_.output == 1) {
      columns_ = Split::exactly(x_.output, round_up(pixels, tile_side));
      rows_ = Split(y_.output, 1);
    } else {
      columns_ = Split(x_.output, std::max(fitting / y_.reach(), fewest_columns));
      rows_ = Split(y_.output, ceil_div(pixels, columns_.size));
    }
    windows_in_row_ = columns_.size + (x_.reach() - 1) / x_.stride;
    window_pitch_ = in_place_ ? x_.pitch * layout.element_bytes : x_.stride * pixel_bytes_;
    row_bytes_ = windows_in_row_ * window_pitch_;
    plane_bytes_ = (rows_.size + (y_.reach() - 1) / y_.stride) * row_bytes_;
  }

  void place_tiles() {
    for (int64_t y = 0; y < y_.reach(); y += y_.dilation) {
      for (int64_t x = 0; x < (layout.joins_row ? 1 : x_.reach()); x += x_.dilation) {
        const int64_t tap = y % y_.stride * plane_bytes_ + y / y_.stride * row_bytes_ + x * pixel_bytes_;
        for (int64_t step = 0; step < layout.steps; step += layout.tile_steps) {
          offsets_.push_back(static_cast<int32_t>(tap + step * step_bytes));
        }
      }
    }
  }

  const char* pixel_at(Bases bases, int64_t image, int64_t y, int64_t x) const {
    return input_at(bases, image * problem.batch_pitch + y * y_.pitch + x * x_.pitch);
  }

  /// Padding has the zero point, which is 0 for floats.
  void fill_patch(Bases bases, const Area& area, char* patch) const {
    const int64_t channel_bytes = problem.channels * layout.element_bytes;
    const int64_t left = area.left * x_.stride - x_.pad, length = (area.width - 1) * x_.stride + x_.reach();
    for (int64_t row = 0; row < (area.height - 1) * y_.stride + y_.reach(); ++row) {
      if (row % y_.stride >= planes()) continue;
      char* to = patch + row % y_.stride * plane_bytes_ + row / y_.stride * row_bytes_;
      const int64_t y = area.top * y_.stride - y_.pad + row;
      const int64_t first = y < 0 || y >= y_.input ? length : std::clamp<int64_t>(-left, 0, length);
      const int64_t end = std::clamp(x_.input - left, first, length);
      std::memset(to, zero_, (channel_bytes == pixel_bytes_ ? first : end) * pixel_bytes_);
      std::memset(to + end * pixel_bytes_, zero_, (length - end) * pixel_bytes_);
      if (first == end) continue;
      copy_rows(pixel_at(bases, area.image, y, left + first), x_.pitch * layout.element_bytes,
                to + first * pixel_bytes_, pixel_bytes_, end - first, channel_bytes);
    }
  }

  /// The share of `all` that goes to the `index`th of `count` products.
  static Ahead share_of(Ahead all, int64_t index, int64_t count) {
    const int64_t first = all.rows * index / count;
    return {all.start + first * all.pitch, all.pitch, all.rows * (index + 1) / count - first, all.bytes};
  }

  /// The weights of the task after `group`'s, unless the layer's all stay in the cache.
  Ahead next_weights(int64_t group) const {
    constexpr int64_t row_bytes = 2 * cache_line_bytes, most_bytes = 768 << 10;
    if (layout.panel_bytes() <= most_bytes || groups_.parts == 1) return {};
    const int64_t column = layout.panels[groups_.first((group + 1) % groups_.parts)].column;
    const int64_t bytes = layout.bytes_before(std::min(groups_.size * layout.widest(), layout.columns() - column));
    return {weights_at(layout.bytes_before(column)), row_bytes, std::min(bytes, most_bytes) / row_bytes, row_bytes};
  }

  /// Where about the same pixels as those of `sums` will be stored.
  Ahead targets_of(Bases bases, Sums sums) const {
    sums.pixels = std::min(sums.pixels, problem.pixels() - sums.first_pixel);
    const std::optional<Finishing> finishing = finish_in_one_pass(bases, sums);
    if (!finishing) return {};
    const FinishBlock& block = finishing->block;
    return {block.target, block.target_pitch, block.pixels,
            block.channels * static_cast<int64_t>(size_of(finishing->post_ops->type))};
  }

  void multiply(TileProduct& product, const Panel& panel) const {
    product.column_tiles = static_cast<int>(panel.width / tile_side);
    product.weights = weights_at(layout.bytes_before(panel.column));
    product.bias = &bias[panel.column];
    (problem.is_int8() ? kernels_.multiply_int8 : kernels_.multiply_bfloat16)(product);
  }

  int64_t pixel_of(const Area& area, int64_t window) const {
    return (area.image * y_.output + area.top + window / windows_in_row_) * x_.output + area.left +
           window % windows_in_row_;
  }

  void finish_batch(Bases bases, const Area& area, const Batch& batch, char* memory) const {
    Sums sums = batch.sums;
    if (problem.is_int8() && batch.end > batch.first) {
      kernels_.scale_sums({sums.data + (batch.first - batch.start) * batch_columns, batch_columns,
                           batch.end - batch.first, round_up(sums.channels, tile_side), &starts_[batch.column],
                           &scale_[batch.column], &bias[batch.column]});
    }
    for (int64_t at = batch.first; at < batch.end; at += windows_in_row_ - at % windows_in_row_) {
      sums.data = batch.sums.data + (at - batch.start) * batch_columns;
      sums.first_pixel = pixel_of(area, at);
      sums.pixels = std::min(batch.end - at, area.width - at % windows_in_row_);
      if (sums.pixels > 0) finish(bases, sums, memory);
    }
  }

  void run_part(Bases bases, int64_t block, int64_t group, Worker& worker) const override {
    const int64_t column = block % columns_.parts, row = block / columns_.parts % rows_.parts;
    const Area area{block / (columns_.parts * rows_.parts), rows_.first(row), columns_.first(column), rows_.count(row),
                    columns_.count(column)};
    const bool is_new = worker.must_prepare(block);
    if (is_new && !in_place_) fill_patch(bases, area, worker.scratch + patch_at_);
    kernels_.configure(static_cast<int>(layout.tile_steps));
    compute(bases, area, group, is_new, worker.scratch);
    kernels_.release();
  }

  /// A batch of windows stays in the first-level cache while the group's weights stream past it. It is finished
  /// only once the next has been started, since its sums take long to leave the tile registers.
  void compute(Bases bases, const Area& area, int64_t group, bool is_new, char* memory) const {
    const char* input = in_place_ ? pixel_at(bases, area.image, area.top, area.left) : memory + patch_at_;
    const std::span<const Panel> panels = std::span(layout.panels).subspan(groups_.first(group), groups_.count(group));
    const int64_t windows = (area.height - 1) * windows_in_row_ + area.width;
    const int64_t count = std::ssize(panels), turns = ceil_div(windows, batch_rows) * count;
    const Ahead weights = next_weights(group);
    float *sums = part_at<float>(memory, sums_at_), *other_sums = sums + batch_size;
    Batch waiting;
    TileProduct product{.input_pitch = window_pitch_,
                        .offsets = offsets_.data(),
                        .depth_tiles = static_cast<int>(offsets_.size()),
                        .steps = static_cast<int>(layout.tile_steps),
                        .pitch = batch_columns};

    for (int64_t first = 0; first < windows; first += batch_rows) {
      const int64_t end = std::min(first + batch_rows, windows), rows = round_up(end - first, tile_side);
      // In place, the last tiles move back so that they end with the input.
      const int64_t start = in_place_ ? std::min(first, x_.output - area.left - rows) : first;
      product.input = input + start * window_pitch_;
      product.row_tiles = static_cast<int>(rows / tile_side);
      Ahead next_input;
      if (in_place_ && is_new) next_input = {input + end * window_pitch_, window_pitch_, batch_rows, pixel_bytes_};

      for (int64_t i = 0; i < count; i += batch_panels) {
        const int64_t taken = std::min(batch_panels, count - i);
        const Panel& last = panels[i + taken - 1];
        Sums batch{sums,        batch_columns,   pixel_of(area, first),
                   end - first, panels[i].first, last.first + last.count - panels[i].first};
        const Ahead targets = targets_of(bases, batch);
        for (int64_t j = i; j < i + taken; ++j) {
          product.sums = sums + (panels[j].column - panels[i].column);
          product.ahead[0] = share_of(next_input, j, count);
          product.ahead[1] = share_of(weights, first / batch_rows * count + j, turns);
          product.ahead[2] = share_of(targets, j - i, taken);
          multiply(product, panels[j]);
        }
        finish_batch(bases, area, std::exchange(waiting, {batch, start, first, end, panels[i].column}), memory);
        std::swap(sums, other_sums);
      }
    }
    finish_batch(bases, area, waiting, memory);
  }

  ConvProblem joined_;
  ConvAxis y_, x_;
  TileKernels kernels_;
  int64_t pixel_bytes_;  ///< in the patch
  Split groups_;         ///< of panels
  int8_t zero_;
  Split rows_, columns_;  ///< of the output
  bool in_place_ = false;
  int64_t windows_in_row_ = 0;  ///< with those that are dropped
  int64_t window_pitch_ = 0, row_bytes_ = 0, plane_bytes_ = 0;
  std::vector<int32_t> offsets_, starts_;
  std::vector<float> scale_;
  int64_t patch_at_ = 0, sums_at_ = 0;
};

}  // namespace

ConvLayerPtr make_tile_conv(const ConvParts& parts) { return std::make_shared<TileConv>(parts); }

}  // namespace kiln::cpu
