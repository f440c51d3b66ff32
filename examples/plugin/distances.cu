// The GPU half of distances.c.
#include <kiln/custom_operator.h>

static __global__ void distances(const float* a, const float* b, float* result, int64_t count, int64_t columns,
                                 int64_t depth, bool squared) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i >= count) return;
  float sum = 0;
  for (int64_t d = 0; d < depth; ++d) {
    const float difference = a[i / columns * depth + d] - b[i % columns * depth + d];
    sum += difference * difference;
  }
  result[i] = squared ? sum : sqrtf(sum);
}

extern "C" const char* launch_distances(const kiln_call* call, int squared) {
  constexpr int threads = 256;
  const kiln_operand &a = call->inputs[0], &b = call->inputs[1];
  const int64_t count = a.shape[0] * b.shape[0];
  if (count == 0) return nullptr;
  distances<<<(count + threads - 1) / threads, threads, 0, static_cast<cudaStream_t>(call->stream)>>>(
      static_cast<const float*>(a.data), static_cast<const float*>(b.data), static_cast<float*>(call->outputs[0].data),
      count, b.shape[0], a.shape[1], squared != 0);
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
