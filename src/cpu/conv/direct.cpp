// The direct convolution. A block of input is copied to a patch, with its padding and in the form that the products
// take, so that every tap of every pixel lies at a constant offset. A pointwise layer reads its input in place.

#include <cmath>
#include <cstring>

#include "cpu/conv/conv_layer.h"

namespace kiln::cpu {
namespace {

/// One axis of a patch: the input's whole span, or where that is mostly gaps, a run of the outputs for each tap.
struct PatchAxis {
  Split blocks;
  int64_t runs = 1, run_length = 1;
  int64_t source_step = 1;               ///< in the input, from one place of a run to the next
  int64_t pixel_step = 1, tap_step = 1;  ///< in the patch

  PatchAxis() = default;
  PatchAxis(const ConvAxis& axis, int64_t limit, bool taps_must_touch) : blocks(axis.output, limit) {
    run_length = (blocks.size - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
    pixel_step = axis.stride;
    tap_step = axis.dilation;
    if (axis.kernel * blocks.size >= run_length || (taps_must_touch && axis.kernel > 1)) return;
    runs = axis.kernel;
    run_length = tap_step = blocks.size;
    source_step = axis.stride;
    pixel_step = 1;
  }

  int64_t size() const { return runs * run_length; }
  /// How much of a run a block of so many outputs reads.
  int64_t used_length(int64_t outputs) const { return run_length - (blocks.size - outputs) * pixel_step; }
};

/// Some of the depth, little enough for its weights to stay in the second-level cache.
struct Chunk {
  int64_t first_tap, taps, first_step, steps;
};

struct Block {
  int64_t image, top, left, height, width;
};

class DirectConv final : public ConvLayer {
 public:
  explicit DirectConv(const ConvParts& parts)
      : ConvLayer(parts),
        joined_(problem.with_joined_axes()),
        y_(joined_.y),
        x_(joined_.x),
        zero_(static_cast<int8_t>(parts.conv.input_zero)) {
    choose_blocks(int64_t{parts.choice.block} << 10);
    place_taps();
    pixels_ = pixel_offsets(columns_.blocks.size);
    narrow_pixels_ = pixel_offsets(columns_.blocks.count(columns_.blocks.parts - 1));
    if (problem.is_int8()) prepare_int8(parts.conv.scale);
    const int64_t pixels = rows_.blocks.size * columns_.blocks.size;
    batch_rows_ = chunks_.size() > 1 ? pixels : std::min(pixels, sums_in_cache / layout.widest());
    // A depthwise panel reads its whole width from the last pixel.
    patch_at_ = scratch().add<char>(in_place_ ? 0 : rows_.size() * row_bytes_ + layout.widest() * step_bytes);
    terms_at_ = scratch().add<float>(is_paired() ? 2 * (pixels + max_lanes) : 0);
    sums_at_ = scratch().add<float>(batch_rows_ * layout.widest());
    const int64_t blocks = joined_.batch * rows_.blocks.parts * columns_.blocks.parts;
    divide_work(blocks, std::ssize(layout.panels));
    streams_weights_ = products == Products::plain && layout.panels.size() > 1 &&
                       (layout.bytes() > staying_bytes || blocks <= 2 * int64_t{machine.threads});
    if (scratch_bytes() > INT32_MAX) fail("the filter's window takes more than 2 GiB");
  }

  std::string tactic() const override {
    const char* kind = y_.is_pointwise() && x_.is_pointwise() ? "pointwise" : "direct";
    return fmt::format("{} {}x{}x{}{}", problem.is_depthwise() ? "depthwise" : kind, rows_.blocks.size,
                       columns_.blocks.size, layout.widest(),
                       is_paired()                    ? " paired"
                       : products == Products::dots   ? " dots"
                       : products == Products::halves ? " halves"
                                                      : "");
  }

  bool takes_rows() const override { return true; }

