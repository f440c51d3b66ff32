#pragma once

#include <functional>
#include <map>
#include <optional>

#include "edit/model_index.h"

namespace kiln::edit {

using Attributes = std::vector<onnx::Attribute>;

/// Collects changes to a model, and makes the changed model. New nodes that nothing reads are dropped, so a repair
/// may give up at any point before it calls edit() or replace().
class Editor {
 public:
  explicit Editor(const ModelIndex& model) : model_(model), opset_(model.opset()) {}

  const ModelIndex& model() const { return model_; }

  /// New nodes go ahead of `node` and are named after it. With null they go at the end of the model.
  void move_to(const Node* node) { place_ = node; }
  /// Returns the new node's output.
  std::string add(const std::string& op_type, Names inputs, Attributes attributes = {});
  /// Names `node`, and gives it `output_count` outputs, which it returns.
  Names add(Node node, size_t output_count);
  /// Adds a node with one output. Both take the name `wanted`, or one like it that is free, which it returns.
  std::string add_named(const std::string& wanted, Node node);
  /// These add what has its names already.
  void insert(Node node) { changes_[place_].ahead.push_back(std::move(node)); }
  void insert(onnx::NamedTensor constant) { constants_.push_back(std::move(constant)); }
  /// Reserves `wanted`, or a name like it that is free.
  std::string unique_name(const std::string& wanted);
  /// The new constant takes the name `successor_of`, if nothing reads that tensor any more.
  std::string constant(Tensor value, const std::string& successor_of = "");
  /// Gives a new node's output the name `wanted`, or one like it that is free, and returns that name.
  std::string rename(const std::string& output, const std::string& wanted);

  /// The copy that will take the node's place.
  Node& edit(const Node& node);
  /// Removes `node`: `results` stand for its outputs, and take their names where they can.
  void replace(const Node& node, const Names& results);
  /// Whether edit() or replace() was called for it.
  bool has_changed(const Node& node) const;
  /// Drops what the file declares of a tensor whose type or shape changes.
  void forget(const std::string& name) { forgotten_.insert(name); }
  /// For changes to the model as a whole. Runs after the nodes have changed.
  void then(std::function<void(onnx::Model&)> change) { model_changes_.push_back(std::move(change)); }

  /// The opset that new nodes are written for, and that the model will declare.
  int64_t opset() const { return opset_; }
  void set_opset(int64_t version) { opset_ = version; }

  /// Without whatever the changes left unread.
  onnx::Model result() const;

 private:
  struct Change {
    std::vector<Node> ahead;
    std::optional<Node> edited;
    bool is_removed = false;
  };

  /// Named after the current place.
  std::string fresh_name(const std::string& stem);
  /// The new node ahead of `place` that gave `output`, which it now calls `name`; null if there is none.
  Node* rename_output(const Node* place, const std::string& output, const std::string& name);
  void rewrite(const onnx::Graph& original, onnx::Graph& graph) const;
  void drop_unread(onnx::Graph& graph, bool keeps_dead_ends) const;

  const ModelIndex& model_;
  int64_t opset_;
  const Node* place_ = nullptr;
  std::map<const Node*, Change> changes_;
  std::vector<onnx::NamedTensor> constants_;
  std::map<std::string, std::string> aliases_, successors_;
  std::set<std::string> new_names_, forgotten_;
  std::vector<std::function<void(onnx::Model&)>> model_changes_;
};

}  // namespace kiln::edit
