#include "cli/findings.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/model_options.h"
#include "cli/spelling.h"
#include "cli/terminal.h"
#include "doctor/release.h"

namespace kiln::cli {
namespace {

bool are_alike(const Finding& a, const Finding& b) {
  return !a.node.empty() && !b.node.empty() && a.code == b.code && a.severity == b.severity && a.remedy == b.remedy &&
         a.tensorrt_message == b.tensorrt_message;
}

void print_finding(const Finding& finding, bool is_repaired) {
  const std::string node = finding.node.empty() ? "" : fmt::format(" at node \"{}\"", finding.node);
  print_line(
      escaped(fmt::format("{} [{}]{}", is_repaired ? "repaired" : name_of(finding.severity), finding.code, node)));
  print_line(escaped("  cause: " + finding.message));
  if (!is_repaired && !finding.tensorrt_message.empty()) print_line(escaped("  TensorRT: " + finding.tensorrt_message));
  print_line(escaped((is_repaired ? "  repair: " : "  remedy: ") + finding.remedy));
}

}  // namespace

void declare_doctor_options(Options& options, DoctorOptions& target, std::filesystem::path& ranges_file) {
  const auto set_release = [&target](const std::string& release) {
    if (!target.tensorrt.empty()) fail("a release is named already");
    doctor::Release::parse(release);
    target.tensorrt = release;
  };
  options.add("--tensorrt RELEASE", "The release that must take the file, from 7.0 to 11", set_release);
  options.add("--jetpack VERSION", "The same by JetPack, such as 4.6.1",
              [set_release](const std::string& text) { set_release(tensorrt_of_jetpack(text)); });
  options
      .add("--shape NAME=1x3x640x640", "A dynamic input's shape (default: the first usual one that fits)",
           [&target](const std::string& text) {
             const auto [name, shape] = name_and_value(text);
             target.shapes[name] = parse_shape(shape);
           })
      .repeatable();
  options.add("--ranges FILE", "The model's INT8 ranges: a calibration cache or a range file", ranges_file);
  declare_plugins(options);
}

bool has_errors(const std::vector<Finding>& findings) {
  return std::any_of(findings.begin(), findings.end(),
                     [](const Finding& one) { return one.severity == Severity::error; });
}

Json findings_json(const std::vector<Finding>& findings) {
  std::vector<Json> items;
  for (const Finding& finding : findings) {
    items.push_back(Json::object({{"code", finding.code},
                                  {"severity", name_of(finding.severity)},
                                  {"node", finding.node},
                                  {"message", finding.message},
                                  {"tensorrt_message", finding.tensorrt_message},
                                  {"remedy", finding.remedy},
                                  {"repairable", finding.repairable}}));
  }
  return Json::array(items);
}

void print_findings(const std::vector<Finding>& findings, bool are_repaired) {
  constexpr size_t most_named = 8;
  for (std::vector<Finding> rest = findings; !rest.empty();) {
    const Finding first = rest[0];
    rest.erase(rest.begin());
    std::vector<std::string> others;
    for (const Finding& other : rest) {
      if (are_alike(first, other)) others.push_back('"' + other.node + '"');
    }
    std::erase_if(rest, [&](const Finding& other) { return are_alike(first, other); });
    print_finding(first, are_repaired);
    if (others.size() > most_named) {
      others[most_named - 1] = fmt::format("and {} more (--json lists them)", others.size() - most_named + 1);
      others.resize(most_named);
    }
    if (!others.empty()) print_line(escaped("  likewise: " + joined(others, ", ")));
    print_line("");
  }
}

std::string count_findings(const std::vector<Finding>& findings) {
  std::vector<std::string> counts;
  for (const Severity severity : {Severity::error, Severity::warning, Severity::note}) {
    const auto count =
        std::count_if(findings.begin(), findings.end(), [&](const Finding& one) { return one.severity == severity; });
    if (count > 0) counts.push_back(counted(count, name_of(severity)));
  }
  return counts.empty() ? "no known faults" : joined(counts, ", ");
}

}  // namespace kiln::cli
