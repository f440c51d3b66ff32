#include "cpu/conv/weights.h"

#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "base/half.h"
#include "base/hash.h"
#include "base/narrow_floats.h"

namespace kiln::cpu {
namespace {

template <class From, class To>
void pack_direct(const ConvProblem& problem, const WeightLayout& layout, const Panel& panel, const From* weights,
                 char* packed) {
  constexpr int64_t per_step = step_bytes / sizeof(To);
  const int64_t group_channels = problem.channels / problem.groups;
  const int64_t area = problem.y.kernel * problem.x.kernel;
  const int64_t row_pixels = layout.joins_row ? problem.x.kernel : 1;
  To* target = part_at<To>(packed, layout.bytes_before(panel.column));
  auto* sums = part_at<int32_t>(packed, layout.panel_bytes()) + panel.column;

  std::array<int64_t, max_lanes * max_panel_vectors> first_channels{};
  for (int64_t column = 0; column < panel.count && !problem.is_depthwise(); ++column) {
    first_channels[column] =
        (panel.first + column) / (problem.filters / problem.groups) * group_channels - panel.channel;
  }
  for (int64_t at = 0; at < group_channels * area; ++at) {
    const int64_t tap = (layout.planes > 1 ? at : at % area) / row_pixels;
    const int64_t in_tap = layout.planes > 1 ? at % row_pixels : at % row_pixels * layout.pixel_elements + at / area;
    for (int64_t column = 0; column < panel.count; ++column) {
      const From weight = weights[(panel.first + column) * group_channels * area + at];
      const uint64_t element = in_tap + first_channels[column];
      target[((tap * layout.steps + element / per_step) * panel.width + column) * per_step + element % per_step] =
          static_cast<To>(weight);
      if constexpr (std::is_integral_v<From>) sums[column] += weight;
    }
  }
}

void pack_dots(const ConvProblem& problem, const float* weights, float* packed) {
  const int64_t area = problem.y.kernel * problem.x.kernel, size = area * problem.channels;
  for (int64_t at = 0; at < problem.filters * size; ++at) {
    packed[at / size * size + at % area * problem.channels + at % size / area] = weights[at];
  }
}

void round_to_halves(char* floats, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    float weight = 0;
    std::memcpy(&weight, floats + i * sizeof weight, sizeof weight);
    const Half rounded(weight);
    std::memcpy(floats + i * sizeof rounded, &rounded, sizeof rounded);
  }
}

WinogradMatrices filter_matrix(const WinogradForm& form, bool is_whole) {
  WinogradMatrices matrices = winograd_matrices(form);
  if (form.plain_products() > 0) matrices.filter[form.points()][1] = 1;
  for (int weight = 0; is_whole && weight < form.weights(); ++weight) {
    const int scale = form.whole_scale() / (weight < form.points() - 1 ? 1 : form.deferred_scale());
    for (double& factor : matrices.filter[weight]) factor = std::round(factor * scale);
  }
  return matrices;
}

template <class From, class To>
void pack_winograd(const WinogradForm& form, const ConvProblem& problem, const WeightLayout& layout, const Panel& panel,
                   const From* weights, char* packed) {
  constexpr int64_t per_step = step_bytes / sizeof(To);
  constexpr int size = winograd_filter_size;
  using Line = std::array<float, max_lanes * max_panel_vectors>;
  using Lines = std::array<Line, size>;
  const WinogradMatrices matrices = filter_matrix(form, problem.is_int8());
  const auto mixed = [&](int weight, const Lines& lines) {
    const auto factor = [&](int i) { return static_cast<float>(matrices.filter[weight][i]); };
    const std::array factors = {factor(0), factor(1), factor(2)};
    Line sum;
    for (size_t i = 0; i < sum.size(); ++i)
      sum[i] = factors[0] * lines[0][i] + factors[1] * lines[1][i] + factors[2] * lines[2][i];
    return sum;
  };

  To* target = part_at<To>(packed, layout.bytes_before(panel.column));
  auto* sums = part_at<int32_t>(packed, layout.panel_bytes()) + panel.column;
  std::array<Lines, size> filter{};
  for (int64_t channel = 0; channel < problem.channels; ++channel) {
    for (int64_t column = 0; column < panel.count; ++column) {
      const From* taps = weights + ((panel.first + column) * problem.channels + channel) * size * size;
      if constexpr (std::is_integral_v<From>) sums[column] = std::accumulate(taps, taps + size * size, sums[column]);
      for (int tap = 0; tap < size * size; ++tap) filter[tap / size][tap % size][column] = taps[tap];
    }
    for (int x = 0; x < form.weights(); ++x) {
      const Lines rows = {mixed(x, filter[0]), mixed(x, filter[1]), mixed(x, filter[2])};
      for (int y = 0; y < form.weights(); ++y) {
        const int64_t tap = x * form.weights() + y;
        const Line line = mixed(y, rows);
        To* step = target + (tap * layout.steps + channel / per_step) * panel.width * per_step + channel % per_step;
        for (int64_t column = 0; column < panel.width; ++column)
          step[column * per_step] = static_cast<To>(line[column]);
      }
    }
  }
}

/// For paired products: each channel's mean share in the size of a filter's weights.
void find_factors(const Tensor& weights, const ConvProblem& problem, float* factors) {
  constexpr float least_factor = 0x1p-40F;
  const int64_t size = weights.count() / problem.filters, area = size / problem.channels;
  std::vector<double> totals(size);
  for (int64_t filter = 0; filter < problem.filters; ++filter) {
    const float* row = weights.data<float>() + filter * size;
    const double sum = std::transform_reduce(row, row + size, 0.0, std::plus(), [](float x) { return std::abs(x); });
    if (sum == 0 || !std::isfinite(sum)) continue;
    const double share = 1 / sum;
    for (int64_t i = 0; i < size; ++i) totals[i] += std::abs(row[i]) * share;
  }
  for (int64_t channel = 0; channel < problem.channels; ++channel) {
    const double total = std::accumulate(totals.data() + channel * area, totals.data() + (channel + 1) * area, 0.0);
    const float factor = std::max(static_cast<float>(total / static_cast<double>(problem.filters)), least_factor);
    factors[channel] = channel % negative_factor_period == 0 ? -factor : factor;
  }
}

PackedWeights pack(const Tensor& weights, const ConvProblem& problem, const Choice& choice, const Machine& machine) {
  constexpr int64_t worth_threads = 1 << 19;
  const WeightLayout layout(problem, choice, machine);
  std::shared_ptr<char> packed = allocate(layout.bytes());
  auto* factors = part_at<float>(packed.get(), layout.panel_bytes());
  if (choice.products == Products::paired) find_factors(weights, problem, factors);
  const auto pack_panel = [&](int64_t index) {
    const Panel& panel = layout.panels[index];
    if (choice.form != Choice::direct && problem.is_int8()) {
      pack_winograd<int8_t, int16_t>(winograd_forms[choice.form], problem, layout, panel, weights.data<int8_t>(),
                                     packed.get());
    } else if (choice.form != Choice::direct) {
      pack_winograd<float, float>(winograd_forms[choice.form], problem, layout, panel, weights.data<float>(),
                                  packed.get());
    } else if (choice.products == Products::dots) {
      pack_dots(problem, weights.data<float>(), part_at<float>(packed.get(), 0));
    } else if (layout.operand == DataType::bfloat16) {
      pack_direct<float, BFloat16>(problem, layout, panel, weights.data<float>(), packed.get());
    } else if (!problem.is_int8()) {
      pack_direct<float, float>(problem, layout, panel, weights.data<float>(), packed.get());
    } else if (layout.element_bytes == 1) {
      pack_direct<int8_t, int8_t>(problem, layout, panel, weights.data<int8_t>(), packed.get());
    } else if (layout.element_bytes == 2) {
      pack_direct<int8_t, int16_t>(problem, layout, panel, weights.data<int8_t>(), packed.get());
    } else {
      pack_direct<int8_t, float>(problem, layout, panel, weights.data<int8_t>(), packed.get());
    }
    if (choice.products == Products::halves)
      round_to_halves(packed.get() + layout.bytes_before(panel.column), layout.bytes_before(panel.width) / step_bytes);
    for (int64_t tap = 0; choice.products == Products::paired && tap < layout.taps; ++tap) {
      auto* first = part_at<float>(packed.get(), layout.bytes_before(panel.column) + tap * layout.tap_bytes(panel));
      machine.isa.paired->balance_weights(first, layout.depth, panel.width, factors);
    }
  };
  parallel_for(std::ssize(layout.panels), pack_panel, layout.bytes() > worth_threads ? machine.threads : 1);
  return packed;
}

}  // namespace

PackedWeights WeightStore::find_or_pack(const Tensor& weights, const ConvProblem& problem, const Choice& choice,
                                        const Machine& machine) {
  const std::string key =
      fmt::format("{} {} {} {} {}", digest_of(weights.data(), weights.bytes()).hex(), problem.family(), choice.form,
                  static_cast<int>(choice.products), WeightLayout(problem, choice, machine).widest());
  const std::lock_guard lock(mutex_);
  if (PackedWeights packed = by_key_[key].lock()) return packed;
  if (by_key_.size() > 2 * size_after_sweep_) {
    std::erase_if(by_key_, [](const auto& entry) { return entry.second.expired(); });
    size_after_sweep_ = by_key_.size();
  }
  PackedWeights packed = pack(weights, problem, choice, machine);
  by_key_[key] = packed;
  return packed;
}

}  // namespace kiln::cpu
