// Winograd's convolution. A block of tiles is transformed, multiplied and transformed back while it is in the cache.

#include <cstring>

#include "cpu/conv/conv_layer.h"

namespace kiln::cpu {
namespace {

constexpr int max_products = 11;

/// A tile's first output pixel.
struct Corner {
  int64_t image, y, x;
};

class WinogradConv final : public ConvLayer {
 public:
  explicit WinogradConv(const ConvParts& parts)
      : ConvLayer(parts),
        form_(winograd_forms[parts.choice.form]),
        kernels_((problem.is_int8() ? machine.isa.int8->winograd : machine.kernels().winograd)(parts.choice.form)),
        input_bytes_(static_cast<int64_t>(size_of(problem.type))),
        size_(form_.products()),
        tiles_down_(ceil_div(problem.y.output, form_.outputs)),
        tiles_across_(ceil_div(problem.x.output, form_.outputs)),
        blocks_(winograd_split(problem.batch * tiles_down_ * tiles_across_, parts.choice, layout, machine)),
        pitch_(round_up(layout.depth, machine.lanes())),
        input_stride_(spread(blocks_.size * pitch_)),
        sums_stride_(spread(blocks_.size * layout.widest())),
        padding_(allocate(pitch_ * step_bytes)),
        terms_stride_(is_paired() ? 2 * round_up(blocks_.size, machine.lanes()) : 0),
        terms_at_(scratch().add<float>(size_ * size_ * terms_stride_)),
        inputs_at_(scratch().add<float>(size_ * size_ * input_stride_)),
        sums_at_(scratch().add<float>(size_ * size_ * sums_stride_)),
        pixels_at_(scratch().add<float>(tiles_in_run * form_.outputs * form_.outputs * layout.widest())) {
    KILN_ASSERT(size_ <= max_products);
    divide_work(blocks_.parts, std::ssize(layout.panels));
    if (is_paired()) kernels_.multiply = machine.isa.paired->multiply;
    if (problem.type == DataType::bfloat16)
      kernels_.transform_input = machine.isa.bfloat16->winograd_input(parts.choice.form);
    if (problem.is_int8()) {
      std::memset(padding_.get(), parts.conv.input_zero, problem.channels);
      scale_ = layout.by_column(parts.conv.scale);
      for (int64_t column = 0; column < layout.columns(); ++column)
        starts_.push_back(start_of(column, parts.conv.input_zero));
    }
    for (int64_t tile = 0; tile < blocks_.size; ++tile)
      rows_.push_back(static_cast<int32_t>(tile * pitch_ * step_bytes));
    for (int64_t at = 0; at < size_ * size_; ++at) {
      inner_offsets_.push_back((at / size_ * problem.y.pitch + at % size_ * problem.x.pitch) * input_bytes_);
    }
    products_by_tap_.resize(layout.taps);
    const auto weight_of = [&](int64_t product) { return std::min<int64_t>(product, form_.weights() - 1); };
    for (int64_t at = 0; at < size_ * size_; ++at) {
      products_by_tap_[weight_of(at / size_) * form_.weights() + weight_of(at % size_)].push_back(at);
    }
  }

  std::string tactic() const override {
    return fmt::format("winograd F({0}x{0}) {1}x{2}{3}", form_.outputs, blocks_.size, layout.widest(),
                       is_paired() ? " paired" : "");
  }

 private:
  static constexpr int64_t tiles_in_run = 4;

  static int64_t spread(int64_t floats) { return spread_bytes(floats * step_bytes) / step_bytes; }

  void run_part(Bases bases, int64_t block, int64_t panel, Worker& worker) const override {
    const bool is_new = worker.must_prepare(block);
    if (is_new) transform_inputs(bases, block, worker.scratch);
    multiply(bases, block, panel, is_new, worker.scratch);
    transform_sums(bases, block, layout.panels[panel], worker.scratch);
  }

  Corner corner_of(int64_t tile) const {
    const int64_t row = tile / tiles_across_;
    return {row / tiles_down_, row % tiles_down_ * form_.outputs, tile % tiles_across_ * form_.outputs};
  }

  void transform_inputs(Bases bases, int64_t block, char* memory) const {
    std::array<int64_t, max_products * max_products> edge_offsets;  // NOLINT(*-member-init)
    for (int64_t i = 0; i < blocks_.count(block); ++i) {
      const Corner corner = corner_of(blocks_.first(block) + i);
      const int64_t top = corner.y * form_.stride - problem.y.pad;
      const int64_t left = corner.x * form_.stride - problem.x.pad;
      char* origin = input_at(bases, corner.image * problem.batch_pitch);
      const int64_t shift = (top * problem.y.pitch + left * problem.x.pitch) * input_bytes_;
      const bool is_inner = top >= 0 && left >= 0 && top + size_ <= problem.y.input && left + size_ <= problem.x.input;
      if (!is_inner) {
        const int64_t to_padding = reinterpret_cast<intptr_t>(padding_.get()) - reinterpret_cast<intptr_t>(origin);
        for (int64_t y = top, at = 0; y < top + size_; ++y) {
          for (int64_t x = left; x < left + size_; ++x, ++at) {
            const bool is_padding = y < 0 || x < 0 || y >= problem.y.input || x >= problem.x.input;
            edge_offsets[at] = is_padding ? to_padding : inner_offsets_[at] + shift;
          }
        }
      }
      kernels_.transform_input({.pixels = origin + (is_inner ? shift : 0),
                                .offsets = is_inner ? inner_offsets_.data() : edge_offsets.data(),
                                .products = part_at<float>(memory, inputs_at_) + i * pitch_,
                                .product_stride = input_stride_,
                                .channels = problem.channels});
    }
  }

