#include "video/complaints.h"

#include <cstdio>
#include <mutex>
#include <set>
#include <utility>

#include "base/text.h"

namespace kiln::video {
namespace {

struct Listeners {
  std::mutex mutex;
  std::set<void*> all;
};

Listeners& listeners() {
  static auto& instance = *new Listeners;  // outlives pipelines that are static
  return instance;
}

thread_local Complaints* listener_of_thread = nullptr;

Complaints* listener_of_codec(void* object) {
  // Whatever FFmpeg logs about starts with a pointer to its class.
  if (object == nullptr || *static_cast<const void**>(object) != av::avcodec_get_class()) return nullptr;
  void* const opaque = av::opaque(static_cast<av::CodecContext*>(object));
  const std::lock_guard lock(listeners().mutex);
  return listeners().all.contains(opaque) ? static_cast<Complaints*>(opaque) : nullptr;
}

/// Many cameras write notes of their own beside sound pictures, and FFmpeg logs those as errors.
bool is_about_metadata(std::string_view message) {
  return message.find("APP fields") != std::string_view::npos || message.find("SEI") != std::string_view::npos;
}

}  // namespace

Complaints::Complaints() {
  [[maybe_unused]] static const bool is_installed = (av::av_log_set_callback(receive), true);
  const std::lock_guard lock(listeners().mutex);
  listeners().all.insert(this);
}

Complaints::~Complaints() {
  const std::lock_guard lock(listeners().mutex);
  listeners().all.erase(this);
}

Complaints::Scope::Scope(Complaints& complaints) : outer_(std::exchange(listener_of_thread, &complaints)) {}

Complaints::Scope::~Scope() { listener_of_thread = outer_; }

void Complaints::add(const std::string& message) {
  const std::lock_guard lock(listeners().mutex);
  if (first_.empty()) first_ = message;
}

std::string Complaints::first() const {
  const std::lock_guard lock(listeners().mutex);
  return first_;
}

void Complaints::clear() {
  const std::lock_guard lock(listeners().mutex);
  first_.clear();
}

void Complaints::receive(void* object, int level, const char* format, va_list arguments) {
  constexpr int level_bits = 0xff;
  Complaints* const listener = listener_of_thread != nullptr ? listener_of_thread : listener_of_codec(object);
  if (listener == nullptr) return av::av_log_default_callback(object, level, format, arguments);
  if ((level & level_bits) > av::error_level) return;
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  if (!is_about_metadata(text.data())) listener->add(std::string(trimmed(text.data())));
}

}  // namespace kiln::video
