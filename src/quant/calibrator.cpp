#include "quant/calibrator.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "base/thread_pool.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/linear_input.h"
#include "ops/reduce.h"
#include "quant/lowerings.h"

namespace kiln {
namespace {

constexpr int channel_bins = 256;
constexpr int tensor_bins = 4096;
constexpr int64_t most_channels = 8192;
/// A channel that the samples hardly stirred may yet wake, so it keeps this share of the widest channel's range.
constexpr float least_channel_share = 1.0F / 16;

/// Rounding errors are independent, and mostly cancel in the next layer's sums. Clipping errors all have one sign, sit
/// side by side, and hit the features that detect something. On YOLOv5n any weight from 100 to 1000 does about
/// equally well, and 1 makes the error in the scores over half as large again.
constexpr double clipping_weight = 300;

/// Scales all of `ranges` by the one factor, 1 at most, that gives the least squared error.
std::vector<float> clipped_for_least_error(const std::vector<Histogram>& channels, std::vector<float> ranges) {
  constexpr int factors_tried = 64;
  constexpr float ratio = 0.96F;
  float best = 1;
  double least = std::numeric_limits<double>::infinity();
  float factor = 1;
  for (int tried = 0; tried < factors_tried; ++tried, factor *= ratio) {
    double error = 0;
    for (size_t c = 0; c < channels.size(); ++c)
      error += channels[c].squared_error(ranges[c] * factor, clipping_weight);
    if (error < least) {
      least = error;
      best = factor;
    }
  }
  for (float& range : ranges) range *= best;
  return ranges;
}

/// The consumer's weights absorb the channels' scales, and lose what the activations gain. Ranges in proportion to the
/// square root of each channel's largest value would split the spread evenly between the two. A lower power leaves the
/// quiet channels room for what the samples did not show.
constexpr float spread_power = 0.4F;
/// No weights pay for the scales of a shortcut, which is only added.
constexpr float shortcut_spread_power = 0.8F;

TensorRange least_squares_range(const std::vector<Histogram>& channels, float power) {
  float largest = 0;
  float lowest_of_all = 0;
  for (const Histogram& channel : channels) {
    largest = std::max(largest, channel.largest());
    lowest_of_all = std::min(lowest_of_all, channel.lowest());
  }
  std::vector<float> balanced;
  balanced.reserve(channels.size());
  for (const Histogram& channel : channels) {
    const float share = largest > 0 ? std::pow(channel.largest() / largest, power) : 0;
    balanced.push_back(std::max(share, least_channel_share) * largest);
  }
  balanced = clipped_for_least_error(channels, balanced);
  TensorRange range{clipped_for_least_error(channels, std::vector(channels.size(), largest))[0]};
  for (size_t c = 0; c < channels.size(); ++c) {
    // No channel of a SiLU or a ReLU goes lower than the others do, which leaves its steps for the positive side.
    range.channels.push_back({balanced[c], std::max(lowest_of_all, -balanced[c]), channels[c].mean()});
  }
  return range;
}

/// The samples' elements, channel by channel where there is a histogram for each.
void add_sample(std::vector<Histogram>& histograms, const Tensor& sample) {
  const bool per_channel = histograms.size() > 1;
  if (per_channel && sample.shape()[1] != std::ssize(histograms)) fail("the samples differ in their channel counts");
  const int64_t runs = per_channel ? sample.shape()[0] * sample.shape()[1] : 1;
  const int64_t length = sample.count() / runs;
  for (int64_t run = 0; run < runs; ++run) {
    histograms[run % histograms.size()].add(elements<float>(sample).subspan(run * length, length));
  }
}

/// Whether the node reads a convolution's channels as its own: a fused activation does.
bool is_activation(const Node& node) { return node.op.as<Elementwise>() != nullptr && node.inputs.size() == 1; }

/// Whether a Concat or Slice of measured values has scales that a convolution can absorb.
bool keeps_channels(const Graph& graph, const Node& node) {
  const Shape& from = graph.shape(node.inputs[0]);
  const Shape& to = graph.shape(node.outputs[0]);
  return from.size() == 4 && to.size() == 4 && node.op.name() != "Reshape" && node.op.name() != "Transpose";
}

}  // namespace

std::vector<ValueId> values_to_calibrate(const Graph& graph) {
  std::vector<bool> leads_to_conv(graph.value_count());
  std::vector<bool> stored(graph.value_count());
  std::vector<bool> beyond_attention(graph.value_count());  // which takes floats
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const auto leads = [&](ValueId id) { return leads_to_conv[id]; };
    if (node->op.as<Conv>() == nullptr && std::none_of(node->outputs.begin(), node->outputs.end(), leads)) continue;
    for (const ValueId id : node->inputs) {
      leads_to_conv[id] = true;
      if (!is_activation(*node)) stored[id] = true;
      if (only_moves(*node) ? beyond_attention[node->outputs[0]] : node->op.as<Attention>() == nullptr)
        beyond_attention[id] = true;
    }
  }
  std::vector<ValueId> values;
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    const Value& value = graph.value(id);
    if (!stored[id] || !beyond_attention[id] || value.constant || value.names.empty()) continue;
    if (value.type.type != DataType::float32 || value.type.rank() != 4 || value.type.count() == 0) continue;
    const Node* producer = graph.producer(id);
    const bool is_moved = producer != nullptr && only_moves(*producer) && keeps_channels(graph, *producer);
    if (!is_moved || is_linear_input(value)) values.push_back(id);
  }
  return values;
}

