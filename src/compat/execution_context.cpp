#include <algorithm>

#include "base/text.h"
#include "compat/addresses.h"
#include "compat/formats.h"
#include "compat/state.h"
#include "cuda/runtime/caller_context.h"

namespace kiln::trt {
namespace {

constexpr uint64_t output_alignment = 256;

bool is_known_shape(const Shape& shape) { return std::ranges::count(shape, -1) == 0; }

bool lies_in(const Shape& shape, const ShapeRange& range) {
  return std::ranges::equal(shape, range.min, std::greater_equal()) &&
         std::ranges::equal(shape, range.max, std::less_equal());
}

/// "(1, 3, 640, 640)".
std::string as_dims(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return "(" + joined(sizes, ", ") + ")";
}

/// The memory and streams of one context are of no use in another.
void require_same_context(const cuda::Device* gpu, const std::string& symptom = "") {
  if (gpu == nullptr || cuda::current_context() == nullptr || cuda::current_context() == gpu->context) return;
  if (cuda::current_gpu() != gpu->ordinal) return;
  throw Error(symptom + "this thread's CUDA context is not the one in which the engine was built or deserialized",
              "with PyCUDA, make its context ahead of the engine, or import pycuda.autoprimaryctx in place of "
              "pycuda.autoinit");
}

struct Addresses {
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
};

}  // namespace

struct ExecutionState {
  explicit ExecutionState(const CudaEngine& built)
      : engine(built),
        shared(built.state()),
        input_count(built.engine().inputs().size()),
        context(built.engine()),
        set{std::vector<const void*>(input_count), std::vector<void*>(shared.tensors.size() - input_count)},
        bound(set),
        allocators(set.outputs.size()) {
    for (size_t i = 0; i < input_count; ++i) input_shapes.push_back(shared.tensors[i].shape);
  }

  const IoTensor& tensor_at(size_t tensor) const {
    if (tensor >= shared.tensors.size())
      fail("there is no tensor {}: the engine has {}", tensor, shared.tensors.size());
    return shared.tensors[tensor];
  }

  size_t output_index(size_t tensor) const {
    if (tensor_at(tensor).is_input) fail("\"{}\" is no output", shared.tensors[tensor].name);
    return tensor - input_count;
  }

  std::vector<std::string> unspecified_inputs() const {
    std::vector<std::string> names;
    for (size_t i = 0; i < input_count; ++i) {
      if (!is_known_shape(input_shapes[i])) names.push_back(shared.tensors[i].name);
    }
    return names;
  }

  bool is_specified() const { return is_prepared || std::ranges::all_of(input_shapes, is_known_shape); }

  Shapes stored_input_shapes() const {
    if (!is_specified()) {
      throw Error(fmt::format("the shapes of the inputs {} are not set", joined(unspecified_inputs(), ", ")),
                  "set the shape of each dynamic input on the context first");
    }
    Shapes stored;
    for (size_t i = 0; i < input_count; ++i) stored.push_back(stored_shape(shared.layouts[i], input_shapes[i]));
    return stored;
  }

  void prepare() {
    if (is_prepared) return;
    const cuda::CallerContext caller(shared.gpu);
    output_shapes = context.prepare(stored_input_shapes());
    bounds = context.output_bounds();
    depends_on_data = !std::ranges::all_of(output_shapes, is_known_shape);
    is_unbounded = !std::ranges::all_of(bounds, is_known_shape);
    is_prepared = true;
  }

  int64_t bytes_of_output(size_t output, const Shape& shape) const {
    return is_known_shape(shape) ? TensorType{shared.tensors[input_count + output].type, shape}.bytes() : -1;
  }

  void allocate(Addresses& addresses, size_t output, int64_t bytes, void* stream) {
    void*& address = addresses.outputs[output];
    address = allocators[output]->reallocate(address, std::max<int64_t>(bytes, 1), output_alignment, stream);
    if (address != nullptr) return;
    fail("the allocator of \"{}\" gave no memory for {} bytes", shared.tensors[input_count + output].name, bytes);
  }

