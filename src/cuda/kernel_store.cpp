#include "cuda/kernel_store.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "base/log.h"
#include "base/thread_pool.h"

namespace kiln::cuda {

void add_kernels(std::span<const LaunchSpec* const> specs, const CodeTarget& target, const Device* device,
                 const ProgressCallback& progress, Kernels& kernels) {
  Kernels added;
  std::vector<std::pair<const LaunchSpec*, CompiledKernel*>> jobs;
  for (const LaunchSpec* spec : specs) {
    if (kernels.contains(spec->launch.kernel)) continue;
    const auto [entry, is_new] = added.try_emplace(spec->launch.kernel);
    if (is_new) jobs.emplace_back(spec, &entry->second);
  }
  if (jobs.empty()) return;
  // A missing compiler is a fault of the build, not of one kernel.
  compiler_for(target);

  const auto count = static_cast<int64_t>(jobs.size());
  const std::thread::id caller = std::this_thread::get_id();
  const auto start = std::chrono::steady_clock::now();
  // The longest go first, so that no core is left with one at the end.
  std::stable_sort(jobs.begin(), jobs.end(),
                   [](const auto& a, const auto& b) { return a.first->source.size() > b.first->source.size(); });
  std::atomic<int64_t> begun = 0, done = 0;
  parallel_for(count, [&](int64_t) {
    const int64_t i = begun++;
    CompiledKernel& kernel = *jobs[i].second;
    try {
      kernel.binary = compile_kernel(jobs[i].first->source, target);
      if (device != nullptr) {
        const DeviceScope scope(*device);
        kernel.loaded = std::make_shared<Kernel>(*device, kernel.binary.bytes);
      }
    } catch (const Error& error) {
      kernel.fault = error.what() + (error.hint().empty() ? "" : "; " + error.hint());
    }
    ++done;
    if (progress && std::this_thread::get_id() == caller) progress("compiling kernels", done, count);
  });
  if (progress) progress("compiling kernels", count, count);
  log_debug("{} kernels took {:.1f} s to compile", count,
            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  kernels.merge(added);
}

}  // namespace kiln::cuda
