#include "cli/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "cli/spelling.h"
#include "cli/terminal.h"
#include "engine/plugins.h"

namespace kiln::cli {
namespace {

bool varies(const ShapeRange& range) { return range.min != range.max; }

Json tensors_json(const std::vector<TensorInfo>& tensors) {
  std::vector<Json> items;
  for (const TensorInfo& tensor : tensors) {
    Json::Members members{{"name", tensor.name}, {"type", name_of(tensor.type)}, {"shape", tensor.shape}};
    if (const ShapeRange& range = tensor.range; varies(range)) {
      members.insert(members.end(), {{"min_shape", range.min}, {"opt_shape", range.opt}, {"max_shape", range.max}});
    }
    items.push_back(Json::object(members));
  }
  return Json::array(items);
}

void print_fact(std::string_view label, std::string_view text) {
  print_line(fmt::format("{:<10} {}", label, escaped(text)));
}

void print_tensors(std::string_view label, const std::vector<TensorInfo>& tensors) {
  for (const TensorInfo& tensor : tensors) {
    const ShapeRange& range = tensor.range;
    const std::string shape = varies(range) ? fmt::format("{} to {}, tuned for {}", format_shape(range.min),
                                                          format_shape(range.max), format_shape(range.opt))
                                            : format_shape(tensor.shape);
    print_fact(label, fmt::format("{}: {} {}", tensor.name, name_of(tensor.type), shape));
  }
}

/// The share of the arithmetic that is done in each precision, the largest first.
std::vector<std::pair<std::string, double>> precision_shares(const std::vector<LayerInfo>& layers) {
  std::map<std::string, double> flops;
  double total = 0;
  for (const LayerInfo& layer : layers) {
    if (layer.flops > 0) flops[layer.precision] += static_cast<double>(layer.flops);
    total += static_cast<double>(layer.flops);
  }
  std::vector<std::pair<std::string, double>> shares(flops.begin(), flops.end());
  for (auto& [precision, share] : shares) share /= total;
  std::ranges::stable_sort(shares, [](const auto& a, const auto& b) { return a.second > b.second; });
  return shares;
}

std::string describe_layers(const std::vector<LayerInfo>& layers) {
  double flops = 0;
  int64_t on_reference = 0;
  for (const LayerInfo& layer : layers) {
    flops += static_cast<double>(layer.flops);
    if (layer.tactic == "reference") ++on_reference;
  }
  std::string text = fmt::format("{}, {:.3g} GFLOP", layers.size(), flops / 1e9);
  if (on_reference > 0) text += fmt::format("; {} on the slow reference evaluator", on_reference);
  return text;
}

}  // namespace

std::string describe_arithmetic(const std::vector<LayerInfo>& layers) {
  constexpr double least_shown = 0.005;
  std::vector<std::string> parts;
  for (const auto& [precision, share] : precision_shares(layers)) {
    if (share > 1 - least_shown) return precision;
    if (share >= least_shown) parts.push_back(fmt::format("{:.0f}% {}", 100 * share, precision));
  }
  return joined(parts, ", ");
}

Json arithmetic_json(const std::vector<LayerInfo>& layers) {
  Json::Members members;
  for (const auto& [precision, share] : precision_shares(layers))
    members.emplace_back(precision, Json::rounded(share, 4));
  return Json::object(members);
}

std::string describe_precision(Precision precision, const std::vector<LayerInfo>& layers) {
  const std::string asked = spelling_of(precision), used = describe_arithmetic(layers);
  return used.empty() || used == asked ? asked : fmt::format("{} (arithmetic: {})", asked, used);
}

ModelInfo info_of(const Engine& engine, const BuildOptions& options) {
  return {.is_engine = true,
          .inputs = engine.inputs(),
          .outputs = engine.outputs(),
          .metadata = engine.metadata(),
          .device = engine.device(),
          .target = options.target,
          .precision = engine.precision(),
          .layers = engine.layers(),
          .memory = engine.memory()};
}

Json::Members summary_members(const ModelInfo& info) {
  const MemoryInfo& memory = info.memory;
  return {{"device", info.device},
          {"target", info.target.empty() ? Json() : info.target},
          {"precision", spelling_of(info.precision)},
          {"arithmetic", arithmetic_json(info.layers)},
          {"inputs", tensors_json(info.inputs)},
          {"outputs", tensors_json(info.outputs)},
          {"memory",
           Json::object({{"weights", memory.weights}, {"arena", memory.arena}, {"peak_live", memory.peak_live}})}};
}

void print_summary(const ModelInfo& info) {
  print_fact("device", info.target.empty() ? info.device : fmt::format("{} ({})", info.device, info.target));
  print_fact("precision", describe_precision(info.precision, info.layers));
  print_tensors("input", info.inputs);
  print_tensors("output", info.outputs);
  if (const auto needed = info.metadata.find(custom_operators_key); needed != info.metadata.end()) {
    for (const std::string_view line : lines_of(needed->second)) print_fact("needs", line);
  }
  print_fact("layers", describe_layers(info.layers));
  print_fact("memory", fmt::format("{} of weights, and {} for each context", format_bytes(info.memory.weights),
                                   format_bytes(info.memory.arena)));
}

Json::Members layer_members(const LayerInfo& layer) {
  return {{"name", layer.name},   {"op", layer.op},       {"precision", layer.precision}, {"tactic", layer.tactic},
          {"flops", layer.flops}, {"bytes", layer.bytes}, {"notes", layer.notes}};
}

}  // namespace kiln::cli
