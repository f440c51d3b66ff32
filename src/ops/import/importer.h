#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ops/import.h"
#include "ops/import/node.h"

namespace kiln::importing {

namespace bounded {
class Bounds;
}

/// Turns a model's nodes into a graph, one at a time, and sets aside those that must wait for run time.
class Importer {
 public:
  /// Binds the inputs. The arguments must outlive the importer. With `bounds` no node waits: one that cannot be bounded
  /// is an Error.
  Importer(const onnx::Model& model, const ImportOptions& options, Graph& graph, bounded::Bounds* bounds = nullptr);

  /// Nodes must come in running order. An Error does not name `node`.
  void add(const onnx::Node& node);
  /// Defers whatever reads the node's outputs, without adding the node to the remainder.
  void mark_deferred(const onnx::Node& node);

  bool is_deferred(const std::string& name) const { return deferred_names_.contains(name); }
  /// Throws Error for a name that nothing has defined.
  Binding find(const std::string& name) { return find(name, top_); }
  const std::vector<onnx::Node>& deferred_nodes() const { return deferred_nodes_; }
  /// The tensors whose values the first deferred nodes wait for.
  const std::set<std::string>& needed_values() const { return needed_values_; }

 private:
  struct Scope {
    Scope* outer = nullptr;
    std::unordered_map<std::string, Binding> bindings;
    std::unordered_map<std::string_view, const onnx::NamedTensor*> initializers;  ///< bound when first read

    Scope(Scope* enclosing, const onnx::Graph& graph);
  };

  void bind_input(const onnx::ValueInfo& input, const ImportOptions& options);
  Binding find(const std::string& name, Scope& scope);
  void bind(const std::string& name, Binding binding, Scope& scope);
  void add(const onnx::Node& node, Scope& scope);
  void add_inner(const onnx::Node& node, Scope& scope);
  void add_operator(const onnx::Node& node, Scope& scope);
  void count_growth();
  void defer(const onnx::Node& node, const std::vector<std::string>& needed, const Scope& scope);
  Terms call(const onnx::Graph& subgraph, const Terms& inputs, Scope& outer);
  std::vector<std::string> unknown_values(std::vector<std::string> names, Scope& scope);

  const onnx::Model& model_;
  Graph& graph_;
  bounded::Bounds* bounds_;
  int64_t opset_;
  Scope top_;
  int64_t imported_nodes_ = 0;
  ValueId counted_values_ = 0;
  int64_t constant_bytes_ = 0;
  int64_t sequence_items_ = 0;
  std::unordered_map<const onnx::NamedTensor*, Binding>
      initializers_;  ///< so that a loop's iterations share its weights
  std::vector<onnx::Node> deferred_nodes_;
  std::unordered_set<std::string> deferred_names_;
  std::set<std::string> needed_values_;
};

/// "node "/neck/up" (Resize)", to put ahead of an Error.
std::string place_of(const onnx::Node& node);

}  // namespace kiln::importing
