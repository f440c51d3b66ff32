#include "cli/trtexec/shapes.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "cli/spelling.h"
#include "cli/trtexec/log.h"

namespace kiln::cli::trtexec {
namespace {

std::optional<Shape> shape_in(const Flags& flags, const std::string& flag, const std::string& input,
                              const std::vector<std::string>& inputs) {
  const std::map<std::string, std::string> values = values_by_tensor(flags, flag, inputs, "input");
  if (!values.contains(input)) return std::nullopt;
  const std::string& text = values.at(input);
  return text.empty() || text == "scalar" ? Shape() : with_context("--" + flag, [&] { return parse_shape(text); });
}

/// Nothing where no flag names the input.
std::optional<ShapeRange> range_of_input(const Flags& profile, const Flags& flags, const std::string& input,
                                         const std::vector<std::string>& inputs) {
  const auto given = [&](const std::string& flag) { return shape_in(profile, flag, input, inputs); };
  const std::optional<Shape> min = given("minShapes"), opt = given("optShapes"), max = given("maxShapes");
  if (!min && !opt && !max) {
    const std::optional<Shape> timed = shape_in(flags, "shapes", input, inputs);
    return timed ? std::optional(ShapeRange{*timed, *timed, *timed}) : std::nullopt;
  }
  const Shape middle = opt ? *opt : max ? *max : *min;
  const ShapeRange range{min.value_or(middle), middle, max.value_or(middle)};
  if ((min || max) && !(min && opt && max)) {
    log_warning(fmt::format("The shapes of {} are incomplete; using min {}, opt {} and max {}.", input,
                            format_shape(range.min), format_shape(range.opt), format_shape(range.max)));
  }
  return range;
}

trt::OptimizationProfile profile_of(const Flags& profile, const Flags& flags, const trt::Model& model) {
  const std::vector<std::string> inputs = model.inputs();
  trt::OptimizationProfile ranges;
  for (const std::string& input : inputs) {
    const std::optional<ShapeRange> range = range_of_input(profile, flags, input, inputs);
    const Shape declared = model.facts(input).shape.value_or(Shape{-1});
    const bool is_dynamic_input = std::ranges::count(declared, -1) > 0;
    if (is_dynamic_input && !range) {
      log_warning(fmt::format(
          "Dynamic dimensions required for input: {}, but no shapes were provided. Kiln chooses one.", input));
    } else if (is_dynamic_input) {
      ranges[input] = *range;
    } else if (range && (range->min != declared || range->opt != declared || range->max != declared)) {
      throw Error(
          fmt::format("Static model does not take explicit shapes: {} is always {}", input, format_shape(declared)),
          "leave the shapes out, or make the batch dynamic with `kiln fix --dynamic-batch`");
    }
  }
  return ranges;
}

}  // namespace

std::vector<trt::OptimizationProfile> build_profiles(const Flags& flags, const trt::Model& model) {
  std::vector<trt::OptimizationProfile> profiles;
  for (const Flags& profile : flags.groups("profile", "minShapes optShapes maxShapes")) {
    profiles.push_back(profile_of(profile, flags, model));
  }
  return profiles;
}

std::vector<Shape> inference_shapes(const Flags& flags, const trt::CudaEngine& engine) {
  std::vector<std::string> inputs;
  for (const TensorInfo& input : engine.engine().inputs()) inputs.push_back(input.name);
  trt::ExecutionContext context(engine);
  context.set_profile(flags.integer("useProfile", 0, 0, engine.profile_count() - 1));
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Shape shape =
        shape_in(flags, "shapes", inputs[index], inputs).value_or(engine.profile_shapes(index, context.profile()).opt);
    with_context("--shapes=" + format_shape(shape), [&] { context.set_input_shape(index, shape); });
  }
  return context.stored_input_shapes();
}

}  // namespace kiln::cli::trtexec
