// The libFuzzer targets, of which $KILN_FUZZ_TARGET chooses one. Any input may be refused with an Error; nothing else
// may go wrong.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <map>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "common/settings.h"
#include "engine/engine_file.h"
#include "graph/evaluate.h"
#include "heads/exporters.h"
#include "heads/labels.h"
#include "heads/recognise.h"
#include "heads/result_graph.h"
#include "kiln/doctor.h"
#include "kiln/npy.h"
#include "kiln/ranges.h"
#include "media/series.h"
#include "metrics/class_map.h"
#include "metrics/overlap.h"
#include "mutate_model.h"
#include "onnx/file.h"
#include "ops/import.h"
#include "passes/optimize.h"
#include "repair/before_build.h"
#include "video/address.h"

namespace kiln::fuzz {
namespace {

bool is_small(const Graph& graph) {
  constexpr int64_t most_elements = 20'000;
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    if (graph.type(id).count() > most_elements) return false;
  }
  return true;
}

/// Small numbers, some of them negative.
Tensor filled_input(const TensorType& type) {
  Tensor values(DataType::int8, type.shape);
  for (int64_t i = 0; i < values.count(); ++i) values.data<int8_t>()[i] = static_cast<int8_t>((i + 2) % 4 - 1);
  return converted(values, type.type);
}

void onnx_model(std::string_view bytes) {
  onnx::Model model = onnx::read({bytes});
  const std::string written = onnx::write(model);
  KILN_ASSERT(onnx::write(onnx::read({written})) == written);

  ImportOptions options;
  for (const onnx::ValueInfo& input : onnx::required_inputs(model.graph)) {
    Shape& shape = options.shapes[input.name] = onnx::declared_shape(input).value_or(Shape());
    std::replace(shape.begin(), shape.end(), -1, 2);
  }
  infer_shapes(model, options);
  repair::repair_before_build(model, options.shapes, false);
  const Imported imported = import_model(model, options);
  const Graph& graph = imported.graph;
  if (!is_small(graph)) return;
  optimize(graph);
  if (imported.remainder) {
    try {
      if (const Graph whole = import_bounded(model, options).imported.graph; is_small(whole)) optimize(whole);
    } catch (const Error&) {
      // An engine would run it in stages, as evaluate() does.
    }
  }
  NamedTensors inputs;
  for (const Port& port : graph.inputs()) inputs[port.name] = filled_input(graph.type(port.value));
  evaluate(model, inputs);
}

/// A file in memory that holds `bytes` until the next call.
std::string file_with(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  KILN_ASSERT(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return fmt::format("/proc/self/fd/{}", file);
}

void faulty_model(std::string_view bytes) {
  constexpr const char* releases[] = {"", "7.1", "8.2", "10.0"};
  diagnose(file_with(bytes), {.tensorrt = releases[bytes.size() % std::size(releases)]});
}

void build_log(std::string_view bytes) { explain_log(bytes); }

/// The input is a whole file, or else a section, which gets a right checksum so that its parser is reached.
void engine_file(std::string_view bytes) {
  const Blob given = aligned_copy(bytes);
  std::string packed;
  for (const Blob& piece : pack_sections({{"INFO", Blob::from(encode_summary({}))}, {"OPTS", given}})) {
    packed += piece.bytes;
  }
  if (is_engine_file(bytes)) {
    const EngineFile file(given);
    file.plans();
    file.recipe().read_model();
    return;
  }
  try {
    decode_summary(bytes);
  } catch (const Error&) {
    EngineFile(Blob::from(packed)).recipe();
  }
}

void range_file(std::string_view bytes) { format_calibration_cache(parse_ranges(bytes)); }

void npy_file(std::string_view bytes) {
  read_npy(file_with(bytes), bytes.size() % 2 == 0 ? DataType::float32 : DataType::int32);
}

void label_file(std::string_view bytes) { heads::parse_labels(decode_text(bytes)); }

/// Each line is an output's name and sizes, an entry KEY=VALUE of the metadata, or an image processor's JSON.
void model_head(std::string_view bytes) {
  constexpr int side = 64, most_elements = 50'000;
  heads::Metadata metadata;
  std::vector<TensorInfo> ports;
  std::vector<Tensor> zeros;
  heads::ResultShapes shapes{.batch = 1, .canvas = {side, side}};
  for (const std::string_view line : split(bytes, "\n")) {
    const std::vector<std::string_view> words = split(line, " ");
    if (line.starts_with('{')) {
      metadata.merge(heads::image_processor_entries(line));
    } else if (const size_t cut = line.find('='); cut != std::string_view::npos) {
      metadata[std::string(line.substr(0, cut))] = line.substr(cut + 1);
    } else if (!words.empty() && words.size() <= 5) {
      TensorType type{line.ends_with(' ') ? DataType::int64 : DataType::float32, {}};
      for (const std::string_view word : std::span(words).subspan(1))
        type.shape.push_back(integer_within(word, 0, 999));
      if (type.count() > most_elements) return;
      ports.push_back({std::string(words[0]), type.type, type.shape});
      zeros.emplace_back(type.type, type.shape);
      shapes.outputs.push_back(type);
    }
  }
  const std::vector<TensorInfo> inputs{{"images", DataType::float32, {1, 3, side, side}}};
  heads::ultralytics_header(metadata, inputs);
  const heads::ModelFacts model(heads::ModelInputs::of(inputs), ports, metadata,
                                heads::GraphEvidence::parse(heads::entry_of(metadata, heads::evidence_key)),
                                [&](const std::vector<Tensor>& /*inputs*/) { return zeros; });
  heads::result_graph(heads::recognise(model), {}, shapes);
}

void annotation_file(std::string_view bytes) {
  const std::filesystem::path file = file_with(bytes);
  const metrics::Annotations truth = bytes.starts_with('{') ? metrics::read_coco_file(file, "/nowhere")
                                                            : metrics::read_yolo_labels({.items = {{"a.jpg", file}}});
  metrics::ClassMap(truth, {.labels = {"a", "b"}, .count = 2}).check_order(truth);
  for (const metrics::AnnotatedPicture& picture : truth.pictures) {
    for (const metrics::Truth& object : picture.objects) {
      metrics::mask_of_polygons(object.polygons, 9, 7);
      if (object.mask) metrics::resized(*object.mask, 9, 7);
    }
  }
}

/// The input is an address, and also the start of a password.
void stream_address(std::string_view bytes) {
  constexpr std::string_view secret = "\1secret";
  video::without_password(bytes);
  if (bytes.find(secret[0]) == std::string_view::npos) {
    const std::string address = fmt::format("rtsp://admin:{}{}@camera/live", bytes, secret);
    KILN_ASSERT(video::without_password(address).find(secret) == std::string::npos);
  }
  if (video::is_address(bytes)) video::with_escaped_password(bytes);
}

void picture_series(std::string_view bytes) { media::starts_a_series(bytes); }

/// Lines of KEY=VALUE.
void adapter_options(std::string_view bytes) {
  std::map<std::string, std::string> options;
  for (const std::string_view line : lines_of(bytes)) {
    options[std::string(line.substr(0, line.find('=')))] = line.substr(line.find('=') + 1);
  }
  try {
    adapter::Settings::parse(options);
  } catch (const std::runtime_error& refusal) {
    throw Error(refusal.what());
  }
}

using Target = void (*)(std::string_view);

Target chosen_target() {
  static const Target target = [] {
    const std::map<std::string_view, Target> targets = {{"onnx", onnx_model},
                                                        {"doctor", faulty_model},
                                                        {"engine", engine_file},
                                                        {"ranges", range_file},
                                                        {"npy", npy_file},
                                                        {"labels", label_file},
                                                        {"annotations", annotation_file},
                                                        {"log", build_log},
                                                        {"head", model_head},
                                                        {"address", stream_address},
                                                        {"series", picture_series},
                                                        {"options", adapter_options}};
    set_log_callback([](LogLevel, std::string_view) {});
    const char* name = std::getenv("KILN_FUZZ_TARGET");
    return targets.at(name == nullptr ? "onnx" : name);
  }();
  return target;
}

}  // namespace
}  // namespace kiln::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    kiln::fuzz::chosen_target()({reinterpret_cast<const char*>(data), size});
  } catch (const kiln::Error&) {
    return 0;
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  using namespace kiln;
  const bool takes_models = fuzz::chosen_target() == fuzz::onnx_model || fuzz::chosen_target() == fuzz::faulty_model;
  if (!takes_models || seed % 4 == 0) return LLVMFuzzerMutate(data, size, room);
  try {
    onnx::Model model = onnx::read({{reinterpret_cast<const char*>(data), size}});
    fuzz::mutate_model(model, seed);
    const std::string changed = onnx::write(model);
    return changed.copy(reinterpret_cast<char*>(data), room);
  } catch (const Error&) {
    return LLVMFuzzerMutate(data, size, room);
  }
}
// NOLINTEND(readability-identifier-naming)
