#include "heads/exporters.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text.h"
#include "heads/labels.h"
#include "yaml/yaml.h"

namespace kiln::heads {
namespace {

constexpr const char* rf_detr_key = "rfdetr_inference";

std::optional<double> number_under(const yaml::Node* node, std::string_view key) {
  const yaml::Node* value = node != nullptr ? node->find(key) : nullptr;
  return value != nullptr ? parse_number(value->text) : std::nullopt;
}

std::string word_under(const yaml::Node& node, std::string_view key) {
  const yaml::Node* value = node.find(key);
  return value != nullptr ? lower_case(value->text) : std::string();
}

/// One number or a list of three; `fallback` where there is none.
std::vector<double> channel_numbers(const yaml::Node* node, double fallback) {
  if (node == nullptr || node->items.empty())
    return {node != nullptr ? parse_number(node->text).value_or(fallback) : fallback};
  std::vector<double> numbers;
  for (const auto& item : node->items) numbers.push_back(number_within(item->text, -1e6, 1e6));
  return numbers;
}

/// The model gets (pixel * factor - mean) / deviation.
void set_levels(DetectorTraits& traits, double factor, const yaml::Node* means, const yaml::Node* deviations) {
  for (const double mean : channel_numbers(means, 0)) traits.mean.push_back(mean / factor);
  for (const double deviation : channel_numbers(deviations, 1)) traits.scale.push_back(factor / deviation);
}

/// The numbers of a Python list, such as "[17, 3]".
std::vector<int> listed_sizes(std::string_view text) {
  std::vector<int> sizes;
  for (const std::string_view part : split(text, "[](), ")) sizes.push_back(integer_within(part, 0, INT32_MAX));
  return sizes;
}

std::vector<int> keypoint_shape(const Metadata& metadata) {
  return with_context("the model's kpt_shape", [&] { return listed_sizes(entry_of(metadata, "kpt_shape")); });
}

/// A side from a number, or from a dictionary of height and width or of edges.
std::optional<int> side_in(const yaml::Node* size, std::string_view key) {
  const auto side = size != nullptr && size->items.empty() ? parse_number(size->text) : number_under(size, key);
  return side >= 1 && side <= max_picture_side ? std::optional(static_cast<int>(*side)) : std::nullopt;
}

}  // namespace

Metadata image_processor_entries(std::string_view text) {
  const yaml::Node file = yaml::parse(text);
  DetectorTraits traits;
  const bool normalises = word_under(file, "do_normalize") != "false";
  const double factor =
      word_under(file, "do_rescale") == "false" ? 1 : number_under(&file, "rescale_factor").value_or(1.0 / 255);
  if (!normalises || file.find("image_mean") != nullptr) {
    set_levels(traits, factor, normalises ? file.find("image_mean") : nullptr,
               normalises ? file.find("image_std") : nullptr);
  }
  constexpr int pillow_bicubic = 3;
  traits.interpolation = number_under(&file, "resample") == pillow_bicubic ? Interpolation::cubic_antialiased
                                                                           : Interpolation::linear_antialiased;

  const yaml::Node* size = file.find("size");
  const std::optional<int> short_side = side_in(size, "shortest_edge");
  std::optional<int> height = side_in(size, "height"), width = side_in(size, "width");
  const auto longest =
      file.find("max_size") != nullptr ? number_under(&file, "max_size") : number_under(size, "longest_edge");
  const std::optional<double> crop_share = number_under(&file, "crop_pct");
  if (word_under(file, "do_center_crop") == "true") {
    traits.resize = ResizeMode::center_crop;
    traits.resize_to = short_side ? short_side : height;
    height = side_in(file.find("crop_size"), "height");
    width = side_in(file.find("crop_size"), "width");
  } else if (short_side && crop_share > 0.1 && *short_side < 384) {  // ConvNeXt's processor stretches larger ones
    traits.resize = ResizeMode::center_crop;
    traits.resize_to = static_cast<int>(*short_side / *crop_share);
    height = width = short_side;
  } else if (short_side && longest) {
    traits.resize = ResizeMode::short_side;
    height = width = traits.resize_to = short_side;
  } else if (height || short_side) {
    traits.resize = ResizeMode::stretch;
    if (!height) height = width = short_side;
  }
  Metadata entries = traits_to_metadata(traits, found_prefix);
  if (height && width) entries["imgsz"] = fmt::format("[{}, {}]", *height, *width);
  if (longest) entries[longest_side_key] = fmt::format("{:.0f}", *longest);
  return entries;
}

std::vector<std::string> exported_names(const Metadata& metadata) {
  if (const std::string_view names = entry_of(metadata, "names"); !names.empty()) return parse_name_list(names);
  if (const std::string_view text = entry_of(metadata, rf_detr_key); !text.empty()) {
    const yaml::Node settings = yaml::parse(text);
    for (const char* key : {"class_id_to_name", "class_names"}) {
      if (const yaml::Node* list = settings.find(key); list != nullptr && !list->items.empty()) return names_of(*list);
    }
  }
  return with_stored_traits({}, metadata, found_prefix).labels;
}

DetectorTraits exported_traits(const Metadata& metadata) {
  DetectorTraits traits;
  const std::string_view task = entry_of(metadata, "task");
  if (task == "segment" || task == "pose" || task == "obb" || task == "classify") set_trait(traits, "task", task);
  if (const std::vector<int> shape = keypoint_shape(metadata); shape.size() == 2 && shape[0] > 0) {
    traits.keypoint_count = shape[0];
  }
  if (const std::string_view text = entry_of(metadata, rf_detr_key); !text.empty()) {
    with_context(fmt::format("the model's {}", rf_detr_key), [&] {
      const yaml::Node settings = yaml::parse(text);
      if (settings.find("means") != nullptr)
        set_levels(traits, 1.0 / 255, settings.find("means"), settings.find("stds"));
      if (word_under(settings, "resize_antialias") == "true") traits.interpolation = Interpolation::linear_antialiased;
    });
  }
  return traits;
}

int exported_keypoint_values(const Metadata& metadata) {
  const std::vector<int> shape = keypoint_shape(metadata);
  return shape.size() == 2 && (shape[1] == 2 || shape[1] == 3) ? shape[1] : 0;
}

void adopt_hugging_face_files(onnx::Model& model, const std::filesystem::path& folder) {
  const std::vector<onnx::ValueInfo> inputs = onnx::required_inputs(model.graph);
  if (std::ranges::count(inputs, "pixel_values", &onnx::ValueInfo::name) == 0) return;
  std::error_code ignored;
  const std::filesystem::path own = std::filesystem::weakly_canonical(folder, ignored);
  Metadata entries;
  const auto read = [&](const char* name, const auto& entries_of) {
    const bool is_above = !file_exists(folder / name) && own.filename() == "onnx";
    const std::filesystem::path file = (is_above ? own.parent_path() : folder) / name;
    if (!file_exists(file)) return;
    const std::string text = read_text(file);
    entries.merge(with_context(file.string(), [&] { return entries_of(text); }));
  };
  read("preprocessor_config.json", image_processor_entries);
  read("config.json", [](std::string_view text) {
    const yaml::Node file = yaml::parse(text);
    const yaml::Node* names = file.find("id2label");
    return names != nullptr ? traits_to_metadata({.labels = names_of(*names)}, found_prefix) : Metadata();
  });
  for (const onnx::KeyValue& entry : model.metadata) entries.erase(entry.key);
  set_metadata(model, entries);
}

void set_metadata(onnx::Model& model, const Metadata& entries) {
  std::erase_if(model.metadata, [&](const onnx::KeyValue& entry) { return entries.contains(entry.key); });
  for (const auto& [key, value] : entries) model.metadata.push_back({key, value});
}

Metadata metadata_in(const onnx::Model& model) {
  Metadata metadata;
  for (const auto& [key, value] : model.metadata) metadata.try_emplace(key, value);
  return metadata;
}

std::string ultralytics_header(const Metadata& metadata, const std::vector<TensorInfo>& inputs) {
  if (!metadata.contains("task") || !metadata.contains("names")) return {};
  nlohmann::json header = nlohmann::json::object();
  for (const auto& [key, value] : metadata) {
    if (!key.starts_with("kiln.")) header[key] = value;
  }
  // Ultralytics takes the text of a Python literal too, but other readers of the header expect JSON's own types.
  try {
    const ModelInputs picture = ModelInputs::of(inputs);
    header["imgsz"] = {picture.size.height, picture.size.width};
    header["batch"] = picture.batch;
    header["channels"] = picture.channels;
    if (const auto stride = parse_integer(entry_of(metadata, "stride"))) header["stride"] = *stride;
    if (metadata.contains("end2end")) header["end2end"] = lower_case(metadata.at("end2end")) == "true";
    if (metadata.contains("kpt_shape")) header["kpt_shape"] = keypoint_shape(metadata);
    const std::vector<std::string> given = with_stored_traits({}, metadata, given_prefix).labels;
    std::vector<std::string> names = exported_names(metadata);
    names.resize(std::max(names.size(), given.size()));
    std::ranges::copy(given, names.begin());
    header["names"] = nlohmann::json::object();
    for (size_t index = 0; index < names.size(); ++index) header["names"][std::to_string(index)] = names[index];
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): what cannot be read stays as its exporter wrote it
  }
  return header.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

}  // namespace kiln::heads
