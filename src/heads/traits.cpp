#include "heads/traits.h"

#include <cmath>

#include "base/error.h"
#include "base/spellings.h"
#include "heads/model_inputs.h"

namespace kiln::heads {
namespace {

/// A number, or a fraction such as 1/255.
double parse_fraction(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<double> above = parse_number(text.substr(0, slash));
  const std::optional<double> below = slash == std::string_view::npos ? 1 : parse_number(text.substr(slash + 1));
  if (!above || !below || !std::isfinite(*above / *below)) fail("expected a number or a fraction, got \"{}\"", text);
  return *above / *below;
}

std::vector<double> parse_channel_values(std::string_view text) {
  std::vector<double> values;
  for (const std::string_view item : split(text, ", ")) values.push_back(parse_fraction(item));
  if (values.size() != 1 && values.size() != 3) fail("expected one value or three, got \"{}\"", text);
  return values;
}

template <class Format>
std::string format_channel_values(const std::vector<double>& values, const Format& format) {
  std::vector<std::string> numbers;
  for (const double value : values) numbers.push_back(format(value));
  return joined(numbers, ",");
}

}  // namespace

std::string_view entry_of(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? std::string_view() : found->second;
}

void set_trait(DetectorTraits& traits, std::string_view name, std::string_view text) {
  constexpr int most_columns = 1'000'000;
  if (name == "head") traits.head = parse_choice<Head>(text);
  if (name == "task") traits.task = parse_choice<Task>(text);
  if (name == "class-count") traits.class_count = integer_within(text, 1, most_columns);
  if (name == "keypoint-count") traits.keypoint_count = integer_within(text, 1, most_columns);
  if (name == "color") traits.color = parse_choice<ColorOrder>(text);
  if (name == "resize") traits.resize = parse_choice<ResizeMode>(text);
  if (name == "resize-to") traits.resize_to = integer_within(text, 1, max_picture_side);
  if (name == "interpolation") traits.interpolation = parse_choice<Interpolation>(text);
  if (name == "pad") traits.pad_value = integer_within(text, 0, UINT8_MAX);
  if (name == "mean" && lower_case(text) == "imagenet") {
    traits.mean = {123.675, 116.28, 103.53};
    if (traits.scale.empty()) traits.scale = {1 / 58.395, 1 / 57.12, 1 / 57.375};
  } else if (name == "mean") {
    traits.mean = parse_channel_values(text);
  }
  if (name == "scale") traits.scale = parse_channel_values(text);
  if (name == "labels") {
    const std::vector<std::string_view> lines = lines_of(text);
    traits.labels.assign(lines.begin(), lines.end());
  }
}

Metadata traits_to_metadata(const DetectorTraits& traits, std::string_view prefix) {
  Metadata metadata;
  const auto store_text = [&](const char* name, std::string text) {
    if (!text.empty()) metadata[std::string(prefix) + name] = std::move(text);
  };
  const auto store = [&]<class Value>(const char* name, const std::optional<Value>& value) {
    if constexpr (std::is_enum_v<Value>) {
      if (value) store_text(name, spelling_of(*value));
    } else if (value) {
      store_text(name, std::to_string(*value));
    }
  };
  store("head", traits.head);
  store("task", traits.task);
  store("class-count", traits.class_count);
  store("keypoint-count", traits.keypoint_count);
  store("color", traits.color);
  store("resize", traits.resize);
  store("resize-to", traits.resize_to);
  store("interpolation", traits.interpolation);
  store("pad", traits.pad_value);
  const auto exactly = [](double value) { return fmt::format("{}", value); };
  store_text("mean", format_channel_values(traits.mean, exactly));
  store_text("scale", format_channel_values(traits.scale, exactly));
  std::string labels;
  for (const std::string& label : traits.labels) {
    if (label.find_first_of("\r\n") != std::string::npos) fail("the label \"{}\" has a line break", label);
    labels += label + "\n";
  }
  store_text("labels", labels);
  return metadata;
}

DetectorTraits with_stored_traits(const DetectorTraits& traits, const Metadata& metadata, std::string_view prefix) {
  // Going through the text also checks the values that a caller of the API gave.
  Metadata entries = traits_to_metadata(traits, prefix);
  entries.insert(metadata.begin(), metadata.end());
  DetectorTraits merged;
  for (const auto& entry : entries) {
    if (!entry.first.starts_with(prefix)) continue;
    const std::string name = entry.first.substr(prefix.size());
    with_context("the detector's " + name, [&] { set_trait(merged, name, entry.second); });
  }
  return merged;
}

std::string describe_preprocessing(const DetectorTraits& traits) {
  const auto readably = [](double value) {
    return value > 0 && value < 0.1 ? fmt::format("1/{:.6g}", 1 / value) : fmt::format("{:.6g}", value);
  };
  const std::string resize = spelling_of(traits.resize.value());
  std::string text = "--resize " + resize;
  if (traits.resize_to) text += fmt::format(" --resize-to {}", *traits.resize_to);
  if (traits.interpolation != Interpolation::linear) text += " --interpolation " + spelling_of(*traits.interpolation);
  if (resize.starts_with("letterbox")) text += fmt::format(" --pad {}", *traits.pad_value);
  return fmt::format("{} --color {} --mean {} --scale {}", text, spelling_of(traits.color.value()),
                     format_channel_values(traits.mean, readably), format_channel_values(traits.scale, readably));
}

}  // namespace kiln::heads
