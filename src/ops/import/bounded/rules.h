#pragma once

#include "ops/import/bounded/bounds.h"
#include "ops/import/table.h"

// How operators take tensors whose shapes depend on the data. A rule throws Error for a form that it cannot bound, and
// the model then runs in stages.
namespace kiln::importing::bounded {

/// A node, as a rule sees it.
struct Site {
  OnnxNode& node;
  Bounds& bounds;
  const Operator& entry;

  /// The operator's own importer, on the stored tensors.
  Terms plain() const { return entry.import(node); }
  /// The elements of an input, or of the attribute that older opsets have in its place.
  std::optional<Sizes> optional_list(std::string_view name, int index) const;
  Sizes list(std::string_view name, int index) const;
  Size number(int index) const;
  /// Throws Error unless the inputs from `first` on have fixed shapes.
  void require_fixed_from(int first) const;
};

struct Rule {
  std::string_view operators;  ///< with spaces between them
  Terms (*apply)(const Site&);
};

std::span<const Rule> source_rules();
std::span<const Rule> movement_rules();
std::span<const Rule> indexing_rules();
std::span<const Rule> arithmetic_rules();
Terms elementwise_rule(const Site& site);

/// Imports any node. `waits` says that an input which the operator needs is no constant.
Terms import_node(const Site& site, bool waits);

/// For each NMS that `rows` names by an output, how many of its rows can reach the graph's outputs.
Shape useful_nms_rows(const Graph& graph, const std::vector<ValueId>& rows);

}  // namespace kiln::importing::bounded