  void run_rows(Bases bases, int64_t image, int64_t first, int64_t end, char* memory) const override {
    const auto run = [&](const Block& block) {
      prepare(bases, block, memory);
      for (int64_t panel = 0; panel < std::ssize(layout.panels); ++panel) compute(bases, block, panel, memory);
    };
    const int64_t width = problem.x.output;
    if (y_.output == 1 && y_.is_pointwise() && x_.is_pointwise()) {
      const bool joins_images = joined_.batch < problem.batch;
      const int64_t start = ((joins_images ? image * problem.y.output : 0) + first) * width;
      const Split parts((end - first) * width, columns_.blocks.size);
      for (int64_t i = 0; i < parts.parts; ++i)
        run({joins_images ? 0 : image, 0, start + parts.first(i), 1, parts.count(i)});
      return;
    }
    for (int64_t top = first; top < end; top += rows_.blocks.size) {
      for (int64_t i = 0; i < columns_.blocks.parts; ++i) {
        run({image, top, columns_.blocks.first(i), std::min(rows_.blocks.size, end - top), columns_.blocks.count(i)});
      }
    }
  }

 private:
  static constexpr int64_t sums_in_cache = 48 * 64;
  static constexpr int64_t chunk_bytes = 256 << 10, staying_bytes = 1 << 20;

  void run_part(Bases bases, int64_t index, int64_t panel, Worker& worker) const override {
    const Block block = block_at(index);
    if (worker.must_prepare(index)) prepare(bases, block, worker.scratch);
    compute(bases, block, panel, worker.scratch);
  }

  bool multiplies_integers() const { return layout.operand == DataType::int8; }

  void choose_blocks(int64_t budget) {
    constexpr int64_t fewest_pixels = 48;
    constexpr int64_t most_pixels = 1536;
    constexpr int64_t run_bytes = 4096;  // a shorter run of input ends before the processor has begun to prefetch it
    pixel_bytes_ = (problem.is_depthwise() ? problem.filters * layout.planes : problem.channels) * layout.element_bytes;
    if (is_paired()) pixel_bytes_ = spread_bytes(pixel_bytes_);
    const int64_t panels = std::ssize(layout.panels);
    const int64_t wanted_blocks = machine.threads == 1 ? 1 : ceil_div(machine.threads * tasks_per_thread, panels);
    const int64_t fitting = std::min(budget / (pixel_bytes_ * y_.stride * x_.stride), problem.pixels() / wanted_blocks);
    const int64_t pixels = std::clamp(fitting, fewest_pixels, most_pixels);
    const auto square = static_cast<int64_t>(2 * std::sqrt(static_cast<double>(pixels)));
    const int64_t width = y_.kernel == 1 ? pixels : std::clamp(run_bytes / pixel_bytes_, square, pixels / 2);
    columns_ = PatchAxis(x_, width, layout.joins_row);
    rows_ = PatchAxis(y_, pixels / columns_.blocks.size, false);
    row_bytes_ = columns_.size() * pixel_bytes_;
    pixel_bytes_ /= layout.planes;

    const bool needs_no_change = problem.type == layout.operand && !is_paired() &&
                                 (!problem.is_int8() || machine.isa.int8->form == Int8Form::signed_bytes);
    const int64_t reach = std::abs(y_.pitch) * rows_.blocks.size + std::abs(x_.pitch) * columns_.blocks.size;
    in_place_ = y_.is_pointwise() && x_.is_pointwise() && problem.groups == 1 && problem.channel_pitch == 1 &&
                needs_no_change && pixel_bytes_ % step_bytes == 0 && reach * layout.element_bytes < INT32_MAX;
    if (!in_place_) return;
    pixel_bytes_ = x_.pitch * layout.element_bytes;
    row_bytes_ = y_.pitch * layout.element_bytes;
  }

  std::vector<int32_t> pixel_offsets(int64_t width) const {
    std::vector<int32_t> offsets(rows_.blocks.size * width);
    for (int64_t at = 0; at < std::ssize(offsets); ++at) {
      offsets[at] = static_cast<int32_t>(at / width * rows_.pixel_step * row_bytes_ +
                                         at % width * columns_.pixel_step * pixel_bytes_);
    }
    return offsets;
  }

