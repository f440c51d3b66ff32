#include "engine/int8_recipe.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "engine/calibrate.h"
#include "engine/layer_errors.h"
#include "ops/conv.h"
#include "ops/linear_input.h"
#include "quant/lower.h"

namespace kiln {
namespace {

void check_options(const Int8Options& options) {
  if (!(options.percentile > 0 && options.percentile <= 100)) {
    fail("the percentile must be above 0 and at most 100, not {}", options.percentile);
  }
  if (!(options.max_error >= 0)) fail("the largest error cannot be {}", options.max_error);
  if (options.max_error > 0 && !options.calibration) {
    throw Error("a largest error needs samples on which to measure it", "add --calibrate");
  }
  for (const auto& [name, range] : options.ranges) {
    if (!std::isfinite(range) || range < 0) fail("the range of \"{}\" is {}", name, range);
  }
}

void warn_of_idle_patterns(const Graph& graph, const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const Node& node) {
      return node.op.as<Conv>() != nullptr && matches_layer(node, pattern);
    };
    if (std::any_of(graph.nodes().begin(), graph.nodes().end(), matches)) continue;
    log_warning("no convolution matches \"{}\"; kiln inspect lists the layers", pattern);
  }
}

/// A given range replaces what was measured under any other name of the same value.
void apply_given_ranges(RangeTable& table, const Ranges& given, const Graph& graph) {
  const auto is_given = [&](const std::string& name) {
    const auto found = given.find(tensor_behind(name));
    return found != given.end() && found->second > 0;
  };
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    const std::vector<std::string>& names = graph.value(id).names;
    if (std::none_of(names.begin(), names.end(), is_given)) continue;
    for (const std::string& name : names) table.erase(name);
  }
  for (const auto& [name, range] : given) {
    if (range > 0) table[name] = {range};
  }
}

}  // namespace

void settle_int8(Recipe& recipe, const BuildOptions& options) {
  const Int8Options& int8 = options.int8;
  const bool has_source = !int8.ranges.empty() || int8.calibration;
  if (recipe.precision != Precision::int8) {
    if (has_source) log_warning("ranges and calibration are for INT8, and go unused at this precision");
    return;
  }
  check_options(int8);
  const onnx::Model model = recipe.read_model();
  if (!has_source && recipe.ranges.empty() && !is_quantized(model)) {
    throw Error("INT8 needs the range of each tensor, and the model has no Q/DQ nodes",
                "give sample pictures with --calibrate DIR, or a range file with --ranges FILE");
  }
  if (!int8.float_layers.empty() || int8.max_error > 0) recipe.float_layers = int8.float_layers;
  if (!has_source && int8.float_layers.empty()) return;

  const Graph graph = float_graph(model, recipe.inputs, opt_shapes(recipe.inputs));
  warn_of_idle_patterns(graph, int8.float_layers);
  if (!has_source) return;
  const Profile sample_profile = with_single_samples(model, recipe.inputs);
  Samples samples(sample_profile, int8.calibration, int8.max_error > 0);
  if (has_quantizers(graph)) {
    if (!int8.ranges.empty() || int8.max_error == 0) {
      log_warning("the model's own Q/DQ nodes give its scales; ranges and calibration change none of them");
    }
  } else {
    if (!int8.ranges.empty()) report_matches(int8.ranges, model.graph);
    recipe.ranges = int8.calibration ? calibrate(model, recipe.inputs, samples, options) : RangeTable();
    apply_given_ranges(recipe.ranges, int8.ranges, graph);
  }
  if (int8.max_error > 0) {
    const std::vector<std::string> more = layers_to_keep_in_float(recipe, samples.first_few(), options);
    recipe.float_layers.insert(recipe.float_layers.end(), more.begin(), more.end());
  }
}

}  // namespace kiln
