#include "cuda/runtime/compiler.h"

#include <vector>

#include "base/disk_cache.h"
#include "cuda/codegen/kernel_files.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/nvrtc.h"

namespace kiln::cuda {
namespace {

constexpr int oldest_major = 11, newest_major = 13;

/// Newest first. A driver cannot load what a newer major version compiled.
std::vector<int> usable_majors(int wanted) {
  if (wanted != 0) return {wanted};
  const int most = driver_version() > 0 ? std::min(driver_version() / 1000, newest_major) : newest_major;
  std::vector<int> majors;
  for (int major = most; major >= oldest_major; --major) majors.push_back(major);
  return majors;
}

std::string install_hint(int major) {
  return fmt::format("install NVRTC with `pip install {}` or the CUDA {} toolkit, or name its folder in KILN_NVRTC_DIR",
                     major >= 13 ? "nvidia-cuda-nvrtc" : fmt::format("nvidia-cuda-nvrtc-cu{}", major), major);
}

}  // namespace

std::string missing_for_compiler(int cuda_major) {
  const std::vector<int> majors = usable_majors(cuda_major);
  for (const int major : majors) {
    if (Nvrtc::find(major) != nullptr) return "";
  }
  if (cuda_major != 0) return fmt::format("NVRTC {}, which compiles the GPU kernels, is not installed", cuda_major);
  for (int major = newest_major; major >= oldest_major; --major) {
    if (Nvrtc::find(major) == nullptr) continue;
    return fmt::format("the NVIDIA driver runs CUDA {}.{} at most, which is older than the NVRTC {} that was found",
                       driver_version() / 1000, driver_version() % 1000 / 10, major);
  }
  return "NVRTC (libnvrtc), which compiles the GPU kernels, is not installed";
}

std::string remedy_for_compiler(int cuda_major) {
  const std::vector<int> majors = usable_majors(cuda_major);
  return majors.empty() ? "update the driver" : install_hint(majors.front());
}

void require_compiler(int cuda_major) {
  const std::string missing = missing_for_compiler(cuda_major);
  if (!missing.empty()) throw Error(missing, remedy_for_compiler(cuda_major));
}

CodeTarget choose_target(int sm, int cuda_major) {
  require_compiler(cuda_major);
  constexpr int portable_sm = 80, hopper = 90, first_with_wgmma = 12;
  for (const bool ptx : {false, true}) {
    for (const int major : usable_majors(cuda_major)) {
      if (!ptx && Nvrtc::find(major, sm) != nullptr && (sm != hopper || major >= first_with_wgmma))
        return {sm, false, major};
      if (ptx && sm > portable_sm && Nvrtc::find(major) != nullptr) return {portable_sm, true, major};
    }
  }
  throw Error(fmt::format("the installed NVRTC no longer compiles for sm_{}; an older one does", sm), install_hint(12));
}

const Nvrtc& compiler_for(const CodeTarget& target) {
  require_compiler(target.cuda_major);
  const Nvrtc* nvrtc = Nvrtc::find(target.cuda_major, target.sm);
  if (nvrtc != nullptr) return *nvrtc;
  throw Error(fmt::format("no installed NVRTC {} compiles for sm_{}", target.cuda_major, target.sm),
              install_hint(target.cuda_major));
}

Blob compile_kernel(const std::string& source, const CodeTarget& target) {
  const Nvrtc* nvrtc = &compiler_for(target);
  const std::string architecture =
      fmt::format("-arch={}_{}{}", target.ptx ? "compute" : "sm", target.sm, target.sm == 90 ? "a" : "");
  const std::string key =
      fmt::format("{} {} {}\n{}", nvrtc->version(), architecture, kernel_files_digest().hex(), source);
  if (std::optional<Blob> cached = disk_cache::find("kernels", key)) {
    return Blob::from(std::string(cached->bytes));  // a mapping for each of thousands of kernels would be too many
  }
  std::vector<std::string> options{architecture, "-std=c++17", "-default-device", "-w"};
  if (nvrtc->version() >= 12040) options.emplace_back("-minimal");
  if (nvrtc->version() >= 12090) options.emplace_back("-no-cache");  // its own, which would repeat Kiln's
  Blob binary = Blob::from(nvrtc->compile(source, options, target.ptx));
  disk_cache::store("kernels", key, binary.bytes);
  return binary;
}

}  // namespace kiln::cuda
