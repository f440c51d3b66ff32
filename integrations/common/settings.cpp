#include "common/settings.h"

#include <algorithm>
#include <charconv>

namespace kiln::adapter {
namespace {

constexpr size_t most_option_bytes = 1 << 16;
constexpr int most_threads = 4096, most_effort = 3;

std::string_view without_spaces(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

std::vector<std::string> items_of(std::string_view text, std::string_view separators) {
  std::vector<std::string> items;
  for (size_t start = 0, end = 0; end < text.size(); start = end + 1) {
    end = std::min(text.find_first_of(separators, start), text.size());
    items.emplace_back(without_spaces(text.substr(start, end - start)));
  }
  return items;
}

/// "images:1x3x640x640,sizes:1x2". A name may hold colons, as TensorFlow's do.
void read_shapes(std::string_view text, Shape ShapeRange::* bound, std::map<std::string, ShapeRange>& shapes) {
  for (const std::string_view item : items_of(text, ",")) {
    const size_t cut = item.find_last_of(":=");
    const std::string name(cut == std::string_view::npos ? "" : without_spaces(item.substr(0, cut)));
    Shape& shape = shapes[name].*bound;
    if (!shape.empty()) fail("an input has two shapes; write them as in images:1x3x640x640,sizes:1x2");
    for (const std::string& size : items_of(item.substr(cut + 1), "xX")) {
      shape.push_back(whole_number(size, KILN_UNBOUNDED - 1));
    }
    if (shape.empty()) fail("a shape is empty");
  }
}

void read_option(Settings& settings, const std::string& key, std::string_view value) {
  if (value.size() > most_option_bytes) fail("it is longer than {} bytes", most_option_bytes);
  if (key == "device") {
    settings.device = value;
  } else if (key == "precision") {
    settings.precision = value;
  } else if (key == "ranges") {
    settings.ranges = value;
  } else if (key == "threads") {
    settings.threads = static_cast<int>(whole_number(value, most_threads));
  } else if (key == "effort") {
    settings.effort = static_cast<int>(whole_number(value, most_effort));
  } else if (key == "fp32_layers") {
    settings.fp32_layers = items_of(value, ",");
  } else if (key == "min_shapes") {
    read_shapes(value, &ShapeRange::min, settings.shapes);
  } else if (key == "opt_shapes") {
    read_shapes(value, &ShapeRange::opt, settings.shapes);
  } else if (key == "max_shapes") {
    read_shapes(value, &ShapeRange::max, settings.shapes);
  } else {
    fail(
        "Kiln has no such option; it has precision, min_shapes, opt_shapes, max_shapes, ranges, fp32_layers, effort, "
        "threads and device");
  }
}

}  // namespace

int64_t whole_number(std::string_view text, int64_t most) {
  int64_t number = -1;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 0 || number > most) {
    fail("expected a whole number from 0 to {}, got \"{}\"", most, text);
  }
  return number;
}

Settings Settings::parse(const std::map<std::string, std::string>& options) {
  Settings settings;
  for (const auto& [key, value] : options) {
    try {
      read_option(settings, key, without_spaces(value));
    } catch (const std::runtime_error& error) {
      fail("the option \"{}\": {}", key, error.what());
    }
  }
  if (settings.shapes.size() > 1 && settings.shapes.contains("")) fail("name the input in every shape, or in none");
  for (auto& [name, range] : settings.shapes) {
    if (range.opt.empty()) range.opt = range.max.empty() ? range.min : range.max;
    if (range.min.empty()) range.min = range.opt;
    if (range.max.empty()) range.max = range.opt;
    if (!std::ranges::equal(range.min, range.opt, std::less_equal()) ||
        !std::ranges::equal(range.opt, range.max, std::less_equal())) {
      fail("min_shapes, opt_shapes and max_shapes of \"{}\" differ in rank, or do not rise on every axis", name);
    }
  }
  return settings;
}

const ShapeRange* Settings::range_of(const std::string& input, size_t input_count) const {
  const auto found = shapes.find(input_count == 1 && shapes.contains("") ? "" : input);
  return found != shapes.end() ? &found->second : nullptr;
}

}  // namespace kiln::adapter
