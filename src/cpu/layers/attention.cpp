#include "ops/attention.h"

#include <cmath>

#include "cpu/epilogue.h"
#include "cpu/layers/layers.h"
#include "plan/layer_info.h"

namespace kiln::cpu {
namespace {

/// A thread packs a head's keys and values into panels, and takes blocks of queries past them. The scores of a block of
/// queries and a block of keys stay in the cache.
class AttentionLayer final : public ParallelLayer {
 public:
  AttentionLayer(const Plan& plan, const OpStep& step, const Shape& result, const Machine& machine)
      : kernels_(&machine.kernels()),
        op_(*step.op.as<Attention>()),
        q_(broadcast_matrices(plan, step.inputs[0], result)),
        k_(broadcast_matrices(plan, step.inputs[1], result)),
        v_(broadcast_matrices(plan, step.inputs[2], result)),
        epilogue_(plan, step.stores, result.back(), machine.isa),
        depth_(q_.extent.columns),
        query_pitch_(round_up(depth_, machine.lanes())),
        width_(round_up(result.back(), machine.lanes())),
        panel_(kernels_->tile_rows.widest() * machine.lanes()),
        queries_(q_.extent.rows, most_queries),
        keys_(Split::exactly(k_.extent.rows, round_up(Split(k_.extent.rows, most_keys).size, panel_))) {
    if (step.inputs.size() > 3) {
      bias_ = broadcast_matrices(plan, step.inputs[3], result);
      if (bias_.extent.columns == 1) bias_.column_stride = 0;
    }
    for (int64_t row = 0; row < queries_.size; ++row) {
      query_rows_.push_back(static_cast<int32_t>(row * query_pitch_ * step_bytes));
      score_rows_.push_back(static_cast<int32_t>(row * score_pitch * step_bytes));
    }
    constexpr int64_t least_paired_depth = 48, least_paired_tokens = 96;
    if (has_separate_adders() && machine.lanes() == max_lanes && depth_ >= least_paired_depth &&
        std::min(queries_.length, keys_.length) >= least_paired_tokens) {
      paired_ = machine.isa.paired;
      extra_steps_ = paired_extra_steps;
      key_factors_at_ = scratch().add<float>(depth_ + max_lanes);
      value_factors_at_ = scratch().add<float>(keys_.length + max_lanes);
      terms_at_ = scratch().add<float>(4 * most_queries);
    }
    keys_at_ = scratch().add<float>(round_up(keys_.length, machine.lanes()) * (depth_ + extra_steps_));
    values_at_ = scratch().add<float>((keys_.length + keys_.parts * extra_steps_) * width_);
    queries_at_ = scratch().add<float>(queries_.size * query_pitch_);
    scores_at_ = scratch().add<float>((queries_.size + 1) * score_pitch);  // the last row is for the bias
    sums_at_ = scratch().add<float>(queries_.size * width_);
    epilogue_at_ = scratch().add<char>(epilogue_.scratch_bytes());
  }

  std::string tactic() const override { return paired_ != nullptr ? "attention paired" : "attention"; }

  int64_t task_count() const override { return q_.depth() * queries_.parts; }

  void run_task(Bases bases, int64_t task, Worker& worker) const override {
    if (worker.must_prepare(task / queries_.parts)) pack(bases, task / queries_.parts, worker.scratch);
    attend(bases, task / queries_.parts, task % queries_.parts, worker.scratch);
  }

 private:
  static constexpr int64_t most_queries = 48, most_keys = 384;
  static constexpr int64_t score_pitch = most_keys + max_lanes;  // no power of two, which would crowd few cache sets

  /// Calls `visit(first column, columns, padded width)`.
  template <class Visit>
  void for_each_panel(int64_t columns, const Visit& visit) const {
    for (int64_t first = 0; first < columns; first += panel_) {
      const int64_t count = std::min(panel_, columns - first);
      visit(first, count, round_up(count, kernels_->lanes));
    }
  }

  float* key_panel(char* memory, int64_t first_key) const {
    return part_at<float>(memory, keys_at_) + first_key * (depth_ + extra_steps_);
  }

  float* value_panel(char* memory, int64_t part, int64_t first, int64_t width) const {
    return part_at<float>(memory, values_at_) + first * (keys_.length + keys_.parts * extra_steps_) +
           (keys_.first(part) + part * extra_steps_) * width;
  }

  /// Makes the panels that `panel_at(first column, width)` gives ready for paired products, and finds their factors.
  template <class PanelAt>
  void balance_panels(int64_t columns, int64_t depth, float* factors, const PanelAt& panel_at) const {
    constexpr float least_factor = 0x1p-100F;
    std::fill_n(factors, depth + max_lanes, least_factor);
    for_each_panel(columns, [&](int64_t first, int64_t count, int64_t width) {
      paired_->add_to_factors(panel_at(first, width), depth, width, count, factors);
    });
    for (int64_t step = 0; step < depth; step += negative_factor_period) factors[step] = -factors[step];
    for_each_panel(columns, [&](int64_t first, int64_t /*count*/, int64_t width) {
      paired_->balance_weights(panel_at(first, width), depth, width, factors);
    });
  }

