#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"
#include "kiln/c_api.h"
#include "kiln/engine.h"

struct kiln_error {
  std::string message, hint;
};

struct kiln_engine {
  kiln::Engine engine;
  std::string device;
};

// What every function of the C API does at its edge.
namespace kiln::c_api {

/// The exception that is being handled.
kiln_error* current_error() noexcept;

template <class Work>
kiln_error* guarded(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("{} is NULL", name);
  return pointer;
}

/// The size that a caller's struct gives. Throws Error where that was not set, or is from a later release.
size_t checked_size(const void* given, size_t own_size, std::string_view name);

/// `defaults`, overwritten by as much as the caller's struct has.
template <class Struct>
Struct read_sized(const void* given, Struct defaults, std::string_view name) {
  if (given != nullptr) std::memcpy(&defaults, given, checked_size(given, sizeof(Struct), name));
  return defaults;
}

/// Writes as much of `value` as the caller's struct has room for.
template <class Struct>
void write_sized(Struct* given, Struct value, std::string_view name) {
  value.size = checked_size(required(given, name), sizeof(Struct), name);
  std::memcpy(given, &value, value.size);
}

struct OpenOptions {
  BuildOptions build;
  LoadOptions load;
};
/// `given` may be null.
OpenOptions open_options(const kiln_engine_options* given);

/// Points into `port`.
kiln_tensor_info info_of(const TensorInfo& port);

}  // namespace kiln::c_api
