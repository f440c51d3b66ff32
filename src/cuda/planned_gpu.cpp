#include "cuda/planned_gpu.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "base/error.h"
#include "base/text.h"
#include "cuda/runtime/nvrtc.h"

namespace kiln::cuda {
namespace {

constexpr const char *older_gpu_variable = "KILN_CUDA_AS", *fp16_sums_variable = "KILN_FP16_SUMS";

std::string_view planning_setting(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? text : "";
}

Fp16Sums wanted_fp16_sums() {
  const std::string_view text = planning_setting(fp16_sums_variable);
  if (text.empty()) return Fp16Sums::automatic;
  return with_context(fp16_sums_variable,
                      [&] { return static_cast<Fp16Sums>(index_of_choice(text, {"auto", "on", "off"})); });
}

/// NVRTC 13 starts at sm_75, whose PTX has all of the older GPUs' instructions.
CodeTarget ptx_for_older(int sm, int actual_sm, int cuda_major) {
  constexpr int turing = 75;
  CodeTarget target = choose_target(std::max(sm, std::min(turing, actual_sm)), cuda_major);
  if (sm < target.sm && Nvrtc::find(target.cuda_major, sm) != nullptr) target.sm = sm;
  target.ptx = true;
  return target;
}

}  // namespace

PlannedGpu planned_gpu(Gpu gpu, bool is_present, int cuda_major) {
  gpu.fp16_sums = wanted_fp16_sums();
  const int actual_sm = gpu.sm;
  const std::string_view older = is_present ? planning_setting(older_gpu_variable) : "";
  if (!older.empty() && older != std::to_string(actual_sm)) {
    gpu = with_context(older_gpu_variable, [&] { return as_older_gpu(gpu, older); });
  }
  const CodeTarget target =
      gpu.sm == actual_sm ? choose_target(gpu.sm, cuda_major) : ptx_for_older(gpu.sm, actual_sm, cuda_major);
  gpu.sm = std::min(gpu.sm, target.sm);
  gpu.nvrtc_version = compiler_for(target).version();
  gpu.costs = cost_model_for(gpu);
  return {gpu, target};
}

std::string planning_settings() {
  return fmt::format("{} {}", planning_setting(older_gpu_variable), planning_setting(fp16_sums_variable));
}

}  // namespace kiln::cuda
