#include "onnxruntime/gpu_memory.h"

#include <bit>

namespace kiln::ort {
namespace {

constexpr size_t most_idle_blocks = 256;

bool is_nvidia_gpu(const MemoryDevice* device) {
  return device_type(device) == DeviceType::gpu && device_vendor(device) == nvidia;
}

/// Up to a quarter larger, so that tensors of similar shapes share blocks.
size_t block_size(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 4, 256);
  return (bytes + step - 1) / step * step;
}

bool can_copy(const DataTransfer*, const MemoryDevice* from, const MemoryDevice* to) {
  const auto is_reachable = [](const MemoryDevice* device) {
    return is_nvidia_gpu(device) || device_type(device) == DeviceType::cpu;
  };
  return is_reachable(from) && is_reachable(to) && (is_nvidia_gpu(from) || is_nvidia_gpu(to));
}

Status* copy_tensors(DataTransfer*, const Value** from, Value** to, SyncStream** streams, size_t count) {
  return guarded([&] {
    for (size_t i = 0; i < count; ++i) {
      void* const stream = streams != nullptr && streams[i] != nullptr ? stream_handle(streams[i]) : nullptr;
      adapter::wait_for(adapter::queue_copy(span_of(to[i]), span_of(from[i]), adapter::no_gpu, stream), stream);
    }
  });
}

}  // namespace

adapter::Span span_of(const Value* tensor) {
  const MemoryDevice* device = value_device(tensor);
  return {const_cast<void*>(tensor_data(tensor)), tensor_bytes(tensor),
          is_nvidia_gpu(device) ? static_cast<int>(device_id(device)) : adapter::no_gpu};
}

GpuAllocator::GpuAllocator(const MemoryInfo* memory) : Allocator{}, memory_(memory), gpu_(memory_id(memory)) {
  allocate_on_stream = [](Allocator* self, size_t bytes, SyncStream* stream) {
    return static_cast<GpuAllocator*>(self)->take(bytes, stream);
  };
  allocate = reserve = [](Allocator* self, size_t bytes) { return self->allocate_on_stream(self, bytes, nullptr); };
  free = [](Allocator* self, void* block) { static_cast<GpuAllocator*>(self)->give_back(block); };
  info = [](const Allocator* self) { return static_cast<const GpuAllocator*>(self)->memory_; };
}

GpuAllocator::~GpuAllocator() { free_idle_blocks(); }

void GpuAllocator::free_idle_blocks() {
  for (const auto& [kind, block] : idle_) kiln_gpu_free(gpu_, block);
  idle_.clear();
}

void* GpuAllocator::take(size_t bytes, SyncStream* stream) noexcept {
  const Kind kind{stream, block_size(bytes)};
  const std::lock_guard lock(mutex_);
  void* block = nullptr;
  if (const auto idle = idle_.extract(kind)) {
    block = idle.mapped();
  } else if (kiln_error* error = kiln_gpu_allocate(gpu_, kind.second, &block)) {
    kiln_error_free(error);
    free_idle_blocks();
    kiln_error_free(kiln_gpu_allocate(gpu_, kind.second, &block));
  }
  if (block != nullptr) in_use_[block] = kind;
  return block;
}

void GpuAllocator::give_back(void* block) noexcept {
  const std::lock_guard lock(mutex_);
  if (idle_.size() == most_idle_blocks) free_idle_blocks();
  if (const auto used = in_use_.extract(block)) idle_.emplace(used.mapped(), block);
}

DataTransfer* gpu_transfer() {
  static DataTransfer transfer{.release = [](DataTransfer*) {}, .can_copy = can_copy, .copy = copy_tensors};
  return &transfer;
}

}  // namespace kiln::ort
