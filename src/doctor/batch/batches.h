#pragma once

#include "doctor/rules.h"

namespace kiln::doctor {

int64_t elements_before(const Shape& shape, size_t axis);

/// A model inferred at its usual batch and at a larger one, which shows where each tensor holds the batch.
class Batches {
 public:
  Batches(const ModelIndex& model, int64_t usual_batch);

  /// The one axis along which a tensor grows in step with the batch.
  std::optional<size_t> batch_axis(const std::string& name) const;
  /// The product of the sizes ahead of the batch's index, in row-major order. Attention folds the batch into another
  /// axis, as in [length * batch, width], so the axis alone does not say where it is.
  int64_t elements_ahead(const std::string& name) const;
  /// The part of that product which lies within the batch's axis.
  int64_t outer_size(const std::string& name) const;
  /// Whether a tensor has one constant value at both batches.
  bool is_same(const std::string& name) const;
  // At the usual batch, of a tensor that was inferred there.
  const Shape& shape(const std::string& name) const { return usual.find(name)->type.shape; }
  const Tensor& value(const std::string& name) const { return usual.find(name)->constant; }

  const int64_t usual_size, larger_size;
  const ShapeInference& usual;
  const ShapeInference larger;

 private:
  void follow(const Node& node);

  std::map<std::string, int64_t> ahead_;
};

/// Null unless a constant makes the node lose the batch. With `is_asked_for`, the user has said that the batch is baked
/// in, so a Reshape that might be meant as it is counts too.
Repair batch_repair(const Batches& batches, const Node& node, bool is_asked_for);

/// Null unless the operands of the node hold the batch in different places.
Repair alignment_repair(const Batches& batches, const Node& node);

}  // namespace kiln::doctor
