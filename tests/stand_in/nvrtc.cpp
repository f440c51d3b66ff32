// Stands in for NVRTC, and compiles every kernel to nothing. The name of the folder that it is loaded from can end in
// its version and its newest architecture, as in "12.4-90".

#include <dlfcn.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iterator>
#include <sstream>

namespace {

struct Release {
  int major = 13, minor = 0, newest = 120;

  Release() {
    Dl_info library{};
    static const char inside = 0;
    dladdr(&inside, &library);
    std::istringstream name(std::filesystem::path(library.dli_fname).parent_path().filename());
    char separator = 0;
    if (std::isdigit(name.peek()) != 0) name >> major >> separator >> minor >> separator >> newest;
  }
};

constexpr int architectures[] = {72, 75, 80, 86, 87, 89, 90, 100, 120};

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = Release().major;
  *minor = Release().minor;
  return 0;
}

int nvrtcGetNumSupportedArchs(int* count) {
  *count = 0;
  for (const int sm : architectures) *count += sm <= Release().newest ? 1 : 0;
  return 0;
}

int nvrtcGetSupportedArchs(int* list) {
  for (const int sm : architectures) {
    if (sm <= Release().newest) *list++ = sm;
  }
  return 0;
}

int nvrtcCompileProgram(void* /*program*/, int /*count*/, const char* const* options) {
  // As real copies leave it when their first compilations overlap.
  [[maybe_unused]] static const auto replaced = std::signal(SIGTERM, [](int) { std::_Exit(4); });
  std::fprintf(stderr, "nvrtc: %d.%d %s\n", Release().major, Release().minor, options[0]);
  return 0;
}

// clang-format off
int nvrtcCreateProgram() { return 0; }
int nvrtcDestroyProgram() { return 0; }
int nvrtcGetProgramLogSize() { return 0; }
int nvrtcGetProgramLog() { return 0; }
int nvrtcGetCUBINSize() { return 0; }
int nvrtcGetCUBIN() { return 0; }
int nvrtcGetPTXSize() { return 0; }
int nvrtcGetPTX() { return 0; }
// clang-format on

}  // extern "C"
