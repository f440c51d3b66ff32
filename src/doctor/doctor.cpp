#include "kiln/doctor.h"

#include <cmath>

#include "base/files.h"
#include "doctor/compare.h"
#include "doctor/ranges.h"
#include "doctor/rules.h"
#include "heads/append_nms.h"
#include "onnx/file.h"
#include "quant/insert_qdq.h"
#include "repair/repair_loop.h"

namespace kiln {
namespace doctor {
namespace {

using ReleaseRule = void (*)(ReleaseChecker&);

/// A rule that every build applies too.
template <void (*rule)(Checker&)>
void shared(ReleaseChecker& checker) {
  rule(checker);
}

/// These come first and once: every later rule needs the shapes that they restore, or has no use for what they drop.
constexpr ReleaseRule first_rules[] = {find_local_functions, find_reused_names, shared<find_squeezed_constants>,
                                       find_unchosen_outputs};

/// In the order of their repairs.
// clang-format off
constexpr ReleaseRule rules[] = {
    // Faults of the file, and what the options ask for.
    shared<find_bad_scales>, shared<find_squeezed_constants>, find_collapsed_scores, find_slice_assignments,
    find_baked_batch, find_nms_traps,
    // What a release refuses or gets wrong. Control flow comes first, since it hides shapes and holds dead nodes.
    find_branches, find_sequences, find_unsupported_nms, find_uint8, find_missing_operators, find_refused_quantizers,
    find_computed_constants, find_mixed_integers, find_refused_forms, find_operand_types, find_newer_opset,
    find_clamped_int64, find_decomposed_layer_norms,
    // These repair nothing.
    find_missing_types, find_fp16_overflow, find_wrong_class_count, find_baked_size, find_spare_outputs,
    find_invalid_nodes, find_unchecked};

/// Those that refuse a sound file for some releases, the cheapest first.
constexpr ReleaseRule release_rules[] = {
    find_slice_assignments, find_missing_operators, find_nms_traps, find_unsupported_nms, find_uint8,
    find_missing_types,
    find_sequences, find_refused_quantizers, find_computed_constants, find_mixed_integers, find_operand_types,
    find_refused_forms, find_newer_opset, find_branches, find_clamped_int64};
// clang-format on

std::optional<Release> release_of(const DoctorOptions& options) {
  return options.tensorrt.empty() ? std::nullopt : std::optional(Release::parse(options.tensorrt));
}

void run(RepairLoop& loop, std::span<const ReleaseRule> chosen, const FixOptions& options) {
  std::vector<Rule> bound;
  for (const ReleaseRule rule : chosen) {
    bound.emplace_back([rule, &options](Checker& plain) {
      ReleaseChecker checker{plain, options, release_of(options)};
      rule(checker);
    });
  }
  loop.run(bound);
}

/// Repairs nothing.
std::vector<Finding> findings_of(ReleaseRule rule, const ModelIndex& model, const FixOptions& options,
                                 std::optional<Release> release) {
  std::deque<Fault> faults;
  ReleaseChecker checker{{model, faults}, options, release};
  rule(checker);
  std::vector<Finding> findings;
  for (Fault& fault : faults) findings.push_back(std::move(fault.finding));
  return findings;
}

bool is_error(const Finding& finding) { return finding.severity == Severity::error; }

/// Errors first. That import refuses a node goes unsaid where another finding explains it.
std::vector<Finding> in_order(std::vector<Finding> findings) {
  const auto is_from_import = [](const Finding& one) { return is_listed(one.code, "invalid-node not-checked"); };
  std::set<std::string> explained;
  for (const Finding& finding : findings) {
    if (!is_from_import(finding) && (is_error(finding) || is_listed(finding.code, "plugin-needed stock-plugin")))
      explained.insert(finding.node);
  }
  std::erase_if(findings, [&](const Finding& one) {
    return is_from_import(one) && !one.node.empty() && explained.contains(one.node);
  });
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.severity > b.severity; });
  return findings;
}

std::vector<Finding> range_findings(const ModelIndex& model, const FixOptions& options) {
  return findings_of(find_range_faults, model, options, release_of(options));
}

void append(std::vector<Finding>& findings, const std::vector<Finding>& more) {
  findings.insert(findings.end(), more.begin(), more.end());
}

/// Functions are inlined, and subgraphs' tensors renamed, so that the rules can see into them. That alone is no reason
/// to change the file.
bool is_only_preparation(const Finding& finding) {
  return is_listed(finding.code, "local-function reused-name") && !is_error(finding);
}

bool is_solved_by_qdq(const Finding& finding) {
  return is_listed(finding.code, "unequal-concat-scales ranges-need-qdq");
}

std::string oldest_release(const onnx::Model& original, const ModelIndex& model, const FixOptions& options) {
  for (const Release release : known_releases()) {
    // No JetPack has 7.0, and the others were previews.
    if (release < Release{7, 1} || release.is_early_8_4() || release.major == 9) continue;
    if (!original.functions.empty() && release < first_with_functions) continue;
    const auto refuses = [&](ReleaseRule rule) {
      return std::ranges::any_of(findings_of(rule, model, options, release), is_error);
    };
    if (std::ranges::none_of(release_rules, refuses)) return release.name();
  }
  return "";
}

Diagnosis examine(const onnx::Model& model, const FixOptions& options) {
  Diagnosis diagnosis{.tensorrt = options.tensorrt};
  RepairLoop loop(model, options.shapes);
  run(loop, first_rules, options);
  diagnosis.findings = range_findings(loop.model(), options);
  for (Finding& finding : diagnosis.findings) finding.repairable = is_solved_by_qdq(finding);
  const std::string oldest = options.tensorrt.empty() ? oldest_release(model, loop.model(), options) : "";

  run(loop, rules, options);
  const std::string command = options.tensorrt.empty() ? "kiln fix" : "kiln fix --tensorrt " + options.tensorrt;
  for (Finding finding : loop.repaired()) {
    if (is_only_preparation(finding)) continue;
    finding.remedy = fmt::format("run `{}` to {}", command, finding.remedy);
    diagnosis.findings.push_back(std::move(finding));
  }
  append(diagnosis.findings, loop.remaining());
  diagnosis.findings = in_order(std::move(diagnosis.findings));
  if (std::none_of(diagnosis.findings.begin(), diagnosis.findings.end(), is_error)) diagnosis.oldest_tensorrt = oldest;
  return diagnosis;
}

/// Returns the findings that this settles.
std::vector<Finding> write_ranges(RepairLoop& loop, const FixOptions& options) {
  std::vector<Finding> settled = range_findings(loop.model(), options);
  std::erase_if(settled, [](const Finding& finding) { return finding.code != "unequal-concat-scales"; });
  for (Finding& finding : settled) finding.remedy = "give them all the widest range";
  settled.push_back({.code = "ranges-need-qdq",
                     .severity = Severity::note,
                     .message = "the model has no Q/DQ nodes",
                     .remedy = "write the ranges as Q/DQ nodes"});
  for (Finding& finding : settled) finding.repairable = true;
  onnx::Model model = loop.model().proto();
  insert_qdq(model, with_shared_concat_ranges(model.graph, *options.ranges));
  loop.adopt(std::move(model));
  return settled;
}

/// A batch that was made dynamic can run, and still mix its pictures: a constant may hold each one's offset, say.
void check_pictures_apart(FixReport& report, const ModelIndex& fixed) {
  constexpr double rounding = 1e-3;
  if (report.comparisons.size() < 2 || report.comparisons.back().largest_difference <= rounding) return;
  if (std::ranges::any_of(report.remaining, [](const Finding& one) { return one.code == "baked-batch"; })) return;
  // Other repairs may be meant to change results, so the model is compared with itself.
  const std::vector<Comparison> own = compare(fixed.proto(), fixed, output_names(fixed.graph()), true);
  // A size that depends on the data gives an infinite difference, and has a warning of its own.
  if (own.empty() || own.back().largest_difference <= rounding || std::isinf(own.back().largest_difference)) return;
  report.remaining.insert(
      report.remaining.begin(),
      {.code = "baked-batch",
       .message = fmt::format("in a batch, a picture's \"{}\" differs by {:.3g} from what it is alone",
                              own.back().output, own.back().largest_difference),
       .remedy = "export the model with a dynamic batch (PyTorch: dynamic_axes)"});
}

void require_unused_nms_options(const NmsOptions& options) {
  const auto settings = [](const NmsOptions& nms) {
    return std::tie(nms.score_threshold, nms.iou_threshold, nms.max_detections, nms.class_agnostic);
  };
  if (const NmsOptions defaults; settings(options) == settings(defaults)) return;
  throw Error("the model has an NMS plugin, whose own thresholds and limit are kept",
              "leave out --conf, --iou, --max-detections and --class-agnostic, or export the model without NMS");
}

FixReport write_fixed(const onnx::Model& original, const std::filesystem::path& file, const FixOptions& options) {
  FixReport report;
  RepairLoop loop(original, options.shapes);
  run(loop, first_rules, options);
  const Names compared = output_names(loop.model().proto().graph);
  const bool needs_nms = options.nms_form && !heads::has_nms_plugin(loop.model().proto());
  if (options.nms_form && !needs_nms) require_unused_nms_options(options.nms);
  if (options.ranges) report.repaired = write_ranges(loop, options);
  run(loop, rules, options);
  if (needs_nms) {
    Editor editor(loop.model());
    const std::optional<Release> release = release_of(options);
    heads::append_nms(editor, options.nms, {*options.nms_form, !release || *release >= first_with_dynamic_nms});
    loop.adopt(editor.result());
    report.repaired.push_back({.code = "bare-head",
                               .severity = Severity::note,
                               .message = "the model ends ahead of NMS",
                               .remedy = "append decoding and NMS",
                               .repairable = true});
    run(loop, rules, options);
  }
  FixOptions without_ranges = options;
  without_ranges.ranges.reset();
  append(report.repaired, loop.repaired());
  report.remaining = range_findings(loop.model(), without_ranges);
  append(report.remaining, loop.remaining());
  report.remaining = in_order(std::move(report.remaining));

  const bool is_sound = std::all_of(report.repaired.begin(), report.repaired.end(), is_only_preparation);
  if (is_sound) report.repaired.clear();
  write_file(file, onnx::write(is_sound ? original : loop.model().proto()));
  if (options.compare && !is_sound)
    report.comparisons = compare(original, loop.model(), compared, options.dynamic_batch);
  if (options.dynamic_batch) check_pictures_apart(report, loop.model());
  return report;
}

}  // namespace
}  // namespace doctor

Diagnosis diagnose(const std::filesystem::path& model, const DoctorOptions& options) {
  const FixOptions all_options{options};
  doctor::release_of(all_options);
  const Blob file = read_file(model);
  onnx::Model parsed;
  try {
    parsed = onnx::read(file, std::filesystem::absolute(model).parent_path());
  } catch (const Error& error) {
    const std::string remedy = error.hint().empty() ? "export or download the model again" : error.hint();
    return {.findings = {{.code = "not-a-model",
                          .message = error.what(),
                          .tensorrt_message = "Failed to parse onnx file",
                          .remedy = remedy}},
            .tensorrt = options.tensorrt};
  }
  return with_context(model.string(), [&] { return doctor::examine(parsed, all_options); });
}

FixReport fix(const std::filesystem::path& model, const std::filesystem::path& fixed, const FixOptions& options) {
  check_outputs({fixed}, onnx::files_of(model));
  const onnx::Model original = onnx::load(model);
  return with_context(model.string(), [&] { return doctor::write_fixed(original, fixed, options); });
}

}  // namespace kiln
