// The library's entry points, and the devices that it offers.
#include <algorithm>
#include <span>

#include "onnxruntime/gpu_memory.h"
#include "onnxruntime/provider.h"

namespace kiln::ort {
namespace {

/// The key by which ONNX Runtime's Python package matches the option `device_id`.
constexpr const char* gpu_key = "cuda_device_id";

class Factory : public EpFactory {
 public:
  Factory() : EpFactory{} {
    name = [](const EpFactory*) { return provider_name; };
    vendor = [](const EpFactory*) { return "Kiln"; };
    vendor_id = [](const EpFactory*) { return uint32_t{0}; };
    own_version = [](const EpFactory*) { return kiln_version(); };
    is_stream_aware = [](const EpFactory*) { return false; };
    list_devices = [](EpFactory* self, const HardwareDevice* const* hardware, size_t hardware_count, EpDevice** devices,
                      size_t most, size_t* count) {
      return guarded([&] { static_cast<Factory*>(self)->offer({hardware, hardware_count}, {devices, most}, *count); });
    };
    create_ep = [](EpFactory*, const HardwareDevice* const*, const KeyValues* const* metadata, size_t count,
                   const SessionOptions* options, const Logger* logger, Ep** made) {
      return guarded([&] {
        if (count != 1) adapter::fail("a session takes one of Kiln's devices, and was given {}", count);
        const char* gpu = find_key_value(metadata[0], gpu_key);
        *made = new Provider(options, logger, gpu != nullptr ? std::stoi(gpu) : adapter::no_gpu);
      });
    };
    release_ep = [](EpFactory*, Ep* ep) { delete static_cast<Provider*>(ep); };
    create_allocator = [](EpFactory*, const MemoryInfo* memory, const KeyValues*, Allocator** made) {
      return guarded([&] { *made = new GpuAllocator(memory); });
    };
    release_allocator = [](EpFactory*, Allocator* allocator) { delete static_cast<GpuAllocator*>(allocator); };
    create_data_transfer = [](EpFactory* self, DataTransfer** made) -> Status* {
      *made = static_cast<Factory*>(self)->memories_.empty() ? nullptr : gpu_transfer();
      return nullptr;
    };
  }

 private:
  /// One for each GPU, with tensors in its memory, and last one with tensors in host memory. The driver counts the
  /// GPUs, since ONNX Runtime finds none in many containers, and ignores CUDA_VISIBLE_DEVICES.
  void offer(std::span<const HardwareDevice* const> hardware, std::span<EpDevice*> devices, size_t& count) {
    count = 0;
    const auto cpu = std::ranges::find(hardware, HardwareType::cpu, hardware_type);
    if (cpu == hardware.end()) return;
    const auto card = std::ranges::find_if(hardware, [](const HardwareDevice* each) {
      return hardware_type(each) == HardwareType::gpu && hardware_vendor(each) == nvidia;
    });
    for (int gpu = 0; gpu < kiln_gpu_count() && count < devices.size(); ++gpu) {
      KeyValues* made = nullptr;
      create_key_values(&made);
      const OwnedKeyValues metadata(made);
      add_key_value(made, gpu_key, std::to_string(gpu).c_str());
      EpDevice* device = devices[count++] =
          create_ep_device(this, card != hardware.end() ? *card : *cpu, made, nullptr);
      memories_.emplace_back(
          create_memory_info("Cuda", DeviceType::gpu, nvidia, gpu, MemoryType::device, 0, AllocatorType::device));
      check(add_device_memory(device, memories_.back().get()));
    }
    if (count < devices.size()) devices[count++] = create_ep_device(this, *cpu, nullptr, nullptr);
  }

  std::vector<OwnedMemoryInfo> memories_;
};

}  // namespace

extern "C" {

KILN_API Status* CreateEpFactories(const char* /*name*/, const ApiBase* base, const Logger*, EpFactory** factories,
                                   size_t most, size_t* count) {
  api = base->get_api(api_version);
  ep_api = get_ep_api();
  offers_has_shape = !std::string_view(base->release()).starts_with("1.23.");
  return guarded([&] {
    *count = 0;
    if (most > 0) factories[(*count)++] = new Factory;
  });
}

KILN_API Status* ReleaseEpFactory(EpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}

}  // extern "C"
}  // namespace kiln::ort
