#include "cli/trtexec/setup.h"

#include <algorithm>
#include <chrono>
#include <iterator>

#include "base/files.h"
#include "base/tensor.h"
#include "base/text.h"
#include "cli/spelling.h"
#include "cli/terminal.h"
#include "cli/trtexec/io_formats.h"
#include "cli/trtexec/log.h"
#include "cli/trtexec/shapes.h"
#include "engine/head.h"
#include "engine/profile.h"
#include "kiln/plugins.h"
#include "kiln/ranges.h"
#include "onnx/file.h"

namespace kiln::cli::trtexec {
namespace {

/// It keeps INT64, so an engine has the model's own types.
constexpr int trtexec_release = 10;

std::string device_of(const Flags& flags) {
  const int index = flags.integer("device", 0, 0, 1024);
  return index == 0 ? "auto" : fmt::format("cuda:{}", index);
}

trt::Model parsed_model(const std::string& file) {
  try {
    return trt::Model::load(file, trtexec_release);
  } catch (const Error&) {
    log_error("Failed to parse onnx file");
    log_error("Parsing model failed");
    throw;
  }
}

void calibrate_on_noise(const Flags& flags, trt::Network& network, trt::Config& config) {
  constexpr float port_range = 2;
  config.options.metadata[timing_only_key] = "1";
  config.options.int8.method = CalibrationMethod::min_max;
  const Profile inputs = read_model_info(flags.text("onnx"), {.shapes = config.profiles[0]}).inputs;
  config.options.int8.calibration = [inputs](int64_t index) {
    Shapes shapes;
    for (const TensorInfo& input : inputs) shapes.push_back(input.range.min);
    return index == 0 ? random_inputs(inputs, shapes) : std::vector<Tensor>();
  };
  for (const auto* ports : {&network.inputs, &network.outputs}) {
    for (const trt::Port& port : *ports) {
      if (port.type == DataType::int8) network.ranges[port.tensor] = port_range;
    }
  }
}

void constrain_layers(const Flags& flags, trt::Network& network) {
  const std::string constraints = flags.has("precisionConstraints") ? flags.text("precisionConstraints") : "none";
  const size_t strength =
      with_context("--precisionConstraints", [&] { return index_of_choice(constraints, {"none", "prefer", "obey"}); });
  if (!flags.has("layerPrecisions")) return;
  if (strength == 0 && !flags.has("strictTypes")) {
    return log_warning("--layerPrecisions is ignored without --precisionConstraints=prefer or obey.");
  }
  const std::vector<trt::Layer> layers = network.model->layers();
  for (const Item& item : flags.items("layerPrecisions")) {
    network.precisions[item.name] = with_context("--layerPrecisions", [&] { return parse_type(item.value); });
    if (std::ranges::any_of(layers, [&](const trt::Layer& layer) { return matches_name(item.name, layer.name); }))
      continue;
    log_warning(
        fmt::format("--layerPrecisions: no layer matches \"{}\". Layers have the names of ONNX nodes.", item.name));
  }
}

void choose_precision(const Flags& flags, trt::Network& network, trt::Config& config) {
  config.fp16 = flags.has("fp16") || flags.has("best");
  config.bf16 = flags.has("bf16");
  config.int8 = flags.has("int8") || flags.has("best");
  if (flags.has("stronglyTyped")) network.flags = trt::strongly_typed;
  const bool has_scales = network.model->is_quantized();
  if (flags.has("calib")) read_file(flags.text("calib"));
  if (flags.has("calib") && (has_scales || !config.int8)) {
    log_warning(has_scales ? "--calib is not used: the model has its own scales."
                           : "--calib is not used without --int8.");
  } else if (flags.has("calib")) {
    network.ranges = read_ranges(flags.text("calib"));
  } else if (config.int8 && !has_scales) {
    calibrate_on_noise(flags, network, config);
  }
  constrain_layers(flags, network);
}

trt::CudaEngine timed_build(const Flags& flags, const std::string& file, const trt::Network& network,
                            trt::Config config) {
  config.options.device = device_of(flags);
  config.optimization_level = flags.integer("builderOptimizationLevel", 3, 0, 5);
  const auto start = std::chrono::steady_clock::now();
  trt::CudaEngine engine = with_context(file, [&] { return trt::CudaEngine::build(network, config); });
  log_info(fmt::format("Engine built in {:.6g} sec.", seconds_since(start)));
  return engine;
}

trt::CudaEngine build_engine(const Flags& flags) {
  trt::Network network = trt::network_of(parsed_model(flags.text("onnx")));
  trt::Config config{.profiles = build_profiles(flags, *network.model)};
  set_io_formats(flags, network);
  choose_precision(flags, network, config);
  return timed_build(flags, flags.text("onnx"), network, config);
}

trt::CudaEngine load_engine(const Flags& flags) {
  const auto start = std::chrono::steady_clock::now();
  trt::CudaEngine engine = trt::CudaEngine::load(flags.text("loadEngine"), device_of(flags), trtexec_release);
  log_info(fmt::format("Engine loaded in {:.6g} sec.", seconds_since(start)));
  return engine;
}

/// Another model, with the engine's shapes, types, formats and precision.
trt::CudaEngine refitted(const Flags& flags, const trt::CudaEngine& engine) {
  trt::Network network = trt::network_of(parsed_model(flags.text("refitFromOnnx")));
  for (auto* ports : {&network.inputs, &network.outputs}) {
    for (trt::Port& port : *ports) {
      const trt::IoTensor& tensor =
          engine.tensors()[with_context("--refitFromOnnx", [&] { return engine.index_of(port.name); })];
      port.type = tensor.type;
      port.formats = 1U << static_cast<int>(tensor.format);
    }
  }
  const Precision precision = engine.engine().precision();
  trt::Config config{
      .fp16 = precision == Precision::fp16, .bf16 = precision == Precision::bf16, .int8 = precision == Precision::int8};
  network.ranges = engine.engine().ranges();
  if (engine.engine().metadata().contains(timing_only_key)) config.options.metadata[timing_only_key] = "1";
  for (int profile = 0; profile < engine.profile_count(); ++profile) {
    trt::OptimizationProfile& shapes = config.profiles.emplace_back();
    for (const trt::Port& input : network.inputs)
      shapes[input.name] = engine.profile_shapes(engine.index_of(input.name), profile);
  }
  return timed_build(flags, flags.text("refitFromOnnx"), network, config);
}

void load_plugins(const Flags& flags) {
  for (const std::string flag : {"plugins", "staticPlugins", "dynamicPlugins"}) {
    for (const std::string& library : flags.every(flag)) {
      try {
        log_info(fmt::format("Loaded {} from {}.", joined(load_plugin(library), ", "), library));
      } catch (const Error& error) {
        // Commands name TensorRT's own libraries for plugins that Kiln has built in. A missing operator fails the
        // build.
        log_warning(fmt::format("--{} goes unused: {}", flag, error.what()));
      }
    }
  }
}

}  // namespace

void check_files(const Flags& flags) {
  std::vector<std::filesystem::path> outputs, inputs;
  for (const char* flag : {"saveEngine", "exportTimes", "exportOutput", "exportProfile", "exportLayerInfo"}) {
    if (flags.has(flag)) outputs.emplace_back(flags.text(flag));
  }
  for (const Item& item : flags.items("saveDebugTensors")) outputs.emplace_back(item.value);
  for (const char* flag : {"onnx", "refitFromOnnx"})
    std::ranges::copy(onnx::files_of(flags.text(flag)), std::back_inserter(inputs));
  for (const char* flag : {"loadEngine", "calib", "plugins", "staticPlugins", "dynamicPlugins"}) {
    std::ranges::copy(flags.every(flag), std::back_inserter(inputs));
  }
  for (const Flags& pair : flags.groups("refPair", "loadInputs loadRefOutputs")) {
    for (const char* flag : {"loadInputs", "loadRefOutputs"}) {
      for (const Item& item : pair.items(flag)) inputs.emplace_back(item.value);
    }
  }
  check_outputs(outputs, inputs);
  for (const std::filesystem::path& output : outputs) check_writable(output);
}

trt::CudaEngine set_up_engine(const Flags& flags) {
  if (flags.has("loadEngine") && flags.has("saveEngine")) fail("Incompatible load and save engine options selected");
  if (!flags.has("loadEngine") && !flags.has("onnx"))
    throw Error("Model missing or format not recognized", "give --onnx=FILE or --loadEngine=FILE");
  load_plugins(flags);
  trt::CudaEngine made = flags.has("loadEngine") ? load_engine(flags) : build_engine(flags);
  if (flags.has("refitFromOnnx")) made = refitted(flags, made);
  const Engine& engine = made.engine();
  log_info(fmt::format("The engine runs on {} in {}.", engine.device(), spelling_of(engine.precision())));
  if (engine.metadata().contains(timing_only_key)) {
    log_warning(
        "*** THIS ENGINE IS FOR TIMING ONLY. *** --int8 had neither Q/DQ nodes nor --calib, so its ranges come from "
        "noise and its results are meaningless.");
    log_warning(
        "`kiln detect` and `kiln eval` refuse it. For a usable one, give --calib=FILE, or run `kiln build --calibrate "
        "FOLDER`.");
  }
  if (flags.has("saveEngine")) {
    engine.save(flags.text("saveEngine"));
    log_info(fmt::format("Saved a Kiln engine as {}.", flags.text("saveEngine")));
  }
  return made;
}

}  // namespace kiln::cli::trtexec
