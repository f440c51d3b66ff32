#include "cuda/runtime/driver.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/error.h"

namespace kiln::cuda {
namespace {

std::string describe(int status) {
  const char* text = nullptr;
  driver().error_string.attempt(status, &text);
  return fmt::format("{} (error {})", text != nullptr ? text : "unknown fault", status);
}

enum Status {
  not_initialized = 3,
  stub_library = 34,
  devices_unavailable = 46,
  no_device = 100,
  no_binary = 209,
  unsupported_ptx = 222,
  operating_system = 304,
  driver_mismatch = 803,
  no_compatibility = 804,
};

bool is_denied_the_device() {
  constexpr const char* control = "/dev/nvidiactl";
  return access(control, F_OK) == 0 && access(control, R_OK | W_OK) != 0;
}

std::string remedy_for(int status) {
  switch (status) {
    case not_initialized:
      return "CUDA cannot be used in a process that was forked after it had started: spawn the process instead";
    case devices_unavailable:
      return "another process has the GPU in exclusive mode";
    case no_device:
    case operating_system:
      return "check that this user may open /dev/nvidia*, as members of the group video usually may";
    case no_binary:
    case unsupported_ptx:
      return "the driver is older than the NVRTC that compiled the kernel: update the driver, or install the NVRTC of "
             "its CUDA version";
    case driver_mismatch:
      return "libcuda and the kernel module are of different versions: reboot after a driver update, or install it "
             "again";
    case no_compatibility:
      return "take CUDA's compat folder off the loader's path, or reboot after a driver update";
    default:
      return "";
  }
}

}  // namespace

void* driver_symbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library != nullptr ? dlsym(library, name) : nullptr;
}

void throw_driver_error(const char* call, int status) {
  throw Error(fmt::format("the CUDA driver's {} failed: {}", call, describe(status)), remedy_for(status));
}

const Driver& driver() {
  static const Driver calls;
  return calls;
}

std::string driver_fault() {
  const int status = driver().init.exists() ? driver().init.attempt(0) : 0;
  if (status == 0 || status == stub_library || (status == no_device && !is_denied_the_device())) return "";
  const std::string remedy = remedy_for(status);
  return fmt::format("the NVIDIA driver does not start: {}; {}", describe(status),
                     remedy.empty() ? "see whether nvidia-smi works" : remedy);
}

std::string missing_for_device(int ordinal) {
  if (!driver().init.exists()) return "the NVIDIA driver (libcuda.so.1) is not installed";
  if (driver().init.attempt(0) != 0) {
    const std::string fault = driver_fault();
    return fault.empty() ? "the NVIDIA driver finds no GPU" : fault;
  }
  int count = 0;
  driver().device_count.attempt(&count);
  if (ordinal < 0 || ordinal >= count) return fmt::format("there is no GPU {}: this machine has {}", ordinal, count);
  return "";
}

int driver_version() {
  int version = 0;
  driver().version.attempt(&version);
  return version;
}

}  // namespace kiln::cuda
