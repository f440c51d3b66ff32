// The layers whose pixels are each the weighted sum, or the maximum, of some input pixels.

#include "cpu/layers/bilinear.h"
#include "cpu/layers/layers.h"
#include "ops/pool.h"
#include "ops/resample.h"

namespace kiln::cpu {
namespace {

/// The taps of each output position along an axis.
struct AxisFilter {
  int axis = 0;
  std::vector<std::vector<Tap>> taps;
};

AxisFilter pool_filter(const Pool& pool, int index, const View& input) {
  const Window& window = pool.window;
  AxisFilter filter{index + 2};
  const int64_t size = input.shape[filter.axis];
  for (int64_t position = 0; position < pool.output_sizes[index]; ++position) {
    std::vector<Tap>& taps = filter.taps.emplace_back();
    int64_t with_padding = 0;
    for (int64_t tap = 0; tap < window.kernel[index]; ++tap) {
      const int64_t at = position * window.strides[index] - window.pads_begin[index] + tap * window.dilations[index];
      if (at >= 0 && at < size) taps.push_back({at * input.strides[filter.axis]});
      if (at < size + window.pads_end[index]) ++with_padding;
    }
    const int64_t counted = pool.kind == Pool::Kind::average_with_padding ? with_padding : std::ssize(taps);
    for (Tap& tap : taps) tap.weight = 1 / static_cast<float>(counted);
  }
  return filter;
}

AxisFilter resample_filter(const AxisTaps& table, const View& input) {
  AxisFilter filter{table.axis, std::vector<std::vector<Tap>>(table.indices.shape()[0])};
  const int64_t count = table.indices.shape()[1];
  for (int64_t i = 0; i < table.indices.count(); ++i) {
    filter.taps[i / count].push_back({table.indices.data<int32_t>()[i] * input.strides[table.axis],
                                      count == 1 ? 1 : table.weights.data<float>()[i]});
  }
  return filter;
}

/// Of the axes that no filter touches, the one with the input's closest elements.
int channel_axis_of(const View& input, const std::vector<AxisFilter>& filters) {
  int best = MatrixStack::no_axis;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool is_filtered =
        std::any_of(filters.begin(), filters.end(), [&](const AxisFilter& filter) { return filter.axis == axis; });
    if (is_filtered || input.shape[axis] == 1) continue;
    if (best == MatrixStack::no_axis || std::abs(input.strides[axis]) < std::abs(input.strides[best])) best = axis;
  }
  return best;
}

/// Output positions whose taps are those of the first, moved on by a constant step.
struct TapRun {
  size_t first = 0;
  int64_t count = 1, step = 0;
};

std::vector<TapRun> runs_of(const AxisFilter& filter) {
  std::vector<TapRun> runs;
  for (size_t at = 0; at < filter.taps.size(); ++at) {
    const std::vector<Tap>& taps = filter.taps[at];
    if (at > 0 && !taps.empty() && !filter.taps[at - 1].empty()) {
      TapRun& run = runs.back();
      const int64_t step = run.count > 1 ? run.step : taps[0].offset - filter.taps[at - 1][0].offset;
      const auto follows = [&](const Tap& a, const Tap& b) {
        return a.offset + step == b.offset && a.weight == b.weight;
      };
      if (std::ranges::equal(filter.taps[at - 1], taps, follows)) {
        run = {run.first, run.count + 1, step};
        continue;
      }
    }
    runs.push_back({at});
  }
  return runs;
}

/// A task is a row of pixels along the last filter's axis.
class SeparableFilter final : public ParallelLayer {
 public:
  SeparableFilter(const Plan& plan, const OpStep& step, std::vector<AxisFilter> filters, bool takes_max,
                  const Machine& machine)
      : kernel_(machine.kernels().blend),
        filters_(std::move(filters)),
        runs_(runs_of(filters_.back())),
        takes_max_(takes_max) {
    const View& output = step.outputs[0];
    const int channel_axis = channel_axis_of(step.inputs[0], filters_);
    View origins = step.inputs[0];
    origins.shape = output.shape;
    int64_t most_taps = 1;
    for (const AxisFilter& filter : filters_) {
      origins.strides[filter.axis] = 0;
      size_t widest = 1;
      for (const std::vector<Tap>& taps : filter.taps) widest = std::max(widest, taps.size());
      most_taps *= static_cast<int64_t>(widest);
      int64_t period = 1;
      for (int axis = filter.axis + 1; axis < output.rank(); ++axis) {
        if (axis != channel_axis && axis != filters_.back().axis) period *= output.shape[axis];
      }
      periods_.push_back(period);
    }
    input_ = MatrixStack(plan, origins, filters_.back().axis, channel_axis);
    output_ = MatrixStack(plan, output, filters_.back().axis, channel_axis);
    row_taps_at_ = scratch().add<Tap>(most_taps);
    offsets_at_ = scratch().add<int64_t>(most_taps);
    weights_at_ = scratch().add<float>(most_taps);
  }

  std::string tactic() const override { return "blend"; }

  int64_t task_count() const override { return output_.depth(); }

  void run_task(Bases bases, int64_t task, Worker& worker) const override { run_row(bases, task, worker.scratch); }

 private:
  /// The product of all filters but the last.
  std::span<const Tap> taps_of_row(int64_t row, Tap* product) const {
    size_t count = 1;
    product[0] = {};
    for (size_t i = 0; i + 1 < filters_.size(); ++i) {
      const std::vector<Tap>& taps = filters_[i].taps[row / periods_[i] % filters_[i].taps.size()];
      for (size_t at = count * taps.size(); at-- > 0;) {
        const Tap earlier = product[at / taps.size()];
        const Tap& tap = taps[at % taps.size()];
        product[at] = {earlier.offset + tap.offset, earlier.weight * tap.weight};
      }
      count *= taps.size();
    }
    return {product, count};
  }

