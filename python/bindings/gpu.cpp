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
  static const cuda::DriverCall<int*> get_device("cuCtxGetDevice");
  if (!cuda_unavailable_reason().empty()) return {};
  int ordinal = 0;
  return current_context() != nullptr && get_device.attempt(&ordinal) == 0 ? ordinal : 0;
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

}  // namespace

void wait_for_stream(int gpu, void* stream) {
  const cuda::DeviceScope scope(cuda::Device::open(gpu));
  cuda::driver().synchronize_stream(stream);
}

std::shared_ptr<const cuda::DeviceMemory> MemoryPool::take(int gpu, int64_t bytes) {
  const auto is_idle = [](const auto& block) { return block.use_count() == 1; };
  const auto fits = [&](const auto& block) { return block->bytes() >= bytes && block->bytes() <= 2 * bytes; };
  for (const auto& block : blocks_) {
    if (is_idle(block) && fits(block)) return block;
  }
  constexpr std::ptrdiff_t most_idle = 16;
  if (std::count_if(blocks_.begin(), blocks_.end(), is_idle) > most_idle) std::erase_if(blocks_, is_idle);
  const cuda::Device& device = cuda::Device::open(gpu);
  const cuda::DeviceScope scope(device);
  return blocks_.emplace_back(std::make_shared<cuda::DeviceMemory>(device, bytes));
}

void bind_gpu(nb::module_& module) {
  module.def("current_gpu", current_gpu);
  module.def("has_foreign_context", has_foreign_context);
  module.def("read_address", read_address, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("record_event", record_event);
}

}  // namespace kiln::python
