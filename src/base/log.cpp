#include "base/log.h"

#include <cstdio>
#include <mutex>

#include "base/escape.h"
#include "base/fork.h"

namespace kiln {
namespace {

struct Sink {
  std::recursive_mutex mutex;
  LogCallback callback;
};

Sink& sink() {
  static Sink instance;
  return instance;
}

}  // namespace

void set_log_callback(LogCallback callback) {
  const ForkGuard guard;
  const std::lock_guard lock(sink().mutex);
  sink().callback = std::move(callback);
}

void log_message(LogLevel level, std::string_view message) {
  const ForkGuard guard;
  const std::lock_guard lock(sink().mutex);
  if (sink().callback) {
    sink().callback(level, message);
  } else if (level == LogLevel::warning) {
    fmt::print(stderr, "kiln: warning: {}\n", escaped(message));
  }
}

}  // namespace kiln