  void place_taps() {
    for (int64_t row = 0; row < layout.planes * y_.kernel; ++row) {
      const int64_t start =
          row % y_.kernel * rows_.tap_step * row_bytes_ + row / y_.kernel * row_bytes_ / layout.planes;
      for (int64_t x = 0; x < (layout.joins_row ? 1 : x_.kernel); ++x) {
        taps_.push_back(static_cast<int32_t>(start + x * columns_.tap_step * pixel_bytes_));
      }
    }
    // Other sums than those of plain floats are changed as they leave the tile, so they cannot be taken up again.
    const int64_t most = problem.is_int8() || products != Products::plain
                             ? layout.taps * layout.depth
                             : chunk_bytes / (layout.widest() * step_bytes);
    const Split taps(layout.taps, std::max<int64_t>(most / layout.depth, 1));
    const Split steps(layout.depth, most);
    for (int64_t i = 0; i < taps.parts; ++i) {
      for (int64_t j = 0; j < steps.parts; ++j)
        chunks_.push_back({taps.first(i), taps.count(i), steps.first(j), steps.count(j)});
    }
  }

  /// The patch is padded with the zero point.
  void prepare_int8(const Tensor& scale) {
    scale_ = layout.by_column(scale);
    const bool is_shifted = multiplies_integers() && machine.isa.int8->form == Int8Form::unsigned_bytes;
    const int64_t zero = zero_ - (is_shifted ? INT8_MIN : 0);
    for (int64_t column = 0; column < layout.columns(); ++column) {
      const int32_t start = start_of(column, zero);
      starts_.push_back(multiplies_integers() ? start : std::bit_cast<int32_t>(static_cast<float>(start)));
    }
    const std::vector<int8_t> zeros(columns_.size() * problem.channels, zero_);
    padding_ = allocate(columns_.size() * std::max(problem.filters, problem.channels) * layout.element_bytes);
    convert({const_cast<int8_t*>(zeros.data()), DataType::int8, problem.channels}, padding_.get(), columns_.size());
  }

  Block block_at(int64_t index) const {
    const int64_t column = index % columns_.blocks.parts;
    const int64_t row = index / columns_.blocks.parts % rows_.blocks.parts;
    return {index / (columns_.blocks.parts * rows_.blocks.parts), rows_.blocks.first(row),
            columns_.blocks.first(column), rows_.blocks.count(row), columns_.blocks.count(column)};
  }

  int64_t offset_of(int64_t image, int64_t y, int64_t x) const {
    return image * problem.batch_pitch + y * y_.pitch + x * x_.pitch;
  }

  void convert(const Matrix& from, char* to, int64_t pixels) const {
    if (layout.operand == DataType::bfloat16) {
      return copy_rows(static_cast<const char*>(from.data), from.row_stride * layout.element_bytes, to, pixel_bytes_,
                       pixels, pixel_bytes_);
    }
    const auto copy = multiplies_integers() ? machine.isa.int8->prepare : machine.kernels().copy;
    const int64_t channels = problem.channels / layout.planes;
    const int64_t repeats = problem.is_depthwise() ? problem.filters / problem.groups : 1;
    if (repeats == 1) return copy(from, float_matrix(part_at<float>(to, 0), channels), {pixels, channels});
    // Each filter gets a copy of its channel.
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      char* source = static_cast<char*>(from.data) + pixel * from.row_stride * static_cast<int64_t>(size_of(from.type));
      copy({source, from.type, from.column_stride, 0}, float_matrix(part_at<float>(to, pixel * pixel_bytes_), repeats),
           {channels, repeats});
    }
  }

  void pad(char* to, int64_t pixels) const {
    if (pixels == 0) return;
    if (padding_) {
      std::memcpy(to, padding_.get(), pixels * pixel_bytes_);
    } else {
      std::memset(to, 0, pixels * pixel_bytes_);
    }
  }

