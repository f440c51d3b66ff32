#include "engine/plugins.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "kiln/plugins.h"
#include "ops/custom.h"
#include "ops/import/schedule.h"
#include "ops/import/table.h"

namespace kiln {
namespace {

constexpr std::string_view before_library = " from ";

void add_custom_operators(const onnx::Node& node, std::set<std::string>& lines) {
  if (importing::find_operator(node) == &importing::custom_operator_entry()) {
    const CustomOperator& found = *find_custom_operator(node.domain, node.op_type);
    lines.insert(fmt::format("{}{}{}", found.name, before_library, found.library.filename().string()));
  }
  for (const onnx::Attribute& attribute : node.attributes) {
    for (const onnx::Graph& graph : attribute.graphs) {
      for (const onnx::Node& inner : graph.nodes) add_custom_operators(inner, lines);
    }
  }
}

}  // namespace

std::vector<std::string> load_plugin(const std::filesystem::path& library) {
  std::vector<std::string> names;
  for (const CustomOperator* each : register_plugin(library)) names.push_back(each->name);
  return names;
}

std::vector<std::string> plugin_operators() {
  std::vector<std::string> names;
  for (const importing::OperatorFamily& family : importing::operator_families()) {
    for (const importing::Operator& entry : family.operators) {
      if (entry.domain == importing::Domain::plugin) names.emplace_back(entry.name);
    }
  }
  for (const CustomOperator* each : custom_operators()) names.push_back(each->name);
  return names;
}

void list_custom_operators(const onnx::Model& model, std::map<std::string, std::string>& metadata) {
  metadata.erase(custom_operators_key);
  if (custom_operators().empty()) return;
  std::set<std::string> lines;
  const std::vector<std::string> outputs = importing::names_of(model.graph.outputs);
  for (const int index : importing::schedule(model.graph, &outputs))
    add_custom_operators(model.graph.nodes[index], lines);
  for (const onnx::Function& function : model.functions) {
    for (const onnx::Node& node : function.nodes) add_custom_operators(node, lines);
  }
  if (!lines.empty()) metadata[custom_operators_key] = joined(std::vector(lines.begin(), lines.end()), "\n");
}

void require_custom_operators(const std::map<std::string, std::string>& metadata) {
  const auto entry = metadata.find(custom_operators_key);
  if (entry == metadata.end()) return;
  std::vector<std::string> missing;
  for (const std::string_view line : lines_of(entry->second)) {
    const std::string name(line.substr(0, line.find(before_library)));
    if (find_custom_operator("", name) == nullptr) missing.emplace_back(line);
  }
  if (missing.empty()) return;
  throw Error(
      fmt::format("the engine needs the custom operator{} {}", missing.size() > 1 ? "s" : "", joined(missing, ", ")),
      std::string(plugin_remedy));
}

void check_custom_operators(const Imported& imported, const Device& device, const std::vector<TensorInfo>& stored) {
  for (const Node& node : imported.graph.nodes()) {
    const auto* custom = node.op.as<Custom>();
    if (custom == nullptr || device.cuda || custom->source->functions.run_cpu != nullptr) continue;
    throw Error(fmt::format("node \"{}\": {} runs only on a GPU", node.sources.at(0), custom->source->name),
                "build the engine for one, or give the operator a run_cpu");
  }
  for (size_t i = 0; i < std::min(stored.size(), imported.outputs.size()); ++i) {
    const ImportedOutput& output = imported.outputs[i];
    const auto fits = [](int64_t before, int64_t now) { return before < 0 || before == now; };
    if (output.deferred || (output.type == stored[i].type && std::ranges::equal(stored[i].shape, output.shape, fits)))
      continue;
    throw Error(fmt::format("with the plugins that are loaded, the output \"{}\" is not as it was built", output.name),
                "load the plugins that the engine was built with, or build it again");
  }
}

}  // namespace kiln
