#include "quant/range_file.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/files.h"
#include "base/text.h"
#include "quant/range_table.h"

namespace kiln {
namespace {

constexpr std::string_view formats =
    "Kiln reads TensorRT calibration caches, the JSON of MQBench, PPQ and ONNX Runtime, and lines of name:range";

/// Unlike parse_number(), takes "nan" and "inf", so that the message can name them.
template <class Number, class... Base>
std::optional<Number> parse_whole(std::string_view text, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// A cache starts with "TRT-8600-EntropyCalibration2", or in the oldest releases with a line of digits.
bool is_cache_header(std::string_view line) {
  return (line.starts_with("TRT-") && line.find(':') == std::string_view::npos) ||
         line.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Names hold colons and spaces, so the number is whatever follows the last of either.
void parse_entry(Ranges& ranges, std::string_view line, bool in_cache) {
  const size_t cut = line.find_last_of(": \t");
  if (cut == std::string_view::npos) throw Error("expected a tensor's name and a number", std::string(formats));
  const std::string_view number = line.substr(cut + 1);
  std::string_view name = trimmed(line.substr(0, cut + 1));
  if (name.ends_with(':')) name = trimmed(name.substr(0, name.size() - 1));

  if (in_cache) {
    const auto bits = parse_whole<uint32_t>(number, 16);
    if (!bits) fail("the scale of \"{}\" is not a hexadecimal number", name);
    add_range(ranges, name, std::bit_cast<float>(*bits) * double{int8_limit});
  } else {
    const auto range = parse_whole<double>(number);
    if (!range) throw Error("expected a tensor's name and a number", std::string(formats));
    add_range(ranges, name, *range);
  }
}

Ranges parse_lines(std::string_view text) {
  Ranges ranges;
  std::optional<bool> is_cache;
  int number = 0;
  for (std::string_view line : lines_of(text)) {
    ++number;
    line = trimmed(line);
    if (line.empty()) continue;
    if (!is_cache) {
      is_cache = is_cache_header(line);
      if (*is_cache) continue;
    }
    with_context(fmt::format("line {}", number), [&] { parse_entry(ranges, line, *is_cache); });
  }
  return ranges;
}

}  // namespace

void add_range(Ranges& ranges, std::string_view name, double range) {
  const auto narrowed = static_cast<float>(range);
  if (!std::isfinite(narrowed) || range < 0) {
    throw Error(fmt::format("the range of \"{}\" is {}", name, range), "a range is a finite number, 0 or more");
  }
  if (narrowed > 0) ranges[std::string(name)] = narrowed;
}

Ranges parse_ranges(std::string_view content) {
  const std::string text = decode_text(content);
  check_text(text);
  Ranges ranges = trimmed(text).starts_with('{') ? parse_json_ranges(text) : parse_lines(text);
  if (ranges.empty()) throw Error("it holds no ranges", std::string(formats));
  return ranges;
}

Ranges read_ranges(const std::filesystem::path& file) {
  const Blob content = read_file(file);
  return with_context(file.string(), [&] { return parse_ranges(content.bytes); });
}

std::string format_calibration_cache(const Ranges& ranges) {
  std::string text = "TRT-8600-EntropyCalibration2\n";
  for (const auto& [name, range] : ranges) {
    if (name.find_first_of("\r\n") != std::string::npos) continue;  // the format cannot hold such a name
    text += fmt::format("{}: {:08x}\n", name, std::bit_cast<uint32_t>(range / int8_limit));
  }
  return text;
}

}  // namespace kiln
