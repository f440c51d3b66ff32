#include "ops/import/bounded/rules.h"

#include <algorithm>

#include "base/text.h"
#include "ops/custom.h"
#include "ops/gather.h"
#include "ops/import/sequences.h"
#include "ops/roi_align.h"
#include "ops/scatter.h"

namespace kiln::importing::bounded {
namespace {

/// Computes both branches, and selects.
Terms both_branches(const Site& site) {
  OnnxNode& node = site.node;
  Bounds& bounds = site.bounds;
  const Size condition = site.number(0), outer = bounds.taken();
  node.gives_declared_types();
  bounds.taken() = smaller(outer, condition);
  const Terms first = node.call(node.subgraph("then_branch"), {});
  bounds.taken() = smaller(outer, 1 - condition);
  const Terms second = node.call(node.subgraph("else_branch"), {});
  bounds.taken() = outer;
  if (first.size() != second.size()) fail("the branches have different numbers of outputs");
  Terms results;
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i].sequence() != nullptr || second[i].sequence() != nullptr) fail("the data chooses between sequences");
    if (first[i].rank() != second[i].rank()) fail("the branches' outputs differ in rank");
    Sizes sizes = sizes_of(first[i]);
    const Sizes others = sizes_of(second[i]);
    for (size_t axis = 0; axis < sizes.size(); ++axis) sizes[axis] = chosen(condition, sizes[axis], others[axis]);
    const Term flag = node.input().reshape({});
    results.push_back(bounds.sized(either(flag, bounds.sized(first[i], sizes), bounds.sized(second[i], sizes)), sizes));
  }
  return results;
}

Terms passed_on(const Site& site) { return site.plain(); }

using Apply = Terms (*)(const Site&);

Apply find_rule(const Operator& entry) {
  static constexpr Rule control_rules[] = {
      {"If", both_branches},
      {"Identity Loop SequenceAt SequenceConstruct SequenceErase SequenceInsert SequenceLength SequenceMap", passed_on},
  };
  for (const std::span<const Rule> rules :
       {std::span<const Rule>(control_rules), source_rules(), movement_rules(), indexing_rules(), arithmetic_rules()}) {
    for (const Rule& rule : rules) {
      if (std::ranges::count(split(rule.operators, " "), entry.name) > 0) return rule.apply;
    }
  }
  const auto is_entry = [&](const Operator& each) { return &each == &entry; };
  return std::ranges::any_of(elementwise_operators().operators, is_entry) ? elementwise_rule : nullptr;
}

bool varies(Term x) {
  if (x.sequence() == nullptr) return x.extents() != nullptr;
  return std::ranges::any_of(x.sequence()->items, [](const Binding& item) { return item.term.extents() != nullptr; });
}

/// Whether some data could make the node fail.
bool may_fail(const Graph& graph, const Node& node) {
  const Op& op = node.op;
  const bool indexes =
      op.as<Gather>() || op.as<GatherElements>() || op.as<GatherND>() || op.as<ScatterElements>() || op.as<ScatterND>();
  return (indexes && !graph.constant(node.inputs[1])) || op.as<RoiAlign>() || op.as<Custom>();
}

}  // namespace

std::optional<Sizes> Site::optional_list(std::string_view name, int index) const {
  if (const Term given = node.optional_input(index)) return bounds.tensors().elements(given);
  const std::optional<Shape> attribute = node.integers(name);
  return attribute ? std::optional(as_sizes(*attribute)) : std::nullopt;
}

Sizes Site::list(std::string_view name, int index) const {
  std::optional<Sizes> sizes = optional_list(name, index);
  if (!sizes) fail("the {} must be given", name);
  return std::move(*sizes);
}

Size Site::number(int index) const {
  if (node.input(index).count() != 1) fail("expected one number for input {}", index);
  return bounds.tensors().elements(node.input(index))[0];
}

void Site::require_fixed_from(int first) const {
  for (int i = first; i < node.input_count(); ++i) {
    if (node.optional_input(i).extents() != nullptr) fail("the shape of input {} depends on the data", i);
  }
}

Terms import_node(const Site& site, bool waits) {
  Bounds& bounds = site.bounds;
  const Graph& graph = site.node.graph();
  const std::string_view name = site.entry.name;
  const bool indexes = name.starts_with("Gather") || name.starts_with("Scatter") || name == "RoiAlign";
  bool needs_rule = waits || (bounds.speculates() && indexes && !site.node.input(1).constant());
  for (int i = 0; i < site.node.input_count(); ++i) needs_rule = needs_rule || varies(site.node.optional_input(i));
  const Apply rule = needs_rule ? find_rule(site.entry) : passed_on;
  if (rule == nullptr) fail("the operator takes no sizes that depend on the data");

  const size_t first = graph.nodes().size();
  Terms results = rule(site);
  // A subgraph's nodes have come through here one by one.
  if (name == "If" || name == "Loop" || name == "Scan" || name == "SequenceMap") return results;
  for (const Node& node : std::span(graph.nodes()).subspan(first)) {
    if (needs_rule || bounds.speculates()) bounds.padded_flops += node.op.flops(graph.types(node.inputs));
    if (!needs_rule && bounds.speculates() && may_fail(graph, node))
      fail("it could fail in a branch that is not taken");
  }
  if (!needs_rule) bounds.tensors().follow(first);
  for (Term& result : results) {
    result = bounds.tensors().folded(result);
    if (result && (needs_rule || bounds.speculates())) bounds.padded_bytes += result.tensor_type().bytes();
  }
  return results;
}

}  // namespace kiln::importing::bounded