  /// Through host memory, since the outputs' sizes are known only at the end.
  void run_unbounded(Addresses& addresses, bool uses_allocators, void* stream) {
    const Shapes shapes = stored_input_shapes();
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < input_count; ++i) {
      const TensorType type{shared.tensors[i].type, shapes[i]};
      if (addresses.inputs[i] == nullptr && type.count() > 0)
        fail("the buffer of input \"{}\" is null", shared.tensors[i].name);
      inputs.push_back(read_address(shared.gpu, addresses.inputs[i], type, stream));
    }
    const std::vector<Tensor> results = context.run(inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string& name = shared.tensors[input_count + i].name;
      const auto bytes = static_cast<int64_t>(results[i].bytes());
      if (uses_allocators && allocators[i]) {
        allocate(addresses, i, bytes, stream);
      } else if (bytes > bytes_of_output(i, bounds[i])) {
        throw Error(fmt::format("nothing bounds the size of output \"{}\", so no buffer is sure to hold it", name),
                    "set an output allocator for it, and enqueue by name");
      }
      if (addresses.outputs[i] == nullptr && bytes > 0) fail("the buffer of output \"{}\" is null", name);
      write_address(shared.gpu, addresses.outputs[i], results[i], stream);
      output_shapes[i] = results[i].shape();
    }
  }

  void run_bounded(Addresses& addresses, bool uses_allocators, void* stream, bool waits) {
    for (size_t i = 0; uses_allocators && i < allocators.size(); ++i) {
      if (allocators[i]) allocate(addresses, i, bytes_of_output(i, bounds[i]), stream);
    }
    if (!waits && !depends_on_data) return context.enqueue(addresses.inputs, addresses.outputs, stream);
    context.execute(addresses.inputs, addresses.outputs, stream);
    if (depends_on_data) output_shapes = context.output_shapes();
  }

  void run(Addresses& addresses, void* stream, bool waits, void* inputs_consumed) {
    prepare();
    const cuda::CallerContext caller(shared.gpu);
    const bool uses_allocators = &addresses == &set;
    try {
      is_unbounded ? run_unbounded(addresses, uses_allocators, stream)
                   : run_bounded(addresses, uses_allocators, stream, waits);
    } catch (const Error& error) {
      require_same_context(shared.gpu, fmt::format("{}; and ", error.what()));
      throw;
    }
    if (inputs_consumed != nullptr && shared.gpu != nullptr) {
      const cuda::DeviceScope scope(*shared.gpu);
      cuda::driver().record_event(inputs_consumed, stream);
    }
    for (size_t i = 0; uses_allocators && i < allocators.size(); ++i) {
      if (allocators[i]) allocators[i]->notify_shape(logical_shape(shared.layouts[input_count + i], output_shapes[i]));
    }
  }

  size_t first_binding() const {
    return shared.binding_names.size() > shared.tensors.size() ? profile * shared.tensors.size() : 0;
  }

  Addresses& bind(void* const* bindings) {
    if (bindings == nullptr) fail("the list of bindings is null");
    bindings += first_binding();
    std::copy_n(bindings, input_count, bound.inputs.begin());
    std::copy_n(bindings + input_count, bound.outputs.size(), bound.outputs.begin());
    return bound;
  }

  CudaEngine engine;
  const CudaEngineState& shared;
  size_t input_count;
  Context context;
  int profile = 0;
  Shapes input_shapes;   ///< logical
  Addresses set, bound;  ///< by name, and by the last list of bindings
  std::vector<std::optional<OutputAllocator>> allocators;

  bool is_prepared = false;      ///< whether the members below are for `input_shapes`
  Shapes output_shapes, bounds;  ///< stored
  bool depends_on_data = false, is_unbounded = false;
};

ExecutionContext::ExecutionContext(const CudaEngine& engine) {
  require_same_context(engine.state().gpu);
  const cuda::CallerContext caller(engine.state().gpu);
  state_ = std::make_unique<ExecutionState>(engine);
}

ExecutionContext::ExecutionContext(ExecutionContext&&) noexcept = default;
ExecutionContext& ExecutionContext::operator=(ExecutionContext&&) noexcept = default;
ExecutionContext::~ExecutionContext() = default;

int ExecutionContext::profile() const { return state_->profile; }

void ExecutionContext::set_profile(int profile) {
  const int count = state_->engine.profile_count();
  if (profile < 0 || profile >= count) fail("there is no optimization profile {}: the engine has {}", profile, count);
  state_->profile = profile;
  for (size_t i = 0; i < state_->input_count; ++i) {
    if (lies_in(state_->input_shapes[i], state_->shared.profiles[profile][i].range)) continue;
    state_->input_shapes[i] = state_->shared.tensors[i].shape;
    state_->is_prepared = false;
  }
}

