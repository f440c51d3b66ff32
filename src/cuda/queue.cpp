#include "cuda/queue.h"

#include "cuda/runtime/device.h"

namespace kiln::cuda {
namespace {

class CudaQueue final : public Queue {
 public:
  explicit CudaQueue(const Device& device) : device_(device), work_(device), uploads_(device) {}

  void* stream() const override { return work_.handle(); }

  Memory allocate(int64_t bytes) override {
    const DeviceScope scope(device_);
    const auto memory = std::make_shared<DeviceMemory>(device_, bytes);
    return {as_pointer(memory->address()), nullptr, bytes, memory};
  }

  Memory allocate_shared(int64_t bytes) override {
    const DeviceScope scope(device_);
    const auto memory = std::make_shared<PinnedMemory>(device_, bytes);
    return {as_pointer(memory->address()), static_cast<char*>(memory->host()), bytes, memory};
  }

  bool is_on_gpu(const void* address) const override {
    constexpr int device_pointer = 3;
    const DeviceScope scope(device_);
    DevicePointer mapped = 0;
    return driver().pointer_attribute.attempt(&mapped, device_pointer, reinterpret_cast<DevicePointer>(address)) == 0;
  }

  void upload(const Memory& to, const Memory& from, int64_t bytes, bool overlaps) override {
    const DeviceScope scope(device_);
    (overlaps ? uploads_ : work_)
        .upload(reinterpret_cast<DevicePointer>(to.device), {from.host, static_cast<size_t>(bytes)});
    if (overlaps) follow(uploads_.handle());
  }

  void download(void* to, const void* from, int64_t bytes) override {
    const DeviceScope scope(device_);
    work_.download(to, reinterpret_cast<DevicePointer>(from), bytes);
    work_.synchronize();
  }

  void follow(void* stream) override {
    const DeviceScope scope(device_);
    record_on(stream, handover_);
    driver().wait_for_event(work_.handle(), handover_.get(), 0);
  }

  void record(Event& event) override {
    const DeviceScope scope(device_);
    record_on(work_.handle(), event);
  }

  void wait(const Event& event) override {
    const DeviceScope scope(device_);
    driver().synchronize_event(event.get());
  }

  void drain() noexcept override {
    if (driver().push_context.attempt(device_.context) != 0) return;
    driver().synchronize_stream.attempt(uploads_.handle());
    driver().synchronize_stream.attempt(work_.handle());
    Handle popped = nullptr;
    driver().pop_context.attempt(&popped);
  }

 private:
  static char* as_pointer(DevicePointer address) {
    return reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  void record_on(Handle stream, Event& event) const {
    if (!event) {
      constexpr unsigned untimed = 2;
      Handle made = nullptr;
      driver().create_event(&made, untimed);
      event = own(device_, made, driver().destroy_event);
    }
    driver().record_event(event.get(), stream);
  }

  const Device& device_;
  Stream work_, uploads_;
  Event handover_;  ///< a wait takes an event as it is then, so one serves all
};

}  // namespace
}  // namespace kiln::cuda

std::unique_ptr<kiln::Queue> kiln::make_cuda_queue(int ordinal) {
  const cuda::Device& device = cuda::Device::open(ordinal);
  const cuda::DeviceScope scope(device);
  return std::make_unique<cuda::CudaQueue>(device);
}
