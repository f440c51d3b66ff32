#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace kiln::cuda {

/// A context, module, function, stream, event, graph or graph node.
using Handle = void*;
using DevicePointer = uint64_t;

struct KernelNodeParameters {
  Handle function = nullptr;
  std::array<unsigned, 3> grid{}, block{};
  unsigned shared_bytes = 0;
  void** arguments = nullptr;
  void** extra = nullptr;
};

struct GraphEdge {
  uint8_t from_port = 0, to_port = 0, type = 0;
  std::array<uint8_t, 5> reserved{};
};

/// Null where there is no driver, or it is too old to have `name`.
void* driver_symbol(const char* name);
[[noreturn]] void throw_driver_error(const char* call, int status);

template <class... Parameters>
class DriverCall {
 public:
  explicit DriverCall(const char* name) : name_(name), function_(reinterpret_cast<Function>(driver_symbol(name))) {}

  bool exists() const { return function_ != nullptr; }
  /// Returns the driver's status, which is 0 for success.
  int attempt(Parameters... arguments) const { return exists() ? function_(arguments...) : not_supported; }
  /// Throws Error where the call fails.
  void operator()(Parameters... arguments) const {
    if (const int status = attempt(arguments...)) throw_driver_error(name_, status);
  }

 private:
  using Function = int (*)(Parameters...);
  static constexpr int not_supported = 801;

  const char* name_;
  Function function_;
};

/// The part of CUDA's driver API that Kiln uses, declared here so that Kiln builds without the toolkit.
struct Driver {
  DriverCall<unsigned> init{"cuInit"};
  DriverCall<int*> version{"cuDriverGetVersion"};
  DriverCall<int, const char**> error_string{"cuGetErrorString"};
  DriverCall<int*> device_count{"cuDeviceGetCount"};
  DriverCall<int*, int> device_get{"cuDeviceGet"};
  DriverCall<char*, int, int> device_name{"cuDeviceGetName"};
  DriverCall<int*, int, int> device_attribute{"cuDeviceGetAttribute"};
  DriverCall<Handle*, int> primary_context{"cuDevicePrimaryCtxRetain"};
  DriverCall<Handle> push_context{"cuCtxPushCurrent_v2"};
  DriverCall<Handle*> pop_context{"cuCtxPopCurrent_v2"};
  DriverCall<int*> context_device{"cuCtxGetDevice"};
  DriverCall<> synchronize_context{"cuCtxSynchronize"};

  DriverCall<DevicePointer*, size_t> allocate{"cuMemAlloc_v2"};
  DriverCall<DevicePointer> free{"cuMemFree_v2"};
  DriverCall<size_t*, size_t*> memory_info{"cuMemGetInfo_v2"};
  DriverCall<void**, size_t, unsigned> allocate_host{"cuMemHostAlloc"};
  DriverCall<void*> free_host{"cuMemFreeHost"};
  DriverCall<DevicePointer*, void*, unsigned> host_device_pointer{"cuMemHostGetDevicePointer_v2"};
  DriverCall<void*, int, DevicePointer> pointer_attribute{"cuPointerGetAttribute"};
  DriverCall<DevicePointer, const void*, size_t, Handle> copy_to_device{"cuMemcpyHtoDAsync_v2"};
  DriverCall<void*, DevicePointer, size_t, Handle> copy_to_host{"cuMemcpyDtoHAsync_v2"};
  DriverCall<DevicePointer, DevicePointer, size_t, Handle> copy_on_device{"cuMemcpyDtoDAsync_v2"};

  DriverCall<Handle*, unsigned> create_stream{"cuStreamCreate"};
  DriverCall<Handle> destroy_stream{"cuStreamDestroy_v2"};
  DriverCall<Handle> synchronize_stream{"cuStreamSynchronize"};
  DriverCall<Handle*, unsigned> create_event{"cuEventCreate"};
  DriverCall<Handle> destroy_event{"cuEventDestroy_v2"};
  DriverCall<Handle, Handle> record_event{"cuEventRecord"};
  DriverCall<Handle> synchronize_event{"cuEventSynchronize"};
  DriverCall<Handle, Handle, unsigned> wait_for_event{"cuStreamWaitEvent"};
  DriverCall<float*, Handle, Handle> elapsed_time{"cuEventElapsedTime"};

  DriverCall<Handle*, const void*> load_module{"cuModuleLoadData"};
  DriverCall<Handle> unload_module{"cuModuleUnload"};
  DriverCall<Handle*, Handle, const char*> module_function{"cuModuleGetFunction"};
  DriverCall<int*, int, Handle> function_attribute{"cuFuncGetAttribute"};
  DriverCall<Handle, int, int> set_function_attribute{"cuFuncSetAttribute"};

  DriverCall<Handle*, unsigned> create_graph{"cuGraphCreate"};
  DriverCall<Handle> destroy_graph{"cuGraphDestroy"};
  DriverCall<Handle*, Handle, const Handle*, size_t, const KernelNodeParameters*> add_kernel{"cuGraphAddKernelNode"};
  DriverCall<Handle, const Handle*, const Handle*, size_t> add_edges{"cuGraphAddDependencies"};
  DriverCall<Handle, int, const void*> set_node_attribute{"cuGraphKernelNodeSetAttribute"};
  /// From CUDA 12.3 on.
  DriverCall<Handle, const Handle*, const Handle*, const GraphEdge*, size_t> add_typed_edges{
      "cuGraphAddDependencies_v2"};
  DriverCall<Handle*, Handle, Handle*, char*, size_t> instantiate{"cuGraphInstantiate_v2"};
  DriverCall<Handle> destroy_instance{"cuGraphExecDestroy"};
  DriverCall<Handle, Handle, const KernelNodeParameters*> update_kernel{"cuGraphExecKernelNodeSetParams"};
  DriverCall<Handle, Handle> launch_graph{"cuGraphLaunch"};

  DriverCall<Handle, int*> is_capturing{"cuStreamIsCapturing"};
  DriverCall<int*> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};
  /// From CUDA 11.3 on.
  DriverCall<Handle, int*, uint64_t*, Handle*, const Handle**, size_t*> capture_info{"cuStreamGetCaptureInfo_v2"};
  DriverCall<Handle, Handle*, size_t, unsigned> set_capture_dependencies{"cuStreamUpdateCaptureDependencies"};

  /// From CUDA 12.0 on.
  DriverCall<void*, int, uint32_t, DevicePointer, const uint64_t*, const uint64_t*, const uint32_t*, const uint32_t*,
             int, int, int, int>
      encode_tiled{"cuTensorMapEncodeTiled"};
  DriverCall<void*, int, uint32_t, DevicePointer, const uint64_t*, const uint64_t*, const int*, const int*, uint32_t,
             uint32_t, const uint32_t*, int, int, int, int>
      encode_im2col{"cuTensorMapEncodeIm2col"};
};

const Driver& driver();

/// Why the driver does not start, with the remedy. Nothing where it starts, or where there is no driver or no GPU.
std::string driver_fault();
/// Starts the driver. Returns what is missing for GPU `ordinal` to be used, or nothing.
std::string missing_for_device(int ordinal);
/// The newest CUDA that the driver runs, as 12040 for 12.4; 0 without a driver.
int driver_version();

}  // namespace kiln::cuda
