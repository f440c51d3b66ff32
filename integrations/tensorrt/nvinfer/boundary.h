#pragma once

#include <cstddef>
#include <string>
#include <type_traits>
#include <vector>

#include "NvInfer.h"
#include "kiln/error.h"
#include "kiln/tensorrt.h"

// What every call does at its edge.
namespace kiln::nvinfer {

using namespace nvinfer1;

/// While it lives, Kiln's messages on this thread go to the logger.
class Call {
 public:
  Call(ILogger& logger, const char* name) noexcept;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// Logs the exception that is being handled, with the call's name.
  void report_failure() const noexcept;

 private:
  ILogger *logger_, *outer_;
  const char* name_;
};

/// Gives `failure` for any exception, also one that the program's own callbacks throw.
template <class Result, class Work>
Result guarded(ILogger& logger, const char* name, Result failure, const Work& work) noexcept {
  const Call call(logger, name);
  try {
    return work();
  } catch (...) {
    call.report_failure();
    return failure;
  }
}

template <class Work>
bool succeeds(ILogger& logger, const char* name, const Work& work) noexcept {
  return guarded(logger, name, false, [&] {
    work();
    return true;
  });
}

/// For work that gives a pointer.
template <class Work>
std::invoke_result_t<Work> or_null(ILogger& logger, const char* name, const Work& work) noexcept {
  return guarded<std::invoke_result_t<Work>>(logger, name, nullptr, work);
}

/// Sends Kiln's messages to the logger of the call that they arise in.
void route_messages();
/// For calls that have no logger of their own: that of the thread's call, or else one that prints.
ILogger& fallback_logger() noexcept;
/// The exception that is being handled, with its hint.
std::string current_failure();

/// Throws Error for null.
const char* required_name(const char* name);

constexpr Dims64 no_dims{-1, {}};
/// Both throw Error for more dimensions than Dims has.
Dims64 dims_of(const Shape& shape);
Shape shape_of(const Dims64& dims);
Shape& bound_of(ShapeRange& range, OptProfileSelector select);

/// Null for an index out of range.
template <class Pointer>
Pointer item_at(const std::vector<Pointer>& items, int32_t index) noexcept {
  return index >= 0 && static_cast<size_t>(index) < items.size() ? items[index] : nullptr;
}

IHostMemory* host_memory(std::vector<std::byte> bytes);

}  // namespace kiln::nvinfer
