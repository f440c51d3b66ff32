#include "doctor/batch/batches.h"

#include "edit/values.h"

namespace kiln::doctor {

int64_t elements_before(const Shape& shape, size_t axis) {
  return element_count({shape.begin(), shape.begin() + static_cast<int64_t>(axis)});
}

Batches::Batches(const ModelIndex& model, int64_t usual_batch)
    : usual_size(usual_batch),
      larger_size(2 * usual_batch + 1),
      usual(model.inference()),
      larger(model.infer_at(with_batch(model.proto(), usual.shapes, larger_size))) {
  for (const Node* node : model.nodes()) follow(*node);
}

void Batches::follow(const Node& node) {
  const auto source = std::ranges::find_if(node.inputs, [&](const auto& name) { return batch_axis(name).has_value(); });
  if (source == node.inputs.end()) return;
  const size_t from = batch_axis(*source).value();
  for (const std::string& name : node.outputs) {
    const std::optional<size_t> axis = batch_axis(name);
    if (axis && is(&node, "Flatten Reshape Squeeze Unsqueeze")) {
      ahead_[name] = elements_ahead(*source);
    } else if (axis && shape(name)[*axis] == shape(*source)[from]) {
      // The axis moves as a whole.
      ahead_[name] = elements_before(shape(name), *axis) * outer_size(*source);
    }
  }
}

std::optional<size_t> Batches::batch_axis(const std::string& name) const {
  const KnownTensor *a = usual.find(name), *b = larger.find(name);
  if (a == nullptr || b == nullptr || a->type.rank() != b->type.rank()) return std::nullopt;
  if (a->type.count() == 0 || a->type.count() * larger_size != b->type.count() * usual_size) return std::nullopt;
  return std::mismatch(a->type.shape.begin(), a->type.shape.end(), b->type.shape.begin()).first - a->type.shape.begin();
}

int64_t Batches::elements_ahead(const std::string& name) const {
  const auto found = ahead_.find(name);
  return found != ahead_.end() ? found->second : elements_before(shape(name), batch_axis(name).value());
}

int64_t Batches::outer_size(const std::string& name) const {
  return std::max<int64_t>(elements_ahead(name) / elements_before(shape(name), batch_axis(name).value()), 1);
}

bool Batches::is_same(const std::string& name) const {
  const KnownTensor *a = usual.find(name), *b = larger.find(name);
  return a != nullptr && b != nullptr && a->constant && b->constant && are_identical(a->constant, b->constant);
}

}  // namespace kiln::doctor
