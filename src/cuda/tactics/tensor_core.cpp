#include "cuda/tactics/tensor_core.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln::cuda {
namespace {

void add_pooling(const FusedConv::Pooling& pooling, KernelBuilder& kernel) {
  const View& pooled = pooling.destination;
  kernel.pointer("pooled", pooled);
  const char* const strides[] = {"pooled_n", "pooled_y", "pooled_x"};
  for (int axis = 0; axis < 3; ++axis) kernel.size(strides[axis], pooled.strides[axis]);
  kernel.size("pooled_height", pooled.shape[1]);
  kernel.size("pooled_width", pooled.shape[2]);
  kernel.constants({{"POOLED_FIRST", pooling.first_filter}, {"POOLED_CHANNELS", pooled.shape[3]}});
  kernel.code("#define POOLED\n");
}

}  // namespace

Declined TensorCoreConv::obstacle(const FusedConv& fused, const StepContext& context) {
  return context.gpu.has(Feature::mma) ? operand_obstacle(fused, context) : "the GPU has no tensor cores for mma.sync";
}

Declined TensorCoreConv::operand_obstacle(const FusedConv& fused, const StepContext& context) {
  constexpr int64_t most_pixels = 1 << 30, most_filters = 256, most_weight_bytes = 1 << 16;
  const ConvStep& step = fused.step;
  const DataType input = context.plan.type(step.input);
  const bool is_half = step.operand == DataType::float16 && is_float(input);
  if (step.groups != 1) return "tensor cores take no convolution in groups";
  if (!is_half && input != DataType::int8 && !is_float8(step.operand))
    return "tensor cores multiply only FP16, FP8 and INT8";
  if (ConvSizes(step).pixels() > most_pixels) return "it has too many pixels";
  // What is wanted by name has passed this test at another shape.
  if (is_half && context.wanted.empty() && !fits_half(step.weights)) return "its weights are too large for FP16";
  if (!fused.pointwise) return "";

  const ConvStep& next = *fused.pointwise->step;
  if (context.plan.type(next.input) != step.operand || next.operand != step.operand) return "their precisions differ";
  if (step.weights.shape()[0] > most_filters) return "a pixel's results do not fit a warp's registers";
  if (next.weights.count() * size_of(step.operand) > most_weight_bytes) return "its weights do not fit shared memory";
  return obstacle({next}, context);
}

TensorCoreConv::TensorCoreConv(const FusedConv& conv, const StepContext& step_context, bool as_halves)
    : TileEpilogue(conv.step.stores, conv.step.weights.shape()[0], step_context, !as_halves),
      fused(conv),
      step(conv.step),
      sizes(step),
      operand(as_halves ? DataType::float16 : step.operand),
      biases_(step, operand, context.plan) {
  const auto per_result = [&](int64_t channels) {
    return static_cast<double>(channels) / static_cast<double>(sizes.filters);
  };
  const auto bytes_of = [&](const View& view) {
    return static_cast<double>(size_of(context.plan.type(view))) * per_result(view.shape.back());
  };
  if (fused.forwarded && !fused.forwarded->is_stored) {
    result_bytes_ -= bytes_of(step.stores[fused.forwarded->store].formula.destination);
  }
  if (fused.pooling) {
    constexpr double pooling_work = 0.15;
    result_bytes_ += bytes_of(fused.pooling->destination) / 4;
    result_work_ += pooling_work;
  }
  if (!fused.pointwise) return;
  next_ = std::make_unique<TensorCoreConv>(FusedConv{*fused.pointwise->step}, context);
  result_bytes_ += next_->result_bytes_ * per_result(next_->sizes.filters);
  result_work_ += next_->result_work_ * per_result(next_->sizes.filters);
  staging_bytes_ = next_->staging_bytes_;
}

bool TensorCoreConv::has_aligned_pixels() const {
  const View& input = step.input;
  const int64_t unit = 16 / operand_bytes();
  if (context.plan.type(input) != operand || input.offset % unit != 0) return false;
  for (int axis = 0; axis < 3; ++axis) {
    if (input.shape[axis] > 1 && (input.strides[axis] <= 0 || input.strides[axis] % unit != 0)) return false;
  }
  return input.strides[3] == 1 || sizes.channels == 1;
}

