#include "cuda/gpu.h"

#include "base/error.h"

namespace kiln::cuda {

bool Gpu::has(Feature feature) const {
  struct Availability {
    int first_sm, last_sm, first_nvrtc;
  };
  constexpr int onward = 9999;
  // In the order of Feature.
  static constexpr Availability table[] = {{70, onward, 0}, {75, onward, 0}, {80, onward, 0},
                                           {90, 90, 12000}, {90, 90, 12010}, {90, onward, 0}};
  const Availability& entry = table[static_cast<size_t>(feature)];
  return sm >= entry.first_sm && sm <= entry.last_sm && nvrtc_version >= entry.first_nvrtc;
}

Gpu typical_gpu(int sm) {
  struct Architecture {
    int sm, multiprocessors, block_kib, multiprocessor_kib;
  };
  static constexpr Architecture known[] = {
      {60, 56, 48, 64},     {61, 20, 48, 96},     {70, 80, 96, 96},    {72, 8, 96, 96},    {75, 40, 64, 64},
      {80, 108, 163, 164},  {86, 46, 99, 100},    {87, 8, 163, 164},   {89, 58, 99, 100},  {90, 132, 227, 228},
      {100, 148, 227, 228}, {103, 148, 227, 228}, {110, 20, 227, 228}, {120, 70, 99, 100}, {121, 48, 99, 100}};
  std::string names;
  for (const Architecture& each : known) {
    const std::string name = fmt::format("sm_{}", each.sm);
    if (each.sm == sm) return {name, sm, each.multiprocessors, each.block_kib * 1024, each.multiprocessor_kib * 1024};
    names += (names.empty() ? "" : ", ") + name;
  }
  throw Error(fmt::format("sm_{} is not a GPU architecture that Kiln knows", sm), "name one of " + names);
}

}  // namespace kiln::cuda
