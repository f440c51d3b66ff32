#include "cuda/runtime/caller_context.h"

#include <map>
#include <mutex>
#include <utility>

namespace kiln::cuda {
namespace {

thread_local const Device* adopted_device = nullptr;

/// Asks first, since opening a primary context that nobody uses would take hundreds of megabytes.
bool is_primary_context(Handle context, int ordinal) {
  static const DriverCall<int, unsigned*, int*> primary_state("cuDevicePrimaryCtxGetState");
  unsigned flags = 0;
  int is_active = 1;
  primary_state.attempt(ordinal, &flags, &is_active);
  return is_active != 0 && Device::open(ordinal).context == context;
}

/// `context` must be current.
Owned attached(Handle context) {
  static const DriverCall<Handle*, unsigned> attach("cuCtxAttach");
  static const DriverCall<Handle> detach("cuCtxDetach");
  if (attach.attempt(&context, 0) != 0) return nullptr;
  return {context, [](Handle held) {
            const bool was_current = current_context() == held;
            if (!was_current && driver().push_context.attempt(held) != 0) return;
            detach.attempt(held);  // pops it, if that was its last user
            if (!was_current && current_context() == held) driver().pop_context.attempt(&held);
          }};
}

}  // namespace

Handle current_context() {
  static const DriverCall<Handle*> get_context("cuCtxGetCurrent");
  Handle context = nullptr;
  get_context.attempt(&context);
  return context;
}

std::optional<int> current_gpu() {
  if (!missing_for_device(0).empty()) return std::nullopt;
  int ordinal = 0;
  return current_context() != nullptr && driver().context_device.attempt(&ordinal) == 0 ? ordinal : 0;
}

CallerContext::CallerContext() : outer_(adopted_device) {
  const std::optional<int> ordinal = current_gpu();
  Handle context = current_context();
  if (outer_ != nullptr || !ordinal || context == nullptr || is_primary_context(context, *ordinal)) return;
  static std::mutex mutex;
  static auto& known = *new std::map<std::pair<int, Handle>, Device>;  // outlives engines that are static
  const std::lock_guard lock(mutex);
  const Device device{*ordinal, describe_gpu(*ordinal), context};
  hold_ = attached(context);
  adopted_device = &known.try_emplace({*ordinal, context}, device).first->second;
}

CallerContext::CallerContext(const Device* device) : outer_(std::exchange(adopted_device, device)) {}

CallerContext::~CallerContext() { adopted_device = outer_; }

const Device* CallerContext::adopted(int ordinal) {
  return adopted_device != nullptr && adopted_device->ordinal == ordinal ? adopted_device : nullptr;
}

}  // namespace kiln::cuda
