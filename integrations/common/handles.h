#pragma once

#include <fmt/core.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "kiln/c_api.h"

// Kiln's C API with owners and exceptions, for the adapters.
namespace kiln::adapter {

using Shape = std::vector<int64_t>;

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw std::runtime_error(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws, and frees, any error.
void check(kiln_error* error);

/// An input or an output.
struct Port {
  std::string name, type;
  Shape shape;  ///< -1 where the size varies
  Shape min, opt, max;
  size_t bytes = 0;

  explicit Port(const kiln_tensor_info& info);
  /// Whether an input's range holds it.
  bool takes(const Shape& given) const;
};

/// Calls `describe`, such as kiln_engine_input, for each index.
template <class Describe, class Handle>
std::vector<Port> ports_of(Describe describe, Handle* handle, size_t count) {
  std::vector<Port> ports;
  for (size_t index = 0; index < count; ++index) {
    kiln_tensor_info info = KILN_TENSOR_INFO_INIT;
    check(describe(handle, index, &info));
    ports.emplace_back(info);
  }
  return ports;
}

/// The GPU of what lies in host memory, or runs on the CPU.
constexpr int no_gpu = -1;

/// Copies share it.
struct Engine {
  /// Takes it over.
  explicit Engine(kiln_engine* opened);

  std::shared_ptr<kiln_engine> handle;
  std::vector<Port> inputs, outputs;
  int gpu = no_gpu;
};

using ModelHandle = std::unique_ptr<kiln_model, decltype(&kiln_model_free)>;

}  // namespace kiln::adapter
