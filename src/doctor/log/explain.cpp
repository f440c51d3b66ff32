// Explains a log of TensorRT's by the messages that are known to mean something.

#include <cctype>

#include "base/text.h"
#include "doctor/forms/form.h"
#include "doctor/log/messages.h"
#include "doctor/operators.h"
#include "kiln/doctor.h"

namespace kiln {
namespace doctor {
namespace {

/// Lines that only say that an earlier error had consequences.
constexpr std::string_view consequences =
    "failed to parse onnx|parsing model failed|engine set up failed|engine creation failed|failed to create|building "
    "engine failed|"
    "engine could not be created|engine != nullptr|enginePtr != nullptr|while parsing node|--- begin node|--- end "
    "node|in function|"
    "network validation failed|failed to build|build engine file failed|build backend "
    "context failed|"
    "generate backend failed|config_failed|failed to load onnx file|invalid node -|modelimporter.cpp...input: ";

bool matches(std::string_view line, std::string_view pattern) {
  for (size_t gap = pattern.find("..."); gap != std::string_view::npos; gap = pattern.find("...")) {
    const size_t start = line.find(pattern.substr(0, gap));
    if (start == std::string_view::npos) return false;
    line.remove_prefix(start + gap);
    pattern.remove_prefix(gap + 3);
  }
  return line.find(pattern) != std::string_view::npos;
}

/// `line` is in lower case, and `patterns` are as in a KnownMessage.
bool mentions(std::string_view line, std::string_view patterns) {
  // A log has many lines, and the patterns are literals, so each list is split once.
  thread_local std::map<const char*, Names> alternatives;
  const auto [entry, is_new] = alternatives.try_emplace(patterns.data());
  if (is_new) {
    for (const std::string_view pattern : split(patterns, "|")) entry->second.push_back(lower_case(pattern));
  }
  return std::ranges::any_of(entry->second, [&](const std::string& pattern) { return matches(line, pattern); });
}

/// Whether one of the line's first words is among `levels`.
bool has_level(std::string_view line, std::string_view levels) {
  constexpr size_t most_words_ahead = 5;
  const std::vector<std::string_view> words = split(line, " \t");
  const auto end = words.begin() + static_cast<int64_t>(std::min(words.size(), most_words_ahead));
  return std::any_of(words.begin(), end, [&](std::string_view word) { return is_listed(word, levels); });
}

/// What follows `marker`, matched in lower case, while it consists of letters, digits and `others`.
std::string word_after(std::string_view text, std::string_view marker, std::string_view others) {
  const size_t start = lower_case(text).find(marker);
  if (start == std::string::npos) return "";
  text = trimmed(text.substr(start + marker.size()));
  const auto end = std::find_if(text.begin(), text.end(), [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) == 0 && others.find(letter) == std::string_view::npos;
  });
  return {text.begin(), end};
}

std::optional<Release> release_in(std::string_view log) {
  Names candidates;
  for (const std::string_view marker : {"tensorrt version:", "with tensorrt ", "loaded tensorrt ", "tensorrt-"})
    candidates.push_back(word_after(log, marker, "."));
  // The banner has 8601 for 8.6.1, and 100300 for 10.3.0.
  if (const int64_t number = parse_integer(word_after(log, "[tensorrt v", "")).value_or(0); number > 0) {
    const int64_t unit = number >= 100'000 ? 10'000 : 1000;
    candidates.insert(candidates.begin() + 1,
                      fmt::format("{}.{}.{}", number / unit, number % unit / 100, number % 100));
  }
  for (const std::string& candidate : candidates) {
    try {
      return Release::parse(candidate);
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

/// What the log has said of the node that the parser is at.
struct ParsedNode {
  std::string label, op_type;
};

/// From `While parsing node number 7 [Mul -> "out"]`, `In node 7 with name: mul and operator: Mul (importMul)`, or the
/// node's dump. Members that the line does not give are empty.
ParsedNode node_in(std::string_view line) {
  constexpr std::string_view in_names = "_./:-";
  const size_t start = line.find("hile parsing node number");
  if (const size_t open = start == std::string_view::npos ? start : line.find('[', start);
      open != std::string_view::npos) {
    const std::vector<std::string_view> parts = split(line.substr(open + 1), "\"");
    const std::string op_type = word_after(line.substr(open), "[", "_");
    return {parts.size() > 1 ? fmt::format("{}:{}", op_type, parts[1]) : op_type, op_type};
  }
  if (line.find("In node ") != std::string_view::npos)
    return {word_after(line, "with name:", in_names), word_after(line, "and operator:", "_")};
  if (line.starts_with("name: \"")) return {.label = word_after(line, "name: \"", in_names)};
  if (const std::string node = word_after(line, "invalid node -", in_names); !node.empty()) return {.label = node};
  return {.op_type = word_after(line, "op_type: \"", "_") + word_after(line, "no importer registered for op:", "_")};
}

constexpr std::string_view nameless_operator =
    "the parser lacks an operator, and found no plugin of its name; an earlier line names it";

bool is_about_operator(const Finding& finding) {
  return is_listed(finding.code, "missing-operator missing-plugin plugin-needed sequence");
}

Finding missing_operator(const std::string& name, const std::string& options) {
  Finding finding{.code = "missing-operator", .remedy = fmt::format("run `kiln fix{}`", options)};
  if (name.empty()) {
    finding.message = nameless_operator;
    finding.remedy = fmt::format("run `kiln doctor MODEL{}`", options);
  } else if (const std::optional<Releases> releases = find_releases(parser_operators(), name)) {
    finding.message =
        fmt::format("{} is an ordinary operator that came with TensorRT {}; the parser tries what it lacks as a plugin",
                    name, releases->first.name());
    if (name == "ScatterND")
      finding.message += ", and a program that loads an engine of 8.0 must initialise the plugins";
  } else if (const std::optional<Releases> stock = find_releases(stock_plugins(), name)) {
    finding.code = "missing-plugin";
    finding.message =
        fmt::format("the program has not initialised the plugins, or the release lacks {}; those with it are: {}", name,
                    stock->text());
    finding.remedy = "call initLibNvInferPlugins first; if that is done, " + finding.remedy;
  } else if (is_sequence_operator(name)) {
    finding.code = "sequence";
    finding.message = fmt::format("{} works on a sequence, which TensorRT lacks", name);
  } else if (is_never_parsed(name)) {
    finding.message = fmt::format("{} is a standard operator that no TensorRT has", name);
    finding.remedy = fmt::format("run `kiln doctor MODEL{}`, which says whether `fix` can replace it", options);
  } else {
    finding.code = "plugin-needed";
    finding.message = fmt::format("no TensorRT has the operator {}, and no plugin of that name is loaded", name);
    finding.remedy = "load its plugin, built for this release, before parsing (trtexec: --plugins or --staticPlugins)";
  }
  return finding;
}

Finding finding_for(const KnownMessage& known, const std::string& options) {
  return {.code = std::string(known.code),
          .severity = known.severity,
          .message = std::string(known.cause),
          .remedy = fmt::format(fmt::runtime(known.remedy), options)};
}

class LogReader {
 public:
  explicit LogReader(std::optional<Release> release)
      : options_(" --tensorrt " + (release ? release->name() : "RELEASE")) {}

  void read(std::string_view line) {
    const std::string lower = lower_case(line);
    follow_node(line);
    // A dumped node, or the help text, would match by its attributes' names.
    if (has_level(lower, "[v] [i] [verbose] [info] info: verbose:") || lower.starts_with("--") ||
        lower.starts_with("&&&&") || is_listed(lower.substr(0, lower.find(": \"")), "name input output s doc_string")) {
      return;
    }
    const bool is_warning = has_level(lower, "[w] [warning] warning: warn");
    if (std::optional<Finding> finding = explain(line, lower)) {
      if (is_warning) finding->severity = std::min(finding->severity, Severity::warning);
      return add(std::move(*finding), line);
    }
    if (is_warning) return;
    if (!mentions(lower, "[e] |[f] |error|assertion|segmentation fault|cuda failure|_node|invalid_") &&
        !lower.ends_with("killed"))
      return;
    if (!mentions(lower, consequences) || mentions(lower, "parsing model errors")) {
      unexplained_.push_back(line);
    } else if (consequence_.empty()) {
      consequence_ = line;
    }
  }

  std::vector<Finding> finish() {
    if (std::ranges::none_of(findings_, [](const Finding& one) { return one.severity == Severity::error; }))
      explain_in_general();
    std::ranges::stable_sort(findings_, [](const auto& a, const auto& b) { return a.severity > b.severity; });
    return std::move(findings_);
  }

 private:
  /// The parser names the node after the builder's complaint about it, and ahead of its own.
  void follow_node(std::string_view line) {
    const ParsedNode named = node_in(line);
    // In a node's dump, the attributes have names too. They follow its operator.
    if (line.starts_with("op_type:") || line.find("hile parsing node") != std::string_view::npos)
      is_past_name_ = line.starts_with("op_type:");
    if (!named.op_type.empty()) node_.op_type = named.op_type;
    if (named.label.empty() || (line.starts_with("name:") && is_past_name_)) return;
    const bool is_next_node = line.find("In node ") != std::string_view::npos && !node_.label.empty();
    for (Finding& finding : findings_) {
      if (finding.severity == Severity::error && finding.node == node_.label && !is_next_node)
        finding.node = named.label;
    }
    node_.label = named.label;
  }

  std::optional<Finding> explain(std::string_view line, const std::string& lower) const {
    for (const std::string_view marker :
         {"could not find plugin:", "could not find plugin", "cannot find plugin:", "no importer registered for op:"}) {
      if (const std::string name = word_after(line, marker, "_"); !name.empty())
        return missing_operator(name, options_);
    }
    if (mentions(lower, "plugin not found|plugin was not found|unsupported_node: false|assertion failed: false") &&
        (mentions(lower, "plugin") || is_never_parsed(node_.op_type))) {
      if (!node_.op_type.empty() || std::ranges::none_of(findings_, is_about_operator))
        return missing_operator(node_.op_type, options_);
    }
    for (const KnownMessage& known : known_messages()) {
      if (mentions(lower, known.patterns)) return finding_for(known, options_);
    }
    for (const std::span<const Form> forms : {refused_forms(), resize_forms(), opset_forms()}) {
      for (const Form& form : forms) {
        if (!form.tensorrt_message.empty() && matches(lower, lower_case(form.tensorrt_message)))
          return finding_of(form);
      }
    }
    return std::nullopt;
  }

  Finding finding_of(const Form& form) const {
    const std::string remedy = with_later_release(form.remedy, form.releases);
    return {.code = std::string(form.outcome.code),
            .message = fmt::format("the release refuses {} {}", operator_among(form.op_types), form.what),
            .remedy = form.repair.apply ? fmt::format("run `kiln fix{}`; or {}", options_, remedy) : remedy};
  }

  std::string operator_among(std::string_view op_types) const {
    return is_listed(node_.op_type, op_types) ? node_.op_type : std::string(split(op_types, " ").back());
  }

  void explain_in_general() {
    const std::string run_doctor = fmt::format("run `kiln doctor MODEL{}`", options_);
    for (const std::string_view line : unexplained_) {
      // The parser puts its error's number, or its name, ahead of the condition that failed.
      if (!mentions(lower_case(line), "] assertion failed|unsupported_node|invalid_node") ||
          mentions(lower_case(line), "[trt] assertion"))
        continue;
      const std::string what = node_.op_type.empty() ? "an operator" : node_.op_type;
      return add({.code = "refused-form",
                  .message = fmt::format(
                      "the parser refuses this form of {}; its message gives the condition that failed", what),
                  .remedy = run_doctor},
                 line);
    }
    for (const KnownMessage& general : general_messages()) {
      for (const std::string_view line : unexplained_) {
        if (mentions(lower_case(line), general.patterns)) return add(finding_for(general, options_), line);
      }
    }
    if (!unexplained_.empty()) {
      add({.code = "unknown-error",
           .message = "this is the first error in the log, and Kiln does not know it",
           .remedy = run_doctor},
          unexplained_[0]);
    } else if (!consequence_.empty()) {
      add({.code = "unknown-error",
           .message = "the log shows only the consequence of an earlier error",
           .remedy = "give the lines above it too, or " + run_doctor},
          consequence_);
    }
  }

  void add(Finding finding, std::string_view line) {
    const auto is_same = [&](const Finding& one) { return one.message == finding.message; };
    if (std::ranges::any_of(findings_,
                            [&](const Finding& one) { return is_same(one) && one.severity >= finding.severity; }))
      return;
    // A later line may give the error of a warning, or the name of an operator.
    std::erase_if(findings_, [&](const Finding& one) {
      return is_same(one) || (one.message == nameless_operator && is_about_operator(finding));
    });
    constexpr size_t longest_quote = 400;
    finding.tensorrt_message = line.substr(0, longest_quote);
    if (finding.severity == Severity::error) finding.node = node_.label;
    findings_.push_back(std::move(finding));
  }

  std::string options_;
  ParsedNode node_;
  bool is_past_name_ = false;
  std::vector<std::string_view> unexplained_;
  std::string_view consequence_;
  std::vector<Finding> findings_;
};

}  // namespace
}  // namespace doctor

Diagnosis explain_log(std::string_view log) {
  const std::string text = decode_text(log);
  const std::optional<doctor::Release> release = doctor::release_in(text);
  doctor::LogReader reader(release);
  // A failure is at the end, and a verbose build prints millions of lines ahead of it.
  constexpr size_t most_lines = 20'000, longest_line = 4096;
  const std::vector<std::string_view> lines = lines_of(text);
  for (size_t index = lines.size() - std::min(lines.size(), most_lines); index < lines.size(); ++index)
    reader.read(trimmed(lines[index]).substr(0, longest_line));
  return {.findings = reader.finish(), .tensorrt = release ? release->name() : ""};
}

}  // namespace kiln
