// Explains a log of TensorRT's by the messages that are known to mean something.

#include <cctype>

#include "base/text.h"
#include "doctor/release.h"
#include "kiln/doctor.h"

namespace kiln {
namespace doctor {
namespace {

struct KnownMessage {
  std::string_view patterns;  ///< in lower case, between '|'
  std::string_view code, cause, remedy;
  Severity severity = Severity::error;
};

/// The first that matches a line explains it. In a remedy, {} stands for the options that name the release.
constexpr KnownMessage known_messages[] = {
    {"scale coefficients must all be positive", "bad-scale",
     "a Q/DQ scale is zero, negative or NaN, mostly on a channel that was dead in training", "run `kiln fix{}`"},
    {"dimensions must be conformable", "squeezed-constant",
     "two shapes do not broadcast; in a YOLO head, PyTorch 1.10 squeezed the anchors", "run `kiln fix{}`"},
    {"shiftisallzeros|only supports symmetric quantization", "zero-point", "a Q/DQ zero point is not 0",
     "quantize symmetrically, or run `kiln fix{}`"},
    {"only activation types allowed", "quantized-type",
     "a DequantizeLinear reads stored integers, mostly an INT32 bias", "run `kiln fix{}`"},
    {"k == scale.count()", "weights-by-channel", "TensorRT 7 does not take opset 13's scales by channel",
     "use TensorRT 8, or run `kiln fix{}`"},
    {"unsupported onnx data type: uint8", "uint8", "a tensor is UINT8, which TensorRT lacks before 8.5",
     "run `kiln fix{}`"},
    {"must be an initializer|as an initializer|does not support dynamic axes|.is_weights()", "computed-constant",
     "a node computes an input that the release needs as a stored constant", "run `kiln fix{}`"},
    {"attribute not found: axes", "newer-opset",
     "opset 13 gives axes as an input, and the release looks for an attribute",
     "export with opset 11, or run `kiln fix{}`"},
    {"nearest_mode|transformationmode|cubic interpolation", "resize-mode", "the release lacks this mode of Resize",
     "run `kiln fix{}`"},
    {"max_topk_k", "refused-form", "TopK gives at most 3840 elements", "export with a smaller K"},
    {"for range operator with dynamic inputs|only supports constant 0 padding|only supports padding on", "refused-form",
     "the release lacks this form of the operator", "run `kiln fix{}`"},
    {"batchednmsplugin.cpp", "nms-top-k", "the BatchedNMS plugin failed; a topK above 4096 is one cause",
     "run `kiln doctor MODEL{}`"},
    {"reshape would change volume|reshape dimension of -1 has no solution|volume mismatch", "baked-batch",
     "a Reshape holds a size, mostly the batch, that the profile does not keep to",
     "run `kiln fix --dynamic-batch{}`, or build at the exported shape"},
    {"could not find any implementation for node", "no-implementation",
     "the builder has no kernel for a layer: the workspace is too small, or in INT8 a convolution and its SiLU do not "
     "fuse",
     "raise the workspace; in INT8, leave TensorRT 8.4.0, or write the ranges as Q/DQ nodes with `kiln fix --ranges "
     "FILE{}`"},
    {"could not find scales for tensor|calibration failure occurred with no scaling factors", "unmatched-ranges",
     "INT8 is asked for, and a tensor has no range", "run `kiln doctor MODEL --ranges FILE{}`"},
    {"static model does not take explicit shapes", "static-model",
     "shapes were given for a model whose inputs are fixed", "leave the shapes out, or run `kiln fix --dynamic-batch`"},
    {"no optimization profile has been defined", "missing-profile",
     "the model has dynamic sizes, and the build gives none", "give --minShapes, --optShapes and --maxShapes"},
    {"version tag does not match|magictag|engine plan file is not compatible|engine plan file is generated on an "
     "incompatible",
     "foreign-engine", "the engine was built by another TensorRT or for another GPU, or the file is no engine",
     "build it again on this machine, from the ONNX file"},
    {"out of memory|outofmemory", "out-of-memory", "the GPU's memory ran out",
     "lower the workspace or the largest shapes, or stop other programs on the GPU"},
    {"unknown option:", "unknown-option",
     "this trtexec lacks the option: 10 dropped --workspace and --explicitBatch, and 11 --fp16, --int8 and --calib",
     "leave it out; for --calib, run `kiln fix --ranges FILE{}`"},
    {"error parsing text-format|failed to parse the onnx model|could not open file|failed to open file", "not-a-model",
     "the file is no whole ONNX model, or its weights file is missing",
     "run `kiln doctor MODEL`, which says what it is"},
    {"missing scale and zero-point for tensor", "unmatched-ranges",
     "a tensor has no INT8 range, so its layers stay in floating point; a few such are usual",
     "if there are many, run `kiln doctor MODEL --ranges FILE`", Severity::warning},
    {"would overflow in fp16|fp32 infinity values", "fp16-overflow", "a constant is too large for FP16",
     "`kiln doctor MODEL` names it; keep its layer in FP32", Severity::warning},
    {"dynamic dimensions required for input", "missing-profile",
     "trtexec set every dynamic size to 1, height and width too", "give --shapes", Severity::warning},
    {"generated with int64 weights|outside the range of int32 was clamped", "clamped-int64",
     "INT64 constants were narrowed, which is nearly always harmless and not why a build fails",
     "`kiln doctor MODEL{}` names any that matter", Severity::note},
};

/// Lines that only say that an earlier error had consequences.
constexpr std::string_view consequences =
    "failed to parse onnx file|parsing model failed|engine set up failed|engine creation failed|failed to create "
    "engine|building engine failed|"
    "engine could not be created|engine != nullptr|while parsing node|--- begin node|--- end node|in function|network "
    "must have at least one output|network validation failed";

bool mentions(std::string_view line, std::string_view patterns) {
  const std::vector<std::string_view> each = split(patterns, "|");
  return std::any_of(each.begin(), each.end(),
                     [&](std::string_view pattern) { return line.find(pattern) != std::string_view::npos; });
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
  for (const std::string_view marker : {"tensorrt version:", "with tensorrt ", "tensorrt-"})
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

/// From `While parsing node number 7 [Mul -> "out"]`: the node as Kiln labels one without a name.
std::string node_in(std::string_view line) {
  const size_t start = line.find("hile parsing node number");
  const size_t open = start == std::string_view::npos ? start : line.find('[', start);
  if (open == std::string_view::npos) return "";
  const std::vector<std::string_view> parts = split(line.substr(open + 1), "\"");
  const std::string op_type = word_after(line.substr(open), "[", "_");
  return parts.size() > 1 ? fmt::format("{}:{}", op_type, parts[1]) : op_type;
}

Finding missing_plugin(const std::string& name, const std::string& options) {
  Finding finding{.code = "missing-operator", .remedy = fmt::format("run `kiln fix{}`", options)};
  if (const std::optional<Release> first = first_release_with(name)) {
    finding.message =
        fmt::format("{} is an ordinary operator that came with TensorRT {}; the parser tries what it lacks as a plugin",
                    name, first->name());
    if (name == "ScatterND")
      finding.message += ", and a program that loads an engine of 8.0 must initialise the plugins";
  } else if (name.ends_with("_TRT")) {
    finding.code = "missing-plugin";
    finding.message =
        fmt::format("the release lacks the plugin {}, or the program has not initialised the plugins", name);
    finding.remedy = "call initLibNvInferPlugins first; if that is done, " + finding.remedy;
  } else {
    finding.message = fmt::format("no TensorRT has the operator {}, and no plugin of that name is loaded", name);
    finding.remedy = fmt::format("load its plugin, or run `kiln doctor MODEL{}`", options);
  }
  return finding;
}

std::optional<Finding> explain_line(std::string_view line, const std::string& options) {
  for (const std::string_view marker : {"could not find plugin:", "could not find plugin", "cannot find plugin:"}) {
    if (const std::string name = word_after(line, marker, "_"); !name.empty()) return missing_plugin(name, options);
  }
  const std::string lower = lower_case(line);
  for (const KnownMessage& known : known_messages) {
    if (!mentions(lower, known.patterns)) continue;
    return Finding{.code = std::string(known.code),
                   .severity = known.severity,
                   .message = std::string(known.cause),
                   .remedy = fmt::format(fmt::runtime(known.remedy), options)};
  }
  if (mentions(lower, "assertion") && mentions(lower, "concat|scales")) {
    return Finding{
        .code = "unequal-concat-scales",
        .message = "the builder aborted over INT8 scales; unequal ones on a Concat's inputs are a known cause",
        .remedy = fmt::format("run `kiln fix --ranges FILE{}`", options)};
  }
  return std::nullopt;
}

class LogReader {
 public:
  explicit LogReader(std::optional<Release> release)
      : options_(" --tensorrt " + (release ? release->name() : "RELEASE")) {}

  void read(std::string_view line) {
    const std::string lower = lower_case(line);
    if (const std::string node = node_in(line); !node.empty()) name_node(node);
    if (lower.starts_with("name: \"") && !node_.empty()) name_node(std::string(split(line, "\"").back()));
    if (const std::string tried = word_after(line, "no importer registered for op:", "_"); !tried.empty())
      tried_plugin_ = tried;
    // A dumped node, or the help text, would match by its attributes' names.
    if (mentions(lower, "[v] |[i] |[verbose]|[info]|] info:|] verbose:") || lower.starts_with("name:") ||
        lower.starts_with("--"))
      return;
    std::optional<Finding> finding = explain_line(line, options_);
    if (!finding && !tried_plugin_.empty() && mentions(lower, "plugin not found|plugin was not found"))
      finding = missing_plugin(tried_plugin_, options_);
    if (finding) {
      add(std::move(*finding), line);
    } else if (mentions(lower, "[e] |[f] |error|assertion failed") && (unknown_.empty() || is_consequence_)) {
      const bool is_consequence = mentions(lower, consequences);
      if (unknown_.empty() || !is_consequence) unknown_ = line;
      is_consequence_ = is_consequence;
    }
  }

  std::vector<Finding> finish() {
    const bool is_explained = std::any_of(findings_.begin(), findings_.end(),
                                          [](const auto& one) { return one.severity == Severity::error; });
    if (!is_explained && !unknown_.empty()) {
      add({.code = "unknown-error",
           .message = "this is the first error in the log, and Kiln does not know it",
           .remedy = fmt::format("run `kiln doctor MODEL{}`", options_)},
          unknown_);
    }
    std::stable_sort(findings_.begin(), findings_.end(),
                     [](const auto& a, const auto& b) { return a.severity > b.severity; });
    return std::move(findings_);
  }

 private:
  /// The parser names the node after the builder's complaint about it, and ahead of its own.
  void name_node(const std::string& node) {
    for (Finding& finding : findings_) {
      if (finding.severity == Severity::error && finding.node == node_) finding.node = node;
    }
    node_ = node;
  }

  void add(Finding finding, std::string_view line) {
    if (std::any_of(findings_.begin(), findings_.end(),
                    [&](const Finding& one) { return one.message == finding.message; }))
      return;
    constexpr size_t longest_quote = 400;
    finding.tensorrt_message = line.substr(0, longest_quote);
    if (finding.severity == Severity::error) finding.node = node_;
    findings_.push_back(std::move(finding));
  }

  std::string options_, node_, tried_plugin_, unknown_;
  bool is_consequence_ = false;
  std::vector<Finding> findings_;
};

}  // namespace
}  // namespace doctor

Diagnosis explain_log(std::string_view log) {
  const std::string text = decode_text(log);
  const std::optional<doctor::Release> release = doctor::release_in(text);
  doctor::LogReader reader(release);
  for (const std::string_view line : lines_of(text)) reader.read(trimmed(line));
  return {.findings = reader.finish(), .tensorrt = release ? release->name() : ""};
}

}  // namespace kiln
