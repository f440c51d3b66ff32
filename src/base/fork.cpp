#include "base/fork.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace kiln {
namespace {

// Only atomics: a child would inherit a mutex or a condition variable with waiters that it does not have.
std::atomic<int> guarded_threads = 0, pending_forks = 0, generation = 0;
thread_local int own_guards = 0, own_pauses = 0;

constexpr auto poll_interval = std::chrono::microseconds(100);

int own_share() { return own_guards > 0 ? 1 : 0; }

void pause_until(std::chrono::steady_clock::time_point deadline) {
  ++own_pauses;
  ++pending_forks;
  while (guarded_threads > own_share() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(poll_interval);
  }
}

/// Gives up in the end, since a guarded thread may be waiting for a lock that the forking one holds.
void before_fork() { pause_until(std::chrono::steady_clock::now() + std::chrono::seconds(30)); }

void in_child() {
  guarded_threads = own_share();
  pending_forks = own_pauses = 0;
  ++generation;
}

[[maybe_unused]] const int fork_handlers = pthread_atfork(before_fork, resume_after_fork, in_child);

}  // namespace

ForkGuard::ForkGuard() {
  if (own_guards++ > 0) return;
  for (++guarded_threads; pending_forks > own_pauses; ++guarded_threads) {
    --guarded_threads;
    while (pending_forks > own_pauses) std::this_thread::sleep_for(poll_interval);
  }
}

ForkGuard::~ForkGuard() {
  if (--own_guards == 0) --guarded_threads;
}

void pause_for_fork() { pause_until(std::chrono::steady_clock::time_point::max()); }

void resume_after_fork() {
  --own_pauses;
  --pending_forks;
}

int fork_generation() { return generation.load(std::memory_order_relaxed); }

}  // namespace kiln
