#include "engine/engine_file.h"

#include <cmath>

#include "base/archive.h"
#include "ops/linear_input.h"

namespace kiln {
namespace {

constexpr std::string_view summary_tag = "INFO";
constexpr std::string_view options_tag = "OPTS";
constexpr std::string_view model_tag = "ONNX";
constexpr std::string_view plans_tag = "PLAN";

/// The order of the fields is the file format.
struct EngineSchema {
  using Stored = Archive<EngineSchema>;

  static void fields(Stored& archive, TensorInfo& x) {
    archive(x.name, x.type, x.shape, x.range.min, x.range.opt, x.range.max);
  }
  static void fields(Stored& archive, LayerInfo& x) { archive(x.name, x.op, x.precision, x.tactic, x.flops, x.bytes); }
  static void fields(Stored& archive, ChannelRange& x) { archive(x.largest, x.lowest, x.mean); }
  static void fields(Stored& archive, TensorRange& x) { archive(x.whole, x.channels); }
  static void fields(Stored& archive, LayerPin& x) { archive(x.pattern, x.precision); }
  static void fields(Stored& archive, PortLayout& x) { archive(x.format, x.channels); }
  static void fields(Stored& archive, Recipe& x) {
    archive(x.precision, x.needs_fp32, x.effort, x.ranges, x.float_layers);
    archive.appended(x.fp32_layers, x.pins, x.profiles, x.layouts);
  }
  static void fields(Stored& archive, Summary& x) {
    ModelInfo& info = x.info;
    archive(info.inputs, info.outputs, info.metadata, info.device, info.target, info.precision, info.layers,
            info.memory.weights, info.memory.arena, info.memory.peak_live, x.first_partition_outputs);
    for (LayerInfo& layer : info.layers) archive.appended(layer.notes);
    archive.appended(x.data_axes);
  }
};

template <class T>
std::string encoded(T value) {
  Archive<EngineSchema> archive;
  archive(value);
  return archive.take();
}

void require(bool condition) {
  if (!condition) fail("it holds a value that cannot be");
}

bool is_known(Precision precision) { return precision >= Precision::automatic && precision <= Precision::bf16; }

void validate(const Summary& summary) {
  const ModelInfo& info = summary.info;
  require(is_known(info.precision));
  for (const TensorInfo& output : info.outputs) require(!name_of(output.type).empty());
  for (const TensorInfo& input : info.inputs) {
    require(!name_of(input.type).empty() && input.shape.size() == input.range.opt.size());
    element_count(input.range.min);
  }
  check_shapes(info.inputs, opt_shapes(info.inputs));
}

void validate(const Recipe& recipe) {
  require(is_known(recipe.precision) && recipe.effort >= 0 && recipe.effort <= most_effort);
  for (const LayerPin& pin : recipe.pins) require(is_known(pin.precision));
  const auto is_range = [](float range) { return std::isfinite(range) && range >= 0; };
  for (const auto& [name, range] : recipe.ranges) {
    require(is_range(range.whole));
    for (const ChannelRange& channel : range.channels) {
      require(is_range(channel.largest - channel.lowest) && std::isfinite(channel.mean));
      require(is_linear_input_name(name) || (channel.lowest <= 0 && channel.largest >= 0));
    }
  }
}

/// Ignores what follows the known fields, which is where a later release may add its own.
template <class T>
T decoded(std::string_view bytes, std::string_view tag) {
  return with_context(fmt::format("the engine file's {} section is faulty", tag), [&] {
    Archive<EngineSchema> archive(Blob{bytes});
    T value;
    archive(value);
    validate(value);
    return value;
  });
}

}  // namespace

std::string encode_summary(const Summary& summary) { return encoded(summary); }

Summary decode_summary(std::string_view bytes) {
  auto summary = decoded<Summary>(bytes, summary_tag);
  summary.info.is_engine = true;
  return summary;
}

EngineFile::EngineFile(Blob file)
    : container_(std::move(file)), summary_(decode_summary(container_.section(summary_tag).bytes)) {}

Recipe EngineFile::recipe() const {
  auto recipe = decoded<Recipe>(container_.section(options_tag).bytes, options_tag);
  recipe.inputs = summary_.info.inputs;
  recipe.metadata = summary_.info.metadata;
  with_context("the engine file's profiles are faulty", [&] {
    for (const Shapes& shapes : recipe.profiles.empty() ? std::vector<Shapes>() : recipe.tuned_shapes()) {
      check_shapes(recipe.inputs, shapes);
    }
    require(recipe.tuned_shapes()[0] == opt_shapes(recipe.inputs));
  });
  if (container_.has(model_tag)) recipe.onnx = [container = container_] { return container.section(model_tag); };
  return recipe;
}

void EngineFile::check_model() const {
  if (container_.has(model_tag)) container_.check(model_tag);
}

Blob EngineFile::plans() const { return container_.section(plans_tag); }

std::vector<Blob> pack_engine(const Summary& summary, const Recipe& recipe, Blob plans, bool with_model) {
  std::vector<Section> sections = {{summary_tag, Blob::from(encoded(summary))},
                                   {options_tag, Blob::from(encoded(recipe))},
                                   {plans_tag, std::move(plans)}};
  if (with_model) sections.push_back({model_tag, recipe.onnx()});
  return pack_sections(sections);
}

std::string fingerprint(const Recipe& recipe) {
  return digest_of(recipe.onnx().bytes).hex() + encoded(recipe.inputs) + encoded(recipe);
}

}  // namespace kiln
