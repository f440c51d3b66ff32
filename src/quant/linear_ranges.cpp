#include "quant/linear_ranges.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/conv.h"
#include "ops/linear_input.h"
#include "ops/reduce.h"

namespace kiln {
namespace {

using Floats = std::vector<float>;

constexpr float step_count = UINT8_MAX;
/// An error that is even over one step has the variance step * step / 12.
constexpr double rounding_variance = 1.0 / 12;
/// A layer stays in floating point where rounding would change a usual token's results by more than this share.
constexpr double most_noise = 0.05;
/// On every channel's reach from its mean.
constexpr float margin = 1.15F;

float quantile(Floats values, float share) {
  const auto at = values.begin() + static_cast<ptrdiff_t>(share * static_cast<float>(values.size() - 1));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

/// Quiet channels are the likeliest to exceed what the samples showed, so their reach from the mean moves toward that
/// of the louder ones. The few outlying channels set no example.
void leave_room(Floats& reaches) {
  constexpr float loud_quantile = 0.9F, kept_power = 0.6F, least_share = 1e-4F;
  const float loud =
      std::max({quantile(reaches, loud_quantile), *std::ranges::max_element(reaches) * least_share, 1e-20F});
  for (float& reach : reaches) {
    if (reach < loud) reach = loud * std::pow(std::max(reach / loud, least_share), kept_power);
  }
}

/// Predicts the squared error in a token's results, from some of the filters.
class NoiseModel {
 public:
  NoiseModel(std::span<const Tensor> weights, Floats variances)
      : variances_(std::move(variances)), gains_(variances_.size()) {
    constexpr int64_t most_filters = 64;
    const auto depth = std::ssize(gains_);
    for (const Tensor& layer : weights) {
      const int64_t filters = layer.shape()[0];
      for (int64_t k = 0; k < filters; k += ceil_div(filters, most_filters))
        filters_.push_back(layer.data<float>() + k * depth);
      for (int64_t k = 0; k < filters; ++k) {
        const float* filter = layer.data<float>() + k * depth;
        for (int64_t c = 0; c < depth; ++c) gains_[c] += filter[c] * filter[c];
      }
      filter_count_ += filters;
    }
    for (float& gain : gains_) gain /= static_cast<float>(filter_count_);
  }

  /// The mean square of each channel's weights.
  const Floats& gains() const { return gains_; }

  double of_input(const Floats& steps) const {
    double sum = 0;
    for (size_t c = 0; c < steps.size(); ++c) sum += double{gains_[c]} * steps[c] * steps[c];
    return sum * rounding_variance;
  }

  /// The weights absorb the steps, so a channel with a long one coarsens the others'.
  double of_weights(const Floats& steps) const {
    double weight_steps = 0, levels = 0;
    for (const float* filter : filters_) {
      float largest = 0;
      for (size_t c = 0; c < steps.size(); ++c) largest = std::max(largest, std::abs(filter[c]) * steps[c]);
      weight_steps += std::pow(largest / int8_limit, 2);
    }
    for (size_t c = 0; c < steps.size(); ++c) levels += variances_[c] / (double{steps[c]} * steps[c]);
    return weight_steps / static_cast<double>(filters_.size()) * levels * rounding_variance;
  }

 private:
  Floats variances_, gains_;
  std::vector<const float*> filters_;
  int64_t filter_count_ = 0;
};

struct Steps {
  Floats sizes;
  double noise = std::numeric_limits<double>::infinity();
};

/// Lengthens the `shortest` steps where the weights gain more than the input loses. As in SmoothQuant, the candidates
/// are powers of a channel's range over powers of its weights; but a few outlying channels may keep their own step, and
/// then do not set the size of all.
Steps balanced_steps(const Floats& shortest, const NoiseModel& model) {
  constexpr float least_gain_share = 1e-6F;
  const float least_gain =
      std::max(*std::ranges::max_element(model.gains()) * least_gain_share, std::numeric_limits<float>::min());
  Steps best;
  Floats ideal(shortest.size()), needed(shortest.size()), sizes(shortest.size());
  for (const float power : {0.0F, 0.25F, 0.5F}) {
    for (size_t c = 0; c < ideal.size(); ++c) {
      ideal[c] = std::pow(shortest[c], power) / std::pow(std::max(model.gains()[c], least_gain), (1 - power) / 2);
      needed[c] = shortest[c] / ideal[c];
    }
    for (const float lengthened : {0.0F, 0.25F, 0.5F, 0.75F, 0.9F, 0.97F}) {
      const float factor = quantile(needed, lengthened);
      for (size_t c = 0; c < sizes.size(); ++c) sizes[c] = std::max(shortest[c], ideal[c] * factor);
      const double noise = model.of_input(sizes) + model.of_weights(sizes);
      if (noise < best.noise) best = {sizes, noise};
    }
  }
  return best;
}

/// The steps that reach from `lows` to `highs`, where all channels have `below` of them under 0.
Floats steps_around(float below, const Floats& lows, const Floats& highs) {
  Floats steps(lows.size());
  for (size_t c = 0; c < steps.size(); ++c) steps[c] = std::max(highs[c] / (step_count - below), -lows[c] / below);
  return steps;
}

float best_steps_below(const Floats& lows, const Floats& highs, const NoiseModel& model) {
  const auto noise = [&](float below) { return model.of_input(steps_around(below, lows, highs)); };
  float below = 1;
  while (below + 2 < step_count && noise(below + 1) < noise(below)) ++below;
  return below;
}

}  // namespace

bool is_linear_layer(const Graph& graph, const Node& node) {
  const auto* conv = node.op.as<Conv>();
  return conv != nullptr && conv->groups == 1 && conv->window == Window{{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}} &&
         is_linear_input(graph.value(node.inputs[0])) && graph.constant(node.inputs[1]);
}

void ChannelStatistics::add(const Tensor& sample) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const int64_t depth = sample.shape()[1], length = sample.shape()[2] * sample.shape()[3];
  if (channels_.empty()) channels_.resize(depth, {infinity, -infinity});
  if (depth != std::ssize(channels_)) fail("the samples differ in their channel counts");
  // Calls `visit(channel, token, value)` for each element.
  const auto for_each = [&](const auto& visit) {
    for (int64_t run = 0; run < sample.shape()[0] * depth; ++run) {
      Channel channel = channels_[run % depth];
      const float* values = sample.data<float>() + run * length;
      const auto mean = static_cast<float>(channel.sum / static_cast<double>(tokens_));
      for (int64_t i = 0, first = run / depth * length; i < length; ++i) visit(channel, first + i, values[i], mean);
      channels_[run % depth] = channel;
    }
  };
  tokens_ += sample.count() / depth;
  for_each([](Channel& channel, int64_t, float value, float) {
    channel.lowest = std::min(channel.lowest, value);
    channel.highest = std::max(channel.highest, value);
    channel.sum += value;
    channel.squares += double{value} * value;
  });
  Floats energies(sample.count() / depth);
  for_each(
      [&](Channel&, int64_t token, float value, float mean) { energies[token] += (value - mean) * (value - mean); });
  // NaN has no place in an order. The sums hold it, and rule INT8 out.
  if (std::ranges::any_of(energies, [](float energy) { return std::isnan(energy); })) return;
  const float most = 4 * quantile(energies, 0.5F);
  Floats shares(energies.size());
  std::ranges::transform(energies, shares.begin(), [&](float energy) { return energy > most ? most / energy : 1; });
  for_each([&](Channel& channel, int64_t token, float value, float mean) {
    channel.usual_squares += shares[token] * (value - mean) * (value - mean);
  });
}

TensorRange ChannelStatistics::best_range(std::span<const Tensor> weights) const {
  const auto tokens = static_cast<double>(tokens_);
  Floats means, variances, ups, downs;
  for (const Channel& channel : channels_) {
    if (!std::isfinite(static_cast<float>(channel.squares))) return {};
    const double mean = channel.sum / tokens;
    means.push_back(static_cast<float>(mean));
    variances.push_back(static_cast<float>(std::max(channel.squares / tokens - mean * mean, 0.0)));
    ups.push_back(channel.highest - means.back());
    downs.push_back(means.back() - channel.lowest);
  }
  constexpr float rectified_skew = 3, awake_quantile = 0.99F, awake_margin = 1.2F;
  // Behind a GELU or a ReLU, each neuron detects something that the samples may not have held, and then rises as high
  // as any other. In DINOv2, some exceed tenfold what 24 photos showed, and carry the class token.
  if (quantile(ups, 0.5F) > rectified_skew * quantile(downs, 0.5F)) {
    const float high = quantile(ups, awake_quantile) * awake_margin;
    for (float& up : ups) up = std::max(up, high);
  }
  leave_room(ups);
  leave_room(downs);
  Floats lows(means.size()), highs(means.size()), spans(means.size());
  for (size_t c = 0; c < means.size(); ++c) {
    lows[c] = means[c] - downs[c] * margin;
    highs[c] = means[c] + ups[c] * margin;
    spans[c] = (ups[c] + downs[c]) * margin / step_count;
  }

  const NoiseModel model(weights, variances);
  const float below = best_steps_below(lows, highs, model);
  const Steps shared = balanced_steps(steps_around(below, lows, highs), model);
  const Steps centred = balanced_steps(spans, model);
  // One zero point for all channels spares the producer a load.
  constexpr double worth_of_a_load = 1.25;
  const bool shares_zero = shared.noise < worth_of_a_load * centred.noise;
  const Steps& steps = shares_zero ? shared : centred;
  double signal = 0;
  for (size_t c = 0; c < means.size(); ++c) signal += model.gains()[c] * channels_[c].usual_squares / tokens;
  if (!(steps.noise < most_noise * most_noise * signal)) return {};

  TensorRange range;
  for (size_t c = 0; c < means.size(); ++c) {
    const float span = steps.sizes[c] * step_count;
    const float lowest = shares_zero ? -below * steps.sizes[c] : (lows[c] + highs[c] - span) / 2;
    range.channels.push_back({lowest + span, lowest, means[c]});
    range.whole = std::max({range.whole, channels_[c].highest, -channels_[c].lowest});
  }
  return range;
}

std::vector<std::vector<Tensor>> linear_weights_by_input(const Graph& graph) {
  // Shares of all arithmetic. A head's errors reach the outputs whole, with no normalization and no residual to
  // dilute them.
  constexpr double least_share = 0.0005, least_head_share = 0.01;
  constexpr int64_t least_depth = 32;
  std::vector<bool> is_normalized(graph.value_count());
  std::vector<double> flops(graph.value_count());
  std::vector<std::vector<Tensor>> weights(graph.value_count());
  double all_flops = 0;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (node->op.as<Normalize>() != nullptr || is_normalized[node->outputs[0]]) {
      for (const ValueId id : node->inputs) is_normalized[id] = true;
    }
    const auto own = static_cast<double>(node->op.flops(graph.types(node->inputs)));
    all_flops += own;
    if (!is_linear_layer(graph, *node) || graph.shape(node->inputs[0])[1] < least_depth) continue;
    flops[node->inputs[0]] += own;
    weights[node->inputs[0]].push_back(graph.constant(node->inputs[1]));
  }
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    if (flops[id] < (is_normalized[id] ? least_share : least_head_share) * all_flops) weights[id].clear();
  }
  return weights;
}

}  // namespace kiln
