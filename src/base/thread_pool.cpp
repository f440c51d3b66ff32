#include "base/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <limits>
#include <system_error>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/fork.h"
#include "base/work_sharing.h"

namespace kiln {

// A loop ends when its indices are done, not when every thread has reported: a thread that the system has put aside
// holds nobody up. `work` and `call` are read only by a thread that holds an index, so they cannot change under it.
struct ThreadPool::State {
  std::vector<Share> shares;
  std::vector<std::thread> workers;
  int generation = fork_generation();
  const void* work = nullptr;
  Call call = nullptr;
  std::exception_ptr error;
  std::atomic<bool> failed = false, stopping = false;
  alignas(unshared_bytes) std::atomic<uint64_t> loops = 0;
  alignas(unshared_bytes) std::atomic<int64_t> unfinished = 0;
  WaitingRoom for_work, for_finish;

  explicit State(int threads) : shares(threads) {
    for (int thread = 1; thread < threads; ++thread) {
      try {
        workers.emplace_back([this, thread] { serve(thread); });
      } catch (const std::system_error&) {
        break;  // the threads that did start take over the others' shares
      }
    }
  }

  /// A forked child has none of the workers, and would wait for ever to wake or to join them.
  bool is_inherited() const { return generation != fork_generation(); }

  void attempt(int64_t index, int thread) {
    if (failed.load(std::memory_order_relaxed)) return;
    try {
      call(work, index, thread);
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }

  void take_part(int thread) {
    int64_t done = 0;
    for (size_t step = 0; step < shares.size(); ++step) {
      Share& share = shares[(thread + step) % shares.size()];
      while (const auto index = share.take(step == 0)) {
        attempt(*index, thread);
        ++done;
      }
    }
    if (done > 0 && (unfinished -= done) == 0) for_finish.wake();
  }

  void serve(int thread) {
    for (uint64_t seen = 0; !stopping;) {
      for_work.wait([&] { return loops != seen || stopping; });
      seen = loops;
      take_part(thread);
    }
  }
};

ThreadPool::ThreadPool(int threads) : state_(std::make_unique<State>(threads > 0 ? threads : default_thread_count())) {}

ThreadPool::~ThreadPool() {
  if (state_->is_inherited()) {
    [[maybe_unused]] const State* abandoned = state_.release();
    return;
  }
  state_->stopping = true;
  state_->for_work.wake();
  for (std::thread& worker : state_->workers) worker.join();
}

int ThreadPool::size() const { return static_cast<int>(state_->shares.size()); }

void ThreadPool::run_erased(int64_t count, const void* work, Call call) {
  if (count <= 1 || size() == 1) {
    for (int64_t index = 0; index < count; ++index) call(work, index, 0);
    return;
  }
  KILN_ASSERT(count <= std::numeric_limits<int32_t>::max());
  if (state_->is_inherited()) {
    const State* abandoned = state_.release();
    state_ = std::make_unique<State>(static_cast<int>(abandoned->shares.size()));
  }
  State& state = *state_;
  state.work = work;
  state.call = call;
  state.unfinished = count;
  for (int thread = 0; thread < size(); ++thread) {
    state.shares[thread].assign(count * thread / size(), count * (thread + 1) / size());
  }
  ++state.loops;
  state.for_work.wake();
  state.take_part(0);
  state.for_finish.wait([&] { return state.unfinished == 0; });
  if (state.failed) {
    state.failed = false;
    std::rethrow_exception(std::exchange(state.error, nullptr));
  }
}

void parallel_for(int64_t count, const std::function<void(int64_t index)>& work, int threads) {
  const int wanted = threads > 0 ? threads : default_thread_count();
  ThreadPool pool(static_cast<int>(std::clamp<int64_t>(count, 1, wanted)));
  pool.run(count, [&](int64_t index, int) { work(index); });
}

}  // namespace kiln
