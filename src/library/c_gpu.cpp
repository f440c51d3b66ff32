#include "cuda/runtime/device.h"
#include "library/boundary.h"

using kiln::c_api::required;
using kiln::cuda::DevicePointer;
using kiln::cuda::driver;

namespace {

template <class Work>
kiln_error* on_gpu(int32_t gpu, const Work& work) {
  return kiln::c_api::guarded([&] {
    const kiln::cuda::DeviceScope scope(kiln::cuda::Device::open(gpu));
    work();
  });
}

DevicePointer address_of(const void* memory) { return reinterpret_cast<DevicePointer>(memory); }

}  // namespace

int32_t kiln_gpu_count() {
  int count = 0;
  if (driver().init.attempt(0) == 0) driver().device_count.attempt(&count);
  return count;
}

kiln_error* kiln_gpu_allocate(int32_t gpu, size_t bytes, void** memory) {
  return on_gpu(gpu, [&] {
    *required(memory, "memory") = nullptr;
    DevicePointer address = 0;
    driver().allocate(&address, std::max<size_t>(bytes, 1));
    *memory = reinterpret_cast<void*>(address);
  });
}

void kiln_gpu_free(int32_t gpu, void* memory) {
  if (memory != nullptr) kiln_error_free(on_gpu(gpu, [&] { driver().free(address_of(memory)); }));
}

kiln_error* kiln_gpu_stream_create(int32_t gpu, void** stream) {
  return on_gpu(gpu, [&] { driver().create_stream(required(stream, "stream"), 0); });
}

void kiln_gpu_stream_free(int32_t gpu, void* stream) {
  if (stream != nullptr) kiln_error_free(on_gpu(gpu, [&] { driver().destroy_stream(stream); }));
}

kiln_error* kiln_gpu_stream_wait(int32_t gpu, void* stream) {
  return on_gpu(gpu, [&] { driver().synchronize_stream(stream); });
}

kiln_error* kiln_gpu_copy(int32_t gpu, void* to, const void* from, size_t bytes, int32_t direction, void* stream) {
  return on_gpu(gpu, [&] {
    if (bytes == 0) return;
    required(to, "to");
    required(from, "from");
    switch (direction) {
      case KILN_HOST_TO_GPU:
        return driver().copy_to_device(address_of(to), from, bytes, stream);
      case KILN_GPU_TO_HOST:
        return driver().copy_to_host(to, address_of(from), bytes, stream);
      case KILN_GPU_TO_GPU:
        return driver().copy_on_device(address_of(to), address_of(from), bytes, stream);
      default:
        kiln::fail("there is no direction {}", direction);
    }
  });
}
