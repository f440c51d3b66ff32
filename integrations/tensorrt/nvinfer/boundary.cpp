#include "tensorrt/nvinfer/boundary.h"

#include <algorithm>
#include <cstdio>
#include <iterator>
#include <mutex>
#include <new>
#include <string_view>
#include <utility>

#include "kiln/log.h"

namespace kiln::nvinfer {
namespace {

using Severity = ILogger::Severity;

thread_local ILogger* current_logger = nullptr;

class PrintingLogger final : public ILogger {
 public:
  void log(Severity severity, const char* message) override {
    if (severity <= Severity::kWARNING) std::fprintf(stderr, "[Kiln] %s\n", message);
  }
};

class HostMemory final : public IHostMemory {
 public:
  explicit HostMemory(std::vector<std::byte> bytes) : bytes_(std::move(bytes)) {}

  void* data() const noexcept override { return const_cast<std::byte*>(bytes_.data()); }
  size_t size() const noexcept override { return bytes_.size(); }

 private:
  std::vector<std::byte> bytes_;
};

void tell(ILogger& logger, Severity severity, const std::string& message) noexcept {
  try {
    logger.log(severity, message.c_str());
  } catch (...) {
    std::fprintf(stderr, "[Kiln] the logger threw an exception for this message: %s\n", message.c_str());
  }
}

void check_rank(int64_t rank) {
  if (rank < 0 || rank > Dims64::MAX_DIMS) {
    throw Error("Dims holds 0 to 8 dimensions, and not " + std::to_string(rank));
  }
}

}  // namespace

Call::Call(ILogger& logger, const char* name) noexcept
    : logger_(&logger), outer_(std::exchange(current_logger, &logger)), name_(name) {}

Call::~Call() { current_logger = outer_; }

void Call::report_failure() const noexcept {
  try {
    tell(*logger_, Severity::kERROR, name_ + (": " + current_failure()));
  } catch (const std::bad_alloc&) {
    std::fprintf(stderr, "[Kiln] %s: out of memory\n", name_);
  }
}

std::string current_failure() {
  try {
    throw;
  } catch (const Error& error) {
    return error.what() + (error.hint().empty() ? "" : "\nhint: " + error.hint());
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "a callback threw an exception";
  }
}

ILogger& fallback_logger() noexcept {
  static auto& printing = *new PrintingLogger;  // outlives contexts that are static
  return current_logger != nullptr ? *current_logger : printing;
}

void route_messages() {
  static std::once_flag once;
  std::call_once(once, set_log_callback, [](LogLevel level, std::string_view message) {
    const Severity severity = level == LogLevel::debug  ? Severity::kVERBOSE
                              : level == LogLevel::note ? Severity::kINFO
                                                        : Severity::kWARNING;
    tell(fallback_logger(), severity, std::string(message));
  });
}

const char* required_name(const char* name) {
  if (name == nullptr) throw Error("the name is null");
  return name;
}

Dims64 dims_of(const Shape& shape) {
  check_rank(std::ssize(shape));
  Dims64 dims{static_cast<int32_t>(shape.size()), {}};
  std::ranges::copy(shape, dims.d);
  return dims;
}

Shape shape_of(const Dims64& dims) {
  check_rank(dims.nbDims);
  return {dims.d, dims.d + dims.nbDims};
}

Shape& bound_of(ShapeRange& range, OptProfileSelector select) {
  return select == OptProfileSelector::kMIN ? range.min : (select == OptProfileSelector::kOPT ? range.opt : range.max);
}

IHostMemory* host_memory(std::vector<std::byte> bytes) { return new HostMemory(std::move(bytes)); }

}  // namespace kiln::nvinfer
