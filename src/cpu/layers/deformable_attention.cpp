#include "cpu/epilogue.h"
#include "cpu/layers/bilinear.h"
#include "cpu/layers/layers.h"
#include "ops/attention.h"

namespace kiln::cpu {
namespace {

/// A task is some queries of one head. Each level's samples are one blend.
class DeformableLayer final : public ParallelLayer {
 public:
  DeformableLayer(const Plan& plan, const OpStep& step, const Machine& machine)
      : kernels_(&machine.kernels()),
        op_(*step.op.as<DeformableAttention>()),
        weights_(plan, step.inputs[0], 2, 3),
        channels_(step.inputs[1].shape[2]),
        pitch_(round_up(channels_, machine.lanes())),
        epilogue_(plan, step.stores, channels_, machine.isa),
        queries_(weights_.extent.rows, ceil_div(task_elements, pitch_ * weights_.extent.columns)) {
    for (size_t i = 1; i < step.inputs.size(); i += 2) {
      const View& values = step.inputs[i];
      levels_.push_back({MatrixStack(plan, with_axes(values, {0, 1, 3, 4}), 2, 3), values.strides[2],
                         MatrixStack(plan, step.inputs[i + 1], 3, 4)});
    }
    const int64_t points = weights_.extent.columns;
    weights_at_ = scratch().add<float>(points + max_lanes);
    offsets_at_ = scratch().add<int64_t>(4 * points);
    ends_at_ = scratch().add<int64_t>(std::ssize(levels_));
    shares_at_ = scratch().add<float>(4 * points);
    sums_at_ = scratch().add<float>((queries_.size + 1) * pitch_);  // the last row is for one level
    epilogue_at_ = scratch().add<char>(epilogue_.scratch_bytes());
  }

  std::string tactic() const override { return "deformable attention"; }

  int64_t task_count() const override { return weights_.depth() * queries_.parts; }

  void run_task(Bases bases, int64_t task, Worker& worker) const override {
    const int64_t head = task / queries_.parts, first = queries_.first(task % queries_.parts),
                  count = queries_.count(task % queries_.parts);
    auto* sums = part_at<float>(worker.scratch, sums_at_);
    for (int64_t i = 0; i < count; ++i) attend(bases, head, first + i, sums + i * pitch_, worker.scratch);
    epilogue_.run(bases, {sums, pitch_, head * queries_.length + first, count, 0, channels_},
                  worker.scratch + epilogue_at_);
  }

 private:
  struct Level {
    MatrixStack values;  ///< the first channel
    int64_t channel_stride;
    MatrixStack points;
  };

  void attend(Bases bases, int64_t head, int64_t query, float* sums, char* memory) const {
    auto *weights = part_at<float>(memory, weights_at_), *shares = part_at<float>(memory, shares_at_);
    auto* offsets = part_at<int64_t>(memory, offsets_at_);
    float* blended = part_at<float>(memory, sums_at_) + queries_.size * pitch_;
    kernels_->copy(weights_.at(bases, head, query), float_matrix(weights, 1), {1, weights_.extent.columns});
    if (op_.softmax)
      kernels_->work_on_lines({.work = Lines::Work::softmax, .data = weights, .length = weights_.extent.columns});
    std::fill_n(sums, pitch_, 0.F);
    // The samples are scattered, so all of them are sent for before any is needed.
    auto* ends = part_at<int64_t>(memory, ends_at_);
    int64_t taps = 0;
    for (size_t level = 0; level < levels_.size(); ends[level++] = taps) {
      const MatrixStack &values = levels_[level].values, &points = levels_[level].points;
      const auto* source = static_cast<const char*>(values.at(bases, head).data);
      const auto* point = static_cast<const float*>(points.at(bases, head * queries_.length + query).data);
      const auto take = [&](const Tap& tap) {
        offsets[taps] = tap.offset;
        shares[taps++] = tap.weight * *weights;
        __builtin_prefetch(source + tap.offset * values.element_bytes);
        __builtin_prefetch(source + (tap.offset + channels_ - 1) * values.element_bytes);
      };
      for (int64_t i = 0; i < points.extent.rows; ++i, ++weights) {
        const float* xy = point + i * points.row_stride;
        for_each_bilinear_tap({.align_corners = op_.align_corners}, values, xy[0], xy[points.column_stride], take);
      }
    }
    for (size_t level = 0; level < levels_.size(); ++level) {
      const int64_t first = level == 0 ? 0 : ends[level - 1];
      kernels_->blend({.type = levels_[level].values.type,
                       .source = levels_[level].values.at(bases, head).data,
                       .source_stride = levels_[level].channel_stride,
                       .offsets = offsets + first,
                       .weights = shares + first,
                       .taps = ends[level] - first,
                       .target = level == 0 ? sums : blended,
                       .channels = channels_});
      for (int64_t c = 0; c < channels_ && level > 0; ++c) sums[c] += blended[c];
    }
  }

  const Kernels* kernels_;
  DeformableAttention op_;
  MatrixStack weights_;
  std::vector<Level> levels_;
  int64_t channels_, pitch_;
  Epilogue epilogue_;
  Split queries_;
  int64_t weights_at_ = 0, offsets_at_ = 0, ends_at_ = 0, shares_at_ = 0, sums_at_ = 0, epilogue_at_ = 0;
};

}  // namespace

LayerPtr make_deformable_attention(const Plan& plan, const OpStep& step, const Machine& machine) {
  if (step.op.as<DeformableAttention>() == nullptr || step.stores.empty()) return nullptr;
  for (size_t i = 1; i < step.inputs.size(); i += 2) {
    if (!holds_features(plan.type(step.inputs[i])) || plan.type(step.inputs[i + 1]) != DataType::float32)
      return nullptr;
  }
  return std::make_shared<DeformableLayer>(plan, step, machine);
}

}  // namespace kiln::cpu