int TensorCoreConv::piece_width() const {
  return run_ > 0 || row_width() <= 96 ? row_width() : std::gcd(row_width(), 64);
}

int TensorCoreConv::registers(int warp_filters) const {
  const int own = TileEpilogue::registers(warp_filters) + (fused.pooling ? 4 : 0);
  if (!next_) return own;
  const int fragments = static_cast<int>(next_->sizes.channels) * operand_bytes() / 8;
  const auto piece = static_cast<int>(next_->piece_width() / 2.0 * (1 + next_->operand_registers_));
  return std::max(own + fragments / 2, next_->registers(0) + fragments + piece - warp_filters / 2) + 4;
}

int TensorCoreConv::table_bytes(int block_filters) const {
  const int own = biases_.rows() * block_filters * static_cast<int>(sizeof(float));
  if (!next_) return own;
  constexpr int alignment = 256;
  const int piece = next_->piece_width(), filters = static_cast<int>(next_->column_tiles(piece)) * piece;
  return own + next_->table_bytes(filters) + alignment + filters * next_steps(block_filters) * 32;
}

void TensorCoreConv::add_epilogue(int block_filters, int warp_filters, KernelBuilder& kernel, OnChip on_chip) {
  on_chip.vectors = biases_.vectors();
  on_chip.halves_sums = biases_.is_halved();
  add_conv_geometry(step, kernel);
  if (context.plan.type(step.input) == DataType::float32) kernel.check_range();
  kernel.alias("Operand", device_type(operand));
  kernel.alias("Accumulator", operand == DataType::int8 ? "int" : "float");
  if (fused.pooling) add_pooling(*fused.pooling, kernel);
  add_tile(block_filters, warp_filters, kernel, fused.forwarded, on_chip);
  biases_.add_to(kernel, padded_channels(run_ > 0 ? warp_filters : block_filters));
  if (next_) add_next(warp_filters, kernel);
}

int TensorCoreConv::next_steps(int warp_filters) const {
  const int64_t first = fused.pointwise->first_filter;
  const int64_t end = std::min<int64_t>(round_up(first + next_->sizes.channels, 32), warp_filters);
  return static_cast<int>(ceil_div((end - first / 32 * 32) * operand_bytes(), 32));
}

void TensorCoreConv::add_next(int warp_filters, KernelBuilder& kernel) {
  const auto first = static_cast<int>(fused.pointwise->first_filter);
  const int bytes = operand_bytes(), word_channels = 4 / bytes;
  // A product takes two words from each of four lanes: first one word of each, then the other.
  std::vector<WeightRow> rows(next_steps(warp_filters));
  for (int i = 0; i < std::ssize(rows) * 32; i += bytes) {
    const int product = i / 32, span = (first / 32 + product / bytes) * 32;
    const int lane_channels = std::min(warp_filters - span, 32) / 4;
    const int in_lane = (product % bytes * 2 + i % 32 / 16) * word_channels + i % 4 / bytes;
    const int channel = span + i % 16 / 4 * lane_channels + in_lane - first;
    const bool exists = in_lane < lane_channels && channel >= 0 && channel < next_->sizes.channels;
    rows[product].sources.push_back(exists ? channel : -1);
  }
  kernel.constants({{"NEXT_FIRST_SPAN", first / 32}, {"NEXT_STEPS", std::ssize(rows)}});
  kernel.code("#define FUSES_POINTWISE\n");
  const int piece = next_->piece_width();
  KernelBuilder inner(next_->context);
  next_->add_epilogue(static_cast<int>(next_->column_tiles(piece)) * piece, piece, inner);
  next_->add_weights(piece, piece, std::move(rows), inner);
  kernel.nest("next", std::move(inner), "tile_epilogue.cuh");
}

void TensorCoreConv::add_weights(int tile_filters, int warp_filters, std::vector<WeightRow> rows,
                                 KernelBuilder& kernel) {
  if (!weights_digest_) weights_digest_ = digest_of(step.weights.data(), step.weights.bytes());
  WeightLayout layout{operand,         padded_channels(tile_filters), tile_filters, warp_filters,
                      std::move(rows), fused.normalized != nullptr};
  kernel.pointer("weights", operand, packed_weights(step.weights, *weights_digest_, std::move(layout)));
}

}  // namespace kiln::cuda