  void pack(Bases bases, int64_t head, char* memory) const {
    for_each_panel(keys_.length, [&](int64_t first, int64_t count, int64_t width) {
      Matrix keys = k_.at(bases, head, first);
      std::swap(keys.row_stride, keys.column_stride);
      kernels_->copy(keys, float_matrix(key_panel(memory, first), width), {depth_, count});
    });
    if (paired_ != nullptr) {
      balance_panels(keys_.length, depth_, part_at<float>(memory, key_factors_at_),
                     [&](int64_t first, int64_t /*width*/) { return key_panel(memory, first); });
    }
    for (int64_t part = 0; part < keys_.parts; ++part) {
      const auto panel_at = [&](int64_t first, int64_t width) { return value_panel(memory, part, first, width); };
      for_each_panel(v_.extent.columns, [&](int64_t first, int64_t count, int64_t width) {
        kernels_->copy(v_.at(bases, head, keys_.first(part), first), float_matrix(panel_at(first, width), width),
                       {keys_.count(part), count});
      });
      if (paired_ == nullptr) continue;
      balance_panels(v_.extent.columns, keys_.count(part),
                     part_at<float>(memory, value_factors_at_) + keys_.first(part), panel_at);
    }
  }

  void attend(Bases bases, int64_t head, int64_t block, char* memory) const {
    static constexpr int32_t only_tap = 0;
    const int64_t first_query = queries_.first(block), rows = queries_.count(block);
    auto *queries = part_at<float>(memory, queries_at_), *scores = part_at<float>(memory, scores_at_),
         *sums = part_at<float>(memory, sums_at_);
    float* bias = bias_.buffer >= 0 ? scores + queries_.size * score_pitch : nullptr;
    std::array<float, most_queries> tops{}, totals{};
    tops.fill(-INFINITY);
    std::fill_n(sums, rows * width_, 0.F);
    kernels_->copy(q_.at(bases, head, first_query), float_matrix(queries, query_pitch_), {rows, depth_});
    const Multiply multiply = paired_ != nullptr ? paired_->multiply : kernels_->multiply;
    float *query_terms = part_at<float>(memory, terms_at_), *score_terms = query_terms + 2 * most_queries;
    if (paired_ != nullptr) {
      paired_->balance_rows({queries, query_pitch_, queries, query_pitch_, rows, depth_,
                             part_at<float>(memory, key_factors_at_), query_terms});
    }

    for (int64_t part = 0; part < keys_.parts; ++part) {
      const int64_t first_key = keys_.first(part), keys = keys_.count(part);
      for_each_panel(keys, [&](int64_t first, int64_t /*count*/, int64_t width) {
        multiply({.input = queries,
                  .rows = query_rows_.data(),
                  .row_count = static_cast<int>(rows),
                  .taps = &only_tap,
                  .steps = static_cast<int>(depth_),
                  .weights = key_panel(memory, first_key + first),
                  .vectors = static_cast<int>(width / kernels_->lanes),
                  .sums = scores + first,
                  .pitch = score_pitch,
                  .ahead = memory,
                  .row_terms = query_terms});
      });
      for (int64_t row = 0; row < rows; ++row) {
        if (bias != nullptr)
          kernels_->copy(bias_.at(bases, head, first_query + row, first_key), float_matrix(bias, keys), {1, keys});
        kernels_->advance_softmax(
            {scores + row * score_pitch, keys, op_.scale, bias, &tops[row], &totals[row], sums + row * width_, width_});
      }
      if (paired_ != nullptr) {
        paired_->balance_rows({scores, score_pitch, scores, score_pitch, rows, keys,
                               part_at<float>(memory, value_factors_at_) + first_key, score_terms});
      }
      for_each_panel(width_, [&](int64_t first, int64_t /*count*/, int64_t width) {
        multiply({.input = scores,
                  .rows = score_rows_.data(),
                  .row_count = static_cast<int>(rows),
                  .taps = &only_tap,
                  .steps = static_cast<int>(keys),
                  .weights = value_panel(memory, part, first, width),
                  .vectors = static_cast<int>(width / kernels_->lanes),
                  .start = sums + first,
                  .start_pitch = width_,
                  .sums = sums + first,
                  .pitch = width_,
                  .ahead = memory,
                  .row_terms = score_terms});
      });
    }

    for (int64_t row = 0; row < rows; ++row) {
      const bool is_zeroed = op_.zeroes_nan && !(totals[row] > 0);
      const float share = 1 / totals[row];
      for (float& sum : std::span(sums + row * width_, width_)) sum = is_zeroed ? 0 : sum * share;
    }
    epilogue_.run(bases, {sums, width_, head * queries_.length + first_query, rows, 0, v_.extent.columns},
                  memory + epilogue_at_);
  }

  const Kernels* kernels_;
  const PairedKernels* paired_ = nullptr;  ///< null for plain products
  int64_t extra_steps_ = 0, key_factors_at_ = 0, value_factors_at_ = 0, terms_at_ = 0;
  Attention op_;
  MatrixStack q_, k_, v_, bias_;
  Epilogue epilogue_;
  int64_t depth_, query_pitch_, width_, panel_;
  Split queries_, keys_;
  std::vector<int32_t> query_rows_, score_rows_;
  int64_t keys_at_ = 0, values_at_ = 0, queries_at_ = 0, scores_at_ = 0, sums_at_ = 0, epilogue_at_ = 0;
};

}  // namespace

LayerPtr make_attention(const Plan& plan, const OpStep& step, const Machine& machine) {
  if (step.op.as<Attention>() == nullptr || step.stores.empty()) return nullptr;
  return std::make_shared<AttentionLayer>(plan, step, operator_shape(step), machine);
}

}  // namespace kiln::cpu
