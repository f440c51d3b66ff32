#pragma once

// What threads need to share out short tasks.

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <thread>

namespace kiln {

constexpr size_t unshared_bytes = 64;  // a cache line
constexpr int pauses_before_yield = 256;

inline void pause_core() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Whether `ready` came true within the spin time. Yields, so that a process that shares the core is not held up.
template <class Ready>
bool spin_until(const Ready& ready, std::chrono::microseconds spin_time) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  do {
    for (int i = 0; i < pauses_before_yield; ++i) {
      if (ready()) return true;
      pause_core();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// Where threads wait for a condition on atomics. Waking costs one load while nobody sleeps.
class WaitingRoom {
 public:
  template <class Ready>
  void wait(const Ready& ready, std::chrono::microseconds spin_time = std::chrono::microseconds(500)) {
    if (spin_until(ready, spin_time)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    woken_.wait(lock, ready);
    --sleepers_;
  }
  void wake() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    woken_.notify_all();
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable woken_;
};

/// The indices left to one thread. It takes them from the front, and its helpers from the back.
class alignas(unshared_bytes) Share {
 public:
  void assign(int64_t begin, int64_t end) {
    range_.store({static_cast<int32_t>(begin), static_cast<int32_t>(end)}, std::memory_order_release);
  }
  std::optional<int64_t> take(bool from_front) {
    Range range = range_.load(std::memory_order_relaxed);
    while (range.begin < range.end) {
      const Range rest = from_front ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (range_.compare_exchange_weak(range, rest)) return from_front ? range.begin : rest.end;
    }
    return std::nullopt;
  }

 private:
  struct alignas(int64_t) Range {
    int32_t begin, end;
  };
  std::atomic<Range> range_{Range{0, 0}};
};

}  // namespace kiln
