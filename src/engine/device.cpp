#include "engine/device.h"

#include "base/log.h"
#include "base/text.h"
#include "cpu/backend.h"

namespace kiln {
namespace {

/// The number after `prefix`, where that is all of the text.
std::optional<int> number_after(std::string_view prefix, std::string_view text) {
  constexpr int64_t largest = 9999;
  if (!text.starts_with(prefix)) return std::nullopt;
  const int64_t number = parse_integer(text.substr(prefix.size())).value_or(-1);
  return number >= 0 && number <= largest ? std::optional(static_cast<int>(number)) : std::nullopt;
}

Device parse_device(const std::string& name) {
  if (name == "cpu") return {};
  const std::optional<int> ordinal = name == "cuda" ? 0 : number_after("cuda:", name);
  if (!ordinal) throw Error(fmt::format("there is no device \"{}\"", name), "use auto, cpu, cuda or cuda:N");
  return {CudaOptions{.ordinal = *ordinal}};
}

int parse_target(const std::string& target) {
  const int sm = number_after("sm_", target).value_or(0);
  if (sm == 0) throw Error(fmt::format("there is no target \"{}\"", target), "name a GPU's architecture, as in sm_87");
  return sm;
}

/// A JetPack's driver loads no code of a later CUDA, so the newest NVRTC is no default for a Jetson. 0 for other GPUs.
int cuda_major_for_jetson(int sm) {
  constexpr int nano = 53, tx2 = 62, xavier = 72, orin = 87;
  if (sm == nano || sm == tx2) {
    throw Error(fmt::format("sm_{} is a Jetson whose last JetPack has CUDA 10.2, and Kiln's kernels need 11", sm),
                "run on its CPU, with --device cpu");
  }
  if (sm != orin) return sm == xavier ? 11 : 0;
  if (cuda_compiler_unavailable_reason(11).empty()) return 11;
  return 12;
}

/// Says so where a GPU would be used but for a fault of its driver.
Device cpu_for_want_of_a_gpu() {
  if (const std::string fault = cuda_driver_fault(); !fault.empty()) log_warning("using the CPU, since {}", fault);
  return {};
}

void require(const Device& device, const std::string& obstacle) {
  if (obstacle.empty()) return;
  throw Error(fmt::format("cannot use {}: {}", device.name(), obstacle), "--device cpu needs no GPU");
}

}  // namespace

std::string Device::name() const { return cuda ? fmt::format("cuda:{}", cuda->ordinal) : "cpu"; }

std::string Device::target() const { return cuda && cuda->target_sm != 0 ? fmt::format("sm_{}", cuda->target_sm) : ""; }

Device device_for_build(const BuildOptions& options) {
  const bool automatic = options.device == "auto";
  Device device = automatic ? Device{CudaOptions()} : parse_device(options.device);
  if (!device.cuda) {
    if (!options.target.empty()) fail("the target {} is a GPU, and the device is cpu", options.target);
    return device;
  }
  device.cuda->cuda_major = options.cuda_major;
  if (!options.target.empty()) {
    device.cuda->target_sm = parse_target(options.target);
    const int jetson_major = cuda_major_for_jetson(device.cuda->target_sm);
    if (options.cuda_major == 0 && jetson_major != 0 && cuda_identity(*device.cuda).empty()) {
      device.cuda->cuda_major = jetson_major;
      if (jetson_major == 12) log_note("compiling for JetPack 6 and later; --jetpack names another");
    }
  }
  const bool may_use_cpu = automatic && options.target.empty();
  if (may_use_cpu && !cuda_unavailable_reason().empty()) return cpu_for_want_of_a_gpu();
  if (options.target.empty()) require(device, cuda_unavailable_reason(device.cuda->ordinal));

  const std::string missing = cuda_compiler_unavailable_reason(device.cuda->cuda_major);
  if (missing.empty()) return device;
  const std::string remedy = cuda_compiler_remedy(device.cuda->cuda_major);
  if (!may_use_cpu) throw Error(fmt::format("cannot use {}: {}", device.name(), missing), remedy);
  log_warning("there is a GPU, but {}; building for the CPU. To use the GPU, {}", missing, remedy);
  return {};
}

Device device_for_load(const std::string& wanted, const std::string& stored) {
  const Device device = parse_device(wanted == "auto" ? stored : wanted);
  if (!device.cuda) return device;
  const std::string obstacle = cuda_unavailable_reason(device.cuda->ordinal);
  if (wanted != "auto") require(device, obstacle);
  if (obstacle.empty()) return device;
  return cuda_unavailable_reason().empty() ? Device{CudaOptions()} : cpu_for_want_of_a_gpu();
}

std::string obstacle_to_building(const Device& device) {
  if (!device.cuda) return {};
  const std::string no_gpu = device.cuda->target_sm == 0 ? cuda_unavailable_reason(device.cuda->ordinal) : "";
  return no_gpu.empty() ? cuda_compiler_unavailable_reason(device.cuda->cuda_major) : no_gpu;
}

std::unique_ptr<Backend> make_backend(const Device& device, const BackendOptions& options) {
  return device.cuda ? make_cuda_backend(options, *device.cuda) : make_cpu_backend(options);
}

}  // namespace kiln
