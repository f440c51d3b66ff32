#include "cli/trtexec/setup.h"

#include <algorithm>
#include <cstring>

#include "base/files.h"
#include "base/tensor.h"
#include "base/text.h"
#include "cli/spelling.h"
#include "cli/terminal.h"
#include "cli/trtexec/log.h"
#include "engine/profile.h"
#include "kiln/ranges.h"
#include "onnx/file.h"
#include "quant/lower.h"

namespace kiln::cli::trtexec {
namespace {

using Names = std::vector<std::string>;

const std::string timing_only_key = "kiln.timing_only";

template <class Inputs>
Names names_in(const Inputs& inputs) {
  Names names;
  for (const auto& input : inputs) names.push_back(input.name);
  return names;
}

/// A flag's values by input. A name goes ahead of a pattern.
std::map<std::string, std::string> values_by_input(const Flags& flags, const std::string& flag, const Names& inputs) {
  std::map<std::string, std::string> values;
  for (const Item& item : flags.items(flag)) {
    const auto matches = [&](const std::string& input) { return matches_name(item.name, input); };
    if (std::none_of(inputs.begin(), inputs.end(), matches)) {
      throw Error(fmt::format("--{}: Cannot find input tensor with name \"{}\" in the network inputs", flag, item.name),
                  "the inputs are " + joined(inputs, ", "));
    }
    for (const std::string& input : inputs) {
      if (item.name == input || (matches(input) && !values.contains(input))) values[input] = item.value;
    }
  }
  return values;
}

std::map<std::string, Shape> shapes_by_input(const Flags& flags, const std::string& flag, const Names& inputs) {
  std::map<std::string, Shape> shapes;
  for (const auto& entry : values_by_input(flags, flag, inputs)) {
    const std::string& text = entry.second;
    shapes[entry.first] =
        text.empty() || text == "scalar" ? Shape() : with_context("--" + flag, [&] { return parse_shape(text); });
  }
  return shapes;
}

/// Nothing where no flag names the input.
std::optional<ShapeRange> range_of_input(const Flags& flags, const std::string& input, const Names& inputs) {
  const auto given = [&](const std::string& flag) {
    const std::map<std::string, Shape> shapes = shapes_by_input(flags, flag, inputs);
    return shapes.contains(input) ? std::optional(shapes.at(input)) : std::nullopt;
  };
  const std::optional<Shape> min = given("minShapes"), opt = given("optShapes"), max = given("maxShapes"),
                             timed = given("shapes");
  if (!min && !opt && !max) return timed ? std::optional(ShapeRange{*timed, *timed, *timed}) : std::nullopt;
  const Shape middle = opt ? *opt : max ? *max : *min;
  const ShapeRange range{min.value_or(middle), middle, max.value_or(middle)};
  if ((min || max) && !(min && opt && max)) {
    log_warning(fmt::format("The shapes of {} are incomplete; using min {}, opt {} and max {}.", input,
                            format_shape(range.min), format_shape(range.opt), format_shape(range.max)));
  }
  return range;
}

std::map<std::string, ShapeRange> build_shapes(const Flags& flags, const onnx::Model& model) {
  const std::vector<onnx::ValueInfo> inputs = onnx::required_inputs(model.graph);
  std::map<std::string, ShapeRange> ranges;
  for (const onnx::ValueInfo& input : inputs) {
    const std::optional<ShapeRange> range = range_of_input(flags, input.name, names_in(inputs));
    const Shape declared = onnx::declared_shape(input).value_or(Shape{-1});
    const bool is_dynamic_input = std::any_of(declared.begin(), declared.end(), [](int64_t size) { return size < 0; });
    if (is_dynamic_input && !range) {
      log_warning(fmt::format(
          "Dynamic dimensions required for input: {}, but no shapes were provided. Kiln chooses one.", input.name));
    } else if (is_dynamic_input) {
      ranges[input.name] = *range;
    } else if (range && (range->min != declared || range->opt != declared || range->max != declared)) {
      throw Error(fmt::format("Static model does not take explicit shapes: {} is always {}", input.name,
                              format_shape(declared)),
                  "leave the shapes out, or make the batch dynamic with `kiln fix --dynamic-batch`");
    }
  }
  return ranges;
}

std::string device_of(const Flags& flags) {
  const int index = flags.integer("device", 0, 0, 1024);
  return index == 0 ? "auto" : fmt::format("cuda:{}", index);
}

void choose_int8_source(const Flags& flags, BuildOptions& options) {
  if (flags.has("calib")) {
    options.int8.ranges = read_ranges(flags.text("calib"));
    return;
  }
  options.metadata[timing_only_key] = "1";
  options.int8.method = CalibrationMethod::min_max;
  const Profile inputs = read_model_info(flags.text("onnx"), {.shapes = options.shapes}).inputs;
  options.int8.calibration = [inputs](int64_t index) {
    Shapes shapes;
    for (const TensorInfo& input : inputs) shapes.push_back(input.range.min);
    return index == 0 ? random_inputs(inputs, shapes) : std::vector<Tensor>();
  };
}

void constrain_layers(const Flags& flags, BuildOptions& options) {
  const std::string constraints = flags.has("precisionConstraints") ? flags.text("precisionConstraints") : "none";
  const size_t strength =
      with_context("--precisionConstraints", [&] { return index_of_choice(constraints, {"none", "prefer", "obey"}); });
  if (!flags.has("layerPrecisions")) return;
  if (strength == 0) return log_warning("--layerPrecisions is ignored without --precisionConstraints=prefer or obey.");
  for (const Item& item : flags.items("layerPrecisions")) {
    const size_t type = with_context("--layerPrecisions", [&] {
      return index_of_choice(item.value, {"fp32", "fp16", "bf16", "int8", "int32", "int64"});
    });
    if (type == 0) {
      options.fp32_layers.push_back(item.name);
    } else if (type <= 2 && options.precision == Precision::int8) {
      options.int8.float_layers.push_back(item.name);
    }
  }
}

void choose_precision(const Flags& flags, const onnx::Model& model, BuildOptions& options) {
  const bool has_scales = is_quantized(model), permits_int8 = flags.has("int8") || flags.has("best");
  if (flags.has("calib")) read_file(flags.text("calib"));
  if (flags.has("calib") && (has_scales || !permits_int8)) {
    log_warning(has_scales ? "--calib is not used: the model has its own scales."
                           : "--calib is not used without --int8.");
  }
  if (has_scales || permits_int8) {
    options.precision = Precision::int8;
    if (!has_scales) choose_int8_source(flags, options);
  } else {
    const std::vector<onnx::NamedTensor>& weights = model.graph.initializers;
    const bool is_typed_fp16 = flags.has("stronglyTyped") &&
                               std::any_of(weights.begin(), weights.end(),
                                           [](const auto& one) { return one.value.type() == DataType::float16; });
    options.precision =
        flags.has("fp16") || flags.has("bf16") || is_typed_fp16 ? Precision::automatic : Precision::fp32;
  }
  constrain_layers(flags, options);
}

Engine build_engine(const Flags& flags) {
  constexpr int efforts[] = {0, 1, 1, 1, 2, 3};
  BuildOptions options{.device = device_of(flags),
                       .effort = efforts[flags.integer("builderOptimizationLevel", 3, 0, 5)]};
  onnx::Model model;
  try {
    model = onnx::load(flags.text("onnx"));
  } catch (const Error&) {
    log_error("Failed to parse onnx file");
    log_error("Parsing model failed");
    throw;
  }
  options.shapes = build_shapes(flags, model);
  choose_precision(flags, model, options);
  const auto start = std::chrono::steady_clock::now();
  Engine engine = Engine::build(flags.text("onnx"), options);
  log_info(fmt::format("Engine built in {:.6g} sec.", seconds_since(start)));
  return engine;
}

Engine load_engine(const Flags& flags) {
  const auto start = std::chrono::steady_clock::now();
  Engine engine = Engine::load(flags.text("loadEngine"), {.device = device_of(flags)});
  log_info(fmt::format("Engine loaded in {:.6g} sec.", seconds_since(start)));
  return engine;
}

void check_formats(const Flags& flags, const std::string& flag, const std::vector<TensorInfo>& tensors) {
  const std::vector<Item> formats = flags.items(flag);
  if (formats.empty()) return;
  if (formats.size() != 1 && formats.size() != tensors.size())
    fail("--{}: expected one format, or {}", flag, tensors.size());
  for (size_t index = 0; index < tensors.size(); ++index) {
    const Item& format = formats[index % formats.size()];
    with_context("--" + flag, [&] {
      return index_of_choice(format.name, {"fp32", "fp16", "bf16", "int8", "uint8", "int32", "int64", "bool"});
    });
    const std::string type = format.name.starts_with("fp") ? "float" + format.name.substr(2)
                             : format.name == "bf16"       ? "bfloat16"
                                                           : format.name;
    const std::vector<std::string_view> layouts = split(format.value, "+");
    if (type == name_of(tensors[index].type) && std::count(layouts.begin(), layouts.end(), "chw") > 0) continue;
    log_warning(fmt::format("--{} asks for {}:{}, but {} stays {} in the model's own layout.", flag, format.name,
                            format.value, tensors[index].name, name_of(tensors[index].type)));
  }
}

}  // namespace

void check_files(const Flags& flags) {
  std::vector<std::filesystem::path> outputs, inputs = onnx::files_of(flags.text("onnx"));
  for (const char* flag : {"saveEngine", "exportTimes", "exportOutput", "exportProfile", "exportLayerInfo"}) {
    if (flags.has(flag)) outputs.emplace_back(flags.text(flag));
  }
  inputs.insert(inputs.end(), {flags.text("loadEngine"), flags.text("calib")});
  for (const Item& item : flags.items("loadInputs")) inputs.emplace_back(item.value);
  check_outputs(outputs, inputs);
  for (const std::filesystem::path& output : outputs) check_writable(output);
}

Engine set_up_engine(const Flags& flags) {
  if (flags.has("loadEngine") && flags.has("saveEngine")) fail("Incompatible load and save engine options selected");
  if (!flags.has("loadEngine") && !flags.has("onnx"))
    throw Error("Model missing or format not recognized", "give --onnx=FILE or --loadEngine=FILE");
  Engine engine = flags.has("loadEngine") ? load_engine(flags) : build_engine(flags);
  log_info(fmt::format("The engine runs on {} in {}.", engine.device(), spelling_of(engine.precision())));
  check_formats(flags, "inputIOFormats", engine.inputs());
  check_formats(flags, "outputIOFormats", engine.outputs());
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
  return engine;
}

std::vector<Shape> inference_shapes(const Flags& flags, const Engine& engine) {
  const std::map<std::string, Shape> given = shapes_by_input(flags, "shapes", names_in(engine.inputs()));
  std::vector<Shape> shapes;
  for (const TensorInfo& input : engine.inputs())
    shapes.push_back(given.contains(input.name) ? given.at(input.name) : input.range.opt);
  return shapes;
}

std::vector<Tensor> inference_inputs(const Flags& flags, const Engine& engine, const std::vector<Shape>& shapes) {
  const std::map<std::string, std::string> files = values_by_input(flags, "loadInputs", names_in(engine.inputs()));
  std::vector<Tensor> tensors = random_inputs(engine.inputs(), shapes);
  for (size_t index = 0; index < tensors.size(); ++index) {
    const std::string& name = engine.inputs()[index].name;
    if (!files.contains(name)) continue;
    const Blob file = read_file(files.at(name));
    Tensor& tensor = tensors[index];
    const std::string sizes = fmt::format("{} has {} bytes, and {} ({}) takes {}", files.at(name), file.bytes.size(),
                                          name, to_string(type_of(tensor)), tensor.bytes());
    if (file.bytes.size() != tensor.bytes()) throw Error(sizes, "write the raw elements, as NumPy's tofile() does");
    file.bytes.copy(tensor.data<char>(), tensor.bytes());
  }
  return tensors;
}

}  // namespace kiln::cli::trtexec
