#include "cuda/tactics/support.h"

#include <algorithm>

namespace kiln::cuda {

std::string precision_of(const Plan& plan, const View& view) {
  const DataType type = plan.type(view);
  if (type == DataType::int8 || type == DataType::uint8) return "int8";
  if (is_float8(type)) return "fp8";
  return type == DataType::float16 ? "fp16" : "fp32";
}

Candidate single_launch(std::string name, std::string precision, double cost, std::function<LaunchSpec()> make) {
  std::string family = name.substr(0, name.find(' '));
  return {std::move(name), std::move(precision), cost, [make = std::move(make)] { return std::vector{make()}; },
          std::move(family)};
}

double memory_cycles(const Gpu& gpu, int64_t bytes) {
  return static_cast<double>(bytes) / (gpu.costs.dram_rate_per_sm * gpu.multiprocessors);
}

double issue_cycles(const Gpu& gpu, int64_t threads, double instructions) {
  return static_cast<double>(threads) * instructions / (gpu.costs.lanes * gpu.multiprocessors);
}

LaunchShape thread_for_each(int64_t count, KernelBuilder& kernel) {
  constexpr int threads = 256;
  kernel.constant("THREADS", threads);
  return {.grid = {ceil_div(count, threads), 1, 1}, .threads = threads};
}

LaunchSpec clear_counters(int64_t count, const StepContext& context) {
  KernelBuilder kernel(context);
  kernel.workspace("counters", "int", 0, count * int64_t{sizeof(int32_t)});
  kernel.size("count", count);
  return kernel.finish("clear.cuh", thread_for_each(count, kernel));
}

LaunchShape add_output_walk(const std::vector<View>& tracks, KernelBuilder& kernel,
                            const std::function<bool(int)>& sources_aligned) {
  Walk walk(tracks);
  const auto fits = [&](int width) {
    for (size_t track = 2; track < tracks.size(); ++track) {
      if (walk.inner_stride(track) != 0) return false;
    }
    return walk.packs(0, width) && walk.packs(1, width) && sources_aligned(width);
  };
  walk.step_by(add_width(kernel, most_packed(kernel.context().plan, {tracks[0], tracks[1]}), fits));
  walk.write("element", kernel);
  kernel.pointer("output", tracks[0]);
  kernel.pointer("input", tracks[1]);
  return thread_for_each(walk.count(), kernel);
}

}  // namespace kiln::cuda
