#include "gpu.h"

#include <algorithm>
#include <cstring>

#include "arrays.h"
#include "cuda/backend.h"

namespace kiln::python {
namespace {

cuda::Handle current_context() {
  static const cuda::DriverCall<cuda::Handle*> get_context("cuCtxGetCurrent");
  cuda::Handle context = nullptr;
  get_context.attempt(&context);
  return context;
}

/// The GPU that this thread's CUDA calls go to; nothing on a machine without one.
Place current_gpu() {
  if (!cuda_unavailable_reason().empty()) return {};
  int ordinal = 0;
  return current_context() != nullptr && cuda::driver().context_device.attempt(&ordinal) == 0 ? ordinal : 0;
}

bool has_foreign_context() {
  const Place gpu = current_gpu();
  return gpu && current_context() != nullptr && current_context() != cuda::Device::open(*gpu).context;
}

nb::object read_address(uintptr_t address, const std::string& type, const Shape& shape, Place place) {
  if (address == 0) fail("the address is null");
  Tensor tensor(type_named(type), shape);
  if (place) {
    const cuda::DeviceScope scope(cuda::Device::open(*place));
    cuda::driver().copy_to_host(tensor.data(), address, tensor.bytes(), nullptr);
    cuda::driver().synchronize_stream(nullptr);
  } else {
    std::memcpy(tensor.data(), as_pointer(address), tensor.bytes());
  }
  return to_numpy(std::move(tensor));
}

void record_event(int gpu, uintptr_t event, uintptr_t stream) {
  const cuda::DeviceScope scope(cuda::Device::open(gpu));
  cuda::driver().record_event(as_pointer(event), as_pointer(stream));
}

/// DLPack calls the default stream 1.
void* stream_named(uintptr_t number) { return as_pointer(number == 1 ? 0 : number); }

/// Notes which stream takes the memory, which nanobind's own array does not tell.
struct DeviceArray {
  nb::object array;
  std::shared_ptr<OutputBlock> block;

  nb::object dlpack(const nb::kwargs& options) const {
    const nb::object stream = options.get("stream", nb::none());
    if (stream_named(stream.is_none() ? 0 : nb::cast<intptr_t>(stream)) != block->stream)
      block->has_other_stream = true;
    return array.attr("__dlpack__")(**options);
  }
};

}  // namespace

std::shared_ptr<OutputBlock> MemoryPool::take(int gpu, int64_t bytes, void* given_stream) {
  void* const stream = stream_named(reinterpret_cast<uintptr_t>(given_stream));
  const auto is_idle = [](const auto& block) { return block.use_count() == 1; };
  const auto fits = [&](const auto& block) {
    return is_idle(block) && block->memory.bytes() >= bytes && block->memory.bytes() <= 2 * bytes;
  };
  const auto is_in_order = [&](const auto& block) {
    return fits(block) && block->stream == stream && !block->has_other_stream;
  };
  if (const auto found = std::ranges::find_if(blocks_, is_in_order); found != blocks_.end()) return *found;

  const cuda::Device& device = cuda::Device::open(gpu);
  const cuda::DeviceScope scope(device);
  if (const auto found = std::ranges::find_if(blocks_, fits); found != blocks_.end()) {
    // The other stream may be gone by now, so only the whole device can be waited for.
    cuda::driver().synchronize_context();
    (*found)->stream = stream;
    (*found)->has_other_stream = false;
    return *found;
  }
  constexpr std::ptrdiff_t most_idle = 16;
  if (std::ranges::count_if(blocks_, is_idle) > most_idle) std::erase_if(blocks_, is_idle);
  const auto block = std::make_shared<OutputBlock>();
  block->memory = cuda::DeviceMemory(device, bytes);
  block->stream = stream;
  return blocks_.emplace_back(block);
}

nb::object device_array(DataType type, const Shape& shape, int gpu, std::shared_ptr<OutputBlock> block) {
  nb::object array = to_dlpack(type, shape, as_pointer(block->memory.address()), gpu, block);
  return nb::cast(DeviceArray{std::move(array), std::move(block)});
}

void bind_gpu(nb::module_& module) {
  nb::class_<DeviceArray>(module, "DeviceArray")
      .def("__dlpack__", &DeviceArray::dlpack)
      .def("__dlpack_device__", [](const DeviceArray& self) { return self.array.attr("__dlpack_device__")(); });
  module.def("current_gpu", current_gpu);
  module.def("has_foreign_context", has_foreign_context);
  module.def("read_address", read_address, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("record_event", record_event);
}

}  // namespace kiln::python