size_t ExecutionContext::tensor_of_binding(int binding) const {
  const size_t tensor = state_->engine.tensor_of_binding(binding), own = state_->first_binding() + tensor;
  if (own == binding) return tensor;
  throw Error(fmt::format("binding {} is not of the context's optimization profile, {}", binding, profile()),
              fmt::format("that profile has the tensor as binding {}", own));
}

void ExecutionContext::set_input_shape(size_t tensor, const Shape& shape) {
  const IoTensor& input = state_->tensor_at(tensor);
  if (!input.is_input) fail("\"{}\" is no input", input.name);
  const ShapeRange& range = state_->shared.profiles[profile()][tensor].range;
  if (!lies_in(shape, range)) {
    const std::string where = state_->engine.profile_count() > 1 ? fmt::format(" in profile {}", profile()) : "";
    fail("input \"{}\" takes shapes from {} to {}{}, and not {}", input.name, as_dims(range.min), as_dims(range.max),
         where, as_dims(shape));
  }
  if (shape == state_->input_shapes[tensor]) return;
  state_->input_shapes[tensor] = shape;
  state_->is_prepared = false;
}

std::vector<std::string> ExecutionContext::unspecified_inputs() const { return state_->unspecified_inputs(); }

Shape ExecutionContext::shape(size_t tensor) {
  const IoTensor& port = state_->tensor_at(tensor);
  if (port.is_input) return state_->input_shapes[tensor];
  if (!state_->is_specified()) return port.shape;
  state_->prepare();
  return logical_shape(state_->shared.layouts[tensor], state_->output_shapes[state_->output_index(tensor)]);
}

Shape ExecutionContext::strides(size_t tensor) {
  const Shape sizes = shape(tensor);
  if (!is_known_shape(sizes)) fail("the shape of \"{}\" is not known yet", state_->shared.tensors[tensor].name);
  return logical_strides(state_->shared.layouts[tensor], sizes);
}

int64_t ExecutionContext::max_output_size(size_t tensor) {
  const size_t output = state_->output_index(tensor);
  if (!state_->is_specified()) return -1;
  state_->prepare();
  return state_->bytes_of_output(output, state_->bounds[output]);
}

std::vector<Shape> ExecutionContext::stored_input_shapes() const { return state_->stored_input_shapes(); }

void* ExecutionContext::address(size_t tensor) const {
  if (state_->tensor_at(tensor).is_input) return const_cast<void*>(state_->set.inputs[tensor]);
  return state_->set.outputs[state_->output_index(tensor)];
}

void ExecutionContext::set_address(size_t tensor, const void* address) {
  if (state_->tensor_at(tensor).is_input) {
    state_->set.inputs[tensor] = address;
  } else {
    state_->set.outputs[state_->output_index(tensor)] = const_cast<void*>(address);
  }
}

void ExecutionContext::set_allocator(size_t tensor, std::optional<OutputAllocator> allocator) {
  state_->allocators[state_->output_index(tensor)] = std::move(allocator);
}

void ExecutionContext::enqueue(void* stream, void* inputs_consumed) {
  state_->run(state_->set, stream, false, inputs_consumed);
}

void ExecutionContext::enqueue_bindings(void* const* bindings, void* stream, void* inputs_consumed) {
  state_->run(state_->bind(bindings), stream, false, inputs_consumed);
}

void ExecutionContext::execute_bindings(void* const* bindings) {
  state_->run(state_->bind(bindings), nullptr, true, nullptr);
}

void ExecutionContext::report_layer_times(const std::function<void(const std::string&, float)>& report) {
  state_->prepare();
  if (state_->shared.gpu != nullptr) {
    const cuda::DeviceScope scope(*state_->shared.gpu);
    cuda::driver().synchronize_context();  // the timing uses the same working memory
  }
  const std::vector<double> times = state_->context.profile(1);
  const std::vector<LayerInfo> timed = state_->context.layers();
  for (size_t i = 0; i < timed.size(); ++i) report(timed[i].name, static_cast<float>(times.at(i)));
}

std::vector<LayerInfo> ExecutionContext::layers() {
  if (!state_->is_specified()) return state_->shared.engine.layers();
  state_->prepare();
  return state_->context.layers();
}

}  // namespace kiln::trt
