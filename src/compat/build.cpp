// Turns a network and a configuration into a recipe, and builds it.
#include <algorithm>
#include <functional>
#include <utility>

#include "base/log.h"
#include "compat/calibration.h"
#include "compat/export.h"
#include "compat/ports.h"
#include "compat/state.h"
#include "engine/engine_cache.h"
#include "engine/make_recipe.h"
#include "kiln/ranges.h"
#include "onnx/file.h"
#include "quant/lower.h"

namespace kiln::trt {
namespace {

/// By the optimization level, whose default is 3.
constexpr int efforts_by_level[] = {0, 1, 1, 1, 2, 3};

/// A strongly typed model's FP32 products, where it has FP16 ones too. Nothing where it has none of those.
std::optional<std::vector<LayerPin>> pins_by_type(const Model& model) {
  std::vector<LayerPin> pins;
  bool has_halves = false;
  for (const onnx::Node& node : model.state().proto.graph.nodes) {
    if (!edit::is(&node, "Conv ConvTranspose MatMul Gemm Einsum Attention")) continue;
    const DataType type = model.facts(node.outputs[0]).type;
    has_halves = has_halves || type == DataType::float16;
    if (type == DataType::float32) pins.push_back({node.label(), Precision::fp32});
  }
  return has_halves ? std::optional(pins) : std::nullopt;
}

struct Arithmetic {
  Precision precision = Precision::fp32;
  std::vector<LayerPin> pins;
};

/// `automatic` is FP16 wherever the device has it, and the model allows it.
Arithmetic arithmetic_of(const Network& network, const Config& config, const Device& device) {
  if (network.model->is_quantized() || config.int8) return {Precision::int8};
  const uint32_t typed = strongly_typed | (network.model->state().release >= 10 ? strongly_typed >> 1 : 0);
  if ((network.flags & typed) == 0) {
    if (config.bf16 && !device.cuda) return {Precision::bf16};
    return {config.fp16 || config.bf16 ? Precision::automatic : Precision::fp32};
  }
  if (config.fp16 || config.bf16)
    log_warning("the network is strongly typed, so the flags for FP16 and BF16 go unused");
  const std::optional<std::vector<LayerPin>> pins = pins_by_type(*network.model);
  return pins ? Arithmetic{Precision::automatic, *pins} : Arithmetic();
}

/// Scripts pin whole ranges of layers, of which those on integers have no precision to choose.
void add_pins(Arithmetic& arithmetic, const Network& network) {
  bool is_too_narrow = false;
  for (const auto& [pattern, type] : network.precisions) {
    if (!is_float(type) && type != DataType::int8) continue;
    const Precision precision = type == DataType::float32 ? Precision::fp32
                                : is_float(type)          ? Precision::fp16
                                                          : Precision::int8;
    const bool is_permitted = precision == Precision::fp32 || arithmetic.precision == Precision::int8 ||
                              (precision == Precision::fp16 && arithmetic.precision != Precision::fp32);
    is_too_narrow = is_too_narrow || !is_permitted;
    arithmetic.pins.push_back({pattern, precision});
  }
  if (is_too_narrow) log_warning("a layer is set to a precision whose flag is not set, and stays wider");
}

/// Empty where there is at most one.
std::vector<Profile> several_profiles(const onnx::Model& model, const Config& config) {
  std::vector<Profile> profiles;
  for (size_t i = 0; config.profiles.size() > 1 && i < config.profiles.size(); ++i) {
    const ResolvedProfile resolved = with_context(fmt::format("optimization profile {}", i),
                                                  [&] { return resolve_profile(model, config.profiles[i], {}); });
    if (!resolved.notes.empty()) {
      throw Error(fmt::format("optimization profile {} lacks a dynamic input", i),
                  "give each profile every such input");
    }
    profiles.push_back(resolved.inputs);
  }
  return profiles;
}

/// The range that holds all of them, with the first one's opt.
OptimizationProfile span_of(const std::vector<Profile>& profiles) {
  OptimizationProfile span;
  for (const Profile& profile : profiles) {
    for (const TensorInfo& input : profile) {
      ShapeRange& range = span.try_emplace(input.name, input.range).first->second;
      if (range.opt.size() != input.range.opt.size()) fail("the profiles differ in the rank of \"{}\"", input.name);
      for (size_t axis = 0; axis < range.opt.size(); ++axis) {
        range.min[axis] = std::min(range.min[axis], input.range.min[axis]);
        range.max[axis] = std::max(range.max[axis], input.range.max[axis]);
      }
    }
  }
  return span;
}

Profile calibration_inputs(const onnx::Model& model, const Config& config, const OptimizationProfile& built) {
  const ResolvedProfile resolved =
      resolve_profile(model, config.calibration_profile.empty() ? built : config.calibration_profile, {});
  if (resolved.notes.empty()) return resolved.inputs;
  throw Error("an input has a dynamic shape, so the size of the calibrator's batches is unknown",
              "add an optimization profile");
}

/// Returns whether the calibrator's batches are used.
bool choose_ranges(BuildOptions& options, const Exported& exported, const Config& config, int release) {
  Int8Options& int8 = options.int8;
  for (const auto& [name, range] : exported.ranges) int8.ranges[name] = range;
  if (!config.calibrator) {
    if (!int8.ranges.empty() || int8.calibration) return false;
    throw Error("INT8 needs the range of each tensor", "set an INT8 calibrator, or dynamic ranges");
  }
  Ranges cached = cached_ranges(*config.calibrator);
  const bool calibrates = cached.empty();
  int8.ranges.merge(cached);
  if (calibrates) {
    const Profile inputs = calibration_inputs(exported.model, config, options.shapes);
    int8.calibration = calibrator_batches(*config.calibrator, inputs, release);
  }
  return calibrates;
}

/// Tells a monitor of Kiln's stages, as phases that follow one another.
class Phases {
 public:
  explicit Phases(const ProgressMonitor& monitor) : monitor_(monitor) {}