  void run_row(Bases bases, int64_t row, char* memory) const {
    const std::span<const Tap> row_taps = taps_of_row(row, part_at<Tap>(memory, row_taps_at_));
    auto* offsets = part_at<int64_t>(memory, offsets_at_);
    auto* weights = part_at<float>(memory, weights_at_);
    Blend blend{.type = input_.type,
                .target_type = output_.type,
                .source = input_.at(bases, row).data,
                .source_stride = input_.column_stride,
                .offsets = offsets,
                .weights = takes_max_ ? nullptr : weights,
                .target = output_.at(bases, row).data,
                .target_stride = output_.column_stride,
                .channels = output_.extent.columns};
    blend.target_step = output_.row_stride;
    for (const TapRun& run : runs_) {
      int64_t count = 0;
      for (const Tap& outer : row_taps) {
        for (const Tap& inner : filters_.back().taps[run.first]) {
          offsets[count] = outer.offset + inner.offset;
          weights[count++] = outer.weight * inner.weight;
        }
      }
      blend.taps = count;
      blend.pixels = run.count;
      blend.source_step = run.step;
      kernel_(blend);
      blend.target = static_cast<char*>(blend.target) + run.count * output_.row_stride * output_.element_bytes;
    }
  }

  decltype(Kernels::blend) kernel_;
  std::vector<AxisFilter> filters_;
  std::vector<TapRun> runs_;  ///< of the last filter
  Shape periods_;             ///< for each filter, the rows from one of its positions to the next
  bool takes_max_;
  MatrixStack input_, output_;
  int64_t row_taps_at_ = 0, offsets_at_ = 0, weights_at_ = 0;
};

class BilinearGridSample final : public ParallelLayer {
 public:
  BilinearGridSample(const Plan& plan, const OpStep& step, const GridSample& op, const Machine& machine)
      : kernel_(machine.kernels().blend),
        op_(op),
        input_(plan, with_axes(step.inputs[0], {0, 2, 3}), 1, 2),
        channel_stride_(step.inputs[0].strides[1]),
        grid_(plan, step.inputs[1], 2, 3),
        output_(plan, step.outputs[0], 3, 1),
        height_(step.outputs[0].shape[2]),
        rows_(output_.depth(), ceil_div(task_elements, output_.extent.rows * output_.extent.columns)) {}

  std::string tactic() const override { return "blend"; }

  int64_t task_count() const override { return rows_.parts; }

  void run_task(Bases bases, int64_t task, Worker& /*worker*/) const override {
    for (int64_t row = rows_.first(task); row < rows_.first(task) + rows_.count(task); ++row) {
      for (int64_t point = 0; point < output_.extent.rows; ++point) sample(bases, row, point);
    }
  }

 private:
  void sample(Bases bases, int64_t row, int64_t point) const {
    const auto* coordinates = static_cast<const float*>(grid_.at(bases, row, point).data);
    std::array<int64_t, 4> offsets{};
    std::array<float, 4> weights{};
    int64_t count = 0;
    for_each_bilinear_tap(op_, input_, coordinates[0], coordinates[grid_.column_stride], [&](const Tap& tap) {
      offsets[count] = tap.offset;
      weights[count++] = tap.weight;
    });
    kernel_({.type = input_.type,
             .target_type = output_.type,
             .source = input_.at(bases, row / height_).data,
             .source_stride = channel_stride_,
             .offsets = offsets.data(),
             .weights = weights.data(),
             .taps = count,
             .target = output_.at(bases, row, point).data,
             .target_stride = output_.column_stride,
             .channels = output_.extent.columns});
  }

  decltype(Kernels::blend) kernel_;
  GridSample op_;
  MatrixStack input_;
  int64_t channel_stride_;
  MatrixStack grid_, output_;
  int64_t height_;
  Split rows_;
};

}  // namespace

LayerPtr make_blend(const Plan& plan, const OpStep& step, const Machine& machine) {
  if (step.outputs.empty()) return nullptr;
  const View& input = step.inputs[0];
  const DataType type = plan.type(input), result_type = plan.type(step.outputs[0]);
  const bool blends_features = holds_features(type) && holds_features(result_type);
  if (const auto* sample = step.op.as<GridSample>()) {
    const bool suits = input.rank() == 4 && sample->mode == GridSample::Mode::linear &&
                       sample->padding != GridSample::Padding::reflection && blends_features &&
                       plan.type(step.inputs[1]) == DataType::float32;
    return suits ? std::make_shared<BilinearGridSample>(plan, step, *sample, machine) : nullptr;
  }

  std::vector<AxisFilter> filters;
  const auto* pool = step.op.as<Pool>();
  if (pool != nullptr) {
    for (int i = 0; i < std::ssize(pool->output_sizes); ++i) filters.push_back(pool_filter(*pool, i, input));
  } else if (const auto* resample = step.op.as<Resample>()) {
    for (const AxisTaps& table : resample->axes) filters.push_back(resample_filter(table, input));
  }
  const bool blends_bytes = type == result_type && fits_floats(type) && !is_float(type);
  if (filters.empty() || !(blends_features || blends_bytes)) return nullptr;
  return std::make_shared<SeparableFilter>(plan, step, std::move(filters),
                                           pool != nullptr && pool->kind == Pool::Kind::max, machine);
}

}  // namespace kiln::cpu
