#include "base/text.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/files.h"

namespace kiln {
namespace {

std::string from_utf16(std::string_view bytes) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) throw Error("this system cannot read UTF-16", "save it as UTF-8");
  std::string text(bytes.size() * 2, '\0');
  char* source = const_cast<char*>(bytes.data());
  char* target = text.data();
  size_t source_left = bytes.size();
  size_t target_left = text.size();
  iconv(converter, &source, &source_left, &target, &target_left);
  iconv_close(converter);
  if (source_left != 0) throw Error("the text starts as UTF-16 but is not", "save it as UTF-8");
  text.resize(text.size() - target_left);
  return text;
}

template <class Number>
std::optional<Number> parse_whole_text(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  constexpr std::string_view utf8_mark = "\xef\xbb\xbf";
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return from_utf16(bytes);
  if (bytes.starts_with(utf8_mark)) bytes.remove_prefix(utf8_mark.size());
  return std::string(bytes);
}

void check_text(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    const std::optional<char32_t> code = take_code_point(rest);
    if (code.value_or(0) != 0) continue;
    const auto line = std::count(text.data(), rest.data(), '\n') + 1;
    throw Error(code ? "it is not text in UTF-8, or in UTF-16 with a byte order mark"
                     : fmt::format("line {} is not in UTF-8", line),
                "save it as UTF-8");
  }
}

std::string read_text(const std::filesystem::path& path) {
  const Blob content = read_file(path);
  return with_context(path.string(), [&] {
    std::string text = decode_text(content.bytes);
    check_text(text);
    return text;
  });
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find_first_of("\r\n")));
    text.remove_prefix(lines.back().size());
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
  }
  return lines;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0; start < text.size();) {
    const std::string_view piece = text.substr(start, text.find_first_of(separators, start) - start);
    if (!trimmed(piece).empty()) pieces.push_back(trimmed(piece));
    start += piece.size() + 1;
  }
  return pieces;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const size_t first = text.find_first_not_of(blanks);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

std::string_view unquoted(std::string_view text) {
  const bool is_quoted = text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::optional<double> parse_number(std::string_view text) { return parse_whole_text<double>(text); }

std::optional<int64_t> parse_integer(std::string_view text) { return parse_whole_text<int64_t>(text); }

int integer_within(std::string_view text, int least, int most) {
  const std::optional<int64_t> value = parse_integer(text);
  if (!value || *value < least || *value > most) {
    fail("expected a whole number from {} to {}, got \"{}\"", least, most, text);
  }
  return static_cast<int>(*value);
}

double number_within(std::string_view text, double least, double most) {
  const std::optional<double> value = parse_number(text);
  if (!value || *value < least || *value > most) fail("expected a number from {} to {}, got \"{}\"", least, most, text);
  return *value;
}

size_t index_of_choice(std::string_view text, const std::vector<std::string>& choices) {
  const auto found = std::find(choices.begin(), choices.end(), lower_case(text));
  if (found == choices.end()) fail("expected one of {}, got \"{}\"", joined(choices, ", "), text);
  return found - choices.begin();
}

std::optional<char32_t> take_code_point(std::string_view& text) {
  constexpr std::array<char32_t, 5> least_for_length{0, 0, 0x80, 0x800, 0x10000};
  const std::string_view bytes = text;
  text.remove_prefix(1);
  const auto lead = static_cast<unsigned char>(bytes.front());
  const size_t length = std::countl_one(lead);
  if (length == 0) return lead;
  if (length == 1 || length >= least_for_length.size() || length > bytes.size()) return std::nullopt;

  char32_t code = lead & (0x7fU >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return std::nullopt;
    code = (code << 6) | (byte & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  if (code < least_for_length[length] || code > 0x10ffff || is_surrogate) return std::nullopt;
  text = bytes.substr(length);
  return code;
}

}  // namespace kiln
