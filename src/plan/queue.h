#pragma once

#include <cstdint>
#include <memory>

namespace kiln {

/// Memory and ordering on one device, for a caller that chains executables there. On a device without streams, work is
/// done by the time that it is queued.
class Queue {
 public:
  /// Copies share it.
  struct Memory {
    char* device = nullptr;
    char* host = nullptr;  ///< null where the host cannot reach it
    int64_t bytes = 0;
    std::shared_ptr<void> owner;
  };
  using Event = std::shared_ptr<void>;

  virtual ~Queue() = default;

  /// For Runner::enqueue(). Null for a device without streams.
  virtual void* stream() const { return nullptr; }

  virtual Memory allocate(int64_t bytes) = 0;
  /// Host memory that the device reaches too.
  virtual Memory allocate_shared(int64_t bytes) = 0;
  /// Whether an address that a caller says is on the GPU can be read there.
  virtual bool is_on_gpu(const void* /*address*/) const { return false; }

  /// With `overlaps`, the copy need not wait for the work that is queued already.
  virtual void upload(const Memory& to, const Memory& from, int64_t bytes, bool overlaps) = 0;
  /// Returns when it is done.
  virtual void download(void* to, const void* from, int64_t bytes) = 0;

  /// What is queued from now on waits for the work that is on a caller's `stream` now.
  virtual void follow(void* /*stream*/) {}
  /// Makes `event`, which may be null, stand for all that is queued so far.
  virtual void record(Event& /*event*/) {}
  virtual void wait(const Event& /*event*/) {}
  /// Waits for all work, and ignores its faults.
  virtual void drain() noexcept {}
};

}  // namespace kiln