  void fill_patch_row(Bases bases, const Block& block, int64_t y, int64_t plane, char* to) const {
    if (y < 0 || y >= y_.input) return pad(to, columns_.size());
    const int64_t step = columns_.source_step;
    const int64_t length = columns_.used_length(block.width);
    const int64_t channel_step = problem.channel_pitch * layout.planes;
    for (int64_t run = 0; run < columns_.runs; ++run, to += columns_.run_length * pixel_bytes_) {
      const int64_t x = block.left * x_.stride - x_.pad + run * x_.dilation;
      const int64_t first = std::clamp<int64_t>(ceil_div(-x, step), 0, length);
      const int64_t end = std::clamp(ceil_div(x_.input - x, step), first, length);
      pad(to, first);
      if (first < end) {
        char* from = input_at(bases, offset_of(block.image, y, x + first * step) + plane * problem.channel_pitch);
        convert({from, problem.type, step * x_.pitch, channel_step}, to + first * pixel_bytes_, end - first);
      }
      pad(to + end * pixel_bytes_, length - end);
    }
  }

  void fill_patch(Bases bases, const Block& block, char* patch) const {
    const int64_t plane_bytes = row_bytes_ / layout.planes;
    for (int64_t run = 0; run < rows_.runs; ++run) {
      char* to = patch + run * rows_.run_length * row_bytes_;
      int64_t y = block.top * y_.stride - y_.pad + run * y_.dilation;
      for (int64_t i = 0; i < rows_.used_length(block.height); ++i, y += rows_.source_step) {
        for (int64_t plane = 0; plane < layout.planes; ++plane, to += plane_bytes)
          fill_patch_row(bases, block, y, plane, to);
      }
    }
  }

  void prepare(Bases bases, const Block& block, char* memory) const {
    if (in_place_) return;
    if (!is_paired()) return fill_patch(bases, block, memory + patch_at_);
    for (int64_t row = 0; row < block.height; ++row) {
      balance({.from = part_at<float>(input_at(bases, offset_of(block.image, block.top + row, block.left)), 0),
               .from_pitch = x_.pitch,
               .to = part_at<float>(memory, patch_at_ + row * row_bytes_),
               .to_pitch = pixel_bytes_ / step_bytes,
               .rows = block.width,
               .terms = part_at<float>(memory, terms_at_) + 2 * row * block.width});
    }
  }

  Multiply kernel() const {
    if (is_paired()) return machine.isa.paired->multiply;
    if (products == Products::dots) return machine.kernels().multiply_dots;
    if (products == Products::halves) return machine.isa.halves->multiply;
    if (multiplies_integers()) return machine.isa.int8->multiply;
    if (layout.operand == DataType::bfloat16) return machine.isa.bfloat16->multiply;
    return problem.is_depthwise() ? machine.kernels().multiply_depthwise : machine.kernels().multiply;
  }

  /// Sums up `product`'s rows. They start at row `first` of the block's `pixels`, which start at `source` in the input.
  /// They prefetch their share of a pointwise layer's next block, or of the next weights if those are the greater wait.
  void multiply(Product product, int64_t panel, int64_t first, int64_t pixels, const char* source) const {
    const auto* input = static_cast<const char*>(product.input);
    const int64_t share =
        in_place_ || is_paired() ? pixels * x_.pitch * layout.element_bytes / std::ssize(layout.panels) : 0;
    const char* next = source + share * (std::ssize(layout.panels) + panel) + share * first / pixels;
    int64_t weights = layout.bytes_before(layout.panels[panel].column);
    for (const Chunk& chunk : chunks_) {
      product.input = input + chunk.first_step * step_bytes;
      product.taps = &taps_[chunk.first_tap];
      product.tap_count = static_cast<int>(chunk.taps);
      product.steps = static_cast<int>(chunk.steps);
      product.weights = weights_at(weights);
      weights += chunk.taps * chunk.steps * product.pitch * step_bytes;
      const int64_t ahead = share * product.row_count / (pixels * std::ssize(chunks_));
      const int64_t bytes = chunk.taps * chunk.steps * layout.panels[panel].width * step_bytes;
      if (streams_weights_ && bytes * std::ssize(chunks_) > share) {
        const int64_t start = weights < layout.panel_bytes() ? weights : 0;
        fetch_during(product, weights_at(start + bytes * first / pixels), bytes * product.row_count / pixels);
      } else {
        fetch_during(product, next, ahead);
      }
      next += ahead;
      kernel()(product);
      product.start = product.sums;
      product.start_pitch = product.pitch;
    }
  }

