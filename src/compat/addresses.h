#pragma once

#include "base/tensor.h"
#include "cuda/runtime/device.h"

// Copies between tensors and a caller's addresses, which are the host's where `gpu` is null. Both wait for `stream`.
namespace kiln::trt {

Tensor read_address(const cuda::Device* gpu, const void* address, const TensorType& type, void* stream);
void write_address(const cuda::Device* gpu, void* address, const Tensor& tensor, void* stream);

}  // namespace kiln::trt
