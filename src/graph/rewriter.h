#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace kiln {

class Rewriter;

/// The values that stand for a node's outputs, with the same types. Empty where a rule does not apply.
using Replacement = std::vector<ValueId>;

/// Is shown a node that is about to be added to the new graph: its inputs are values of that graph, and it has no
/// outputs yet. What a rule adds and does not use is dropped.
struct Rule {
  std::string_view name;
  std::function<Replacement(Rewriter&, const Node&)> apply;
};

/// The node behind a value, where it is of the kind asked for. Stays valid as the graph grows.
template <class Kind>
struct Match {
  const Kind* op = nullptr;
  std::vector<ValueId> inputs;

  explicit operator bool() const { return op != nullptr; }
  const Kind* operator->() const { return op; }
};

/// Copies a graph node by node, and lets the first rule that applies replace each. Names and sources are kept, equal
/// nodes are merged, and nodes that no output needs are dropped.
class Rewriter {
 public:
  /// The new graph, as far as it has come.
  const Graph& graph() const { return graph_; }
  const TensorType& type(ValueId id) const { return graph_.type(id); }
  const Shape& shape(ValueId id) const { return graph_.shape(id); }
  const Tensor& constant(ValueId id) const { return graph_.constant(id); }
  /// How often nodes and outputs read the value. It is counted before the pass, so it only tells what is worth doing:
  /// a replaced node's inputs stay for their other readers.
  int use_count(ValueId id) const { return id < static_cast<int>(uses_.size()) ? uses_[id] : 0; }
  /// Where the value has one reader, the nodes that the rule adds afterwards also get the producer's sources.
  template <class Kind>
  Match<Kind> producer(ValueId id) {
    const Node* node = graph_.producer(id);
    if (node == nullptr || node->op.as<Kind>() == nullptr) return {};
    if (use_count(id) <= 1) absorbed_.push_back(graph_.value(id).producer);
    return {node->op.as<Kind>(), node->inputs};
  }

  /// For rules that follow an analysis of the old graph: the node at hand as it stands there, and the new value for
  /// an old one that has been passed.
  const Node& original() const { return *original_; }
  ValueId translated(ValueId old);
  /// The shape of the first output of the node at hand.
  const Shape& result_shape() const { return old_.shape(original_->outputs[0]); }

  /// Says why a rule that concerns the node at hand does not apply.
  void note(std::string text) { note_ = std::move(text); }

  ValueId add_constant(Tensor constant);
  std::vector<ValueId> add_multi(Op op, std::vector<ValueId> inputs);
  ValueId add(Op op, std::vector<ValueId> inputs);
  /// The new graph, for functions that add nodes to one. Equal nodes added this way are merged by the next pass.
  Graph& builder();

 private:
  friend Graph rewrite_once(const Graph& graph, std::span<const Rule> rules);
  friend Graph rewrite(const Graph& graph, std::span<const Rule> rules);

  explicit Rewriter(const Graph& old);
  /// Returns the name of the last rule that applied, or nothing.
  std::string_view run(std::span<const Rule> rules);
  std::string_view rewrite_node(const Node& old_node, std::span<const Rule> rules);
  void bind(ValueId old, ValueId value);
  std::vector<std::string> current_sources() const;

  const Graph& old_;
  std::vector<int> old_uses_;
  std::vector<ValueId> translated_;
  const Node* original_ = nullptr;

  Graph graph_;
  std::vector<int> uses_;
  std::vector<int> absorbed_;
  std::string note_;
  std::unordered_map<std::string, std::vector<ValueId>> results_;  ///< by inputs and operator, folded or not
  std::unordered_map<std::string, ValueId> small_constants_;
};

/// One pass: rules are not shown the nodes that rules add.
Graph rewrite_once(const Graph& graph, std::span<const Rule> rules);
/// Passes until no rule applies.
Graph rewrite(const Graph& graph, std::span<const Rule> rules);

/// For each value, how often the outputs, and the nodes that they need, read it.
std::vector<int> use_counts(const Graph& graph);

}  // namespace kiln
