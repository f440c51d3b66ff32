#pragma once

#include <unordered_map>

#include "ops/import/bounded/size.h"

namespace kiln::importing::bounded {

/// The elements of small tensors of integers and booleans, as Sizes. It follows a model's shape arithmetic.
class SizeTensors {
 public:
  explicit SizeTensors(Graph& graph) : graph_(graph) {}

  /// An element that follows from no size is an atom with its type's range. Throws Error for any other tensor.
  Sizes elements(Term tensor);
  /// An int64 tensor with these elements.
  Term make(const Sizes& elements, const Shape& shape);
  /// Works out the results of the graph's nodes from `first` on.
  void follow(size_t first);
  /// A constant, if all of the tensor's elements have turned out to be known; else the tensor.
  Term folded(Term tensor) const;

 private:
  std::optional<Sizes> results_of(const Node& node);
  Sizes moved(const Node& node, size_t data_inputs);
  std::optional<Sizes> computed(const Node& node, ScalarOp op);

  Graph& graph_;
  std::unordered_map<ValueId, Sizes> elements_;
};

}  // namespace kiln::importing::bounded
