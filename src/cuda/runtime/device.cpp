#include "cuda/runtime/device.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>

#include "base/error.h"
#include "cuda/runtime/caller_context.h"

namespace kiln::cuda {

Gpu describe_gpu(int device) {
  const auto attribute = [&](int code) {
    int value = 0;
    driver().device_attribute(&value, code, device);
    return value;
  };
  constexpr int multiprocessors = 16, major = 75, minor = 76, shared_per_multiprocessor = 81, shared_per_block = 97;
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size() - 1, device);
  return {name.data(), attribute(major) * 10 + attribute(minor), attribute(multiprocessors),
          attribute(shared_per_block), attribute(shared_per_multiprocessor)};
}

namespace {

/// Never throws: the driver may be gone already when the process ends.
template <class Release>
Owned own_with(const Device& device, Handle handle, Release release) {
  return {handle, [&device, release](Handle given) {
            if (driver().push_context.attempt(device.context) != 0) return;
            release(given);
            Handle popped = nullptr;
            driver().pop_context.attempt(&popped);
          }};
}

int64_t available_host_memory() {
  std::ifstream file("/proc/meminfo");
  int64_t kibibytes = 0;
  for (std::string word; file >> word;) {
    if (word == "MemAvailable:") file >> kibibytes;
  }
  return kibibytes * 1024;
}

double megabytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

const Device& Device::open(int ordinal) {
  if (const Device* adopted = CallerContext::adopted(ordinal)) return *adopted;
  static std::mutex mutex;
  static auto& opened = *new std::map<int, Device>;  // outlives engines that are static
  const std::lock_guard lock(mutex);
  if (const auto found = opened.find(ordinal); found != opened.end()) return found->second;
  if (const std::string missing = missing_for_device(ordinal); !missing.empty()) {
    throw Error(missing, "use --device cpu, or --target sm_NN to build for a GPU elsewhere");
  }
  int device = 0;
  driver().device_get(&device, ordinal);
  Handle context = nullptr;
  driver().primary_context(&context, device);
  return opened[ordinal] = {ordinal, describe_gpu(device), context};
}

DeviceScope::~DeviceScope() {
  Handle popped = nullptr;
  driver().pop_context.attempt(&popped);
}

Owned own(const Device& device, Handle handle, const DriverCall<Handle>& destroy) {
  return own_with(device, handle, [&destroy](Handle given) { destroy.attempt(given); });
}

OutOfMemory::OutOfMemory(int64_t needed_bytes, int64_t free_bytes, std::string hint)
    : Error(fmt::format("the GPU has too little memory: {:.0f} MB are needed and {:.0f} MB are free",
                        megabytes(needed_bytes), megabytes(free_bytes)),
            hint.empty() ? "use a smaller shape, or end other programs on the GPU" : std::move(hint)),
      needed(needed_bytes),
      free(free_bytes) {}

int64_t free_memory() {
  size_t free = 0, total = 0;
  driver().memory_info(&free, &total);
  // An integrated GPU shares the host's memory, and its driver counts the page cache as used.
  constexpr int integrated = 18;
  int device = 0, is_integrated = 0;
  driver().context_device(&device);
  driver().device_attribute(&is_integrated, integrated, device);
  return std::max(static_cast<int64_t>(free), is_integrated != 0 ? available_host_memory() : 0);
}

DeviceMemory::DeviceMemory(const Device& device, int64_t bytes) : bytes_(bytes) {
  constexpr int out_of_memory = 2;
  const int status = driver().allocate.attempt(&address_, std::max<int64_t>(bytes, 1));
  if (status == out_of_memory) throw OutOfMemory(bytes, free_memory());
  if (status != 0) throw_driver_error("cuMemAlloc", status);
  owner_ = own_with(device, nullptr, [address = address_](Handle) { driver().free.attempt(address); });
}

PinnedMemory::PinnedMemory(const Device& device, int64_t bytes) {
  constexpr unsigned mapped = 2;
  void* host = nullptr;
  driver().allocate_host(&host, std::max<int64_t>(bytes, 1), mapped);
  owner_ = own(device, host, driver().free_host);
  std::memset(host, 0, bytes);
  driver().host_device_pointer(&address_, host, 0);
}

Stream::Stream(const Device& device) : device_(&device) {
  constexpr unsigned non_blocking = 1;
  Handle stream = nullptr;
  driver().create_stream(&stream, non_blocking);
  owner_ = own(device, stream, driver().destroy_stream);
}

void Stream::upload(DevicePointer to, std::string_view bytes) const {
  if (!bytes.empty()) driver().copy_to_device(to, bytes.data(), bytes.size(), handle());
}

void Stream::download(void* to, DevicePointer from, size_t bytes) const {
  if (bytes > 0) driver().copy_to_host(to, from, bytes, handle());
}

std::vector<double> Stream::time(int runs, const std::function<void()>& queue) const {
  std::vector<Owned> events;
  for (int i = 0; i <= runs; ++i) {
    Handle event = nullptr;
    driver().create_event(&event, 0);
    events.push_back(own(*device_, event, driver().destroy_event));
  }
  for (const Owned& event : events) {
    queue();
    driver().record_event(event.get(), handle());
  }
  synchronize();
  std::vector<double> times;
  for (int i = 0; i < runs; ++i) {
    float milliseconds = 0;
    driver().elapsed_time(&milliseconds, events[i].get(), events[i + 1].get());
    times.push_back(milliseconds);
  }
  return times;
}

Kernel::Kernel(const Device& device, std::string_view binary) {
  Handle module = nullptr;
  driver().load_module(&module, std::string(binary).c_str());  // the copy is aligned
  module_ = own(device, module, driver().unload_module);
  driver().module_function(&function_, module, "kernel");

  constexpr int static_shared = 1, most_dynamic_shared = 8;
  int fixed = 0;
  driver().function_attribute(&fixed, static_shared, function_);
  if (device.gpu.has(Feature::opt_in_shared_memory)) {
    driver().set_function_attribute(function_, most_dynamic_shared, device.gpu.shared_per_block - fixed);
  }
}

}  // namespace kiln::cuda
