#include "onnxruntime/fused_node.h"

#include <algorithm>
#include <numeric>

#include "onnxruntime/gpu_memory.h"
#include "onnxruntime/model_writer.h"

namespace kiln::ort {
namespace {

using adapter::Shape;

/// Kernels that were tuned for one size are slow at a far larger one, so that gets an engine of its own.
constexpr int64_t most_growth = 8;

int64_t elements_of(const std::vector<Shape>& shapes) {
  int64_t total = 1;
  for (const Shape& shape : shapes) total += std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  return total;
}

}  // namespace

FusedNode::FusedNode(const Graph* graph, const Node* fused, adapter::Settings settings, std::optional<void*> stream)
    : ComputeInfo{
          .create_state = [](ComputeInfo*, void*, void** state) -> Status* { return *state = nullptr, nullptr; },
          .compute =
              [](ComputeInfo* self, void*, KernelContext* context) {
                return guarded([&] { static_cast<FusedNode*>(self)->run(context); });
              },
          .release_state = [](ComputeInfo*, void*) {}},
      model_(fused_model(graph, fused)),
      settings_(std::move(settings)),
      stream_(stream) {
  std::vector<adapter::ShapeRange> ranges;
  for (const ValueInfo* input : node_inputs(fused)) {
    const auto given = settings_.shapes.find(input_names_.emplace_back(value_name(input)));
    const std::optional<Shape> declared = declared_shape(input);
    if (given != settings_.shapes.end()) {
      ranges.push_back(given->second);
    } else if (declared && std::ranges::count(*declared, -1) == 0 && (offers_has_shape || !declared->empty())) {
      ranges.push_back({*declared, *declared, *declared});
    }
  }
  if (ranges.size() == input_names_.size()) variants_.push_back({build(ranges)});
}

adapter::Engine FusedNode::build(const std::vector<adapter::ShapeRange>& ranges) const {
  adapter::Settings settings = settings_;
  settings.shapes.clear();
  for (size_t i = 0; i < ranges.size(); ++i) settings.shapes[input_names_[i]] = ranges[i];
  kiln_engine* engine = nullptr;
  settings.call(
      [&](const auto* options) { return kiln_engine_open_memory(model_.data(), model_.size(), options, &engine); });
  return adapter::Engine(engine);
}

FusedNode::Variant* FusedNode::find_variant(const std::vector<Shape>& shapes) {
  const int64_t elements = elements_of(shapes);
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(variants_, [&](const Variant& each) {
    return std::ranges::equal(each.engine.inputs, shapes, &adapter::Port::takes) &&
           (each.tuned_elements == 0 || elements <= most_growth * each.tuned_elements);
  });
  return found != variants_.end() ? &*found : nullptr;
}

FusedNode::Variant& FusedNode::variant_for(const std::vector<Shape>& shapes) {
  if (Variant* found = find_variant(shapes)) return *found;
  const std::lock_guard one_build(building_);
  if (Variant* found = find_variant(shapes)) return *found;
  std::vector<adapter::ShapeRange> ranges;
  for (const Shape& shape : shapes)
    ranges.push_back({Shape(shape.size(), 0), shape, Shape(shape.size(), KILN_UNBOUNDED)});
  Variant built{build(ranges), elements_of(shapes)};
  const std::lock_guard lock(mutex_);
  return variants_.emplace_back(std::move(built));
}

void FusedNode::run(KernelContext* context) {
  std::vector<Shape> shapes;
  std::vector<adapter::Pieces> inputs;
  for (size_t i = 0; i < input_names_.size(); ++i) {
    const Value* input = kernel_input(context, i);
    shapes.push_back(dimensions(OwnedTensorInfo(tensor_info(input)).get()));
    inputs.push_back({span_of(input)});
  }
  Variant& variant = variant_for(shapes);

  // One that throws is not given back.
  std::list<adapter::Executor> taken;
  std::unique_lock lock(mutex_);
  if (!variant.idle.empty()) taken.splice(taken.begin(), variant.idle, variant.idle.begin());
  lock.unlock();
  if (taken.empty()) taken.emplace_back(variant.engine);

  // The session has a stream only where another provider shares the GPU, and that one's results are queued on it.
  void* const shared_stream = kernel_stream(context);
  const auto place = [&](size_t index, const adapter::Port& output) {
    return adapter::Pieces{span_of(kernel_output(context, index, output.shape.data(), output.shape.size()))};
  };
  taken.front().set_shapes(shapes);
  taken.front().run(inputs, place, {.stream = shared_stream != nullptr ? shared_stream : stream_});

  lock.lock();
  variant.idle.splice(variant.idle.begin(), taken);
}

}  // namespace kiln::ort