  void advance(std::string_view stage, int64_t done, int64_t total) {
    if (stage != phase_ || total != total_ || done < done_) {
      finish();
      phase_ = stage;
      total_ = total;
      done_ = 0;
      monitor_.phase_start(phase_, static_cast<int>(total));
    }
    for (; done_ < done; ++done_) {
      if (monitor_.step_complete(phase_, static_cast<int>(done_))) continue;
      finish();
      fail("the progress monitor ended the build");
    }
  }
  void finish() {
    if (!phase_.empty()) monitor_.phase_finish(std::exchange(phase_, {}));
  }

 private:
  const ProgressMonitor& monitor_;
  std::string phase_;
  int64_t done_ = 0, total_ = 0;
};

}  // namespace

Engine build_network(const Network& network, const Config& config) {
  const Exported exported = export_network(network);
  const ModelState& model = network.model->state();
  log_note("this is Kiln: TensorRT and DeepStream cannot load the engine that it builds");
  if (config.dla) log_warning("Kiln does not use the DLA, and builds for the GPU");
  BuildOptions options = config.options;
  if (options.device.empty()) options.device = callers_device();
  const Device device = device_for_build(options);
  Arithmetic arithmetic = arithmetic_of(network, config, device);
  add_pins(arithmetic, network);
  std::vector<Profile> profiles = several_profiles(exported.model, config);

  options.precision = arithmetic.precision;
  options.effort = efforts_by_level[std::clamp(config.optimization_level, 0, 5)];
  options.shapes = config.profiles.size() == 1 ? config.profiles[0] : span_of(profiles);
  const bool needs_ranges = config.int8 && !network.model->is_quantized();
  const bool calibrates = needs_ranges && choose_ranges(options, exported, config, model.release);

  Recipe recipe = make_recipe({Blob::from(onnx::write(exported.model)), model.folder}, options);
  if (calibrates) config.calibrator->write_cache(format_calibration_cache(recipe.whole_ranges()));
  recipe.pins = std::move(arithmetic.pins);
  recipe.profiles = std::move(profiles);
  std::vector<Port> ports = network.inputs;
  ports.insert(ports.end(), network.outputs.begin(), network.outputs.end());
  adapt_ports(recipe, ports, exported.ranges, model.release);
  if (!config.monitor) return EngineAccess::wrap(tune(recipe, device, options.threads, options.progress));
  Phases phases(*config.monitor);
  phases.advance("preparing the model", 1, 1);
  Engine engine = EngineAccess::wrap(tune(recipe, device, options.threads, std::bind_front(&Phases::advance, &phases)));
  phases.finish();
  return engine;
}

}  // namespace kiln::trt
