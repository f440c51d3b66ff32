#include "cuda/runtime/nvrtc.h"

#include <dlfcn.h>
#include <glob.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "cuda/codegen/kernel_files.h"

namespace kiln::cuda {
namespace {

std::vector<std::string> matching_files(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> files;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0) files.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return files;
}

/// Patterns of the folders where toolkits and PyPI's packages put the library.
std::vector<std::string> usual_folders() {
  std::vector<std::string> folders;
  std::error_code ignored;
  std::filesystem::path above = std::filesystem::canonical(own_code_file(), ignored);
  for (int level = 0; level < 3; ++level) {
    above = above.parent_path();
    if (!above.empty()) folders.push_back(above / "nvidia/*/lib");
  }
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* root = std::getenv(variable);
    if (root == nullptr || *root == 0) continue;
    for (const char* below : {"/lib64", "/lib", "/lib/python3*/site-packages/nvidia/*/lib"}) {
      folders.push_back(std::string(root) + below);
    }
  }
  folders.emplace_back("/usr/local/cuda*/lib64");
  return folders;
}

/// Where that major version may be, the most wanted first. A bare name is for the loader to find.
std::vector<std::string> library_files(int major) {
  const std::string name = major == 11 ? "libnvrtc.so.11.2" : fmt::format("libnvrtc.so.{}", major);
  const char* chosen = std::getenv("KILN_NVRTC_DIR");
  std::vector<std::string> files =
      chosen != nullptr ? matching_files(chosen + ("/" + name)) : std::vector<std::string>();
  files.push_back(name);
  for (const std::string& folder : usual_folders()) {
    for (std::string& file : matching_files(folder + "/" + name)) files.push_back(std::move(file));
  }
  return files;
}

void* open_library(const std::filesystem::path& file) {
  // NVRTC opens this one by its bare name, which only finds it outside the loader's path if it is open already.
  for (const std::string& builtins : matching_files(file.parent_path() / "libnvrtc-builtins.so.*")) {
    if (file.has_parent_path()) dlopen(builtins.c_str(), RTLD_NOW);
  }
  return dlopen(file.c_str(), RTLD_NOW);
}

template <class... Arguments>
int call_nvrtc(void* library, const std::string& name, Arguments... arguments) {
  void* const function = dlsym(library, name.c_str());
  if (function == nullptr) throw Error("this NVRTC lacks " + name, "install NVRTC 11.2 or later");
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

std::string result_of(void* library, void* program, const std::string& what) {
  size_t size = 0;
  call_nvrtc(library, "nvrtcGet" + what + "Size", program, &size);
  std::string bytes(size, 0);
  call_nvrtc(library, "nvrtcGet" + what, program, bytes.data());
  return bytes;
}

/// Up to release 13.0, a library's first compilation takes over these signals, with a handler that calls exit() under
/// the other threads' feet. Copies that do so at once put back each other's handlers, for good, and the program's flags
/// are lost. So the first is an empty one, which runs alone.
void compile_nothing(void* library, const std::vector<const char*>& flags) {
  constexpr std::array signals{SIGINT, SIGTERM, SIGXFSZ};
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::array<struct sigaction, signals.size()> actions{};
  for (size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], nullptr, &actions[i]);
  const char* const* const no_headers = nullptr;
  void* program = nullptr;
  if (call_nvrtc(library, "nvrtcCreateProgram", &program, "", "empty.cu", 0, no_headers, no_headers) != 0) return;
  call_nvrtc(library, "nvrtcCompileProgram", program, static_cast<int>(flags.size()), flags.data());
  call_nvrtc(library, "nvrtcDestroyProgram", &program);
  for (size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &actions[i], nullptr);
}

}  // namespace

Nvrtc::Nvrtc(void* library) : copies_(library) {
  int major = 0, minor = 0, count = 0;
  call_nvrtc(library, "nvrtcVersion", &major, &minor);
  version_ = major * 1000 + minor * 10;
  call_nvrtc(library, "nvrtcGetNumSupportedArchs", &count);
  architectures_.resize(count);
  call_nvrtc(library, "nvrtcGetSupportedArchs", architectures_.data());
}

const Nvrtc* Nvrtc::find(int major, int sm) {
  static std::mutex mutex;
  static std::map<int, std::vector<std::string>> files;
  static std::map<std::string, std::unique_ptr<Nvrtc>> opened;
  const std::lock_guard lock(mutex);
  if (!files.contains(major)) files[major] = library_files(major);
  for (const std::string& file : files[major]) {
    const auto [entry, is_new] = opened.try_emplace(file);
    if (void* library = is_new ? open_library(file) : nullptr) entry->second.reset(new Nvrtc(library));
    if (entry->second && (sm == 0 || entry->second->supports(sm))) return entry->second.get();
  }
  return nullptr;
}

bool Nvrtc::supports(int sm) const { return std::count(architectures_.begin(), architectures_.end(), sm) > 0; }

std::string Nvrtc::compile(const std::string& source, const std::vector<std::string>& options, bool ptx) const {
  std::vector<const char*> names, texts, flags;
  for (const KernelFile& file : kernel_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  flags.reserve(options.size());
  for (const std::string& option : options) flags.push_back(option.c_str());

  const std::shared_ptr<void> borrowed = copies_.borrow([&](void* copy) { compile_nothing(copy, flags); });
  void* const library = borrowed.get();
  void* program = nullptr;
  if (call_nvrtc(library, "nvrtcCreateProgram", &program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                 texts.data(), names.data()) != 0) {
    fail("NVRTC could not start a compilation");
  }
  const bool failed =
      call_nvrtc(library, "nvrtcCompileProgram", program, static_cast<int>(flags.size()), flags.data()) != 0;
  std::string log = result_of(library, program, "ProgramLog");
  log.erase(log.find_last_not_of(std::string_view("\0\n ", 3)) + 1);
  std::string binary = failed ? "" : result_of(library, program, ptx ? "PTX" : "CUBIN");
  call_nvrtc(library, "nvrtcDestroyProgram", &program);
  if (failed) fail("NVRTC: {}", log);
  if (!log.empty()) log_debug("NVRTC: {}", log);
  return binary;
}

}  // namespace kiln::cuda
