#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "edit/input_shapes.h"
#include "edit/nodes.h"

namespace kiln::edit {

/// An ONNX model with each tensor's producer and readers, and the results of shape inference, which runs on demand.
///
/// Members whose names start with `known_` throw Error where they have no answer, which is how a repair declines.
class ModelIndex {
 public:
  ModelIndex(onnx::Model model, ShapeHints options);
  ModelIndex(const ModelIndex&) = delete;
  ModelIndex& operator=(const ModelIndex&) = delete;

  const onnx::Model& proto() const { return model_; }
  const onnx::Graph& graph() const { return model_.graph; }
  int64_t opset() const { return model_.opset(); }
  /// Those of subgraphs too. Nodes without an output are left out.
  const std::vector<const Node*>& nodes() const { return nodes_; }
  bool has_name(const std::string& name) const { return names_.contains(name); }
  bool has_tensor(const std::string& name) const { return tensors_.contains(name); }
  /// Null for an input or an initializer.
  const Node* producer(const std::string& name) const { return entry(name).producer; }
  const std::vector<const Node*>& readers(const std::string& name) const { return entry(name).readers; }
  /// Of the model, or of a subgraph.
  bool is_output(const std::string& name) const { return entry(name).is_output; }
  /// By a node or an initializer.
  bool is_defined(const std::string& name) const { return entry(name).definitions > 0; }
  /// Where a tensor comes from, for a message.
  std::string origin(const std::string& name) const;
  /// The names of the initializers and of the Constant nodes' outputs.
  const Names& constants() const { return constants_; }

  /// At the hinted shapes, or else at usual ones.
  const ShapeInference& inference() const;
  /// inference(), and a second at other shapes if any size can differ. They also make up the sizes that depend on the
  /// data.
  const std::vector<ShapeInference>& inferences() const;
  bool are_shapes_guessed() const { return needs_guess(model_, options_.given); }
  /// Why import refused a node of the main graph; null if it did not.
  const ImportFault* import_fault(const Node& node) const;

  /// The value of an initializer or a Constant node, or else null.
  Tensor stored(const std::string& name) const { return entry(name).stored; }
  /// Constant folding: the value of a tensor that is the same at every input, or else null.
  Tensor folded(const std::string& name) const;
  Tensor known_value(const std::string& name) const;
  std::vector<int64_t> known_ints(const std::string& name) const { return to_vector<int64_t>(known_value(name)); }
  /// Of a tensor with one element.
  template <class Number>
  Number known_number(const std::string& name) const {
    const std::vector<Number> numbers = to_vector<Number>(known_value(name));
    if (numbers.size() != 1) fail("\"{}\" holds {} numbers, and should hold one", name, numbers.size());
    return numbers[0];
  }

  std::optional<DataType> type(const std::string& name) const;
  DataType known_type(const std::string& name) const;
  /// -1 where a size varies or is unknown.
  std::optional<Shape> shape(const std::string& name) const;
  Shape known_shape(const std::string& name) const;
  /// A size that does not vary. A negative axis counts from the end.
  int64_t known_size(const std::string& name, int64_t axis) const;

 private:
  struct Entry {
    int definitions = 0;  ///< sibling subgraphs may use one name
    const Node* producer = nullptr;
    std::vector<const Node*> readers;
    Tensor stored;
    const onnx::ValueInfo* declared = nullptr;
    std::optional<DataType> type;  ///< by a few plain rules, for what import does not reach
    bool is_output = false;
    bool follows_shape = false;
    bool may_saturate = false;  ///< follows a shape through Min or the like, so that two input shapes prove nothing
  };

  const Entry& entry(const std::string& name) const;
  void index(const onnx::Graph& graph);
  void index(const Node& node);
  std::optional<DataType> result_type(const Node& node, size_t output) const;

  onnx::Model model_;
  ShapeHints options_;
  std::vector<const Node*> nodes_;
  Names constants_;
  std::unordered_map<std::string, Entry> tensors_;
  std::unordered_set<std::string> names_;
  mutable std::optional<ShapeInference> first_;
  mutable std::vector<ShapeInference> inferences_;
};

}  // namespace kiln::edit
