#include "vision/traits.h"

#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/spellings.h"

namespace kiln::vision {
namespace {

constexpr std::string_view key_prefix = "kiln.detector.";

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

std::string format_channel_values(const std::vector<double>& values) {
  std::string text;
  for (const double value : values) text += fmt::format("{}{}", text.empty() ? "" : ",", value);
  return text;
}

Metadata stored_form(const DetectorTraits& traits) {
  Metadata metadata;
  const auto store = [&](const char* name, std::string text) {
    if (!text.empty()) metadata[std::string(key_prefix) + name] = std::move(text);
  };
  if (traits.head) store("head", name_of(*traits.head));
  if (traits.class_count) store("class-count", std::to_string(*traits.class_count));
  if (traits.color) store("color", spelling_of(*traits.color));
  if (traits.resize) store("resize", spelling_of(*traits.resize));
  if (traits.pad_value) store("pad", std::to_string(*traits.pad_value));
  store("mean", format_channel_values(traits.mean));
  store("scale", format_channel_values(traits.scale));
  std::string labels;
  for (const std::string& label : traits.labels) {
    if (label.find_first_of("\r\n") != std::string::npos) fail("the label \"{}\" has a line break", label);
    labels += label + "\n";
  }
  store("labels", labels);
  return metadata;
}

}  // namespace

std::string_view entry_of(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? std::string_view() : found->second;
}

void set_trait(DetectorTraits& traits, std::string_view name, std::string_view text) {
  constexpr int most_classes = 1'000'000;
  if (name == "head") traits.head = parse_choice<Head>(text);
  if (name == "class-count") traits.class_count = integer_within(text, 1, most_classes);
  if (name == "color") traits.color = parse_choice<ColorOrder>(text);
  if (name == "resize") traits.resize = parse_choice<ResizeMode>(text);
  if (name == "pad") traits.pad_value = integer_within(text, 0, UINT8_MAX);
  if (name == "mean") traits.mean = parse_channel_values(text);
  if (name == "scale") traits.scale = parse_channel_values(text);
  if (name == "labels") {
    const std::vector<std::string_view> lines = lines_of(text);
    traits.labels.assign(lines.begin(), lines.end());
  }
}

std::string name_of(Head head) { return spelling_of(head); }

std::string head_names() { return std::string(spellings(Head{})); }

DetectorTraits with_stored_traits(const DetectorTraits& given, const Metadata& metadata) {
  // Going through the text also checks the values that a caller of the API gave.
  Metadata entries = stored_form(given);
  entries.insert(metadata.begin(), metadata.end());
  DetectorTraits traits;
  for (const auto& entry : entries) {
    if (!entry.first.starts_with(key_prefix)) continue;
    const std::string name = entry.first.substr(key_prefix.size());
    with_context("the detector's " + name, [&] { set_trait(traits, name, entry.second); });
  }
  return traits;
}

void fill_in_preprocessing(DetectorTraits& traits, DataType input_type) {
  constexpr int yolo_grey = 114;
  const bool is_yolox = traits.head == Head::yolox;
  if (!traits.color) traits.color = is_yolox ? ColorOrder::bgr : ColorOrder::rgb;
  if (!traits.resize && traits.head == Head::rtdetr) traits.resize = ResizeMode::stretch;
  if (!traits.resize) traits.resize = is_yolox ? ResizeMode::letterbox_top_left : ResizeMode::letterbox;
  if (!traits.pad_value) traits.pad_value = yolo_grey;
  if (traits.mean.empty()) traits.mean.push_back(0);
  if (traits.scale.empty()) traits.scale.push_back(is_yolox || input_type == DataType::uint8 ? 1 : 1.0 / UINT8_MAX);
}

void require_input_range(const Ranges& ranges, const TensorInfo& input, DetectorTraits traits) {
  constexpr double slack = 8;
  const auto range = ranges.find(input.name);
  if (range == ranges.end()) return;
  fill_in_preprocessing(traits, input.type);
  const double mean = traits.mean.front();
  const double largest = std::max(std::abs(mean), std::abs(UINT8_MAX - mean)) * std::abs(traits.scale.front());
  if (range->second <= largest * slack && range->second >= largest / slack) return;
  throw Error(
      fmt::format("the INT8 range of the input \"{}\" is {:.4g}, but the preprocessing gives values up to {:.4g}",
                  input.name, range->second, largest),
      "check --scale and --mean, or calibrate again");
}

void check_input_range(const Ranges& ranges, const TensorInfo& input, const DetectorTraits& traits) {
  try {
    require_input_range(ranges, input, traits);
  } catch (const Error& error) {
    log_warning("{}, so `detect` will refuse the engine: {}", error.what(), error.hint());
  }
}

std::string describe_preprocessing(const DetectorTraits& traits) {
  const auto spelled = [](const std::vector<double>& values) {
    std::vector<std::string> numbers;
    for (const double value : values) {
      numbers.push_back(value > 0 && value < 0.1 ? fmt::format("1/{:.6g}", 1 / value) : fmt::format("{:.6g}", value));
    }
    return joined(numbers, ",");
  };
  const std::string pad = traits.resize == ResizeMode::stretch ? "" : fmt::format(" --pad {}", *traits.pad_value);
  return fmt::format("--resize {}{} --color {} --mean {} --scale {}", spelling_of(*traits.resize), pad,
                     spelling_of(*traits.color), spelled(traits.mean), spelled(traits.scale));
}

}  // namespace kiln::vision

std::map<std::string, std::string> kiln::to_metadata(const DetectorTraits& traits) {
  return vision::stored_form(traits);
}
