#include "compat/addresses.h"

#include <cstring>

namespace kiln::trt {

Tensor read_address(const cuda::Device* gpu, const void* address, const TensorType& type, void* stream) {
  Tensor tensor(type.type, type.shape);
  if (tensor.bytes() == 0) return tensor;
  if (gpu == nullptr) {
    std::memcpy(tensor.data(), address, tensor.bytes());
    return tensor;
  }
  const cuda::DeviceScope scope(*gpu);
  cuda::driver().copy_to_host(tensor.data(), reinterpret_cast<cuda::DevicePointer>(address), tensor.bytes(), stream);
  cuda::driver().synchronize_stream(stream);
  return tensor;
}

void write_address(const cuda::Device* gpu, void* address, const Tensor& tensor, void* stream) {
  if (tensor.bytes() == 0) return;
  if (gpu == nullptr) {
    std::memcpy(address, tensor.data(), tensor.bytes());
    return;
  }
  const cuda::DeviceScope scope(*gpu);
  cuda::driver().copy_to_device(reinterpret_cast<cuda::DevicePointer>(address), tensor.data(), tensor.bytes(), stream);
  cuda::driver().synchronize_stream(stream);
}

}  // namespace kiln::trt
