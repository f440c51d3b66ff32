#include "cli/model_options.h"

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/calibration.h"
#include "cli/spelling.h"
#include "cli/terminal.h"
#include "engine/head.h"
#include "heads/labels.h"
#include "heads/preprocessing.h"
#include "heads/recognise.h"
#include "kiln/plugins.h"
#include "kiln/ranges.h"
#include "media/folder.h"
#include "media/picture.h"
#include "onnx/file.h"

namespace kiln::cli {
namespace {

/// Whatever in the folder could be a sample.
std::vector<std::filesystem::path> calibration_inputs(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files = media::files_under(folder);
  std::erase_if(files, [](const auto& file) {
    return media::extension_of(file) != ".npy" && media::kind_of(file) != media::MediaKind::picture;
  });
  return files;
}

}  // namespace

std::pair<std::string, std::string> name_and_value(const std::string& text) {
  const size_t cut = text.rfind('=');
  if (cut == std::string::npos) return {"", text};
  return {text.substr(0, cut), text.substr(cut + 1)};
}

void declare_plugins(Options& options) {
  options
      .add("--plugins LIBRARY", "Load a shared library of custom operators",
           [](auto& text) { load_plugin(parse_path(text)); })
      .repeatable();
}

void ModelOptions::declare(Options& options, Use use) {
  options.add("MODEL", "An ONNX file, or an engine", model).required();
  declare_device(options);
  declare_build(options);
  declare_int8(options);
  declare_detector(options, use);
  options.begin_group("Options");
}

Option& ModelOptions::add_for_build(Options& options, const std::string& spelling, std::string help,
                                    Options::Take take) {
  return options.add(spelling, std::move(help), [=, this, take = std::move(take)](const std::string& value) {
    take(value);
    given_for_build_.push_back(spelling.substr(0, spelling.find(' ')));
  });
}

void ModelOptions::declare_device(Options& options) {
  constexpr int most_threads = 1024;
  options.begin_group("Device");
  options.add("--device DEVICE", "auto (default), cpu, cuda or cuda:N",
              [this](auto& text) { build.device = load.device = parse_device(text); });
  options.add("--threads N", "CPU threads (default: all that the process may use)",
              [this](auto& text) { build.threads = load.threads = integer_within(text, 0, most_threads); });
  options
      .add("--no-rebuild", "Fail where none of an engine's stored plans fits", [this](auto&) { load.rebuild = false; })
      .excludes({"--ignore-plans"});
  options.add_flag("--ignore-plans", "Run no code that an engine holds: rebuild from its recipe", load.ignore_plans);
  declare_plugins(options);
}

void ModelOptions::declare_build(Options& options) {
  options.begin_group("Building");
  add_for_build(options, "--precision P", "auto (default), fp32, fp16, bf16 or int8",
                [this](auto& text) { build.precision = parse_choice<Precision>(text); });
  const auto add_shape = [&](const std::string& name, const char* help, Shape ShapeRange::* bound) {
    add_for_build(options, name + " [NAME=]SHAPE", help, [this, bound](const std::string& text) {
      const auto [input, shape] = name_and_value(text);
      build.shapes[input].*bound = parse_shape(shape);
    }).repeatable();
  };
  add_shape("--shape", "An input's shape, such as images=1x3x640x640", &ShapeRange::opt);
  add_shape("--min-shape", "The smallest shape of an input that varies", &ShapeRange::min);
  add_shape("--opt-shape", "The shape to tune for (default: the largest)", &ShapeRange::opt);
  add_shape("--max-shape", "The largest shape", &ShapeRange::max);
  add_for_build(options, "--outputs A,B", "Keep these tensors as the outputs, and drop the rest", [this](auto& text) {
    for (const std::string& name : parse_list(text)) build.outputs.push_back(name);
  }).repeatable();
  add_for_build(options, "--nms", "Append decoding and NMS to a head that needs it",
                [this](auto&) { appends_nms_ = true; });
  add_for_build(options, "--effort N", "From 0, which times no kernels, to 3 (default 1)",
                [this](auto& text) { build.effort = integer_within(text, 0, 3); });
  add_for_build(options, "--strict", "Refuse a faulty model, even where the repair is certain",
                [this](auto&) { build.strict = true; });
  add_for_build(options, "--target sm_NN", "Build for this GPU, without needing it",
                [this](auto& text) { build.target = lower_case(text); });
  add_for_build(options, "--cuda-version N", "The CUDA version of the target's driver: 11, 12 or 13",
                [this](auto& text) { build.cuda_major = parse_cuda_major(text); });
  add_for_build(options, "--jetpack N", "The same, by the target's JetPack", [this](auto& text) {
    build.cuda_major = cuda_major_of_jetpack(text);
  }).excludes({"--cuda-version"});
}

void ModelOptions::declare_int8(Options& options) {
  Int8Options& int8 = build.int8;
  options.begin_group("INT8");
  add_for_build(options, "--calibrate DIR", "Find the scales on this folder's pictures or .npy files",
                [this](auto& text) { calibration_folder_ = parse_path(text); });
  add_for_build(options, "--calibration-method M", "mse (default), entropy, min-max or percentile", [this](auto& text) {
    method_ = parse_choice<CalibrationMethod>(text);
  }).needs({"--calibrate"});
  add_for_build(options, "--percentile P", "Calibrate at this percentile (default 99.999)", [this](auto& text) {
    build.int8.percentile = number_within(text, 50, 100);
    has_percentile_ = true;
  }).needs({"--calibrate"});
  add_for_build(options, "--ranges FILE", "Take the scales from a calibration cache or a range file",
                [this](auto& text) { ranges_file_ = parse_path(text); });
  add_for_build(options, "--layer-precision PATTERN=P",
                "Keep the nodes whose names match out of INT8 (fp16), or in fp32",
                [this](auto& text) { add_layer_precision(text, build); })
      .repeatable();
  add_for_build(options, "--max-error E", "Keep layers out of INT8 until the outputs' relative error is within E",
                [&int8](auto& text) { int8.max_error = number_within(text, 0, 1); })
      .needs({"--calibrate"});
}

void ModelOptions::declare_detector(Options& options, Use use) {
  // An engine keeps thresholds only in its NMS. Tensors are not preprocessed, except for calibration.
  using Names = std::vector<std::string>;
  const Names for_thresholds = use == Use::detect ? Names() : Names{"--nms"};
  const Names for_traits = use == Use::tensors ? Names{"--nms", "--calibrate", "--ranges"} : Names();
  const auto add_trait = [&](const std::string& name, const std::string& value_name, std::string help) {
    options
        .add("--" + name + " " + value_name, std::move(help),
             [this, name](auto& text) { heads::set_trait(detector.traits, name, text); })
        .needs(for_traits);
  };
  options.begin_group(use == Use::classify ? "Classifiers" : "Detectors");
  if (use != Use::classify) {
    declare_thresholds(options, for_thresholds);
    add_trait("head", "HEAD", std::string(spellings(Head{})));
    options
        .add("--task TASK", "segment, pose or obb; detect gives only the boxes of any of them",
             [this](auto& text) {
               detector.traits.task = static_cast<Task>(index_of_choice(text, {"detect", "segment", "pose", "obb"}));
             })
        .needs(for_traits);
    add_trait("class-count", "N", "Where other columns follow the class scores");
    add_trait("keypoint-count", "N", "Where key points follow them");
  }
  options.add("--labels FILE", "Class names: one a line, a JSON list, or a data set's YAML", labels_file_)
      .needs(for_traits);
  add_trait("color", "ORDER", "rgb or bgr");
  add_trait("resize", "MODE", std::string(spellings(ResizeMode{})));
  add_trait("resize-to", "N", "The side that a square picture gets, as 256 ahead of a crop to 224");
  add_trait("interpolation", "KIND", std::string(spellings(Interpolation{})));
  add_trait("pad", "LEVEL", "The letterbox's grey (default 114)");
  add_trait("mean", "M[,M,M]", "The model gets (pixel - mean) * scale; imagenet sets both");
  add_trait("scale", "S[,S,S]", "Numbers, or fractions such as 1/255");
}

void ModelOptions::declare_thresholds(Options& options, const std::vector<std::string>& needed) {
  const auto share = [](const std::string& text) { return static_cast<float>(number_within(text, 0, 1)); };
  options
      .add("--conf SCORE", fmt::format("The score that a box must exceed (default {})", detector.confidence),
           [=, this](auto& text) { given_thresholds.confidence = detector.confidence = share(text); })
      .needs(needed);
  options
      .add("--iou OVERLAP", fmt::format("The overlap above which NMS drops a box (default {})", detector.iou),
           [=, this](auto& text) { given_thresholds.iou = detector.iou = share(text); })
      .needs(needed);
  options
      .add("--max-detections N", fmt::format("For each picture (default {})", detector.max_detections),
           [this](auto& text) {
             given_thresholds.max_detections = detector.max_detections = integer_within(text, 1, 100'000);
           })
      .needs(needed);
  options.add_flag("--class-agnostic", "Let boxes of different classes suppress each other", detector.class_agnostic)
      .needs(needed);
}

bool ModelOptions::is_onnx() const { return !read_model_info(model, build).is_engine; }

void ModelOptions::check_outputs(const std::vector<std::filesystem::path>& outputs,
                                 std::vector<std::filesystem::path> other_inputs) const {
  std::vector<std::filesystem::path> inputs = std::move(other_inputs);
  const auto add = [&](const std::vector<std::filesystem::path>& files) {
    inputs.insert(inputs.end(), files.begin(), files.end());
  };
  if (std::any_of(outputs.begin(), outputs.end(), file_exists)) {
    add({labels_file_, ranges_file_});
    add(onnx::files_of(model));
    if (!calibration_folder_.empty()) add(calibration_inputs(calibration_folder_));
  }
  kiln::check_outputs(outputs, inputs);
  for (const std::filesystem::path& output : outputs) {
    if (!output.empty()) check_writable(output);
  }
}

bool ModelOptions::only_retunes() const { return build.recipe && build.outputs.empty() && !appends_nms_ && !is_onnx(); }

void ModelOptions::refuse_late_options() const {
  if (given_for_build_.empty() || is_onnx()) return;
  throw UsageError(fmt::format("{} is an engine, so it is too late for {}", model.string(), given_for_build_.front()),
                   "give it to `kiln build`, which also takes an engine");
}

ModelInfo ModelOptions::stored_info() const {
  refuse_late_options();
  return read_model_info(model);
}

std::map<std::string, Shape> ModelOptions::take_shapes_for_engine() {
  std::map<std::string, Shape> shapes;
  if (build.shapes.empty() || is_onnx()) return shapes;
  std::erase(given_for_build_, "--shape");
  for (const auto& [name, range] : std::exchange(build.shapes, {})) shapes[name] = range.opt;
  return shapes;
}

std::optional<heads::ModelFacts> ModelOptions::facts_if_known(const BuildOptions& wanted) const {
  try {
    // Only a built model shows the shapes that tell its head.
    heads::ModelFacts facts = facts_of(Engine::build(model, {.device = "cpu",
                                                             .precision = Precision::fp32,
                                                             .shapes = wanted.shapes,
                                                             .outputs = wanted.outputs,
                                                             .effort = 0,
                                                             .threads = wanted.threads,
                                                             .metadata = wanted.metadata}));
    heads::recognise_layout(facts);
    return facts;
  } catch (const Error& error) {
    if (detector.traits.head) throw;
    log_debug("the model has no known head: {}", error.what());
    return std::nullopt;
  }
}

void ModelOptions::add_scales(BuildOptions& options) const {
  Int8Options& int8 = options.int8;
  if (!ranges_file_.empty()) int8.ranges = read_ranges(ranges_file_);
  const auto files = calibration_folder_.empty() ? CalibrationFiles() : find_calibration_files(calibration_folder_);
  const ModelInfo info = read_model_info(model, options);
  const bool has_input_range =
      std::ranges::any_of(info.inputs, [&](const TensorInfo& input) { return int8.ranges.contains(input.name); });
  const auto facts = files.are_pictures || has_input_range ? facts_if_known(options) : std::nullopt;
  try {
    if (facts && has_input_range) heads::require_input_range(int8.ranges, heads::recognise(*facts));
  } catch (const Error& error) {
    // The engine may be meant for a program that prepares its own pictures.
    log_warning("{}, so `detect` will refuse the engine: {}", error.what(), error.hint());
  }
  if (!files.are_pictures) {
    if (!files.samples.empty()) int8.calibration = array_source(files, info.inputs);
    return;
  }
  int8.calibration = with_context("cannot calibrate on pictures", [&] {
    if (facts) return picture_source(files, heads::recognise(*facts));
    const auto inputs = heads::ModelInputs::of(info.inputs);
    const DetectorTraits traits = heads::with_stored_traits(detector.traits, info.metadata, heads::given_prefix);
    const DetectorTraits exported = heads::with_stored_traits(traits, info.metadata, heads::found_prefix);
    return picture_source(files, {inputs, heads::with_plain_preprocessing(exported, inputs.type)});
  });
}

BuildOptions ModelOptions::completed_build() {
  BuildOptions options = build;
  options.metadata = to_metadata(detector.traits);
  options.int8.method = method_.value_or(has_percentile_ ? CalibrationMethod::percentile : options.int8.method);
  if (has_percentile_ && options.int8.method != CalibrationMethod::percentile) {
    throw UsageError("--percentile would have no effect with another --calibration-method", "leave one out");
  }
  const bool has_scales = !ranges_file_.empty() || !calibration_folder_.empty();
  if (has_scales && build.precision != Precision::automatic && build.precision != Precision::int8) {
    throw UsageError(
        fmt::format("--calibrate and --ranges would have no effect with --precision {}", spelling_of(build.precision)),
        "leave --precision out to get INT8");
  }
  if (appends_nms_) {
    options.nms = {.score_threshold = detector.confidence,
                   .iou_threshold = detector.iou,
                   .max_detections = detector.max_detections,
                   .class_agnostic = detector.class_agnostic};
  }
  if (has_scales) add_scales(options);
  return options;
}

Engine ModelOptions::checked(Engine engine) const {
  if (!build.int8.float_layers.empty() && engine.precision() != Precision::int8) {
    throw UsageError("--layer-precision PATTERN=fp16 keeps layers out of INT8, and this engine has none in it",
                     "add --calibrate or --ranges, or leave it out");
  }
  if (build.cuda_major != 0 && engine.device() == "cpu") {
    throw UsageError("--cuda-version and --jetpack are for a GPU, and this engine would be for the CPU",
                     "name the GPU with --target, as in --target sm_87");
  }
  return engine;
}

Engine ModelOptions::open() {
  if (!labels_file_.empty()) detector.traits.labels = heads::read_labels(labels_file_);
  ProgressBar bar;
  LoadOptions loading = load;
  loading.progress = bar.callback();
  refuse_late_options();
  BuildOptions building = completed_build();
  building.progress = bar.callback();
  return checked(Engine::open(model, building, loading));
}

Engine ModelOptions::build_anew() {
  if (!labels_file_.empty()) detector.traits.labels = heads::read_labels(labels_file_);
  ProgressBar bar;
  BuildOptions options = completed_build();
  options.progress = bar.callback();
  return checked(Engine::build(model, options));
}

}  // namespace kiln::cli
