#include "cuda/tactics/fma_tile.h"

#include <algorithm>

#include "cuda/tactics/support.h"

namespace kiln::cuda {

double FmaTile::estimated_cycles(int64_t blocks, int64_t depth, const Gpu& gpu) const {
  // Beside the multiplications, a multiprocessor's lanes read fragments, stage tiles and run the epilogue.
  constexpr double fragment_cost = 1.5, staging_cost = 6, result_cost = 20;
  const double lanes = gpu.costs.lanes;
  const double reads = fragment_cost * (thread_m + thread_n) / (thread_m * thread_n);
  const double step = k * (m * n * (1 + reads) + staging_cost * (m + n)) / lanes;
  const auto steps = static_cast<double>(ceil_div(depth, k));
  const auto waves = static_cast<double>(ceil_div(blocks, gpu.multiprocessors));
  const double ending = result_cost * (m * n + threads * thread_m * thread_n / 8.0) / lanes;
  return load_cycles + steps * std::max(waves * step, load_cycles) + waves * ending;
}

void FmaTile::add_to(KernelBuilder& kernel) const {
  kernel.constant("THREADS", threads);
  kernel.constant("TILE_M", m);
  kernel.constant("TILE_N", n);
  kernel.constant("TILE_K", k);
  kernel.constant("THREAD_M", thread_m);
  kernel.constant("THREAD_N", thread_n);
}

std::span<const FmaTile> fma_tiles() {
  static constexpr FmaTile tiles[] = {{128, 128, 16, 8, 8}, {256, 64, 16, 8, 8}, {128, 64, 16, 8, 8},
                                      {64, 64, 32, 8, 8},   {256, 32, 16, 8, 4}, {128, 32, 32, 8, 8},
                                      {64, 32, 32, 8, 4},   {32, 32, 64, 8, 4},  {256, 16, 16, 4, 4}};
  return tiles;
}

}  // namespace kiln::cuda
