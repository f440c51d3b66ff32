#include "heads/labels.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "yaml/yaml.h"

namespace kiln::heads {
namespace {

using Kind = yaml::Node::Kind;
using Lines = std::vector<std::string_view>;
using NameList = std::vector<std::string>;

constexpr int64_t most_named_classes = 1'000'000;

[[noreturn]] void refuse_form(std::string_view what) {
  throw Error(std::string(what), "give one name a line, a JSON list of names, or a data set's YAML file with `names`");
}

void place_name(NameList& names, std::string_view key, std::string_view name) {
  const std::optional<int64_t> index = parse_integer(key);
  if (!index || *index < 0 || *index >= most_named_classes)
    refuse_form(fmt::format("\"{}\" is not a class number", key));
  if (*index >= std::ssize(names)) names.resize(*index + 1);
  if (!names[*index].empty()) fail("class {} is named twice", *index);
  names[*index] = name;
}

/// The UTF-16 code unit of a `\uXXXX` at the start of `text`, or 0.
uint32_t escaped_unit(std::string_view text) {
  uint32_t unit = 0;
  if (text.size() >= 6 && text.starts_with("\\u")) std::from_chars(text.data() + 2, text.data() + 6, unit, 16);
  return unit;
}

/// Python's and JSON's literals are YAML but for two things: escapes within single quotes, and surrogate pairs.
std::string literal_as_yaml(std::string_view literal) {
  if (literal.find('\\') == std::string_view::npos) return std::string(literal);
  std::string yaml;
  char quote = 0;
  for (size_t at = 0; at < literal.size(); ++at) {
    const char letter = literal[at];
    if (quote != 0 && letter == '\\') {
      const std::string_view escape = literal.substr(at);
      const uint32_t high = escaped_unit(escape) - 0xd800;
      const uint32_t low = high < 0x400 ? escaped_unit(escape.substr(6)) - 0xdc00 : UINT32_MAX;
      if (low < 0x400) {
        yaml += fmt::format("\\U{:08x}", 0x10000 + (high << 10) + low);
      } else {
        yaml += escape.starts_with("\\'") ? "'" : escape.substr(0, 2);
      }
      at += low < 0x400 ? 11 : 1;
    } else if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : 0;
      yaml += '"';
    } else {
      yaml += letter == '"' ? std::string_view("\\\"") : literal.substr(at, 1);
    }
  }
  return yaml;
}

bool is_comment(std::string_view line) { return line.starts_with("# ") || line.starts_with("// "); }

/// Without the comments ahead of it, and the Markdown fence that it may have been copied with.
std::string without_wrapping(std::string_view text) {
  std::string kept;
  bool has_begun = false;
  for (const std::string_view line : lines_of(text)) {
    const bool is_wrapping = line.starts_with("```") || (!has_begun && (is_comment(line) || trimmed(line).empty()));
    has_begun |= !is_wrapping;
    kept.append(is_wrapping ? "" : line) += '\n';  // errors keep their line numbers
  }
  return kept;
}

bool starts_a_literal(std::string_view text) { return text.starts_with('[') || text.starts_with('{'); }

/// What a line of a YAML mapping has ahead of its colon; empty for other lines.
std::string_view key_of(std::string_view line) {
  const size_t colon = line.ends_with(':') ? line.size() - 1 : std::min(line.find(": "), line.find(":\t"));
  return colon == std::string_view::npos ? "" : unquoted(trimmed(line.substr(0, colon)));
}

/// Nearly any text is some YAML, so this goes by how the lines start.
bool is_yaml(Lines lines) {
  std::erase_if(lines, [](std::string_view line) { return line.empty() || line.starts_with('#') || line == "---"; });
  const auto names_the_classes = [](std::string_view line) {
    return line.starts_with("names:") || key_of(line) == "names";
  };
  const auto is_entry = [](std::string_view line) { return line.starts_with("- ") || !key_of(line).empty(); };
  return !lines.empty() && (starts_a_literal(lines[0]) || std::any_of(lines.begin(), lines.end(), names_the_classes) ||
                            std::all_of(lines.begin(), lines.end(), is_entry) ||
                            (lines.size() > 1 && lines[0].ends_with(':') && is_entry(lines[1])));
}

/// Each line of these would pass for a name.
void refuse_other_formats(const Lines& lines) {
  const std::string first = lower_case(lines.front());
  if (first.starts_with("<?xml") || first.starts_with("<!doctype") || first.starts_with("<html")) {
    refuse_form("it is a web page or XML");
  }
  if (first.starts_with("version https://git-lfs")) throw Error("it is a Git LFS pointer", "run `git lfs pull`");
  if (first.starts_with("item") && first.find('{') != std::string::npos) refuse_form("it is a TensorFlow label map");
  if (first.find(" = ") != std::string::npos || first.starts_with("classes=") || first.starts_with("names=")) {
    refuse_form("it holds settings or code");
  }
}

/// Lines such as "0 person", as Coral's and Teachable Machine's models have. Nothing where numbers are part of the
/// names, as in "20 mph".
std::optional<NameList> numbered_names(const Lines& lines) {
  std::vector<int64_t> numbers;
  Lines names;
  for (const std::string_view line : lines) {
    const size_t cut = std::min(line.find_first_of(" \t,;:"), line.size());
    const std::optional<int64_t> number = parse_integer(unquoted(line.substr(0, cut)));
    if (!number || cut + 1 >= line.size() || (!numbers.empty() && *number <= numbers.back())) return std::nullopt;
    numbers.push_back(*number);
    names.push_back(unquoted(trimmed(line.substr(cut + 1))));
  }
  if (lines.size() < 2 || 2 * std::set(names.begin(), names.end()).size() <= names.size() + 1) return std::nullopt;
  if (numbers[0] == 1 && numbers[1] == 2) {
    throw Error("its lines are numbered from 1, so the first could be class 0 or class 1",
                "number the classes from 0, as the model does, or write the names as a JSON list");
  }
  if (numbers[0] != 0) return std::nullopt;
  NameList placed;
  for (size_t index = 0; index < names.size(); ++index)
    place_name(placed, std::to_string(numbers[index]), names[index]);
  return placed;
}

NameList names_of_lines(Lines lines) {
  std::erase_if(lines, is_comment);
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  lines.erase(lines.begin(), std::find_if(lines.begin(), lines.end(), [](auto line) { return !line.empty(); }));
  if (lines.empty()) return {};
  refuse_other_formats(lines);
  // A blank line keeps a class's number or is only spacing, and reading it the wrong way shifts every later name.
  if (const auto blank = std::find(lines.begin(), lines.end(), ""); blank != lines.end()) {
    throw Error(fmt::format("there is a blank line after \"{}\"", *(blank - 1)),
                "remove it, or write a name there if it stands for a class");
  }
  if (lines.size() == 1) lines = split(lines[0], ",;\t");  // as DeepStream's label files are
  if (lines.empty()) return {};
  if (std::optional<NameList> names = numbered_names(lines)) return *names;
  if (const std::string heading = lower_case(lines[0]);
      heading.find("name") != std::string::npos || heading.find("label") != std::string::npos) {
    if (std::optional<NameList> names = numbered_names({lines.begin() + 1, lines.end()})) return *names;
  }
  NameList names;
  for (std::string_view line : lines) {
    // What a spreadsheet or a pasted list leaves after a name.
    if (const size_t last = line.find_last_not_of(",;"); last != std::string_view::npos)
      line = line.substr(0, last + 1);
    names.emplace_back(unquoted(line));
  }
  return names;
}

}  // namespace

