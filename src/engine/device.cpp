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
  if (!options.target.empty()) device.cuda->target_sm = parse_target(options.target);
  const bool may_use_cpu = automatic && options.target.empty();
  if (may_use_cpu && !cuda_unavailable_reason().empty()) return {};
  if (options.target.empty()) require(device, cuda_unavailable_reason(device.cuda->ordinal));

  const std::string missing = cuda_compiler_unavailable_reason(options.cuda_major);
  if (missing.empty()) return device;
  const std::string remedy = cuda_compiler_remedy(options.cuda_major);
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
  return cuda_unavailable_reason().empty() ? Device{CudaOptions()} : Device();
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
