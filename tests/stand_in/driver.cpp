// Stands in for NVIDIA's driver, so that the host's side of the CUDA backend is tested without a GPU. Device memory is
// host memory, and no kernel runs. It writes the calls that matter to standard error.
//
//   STAND_IN_STATUS      what cuInit returns
//   STAND_IN_GPUS        how many there are
//   STAND_IN_NAME        the name of each
//   STAND_IN_SM          the architecture, and STAND_IN_SMS the number of multiprocessors
//   STAND_IN_FREE_MB     the free memory, and STAND_IN_INTEGRATED whether that is the host's
//   STAND_IN_OVERFLOWS   how many launches set the first layer's overflow flag
//
// Stream 0xCA is under capture.

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

using Handle = void*;

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : otherwise;
}

bool is_captured(Handle stream) { return reinterpret_cast<uintptr_t>(stream) == 0xCA; }

template <class T>
int give(T* result, T value) {
  *result = value;
  return 0;
}

int copy(void* to, const void* from, size_t bytes) {
  std::memmove(to, from, bytes);
  return 0;
}

char something, captured_graph;
char* last_pinned = nullptr;

}  // namespace

#define SUCCEEDS(name) \
  int name() { return 0; }
#define MAKES_HANDLE(name) \
  int name(Handle* made) { return give<Handle>(made, &something); }

extern "C" {

// clang-format off
SUCCEEDS(cuCtxPushCurrent_v2) SUCCEEDS(cuCtxPopCurrent_v2) SUCCEEDS(cuStreamDestroy_v2) SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuEventDestroy_v2) SUCCEEDS(cuEventRecord) SUCCEEDS(cuEventSynchronize) SUCCEEDS(cuStreamWaitEvent)
SUCCEEDS(cuModuleUnload) SUCCEEDS(cuFuncSetAttribute) SUCCEEDS(cuGraphDestroy) SUCCEEDS(cuGraphAddDependencies)
SUCCEEDS(cuGraphExecDestroy) SUCCEEDS(cuGraphExecKernelNodeSetParams) SUCCEEDS(cuTensorMapEncodeTiled)
SUCCEEDS(cuTensorMapEncodeIm2col) SUCCEEDS(cuThreadExchangeStreamCaptureMode) SUCCEEDS(cuFuncGetAttribute)
SUCCEEDS(cuDeviceGet) SUCCEEDS(cuCtxGetDevice) SUCCEEDS(cuPointerGetAttribute)
MAKES_HANDLE(cuDevicePrimaryCtxRetain) MAKES_HANDLE(cuStreamCreate) MAKES_HANDLE(cuEventCreate)
MAKES_HANDLE(cuModuleLoadData) MAKES_HANDLE(cuModuleGetFunction) MAKES_HANDLE(cuGraphCreate)
MAKES_HANDLE(cuGraphInstantiate_v2)

int cuInit() { return setting("STAND_IN_STATUS", 0); }
int cuDriverGetVersion(int* version) { return give(version, 13000); }
int cuGetErrorString(int /*status*/, const char** text) { return give(text, "a fault of the stand-in"); }
int cuDeviceGetCount(int* count) { return give(count, setting("STAND_IN_GPUS", 1)); }
int cuDeviceGetName(char* name, int room) {
  const char* given = std::getenv("STAND_IN_NAME");
  std::snprintf(name, room, "%s", given != nullptr ? given : "Stand-in");
  return 0;
}
int cuEventElapsedTime(float* milliseconds) { return give(milliseconds, 1.F); }
int cuMemAlloc_v2(void** memory, size_t bytes) { return give(memory, std::calloc(bytes, 1)); }
int cuMemFree_v2(void* memory) { std::free(memory); return 0; }
int cuMemFreeHost(void* memory) { std::free(memory); return 0; }
int cuMemHostGetDevicePointer_v2(void** address, void* memory) { return give(address, memory); }
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes) { return copy(to, from, bytes); }
int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes) { return copy(to, from, bytes); }
int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes) { return copy(to, from, bytes); }
int cuStreamIsCapturing(Handle stream, int* status) { return give(status, is_captured(stream) ? 1 : 0); }
// clang-format on

int cuMemHostAlloc(char** memory, size_t bytes) {
  return give(memory, last_pinned = static_cast<char*>(std::calloc(bytes, 1)));
}

int cuDeviceGetAttribute(int* value, int attribute) {
  constexpr int multiprocessors = 16, integrated = 18, major = 75, minor = 76, shared_bytes = 227 * 1024;
  const int sm = setting("STAND_IN_SM", 90);
  if (attribute == multiprocessors) return give(value, setting("STAND_IN_SMS", 132));
  if (attribute == integrated) return give(value, setting("STAND_IN_INTEGRATED", 0));
  return give(value, attribute == major ? sm / 10 : attribute == minor ? sm % 10 : shared_bytes);
}

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  *total = size_t{1} << 36;
  return give(free, static_cast<size_t>(setting("STAND_IN_FREE_MB", 1 << 16)) << 20);
}

int cuCtxSynchronize() {
  std::fputs("driver: device synchronized\n", stderr);
  return 0;
}

struct KernelNode {
  Handle function;
  std::array<unsigned, 3> grid;
};

int cuGraphAddKernelNode(Handle* node, Handle graph, Handle /*earlier*/, size_t waits, const KernelNode* kernel) {
  std::fprintf(stderr, "driver: %s kernel of %u blocks after %zu\n", graph == &captured_graph ? "captured" : "own",
               kernel->grid[0] * kernel->grid[1] * kernel->grid[2], waits);
  return give<Handle>(node, &something);
}

int cuGraphLaunch(Handle /*graph*/, Handle stream) {
  constexpr int not_permitted_under_capture = 900, first_overflow_flag = 4;
  static int overflows = setting("STAND_IN_OVERFLOWS", 0);
  if (overflows > 0 && overflows-- > 0) last_pinned[first_overflow_flag] = 1;
  std::fputs("driver: graph launched\n", stderr);
  return is_captured(stream) ? not_permitted_under_capture : 0;
}

int cuStreamGetCaptureInfo_v2(Handle /*stream*/, int* status, void* /*id*/, Handle* graph, Handle** last,
                              size_t* count) {
  static Handle callers_node = &something;
  return give(status, 1) + give<Handle>(graph, &captured_graph) + give(last, &callers_node) + give<size_t>(count, 1);
}

int cuStreamUpdateCaptureDependencies(Handle /*stream*/, Handle* /*last*/, size_t count) {
  std::fprintf(stderr, "driver: capture goes on after %zu\n", count);
  return 0;
}

}  // extern "C"