NameList names_of(const yaml::Node& list) {
  constexpr size_t longest_name = 1000;
  if (list.kind == Kind::scalar) refuse_form(fmt::format("expected a list of names, got \"{:.80}\"", list.text));
  const bool has_keys = list.kind == Kind::mapping;
  NameList names;
  for (size_t at = has_keys ? 1 : 0; at < list.items.size(); at += has_keys ? 2 : 1) {
    const yaml::Node& name = *list.items[at];
    const std::string key = has_keys ? list.items[at - 1]->text : std::to_string(at);
    if (name.kind != Kind::scalar || name.text.size() > longest_name) {
      refuse_form(fmt::format("the entry \"{}\" is not a name", key));
    }
    place_name(names, key, name.text);
  }
  return names;
}

NameList parse_name_list(std::string_view text) { return names_of(yaml::parse(literal_as_yaml(text))); }

NameList names_in(const yaml::Node& document) {
  const yaml::Node* list = document.find("names");
  if (list == nullptr) list = document.find("id2label");
  if (list == nullptr) refuse_form("it has no `names`");
  NameList names = names_of(*list);
  if (const yaml::Node* count = document.find("nc");
      count != nullptr && parse_integer(count->text) != std::ssize(names)) {
    throw Error(fmt::format("`nc` is {}, but `names` has {}", count->text, names.size()),
                "correct the one that is wrong");
  }
  return names;
}

NameList parse_labels(std::string_view text) {
  constexpr size_t most_bytes = 16 << 20;
  if (text.size() > most_bytes) fail("it is past the limit of {} MiB of class names", most_bytes >> 20);
  check_text(text);
  const std::string content = without_wrapping(text);
  text = content;
  Lines lines = lines_of(text);
  std::transform(lines.begin(), lines.end(), lines.begin(), trimmed);
  if (!is_yaml(lines)) return names_of_lines(std::move(lines));
  const yaml::Node document = with_context("it is not valid YAML or JSON", [&] {
    return yaml::parse(starts_a_literal(trimmed(text)) ? literal_as_yaml(text) : text);
  });
  const bool is_list =
      document.kind != Kind::mapping || document.items.empty() || parse_integer(document.items[0]->text);
  return is_list ? names_of(document) : names_in(document);
}

std::vector<std::string> read_labels(const std::filesystem::path& file) {
  const std::string text = read_text(file);
  return with_context(file.string(), [&] {
    std::vector<std::string> labels = parse_labels(text);
    if (labels.empty()) throw Error("it holds no class names", "write one name a line");
    return labels;
  });
}

const std::vector<std::string>& coco_labels() {
  static const std::vector<std::string> labels = parse_name_list(
      "[person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant, stop sign, "
      "parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, backpack, umbrella, "
      "handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove, skateboard, "
      "surfboard, tennis racket, bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, "
      "broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv, "
      "laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase, "
      "scissors, teddy bear, hair drier, toothbrush]");
  return labels;
}

const std::vector<std::string>& coco_labels_by_id() {
  static const std::vector<std::string> labels = [] {
    std::vector<std::string> names = coco_labels();
    for (const int unused : {0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83}) names.emplace(names.begin() + unused);
    return names;
  }();
  return labels;
}

}  // namespace kiln::heads