  /// Has `product` prefetch a piece of the block's input: the `index`th of `count`.
  void fetch_input(Product& product, Bases bases, int64_t block, int64_t index, int64_t count) const {
    const int64_t parts = count / size_;
    const int64_t first = blocks_.count(block) * (index / size_) / parts;
    const int64_t end = blocks_.count(block) * (index / size_ + 1) / parts;
    const Corner corner = corner_of(blocks_.first(block) + first);
    const int64_t offset = corner.image * problem.batch_pitch + corner.x * form_.stride * problem.x.pitch +
                           (corner.y * form_.stride - problem.y.pad + index % size_) * problem.y.pitch;
    fetch_during(product, input_at(bases, offset),
                 (end - first) * form_.outputs * form_.stride * problem.x.pitch * input_bytes_);
  }

  /// The first product of each tap prefetches the next weights, unless they stay in the cache. The others prefetch the
  /// next block. A new block's rows are balanced right before their product, which finds them in the cache.
  void multiply(Bases bases, int64_t block, int64_t index, bool is_new, char* memory) const {
    constexpr int64_t staying_bytes = 384 << 10;
    const Panel& panel = layout.panels[index];
    const bool streams_weights = layout.bytes() > staying_bytes;
    const int64_t pieces = size_ * size_ - (streams_weights ? layout.taps : 0);
    int64_t piece = index * pieces;
    constexpr int32_t only_tap = 0;
    Product product{.rows = rows_.data(),
                    .row_count = static_cast<int>(blocks_.count(block)),
                    .taps = &only_tap,
                    .steps = static_cast<int>(layout.depth),
                    .vectors = static_cast<int>(panel.width / machine.lanes()),
                    .pitch = panel.width};
    const int64_t bytes = layout.tap_bytes(panel);
    int64_t weights = layout.bytes_before(panel.column);
    for (const std::vector<int64_t>& places : products_by_tap_) {
      product.weights = weights_at(weights);
      weights = weights + bytes == layout.panel_bytes() ? 0 : weights + bytes;

      for (const int64_t at : places) {
        if (streams_weights && at == places.front()) {
          fetch_during(product, weights_at(weights), bytes);
        } else if (block + 1 < blocks_.parts) {
          fetch_input(product, bases, block + 1, piece++, pieces * std::ssize(layout.panels));
        } else {
          fetch_during(product, memory, 0);
        }
        float* inputs = part_at<float>(memory, inputs_at_) + at * input_stride_;
        float* terms = part_at<float>(memory, terms_at_) + at * terms_stride_;
        if (is_paired() && is_new) {
          balance({.from = inputs,
                   .from_pitch = pitch_,
                   .to = inputs,
                   .to_pitch = pitch_,
                   .rows = product.row_count,
                   .terms = terms});
        }
        product.input = inputs;
        product.row_terms = terms;
        product.sums = part_at<float>(memory, sums_at_) + at * sums_stride_;
        kernels_.multiply(product);
      }
    }
  }

  /// Takes a few tiles of a row at once, so that the epilogue gets longer runs of pixels.
  void transform_sums(Bases bases, int64_t block, const Panel& panel, char* memory) const {
    auto* pixels = part_at<float>(memory, pixels_at_);
    const int64_t row_stride = tiles_in_run * form_.outputs * panel.width;
    for (int64_t first = 0; first < blocks_.count(block);) {
      const Corner corner = corner_of(blocks_.first(block) + first);
      const int64_t width = problem.x.output - corner.x;
      const int64_t run = std::min({tiles_in_run, blocks_.count(block) - first, ceil_div(width, form_.outputs)});
      for (int64_t i = 0; i < run; ++i, ++first) {
        kernels_.transform_output({.pixels = pixels + i * form_.outputs * panel.width,
                                   .row_stride = row_stride,
                                   .pixel_stride = panel.width,
                                   .products = part_at<float>(memory, sums_at_) + first * panel.width,
                                   .product_stride = sums_stride_,
                                   .channels = panel.width,
                                   .bias = &bias[panel.column],
                                   .start = problem.is_int8() ? &starts_[panel.column] : nullptr,
                                   .scale = problem.is_int8() ? &scale_[panel.column] : nullptr});
      }
      for (int64_t y = 0; y < form_.outputs && corner.y + y < problem.y.output; ++y) {
        const Sums sums{.data = pixels + y * row_stride,
                        .pitch = panel.width,
                        .first_pixel = (corner.image * problem.y.output + corner.y + y) * problem.x.output + corner.x,
                        .pixels = std::min(run * form_.outputs, width),
                        .first_channel = panel.first,
                        .channels = panel.count};
        finish(bases, sums, memory);
      }
    }
  }

  WinogradForm form_;
  WinogradKernels kernels_;
  int64_t input_bytes_;
  int64_t size_;
  int64_t tiles_down_, tiles_across_;
  Split blocks_;
  int64_t pitch_;                       ///< steps from one tile's transformed input to the next one's
  int64_t input_stride_, sums_stride_;  ///< steps from one product to the next
  std::shared_ptr<char> padding_;       ///< one pixel
  int64_t terms_stride_;
  int64_t terms_at_, inputs_at_, sums_at_, pixels_at_;
  std::vector<int32_t> rows_, starts_;
  std::vector<float> scale_;
  std::vector<int64_t> inner_offsets_;
  std::vector<std::vector<int64_t>> products_by_tap_;
};

}  // namespace

ConvLayerPtr make_winograd_conv(const ConvParts& parts) { return std::make_shared<WinogradConv>(parts); }

}  // namespace kiln::cpu
