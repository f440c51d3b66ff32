#include "cli/spelling.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/model_options.h"

namespace kiln::cli {
namespace {

int major_of(const std::string& version, int least, int most) {
  return integer_within(version.substr(0, version.find('.')), least, most);
}

}  // namespace

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (const std::string_view part : split(text, "xX*,()[] ")) {
    const std::optional<int64_t> size = parse_integer(part);
    if (size == -1)
      throw Error("a shape cannot have a dynamic size", "give their range with --min-shape and --max-shape");
    if (!size || *size < 0) {
      shape.clear();
      break;
    }
    shape.push_back(*size);
  }
  if (shape.empty()) fail("expected a shape such as 1x3x640x640 or images=1x3x640x640, got \"{}\"", text);
  return shape;
}

std::string format_shape(const Shape& shape) {
  std::vector<std::string> sizes;
  sizes.reserve(shape.size());
  for (const int64_t size : shape) sizes.push_back(size < 0 ? "?" : std::to_string(size));
  return sizes.empty() ? "scalar" : joined(sizes, "x");
}

std::string parse_device(std::string_view text) {
  constexpr std::string_view numbered = "cuda:";
  std::string device = lower_case(text);
  const bool is_numbered = device.starts_with(numbered) && parse_integer(device.substr(numbered.size())) >= 0;
  if (!is_numbered && device != "auto" && device != "cpu" && device != "cuda") {
    fail("expected auto, cpu, cuda or cuda:N, got \"{}\"", text);
  }
  return device;
}

void add_layer_precision(const std::string& text, BuildOptions& options) {
  const auto [pattern, value] = name_and_value(text);
  const std::string precision = lower_case(value);
  if (pattern.empty() || (precision != "fp16" && precision != "fp32")) {
    fail("expected PATTERN=fp16 or PATTERN=fp32, got \"{}\"", text);
  }
  (precision == "fp32" ? options.fp32_layers : options.int8.float_layers).push_back(pattern);
}

int parse_cuda_major(const std::string& text) { return major_of(text, 11, 99); }

int cuda_major_of_jetpack(const std::string& text) {
  constexpr int first_with_cuda_11 = 5;
  const int jetpack = major_of(text, 1, 7);
  if (jetpack < first_with_cuda_11) {
    throw Error(fmt::format("JetPack {} has CUDA 10 or older, and Kiln's engines need 11", text),
                "`kiln fix --jetpack` writes a model that its TensorRT takes");
  }
  return 11 + jetpack - first_with_cuda_11;
}

std::vector<int> parse_classes(const std::vector<std::string>& items, const std::vector<std::string>& labels) {
  constexpr int64_t most_classes = 1'000'000;
  std::vector<int> classes;
  for (const std::string& item : items) {
    const size_t dash = item.find('-');
    const std::optional<int64_t> first = parse_integer(item.substr(0, dash));
    const std::optional<int64_t> last = dash == std::string::npos ? first : parse_integer(item.substr(dash + 1));
    const auto label = std::find(labels.begin(), labels.end(), item);
    if (first && last && *first <= *last && *last < most_classes &&
        (label == labels.end() || *last < std::ssize(labels))) {
      if (const auto named = label - labels.begin(); label != labels.end() && (named != *first || named != *last)) {
        throw UsageError(
            fmt::format("--classes: \"{}\" is a class number, and also the label of class {}", item, named),
            fmt::format("write a number as a range: {0}-{0} for that label, or {1}-{1}", named, *first));
      }
      for (int64_t number = *first; number <= *last; ++number) classes.push_back(static_cast<int>(number));
    } else if (label != labels.end()) {
      classes.push_back(static_cast<int>(label - labels.begin()));
    } else {
      throw UsageError(fmt::format("--classes: \"{}\" is not a class number, a range or one of the labels", item));
    }
  }
  return classes;
}

}  // namespace kiln::cli
