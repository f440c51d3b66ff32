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
/// Members whose names start with `known_` or `fixed_` throw Error where they have no answer, which is how a repair
/// declines.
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
  /// inference(), and a second at other shapes if any size can differ. These two reach into subgraphs, and make
  /// different assumptions about what depends on the data.
  const std::vector<ShapeInference>& inferences() const;
  /// At shapes of the caller's choice.
  ShapeInference infer_at(const Shapes& shapes) const;
  bool are_shapes_guessed() const { return needs_guess(model_, options_.given); }
  /// Why import refused a node of the main graph; null if it did not.
  const ImportFault* import_fault(const Node& node) const;

  /// The value of an initializer or a Constant node, or else null.
  Tensor stored(const std::string& name) const { return entry(name).stored; }
  /// Also where Kiln lacks its type.
  bool is_stored(const std::string& name) const { return entry(name).is_stored; }
  /// Whether it has, or is computed from, a type that Kiln lacks. Its shape may be known, but never its value.
  bool is_opaque(const std::string& name) const { return entry(name).is_opaque; }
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

  /// The TensorProto.DataType, also where Kiln lacks it; 0 where it is unknown.
  int64_t type_code(const std::string& name) const;
  std::optional<DataType> type(const std::string& name) const;
  DataType known_type(const std::string& name) const;
  /// -1 where a size varies or is unknown.
  std::optional<Shape> shape(const std::string& name) const;
  Shape known_shape(const std::string& name) const;
  /// A shape in which no size varies.
  Shape fixed_shape(const std::string& name) const;
  /// A size that does not vary. A negative axis counts from the end.
  int64_t known_size(const std::string& name, int64_t axis) const;

 private:
  struct Entry {
    int definitions = 0;  ///< sibling subgraphs may use one name
    const Node* producer = nullptr;
    std::vector<const Node*> readers;
    Tensor stored;
    const onnx::ValueInfo* declared = nullptr;
    int64_t type = 0;  ///< by a few plain rules, for what import does not reach
    bool is_output = false;
    bool is_stored = false;
    bool is_opaque = false;
    bool follows_shape = false;
  };

  const Entry& entry(const std::string& name) const;
  void index(const onnx::Graph& graph);
  void index(const Node& node);
  int64_t result_type(const Node& node, size_t output) const;
  /// The model that inference runs on.
  const onnx::Model& inferable() const;
  /// Takes the stand-ins' values and faults out of an inference on inferable().
  ShapeInference without_stand_ins(ShapeInference inference) const;
  bool is_same_at_every_shape(const std::string& name, const Tensor& value) const;
  bool hides_variation(const Node& node) const;

  onnx::Model model_;
  ShapeHints options_;
  std::vector<const Node*> nodes_;
  Names constants_;
  std::unordered_map<std::string, Entry> tensors_;
  std::unordered_set<std::string> names_;
  bool has_lacking_type_ = false;
  mutable std::optional<onnx::Model> stand_in_;
  mutable std::optional<ShapeInference> first_, smallest_;
  mutable std::vector<ShapeInference> inferences_;
};

}  // namespace kiln::edit