  void compute(Bases bases, const Block& block, int64_t index, char* memory) const {
    const Panel& panel = layout.panels[index];
    Product product{.vectors = static_cast<int>(panel.width / machine.lanes()),
                    .start = &bias[panel.column],
                    .sums = part_at<float>(memory, sums_at_),
                    .pitch = panel.width,
                    .filters = static_cast<int>(panel.count)};
    const char* source = input_at(bases, offset_of(block.image, block.top, block.left));
    product.input = in_place_ ? source : memory + patch_at_ + panel.channel * layout.element_bytes;
    if (is_paired())
      product.next_weights = weights_at(layout.bytes_before((panel.column + panel.width) % layout.columns()));
    if (problem.is_int8()) {
      product.start = &starts_[panel.column];
      product.scale = &scale_[panel.column];
      product.bias = &bias[panel.column];
    }

    const int64_t pixels = block.height * block.width;
    const int64_t run = block.width == x_.output ? pixels : block.width;
    const int64_t corner = (block.image * y_.output + block.top) * x_.output + block.left;
    const auto run_from = [&](int64_t at, int64_t end) {
      const int64_t count = std::min(end - at, run - at % run);
      return Sums{product.sums, panel.width, corner + at / run * x_.output + at % run, count, panel.first, panel.count};
    };
    for (int64_t first = 0; first < pixels; first += product.row_count) {
      std::optional<Finishing> finishing;
      if (chunks_.size() == 1) finishing = finish_in_one_pass(bases, run_from(first, pixels));
      const int64_t end = std::min(first + (finishing ? finishing->block.pixels : batch_rows_), pixels);
      product.rows = &(block.width == columns_.blocks.size || block.height == 1 ? pixels_ : narrow_pixels_)[first];
      if (is_paired()) product.row_terms = part_at<float>(memory, terms_at_) + 2 * first;
      product.row_count = static_cast<int>(end - first);
      Product aimed = product;
      if (finishing && !aim_at_target(aimed, *finishing, panel)) aimed.finishing = &*finishing;
      multiply(aimed, index, first, pixels, source);
      for (int64_t at = first; at < end && !finishing;) {
        Sums sums = run_from(at, end);
        sums.data += (at - first) * panel.width;
        finish(bases, sums, memory);
        at += sums.pixels;
      }
    }
  }

  ConvProblem joined_;
  ConvAxis y_, x_;
  PatchAxis rows_, columns_;
  bool in_place_ = false;
  bool streams_weights_ = false;             ///< a thread seldom finds them in its cache
  int64_t pixel_bytes_ = 0, row_bytes_ = 0;  ///< in the patch, or in the input if that is read in place
  int64_t batch_rows_ = 0;                   ///< the pixels that are summed before they are finished
  std::vector<int32_t> taps_;
  std::vector<int32_t> pixels_,
      narrow_pixels_;  ///< the offsets of a block's pixels, and of those of a row's last block
  std::vector<Chunk> chunks_;
  int8_t zero_;
  std::vector<int32_t> starts_;
  std::vector<float> scale_;
  std::shared_ptr<char> padding_;  ///< a row of the patch; null for zeros
  int64_t patch_at_ = 0, terms_at_ = 0, sums_at_ = 0;
};

}  // namespace

ConvLayerPtr make_direct_conv(const ConvParts& parts) { return std::make_shared<DirectConv>(parts); }

}  // namespace kiln::cpu
