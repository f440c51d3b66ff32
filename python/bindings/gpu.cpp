#include "gpu.h"

#include <algorithm>

#include "arrays.h"
#include "cuda/runtime/caller_context.h"

namespace kiln::python {
namespace {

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
  module.def("current_gpu", cuda::current_gpu);
}

}  // namespace kiln::python
