#include "cuda/gpu.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace kiln::cuda {

bool Gpu::has(Feature feature) const {
  struct Availability {
    int first_sm, last_sm, first_nvrtc;
    bool on_tensor_cores = false;
  };
  constexpr int onward = 9999;
  // In the order of Feature.
  static constexpr Availability table[] = {
      {70, onward, 0}, {75, onward, 0, true}, {80, onward, 0},       {90, 90, 12000}, {90, 90, 12010},
      {90, onward, 0}, {70, onward, 0, true}, {72, onward, 0, true}, {60, onward, 0}, {61, onward, 0}};
  const Availability& entry = table[static_cast<size_t>(feature)];
  if (feature == Feature::half2 && sm == 61) return false;
  if (feature == Feature::wgmma && fp16_sums == Fp16Sums::on) return false;  // its kernels would take every layer
  return sm >= entry.first_sm && sm <= entry.last_sm && nvrtc_version >= entry.first_nvrtc &&
         (!entry.on_tensor_cores || has_tensor_cores());
}

bool Gpu::has_tensor_cores() const {
  if (sm != 75) return sm >= 70;
  // Turing's small chips run mma.sync slowly on other units, and the driver tells them apart only by name.
  static constexpr std::string_view small_chips[] = {"GTX",  "MX450", "MX550", "30HX",  "T400", "T500",
                                                     "T550", "T600",  "T1000", "T1200", "T2000"};
  return std::ranges::none_of(small_chips, [&](std::string_view part) { return name.find(part) != std::string::npos; });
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

Gpu as_older_gpu(const Gpu& actual, std::string_view kind) {
  const bool is_gtx = kind == "gtx16";
  const int64_t sm = is_gtx ? 75 : parse_integer(kind).value_or(0);
  if (sm <= 0 || sm > actual.sm) {
    throw Error(fmt::format("an sm_{} GPU cannot stand in for \"{}\"", actual.sm, kind),
                "name an architecture that is no newer, such as 75, or gtx16");
  }
  const Gpu typical = typical_gpu(static_cast<int>(sm));
  return {is_gtx ? "GTX 16" : typical.name,
          typical.sm,
          actual.multiprocessors,
          std::min(actual.shared_per_block, typical.shared_per_block),
          std::min(actual.shared_per_multiprocessor, typical.shared_per_multiprocessor),
          actual.nvrtc_version,
          actual.fp16_sums};
}

}  // namespace kiln::cuda
