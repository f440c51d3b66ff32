#include "library/boundary.h"

#include <new>

#include "base/thread_pool.h"
#include "kiln/log.h"

namespace kiln::c_api {
namespace {

/// Needs no memory when there is none.
kiln_error out_of_memory{"out of memory"};

}  // namespace

kiln_error* current_error() noexcept {
  try {
    try {
      throw;
    } catch (const Error& error) {
      return new kiln_error{error.what(), error.hint()};
    } catch (const std::bad_alloc&) {
      return &out_of_memory;
    } catch (const std::exception& error) {
      return new kiln_error{error.what()};
    }
  } catch (...) {
    return &out_of_memory;
  }
}

size_t checked_size(const void* given, size_t own_size, std::string_view name) {
  const size_t size = *static_cast<const size_t*>(given);
  if (size >= sizeof(size_t) && size <= own_size && size % alignof(size_t) == 0) return size;
  throw Error(fmt::format("the size in {} is {}, and Kiln {} takes {}", name, size, kiln_version(), own_size),
              "start from the struct's _INIT value, and use a library that is as new as the header");
}

}  // namespace kiln::c_api

const char* kiln_version() { return KILN_VERSION; }

int32_t kiln_default_threads() { return kiln::default_thread_count(); }

void kiln_set_log_callback(void (*callback)(void*, int32_t, const char*), void* user) {
  if (callback == nullptr) return kiln::set_log_callback({});
  kiln::set_log_callback([=](kiln::LogLevel level, std::string_view message) {
    callback(user, static_cast<int32_t>(level), std::string(message).c_str());
  });
}

const char* kiln_error_message(const kiln_error* error) { return error != nullptr ? error->message.c_str() : ""; }

const char* kiln_error_hint(const kiln_error* error) { return error != nullptr ? error->hint.c_str() : ""; }

void kiln_error_free(kiln_error* error) {
  if (error != &kiln::c_api::out_of_memory) delete error;
}
