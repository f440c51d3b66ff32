#include "engine/queue.h"

#include <cstring>

#include "cuda/queue.h"

namespace kiln {
namespace {

class HostQueue final : public Queue {
 public:
  Memory allocate(int64_t bytes) override {
    const auto memory = std::make_shared<Tensor>(DataType::uint8, Shape{bytes});
    return {memory->data<char>(), memory->data<char>(), bytes, memory};
  }
  Memory allocate_shared(int64_t bytes) override { return allocate(bytes); }
  void upload(const Memory& to, const Memory& from, int64_t bytes, bool /*overlaps*/) override {
    std::memcpy(to.device, from.host, bytes);
  }
  void download(void* to, const void* from, int64_t bytes) override { std::memcpy(to, from, bytes); }
};

}  // namespace

std::unique_ptr<Queue> make_queue(const Device& device) {
  return device.cuda ? make_cuda_queue(device.cuda->ordinal) : std::make_unique<HostQueue>();
}

}  // namespace kiln
