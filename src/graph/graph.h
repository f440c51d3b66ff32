#pragma once

#include <deque>
#include <string>
#include <vector>

#include "graph/op.h"

namespace kiln {

/// A value's place in its graph.
using ValueId = int;

struct Value {
  TensorType type;
  std::vector<std::string> names;  ///< the ONNX tensors that equal it
  Tensor constant;                 ///< set where the value is known at build time
  int producer = -1;               ///< a node's index; -1 for inputs and constants
};

struct Node {
  Op op;
  std::vector<ValueId> inputs, outputs;
  std::vector<std::string> sources;  ///< the ONNX nodes that it stands for
  std::string note;                  ///< why a rule passed it by, for its layer's notes
};

/// Appends those of `more` that `sources` lacks.
void add_sources(std::vector<std::string>& sources, const std::vector<std::string>& more);

/// A graph input or output. One value may serve several outputs.
struct Port {
  std::string name;
  ValueId value = -1;
};

/// Operators on concrete shapes. It only grows, so its nodes are always in an order that can be run.
class Graph {
 public:
  ValueId add_input(std::string name, TensorType type);
  ValueId add_constant(Tensor constant);
  /// Checks the inputs' types. Where all are constants, evaluates `op` at once and adds no node.
  std::vector<ValueId> add_multi(Op op, std::vector<ValueId> inputs);
  /// add_multi() for an operator with one output.
  ValueId add(Op op, std::vector<ValueId> inputs);
  void add_output(std::string name, ValueId value);
  void add_name(ValueId value, std::string name);
  /// Gives the value's producer, if it has one, that note.
  void annotate(ValueId id, std::string note) {
    if (value(id).producer >= 0) nodes_[value(id).producer].note = std::move(note);
  }
  /// The sources of the nodes added from now on.
  void set_sources(std::vector<std::string> sources) { sources_ = std::move(sources); }

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  int value_count() const { return static_cast<int>(values_.size()); }
  /// References to values last as long as the graph; those to nodes, until the next addition.
  const Value& value(ValueId id) const { return values_.at(id); }
  const TensorType& type(ValueId id) const { return value(id).type; }
  const Shape& shape(ValueId id) const { return type(id).shape; }
  const Tensor& constant(ValueId id) const { return value(id).constant; }
  const Node* producer(ValueId id) const { return value(id).producer < 0 ? nullptr : &nodes_[value(id).producer]; }
  std::vector<TensorType> types(const std::vector<ValueId>& ids) const;

 private:
  ValueId add_value(Value value);

  std::deque<Value> values_;
  std::vector<Node> nodes_;
  std::vector<Port> inputs_, outputs_;
  std::vector<std::string> sources_;
};

}  // namespace kiln