Calibrator::Record& Calibrator::record_for(const Value& value) {
  Record& record = records_[value.names[0]];
  if (!record.names.empty()) return record;
  record.names = value.names;
  const bool is_mse = method_ == CalibrationMethod::mse;
  if (is_mse && is_linear_input(value)) record.linear.emplace();
  if (is_mse && std::ranges::all_of(value.names, is_linear_input_name)) return record;
  const int64_t channels = value.type.shape[1];
  const bool per_channel = is_mse && channels > 1 && channels <= most_channels;
  record.histograms.assign(per_channel ? channels : 1, Histogram(per_channel ? channel_bins : tensor_bins));
  return record;
}

void Calibrator::observe(const Graph& graph, std::span<const ValueId> values, Tensors samples, int threads) {
  std::vector<Record*> records;
  for (const ValueId id : values) {
    // Two linear layers may see one tensor in different shapes.
    Record* record = &record_for(graph.value(id));
    records.push_back(std::ranges::count(records, record) == 0 ? record : nullptr);
  }
  parallel_for(
      std::ssize(values),
      [&](int64_t i) {
        if (records[i] == nullptr) return;
        if (!records[i]->histograms.empty()) add_sample(records[i]->histograms, samples[i]);
        if (records[i]->linear) records[i]->linear->add(samples[i]);
      },
      threads);
}

TensorRange Calibrator::range_of(const Record& record, bool is_shortcut) const {
  const Histogram& whole = record.histograms[0];
  switch (method_) {
    case CalibrationMethod::entropy:
      return {whole.least_divergence()};
    case CalibrationMethod::min_max:
      return {whole.largest()};
    case CalibrationMethod::percentile:
      return {whole.percentile(percentile_)};
    case CalibrationMethod::mse:
      break;
  }
  return least_squares_range(record.histograms, is_shortcut ? shortcut_spread_power : spread_power);
}

void Calibrator::add_linear_ranges(const Graph& graph, RangeTable& table) const {
  const std::vector<std::vector<Tensor>> weights = linear_weights_by_input(graph);
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    const std::vector<std::string>& names = graph.value(id).names;
    if (!is_linear_input(graph.value(id)) || !records_.contains(names[0])) continue;
    const Record& record = records_.at(names[0]);
    const TensorRange range = weights[id].empty() ? TensorRange()
                              : record.linear     ? record.linear->best_range(weights[id])
                                                  : range_of(record);
    for (const std::string& name : names) {
      if (is_linear_input_name(name)) table[name] = range;
    }
  }
}

RangeTable Calibrator::finish(const Graph& graph) const {
  std::set<std::string> shortcuts;
  for (const Node& node : graph.nodes()) {
    if (const std::optional<size_t> side = projected_shortcut(graph, node)) {
      const std::vector<std::string>& names = graph.value(node.inputs[*side]).names;
      shortcuts.insert(names.begin(), names.end());
    }
  }
  RangeTable table;
  for (const auto& [key, record] : records_) {
    const TensorRange range = record.histograms.empty() ? TensorRange() : range_of(record, shortcuts.contains(key));
    if (range.whole == 0) continue;
    for (const std::string& name : record.names) table[name] = range;
  }
  for (const Node& node : graph.nodes()) {
    if (!only_moves(node)) continue;
    float widest = 0;
    for (const ValueId id : node.inputs) {
      const TensorRange* range = find_range(table, graph.value(id));
      widest = std::max(widest, range != nullptr ? range->whole : std::numeric_limits<float>::infinity());
    }
    if (std::isinf(widest)) continue;
    for (const std::string& name : graph.value(node.outputs[0]).names) table.try_emplace(name, TensorRange{widest});
  }
  add_linear_ranges(graph, table);
  return table;
}

}  // namespace kiln
