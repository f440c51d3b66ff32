#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

// The part of ONNX Runtime's C interface that the provider uses, declared here so that Kiln builds without its headers.
// The host gives tables of functions that only ever grow, so a function is known by its place.
namespace kiln::ort {

constexpr uint32_t api_version = 23;

struct Status;
struct Logger;
struct KeyValues;
struct SessionOptions;
struct HardwareDevice;
struct EpDevice;
struct MemoryInfo;
struct MemoryDevice;
struct SyncStream;
struct Graph;
struct Node;
struct Attribute;
struct ValueInfo;
struct TypeInfo;
struct TensorInfo;
struct Value;
struct SupportInfo;
struct KernelContext;

enum class ErrorCode { fail = 1 };
enum class Severity { info = 1, warning = 2 };
enum class HardwareType { cpu, gpu };
enum class DeviceType { cpu, gpu };
enum class MemoryType { device = 0 };
enum class AllocatorType { device = 0 };
enum class AttributeType { integer = 1, integers, real, reals, string, strings, graph, tensor };
constexpr uint32_t nvidia = 0x10DE;

// ---- What the provider implements. A null function is one that it does without.

struct ComputeInfo {
  uint32_t version = api_version;
  Status* (*create_state)(ComputeInfo*, void* context, void** state);
  Status* (*compute)(ComputeInfo*, void* state, KernelContext*);
  void (*release_state)(ComputeInfo*, void* state);
};

struct FusionOptions {
  uint32_t version = api_version;
  bool drops_constants = true;
};

struct Allocator {
  uint32_t version = api_version;
  void* (*allocate)(Allocator*, size_t bytes);
  void (*free)(Allocator*, void* memory);
  const MemoryInfo* (*info)(const Allocator*);
  void* (*reserve)(Allocator*, size_t bytes);
  void* statistics = nullptr;
  void* (*allocate_on_stream)(Allocator*, size_t bytes, SyncStream*);
};

struct DataTransfer {
  uint32_t version = api_version;
  void (*release)(DataTransfer*);
  bool (*can_copy)(const DataTransfer*, const MemoryDevice* from, const MemoryDevice* to);
  Status* (*copy)(DataTransfer*, const Value** from, Value** to, SyncStream** streams, size_t count);
};

/// Some releases read later members without looking at the version.
constexpr size_t spare_members = 64;

struct Ep {
  uint32_t version = api_version;
  const char* (*name)(const Ep*);
  Status* (*get_capability)(Ep*, const Graph*, SupportInfo*);
  Status* (*compile)(Ep*, const Graph** graphs, const Node** fused, size_t count, ComputeInfo** infos, Node** contexts);
  void (*release_compute_infos)(Ep*, ComputeInfo** infos, size_t count);
  void* spare[spare_members] = {};
};

struct EpFactory {
  uint32_t version = api_version;
  const char* (*name)(const EpFactory*);
  const char* (*vendor)(const EpFactory*);
  Status* (*list_devices)(EpFactory*, const HardwareDevice* const* hardware, size_t hardware_count, EpDevice** devices,
                          size_t most, size_t* count);
  Status* (*create_ep)(EpFactory*, const HardwareDevice* const*, const KeyValues* const* metadata, size_t count,
                       const SessionOptions*, const Logger*, Ep**);
  void (*release_ep)(EpFactory*, Ep*);
  uint32_t (*vendor_id)(const EpFactory*);
  const char* (*own_version)(const EpFactory*);
  void* validate_compiled_model = nullptr;
  Status* (*create_allocator)(EpFactory*, const MemoryInfo*, const KeyValues* options, Allocator**);
  void (*release_allocator)(EpFactory*, Allocator*);
  Status* (*create_data_transfer)(EpFactory*, DataTransfer**);
  bool (*is_stream_aware)(const EpFactory*);
  void* spare[spare_members] = {};
};

// ---- What the provider calls.

using Function = void (*)();

struct ApiBase {
  const Function* (*get_api)(uint32_t version);
  const char* (*release)();
};

/// OrtApi and OrtEpApi, once the library is registered.
inline const Function *api = nullptr, *ep_api = nullptr;

template <int Place, class Signature, const Function*& Table = api>
struct Call;
template <int Place, class Result, class... Parameters, const Function*& Table>
struct Call<Place, Result(Parameters...), Table> {
  Result operator()(Parameters... arguments) const {
    return reinterpret_cast<Result (*)(Parameters...)>(Table[Place])(arguments...);
  }
};

/// Throws, and frees, any status.
void check(Status* status);

/// A function that can fail, and gives its result through its last parameter.
template <int Place, class Signature, const Function*& Table = api>
struct Get;
template <int Place, class Result, class... Parameters, const Function*& Table>
struct Get<Place, Result(Parameters...), Table> {
  Result operator()(Parameters... arguments) const {
    Result result{};
    check(Call<Place, Status*(Parameters..., Result*), Table>()(arguments..., &result));
    return result;
  }
};

/// A function that counts, and the next, which fills a list.
template <int Place, class Owner, class Item>
struct List {
  std::vector<Item> operator()(const Owner* owner) const {
    std::vector<Item> items(Get<Place, size_t(const Owner*)>()(owner));
    if (!items.empty())
      check(Call<Place + 1, Status*(const Owner*, Item*, size_t)>()(owner, items.data(), items.size()));
    return items;
  }
};

template <int Place, class T>
using Owned = std::unique_ptr<T, Call<Place, void(T*)>>;
using OwnedStatus = Owned<93, Status>;
using OwnedMemoryInfo = Owned<94, MemoryInfo>;
using OwnedValue = Owned<96, Value>;
using OwnedTensorInfo = Owned<99, TensorInfo>;
using OwnedKeyValues = Owned<300, KeyValues>;

constexpr Call<0, Status*(ErrorCode, const char*)> create_status;
constexpr Call<2, const char*(const Status*)> status_message;
constexpr Call<247, Status*(const Logger*, Severity, const char*, const char* file, int line, const char* function)>
    log_message;
constexpr Call<317, const Function*()> get_ep_api;

constexpr Call<295, void(KeyValues**)> create_key_values;
constexpr Call<296, void(KeyValues*, const char*, const char*)> add_key_value;
constexpr Call<297, const char*(const KeyValues*, const char*)> find_key_value;
constexpr Call<298, void(const KeyValues*, const char* const** keys, const char* const** values, size_t*)>
    list_key_values;
constexpr Get<379, KeyValues*(const SessionOptions*)> session_entries;

constexpr Call<307, HardwareType(const HardwareDevice*)> hardware_type;
constexpr Call<308, uint32_t(const HardwareDevice*)> hardware_vendor;
constexpr Get<320, MemoryInfo*(const char* name, DeviceType, uint32_t vendor, int32_t id, MemoryType, size_t alignment,
                               AllocatorType)>
    create_memory_info;
constexpr Get<72, int(const MemoryInfo*)> memory_id;

constexpr Get<51, void*(Value*)> mutable_data;
constexpr Get<378, const void*(const Value*)> tensor_data;
constexpr Get<318, size_t(const Value*)> tensor_bytes;
constexpr Get<65, TensorInfo*(const Value*)> tensor_info;
constexpr Get<55, const TensorInfo*(const TypeInfo*)> as_tensor;  ///< null for another kind of value
constexpr Get<60, int32_t(const TensorInfo*)> element_type;
constexpr List<61, TensorInfo, int64_t> dimensions;
constexpr Call<63, Status*(const TensorInfo*, const char**, size_t)> dimension_symbols;
/// From 1.24 on. Before, an unknown rank looks like a scalar's.
constexpr Call<390, bool(const TensorInfo*)> has_shape;
inline bool offers_has_shape = false;

constexpr Get<90, const Value*(const KernelContext*, size_t)> kernel_input;
constexpr Get<91, Value*(KernelContext*, size_t, const int64_t* shape, size_t rank)> kernel_output;
constexpr Get<193, void*(const KernelContext*)> kernel_stream;
constexpr Call<384, void*(SyncStream*)> stream_handle;

constexpr Get<289, const char*(const ValueInfo*)> value_name;
constexpr Call<290, Status*(const ValueInfo*, const TypeInfo**)> value_type;
constexpr Get<326, const Value*(const ValueInfo*)> initializer_value;
constexpr Get<331, bool(const ValueInfo*)> is_constant;

constexpr Get<335, int64_t(const Graph*)> ir_version;
constexpr Get<336, size_t(const Graph*)> opset_count;
constexpr Call<337, Status*(const Graph*, const char** domains, int64_t* versions, size_t)> opsets;
constexpr List<338, Graph, const ValueInfo*> graph_inputs;
constexpr List<340, Graph, const ValueInfo*> graph_outputs;
constexpr List<342, Graph, const ValueInfo*> graph_initializers;
constexpr List<344, Graph, const Node*> graph_nodes;
constexpr Get<346, const Node*(const Graph*)> parent_node;

constexpr Get<349, const char*(const Node*)> node_name;
constexpr Get<350, const char*(const Node*)> node_operator;
constexpr Get<351, const char*(const Node*)> node_domain;
constexpr List<353, Node, const ValueInfo*> node_inputs;  ///< null where one is absent
constexpr List<355, Node, const ValueInfo*> node_outputs;
constexpr List<357, Node, const ValueInfo*> node_captures;
constexpr List<359, Node, const Attribute*> node_attributes;
constexpr Get<365, size_t(const Node*)> subgraph_count;
constexpr Call<366, Status*(const Node*, const Graph**, size_t, const char** attribute_names)> subgraphs;
constexpr Get<368, const char*(const Node*)> node_provider;
inline bool has_provider(const Node* node) { return node_provider(node) != nullptr && *node_provider(node) != '\0'; }

constexpr Call<272, Status*(const Attribute*, AttributeType, void*, size_t room, size_t* bytes)> read_attribute;
constexpr Get<362, Value*(const Attribute*)> attribute_tensor;
constexpr Get<363, AttributeType(const Attribute*)> attribute_type;
constexpr Get<364, const char*(const Attribute*)> attribute_name;

constexpr Get<0, EpDevice*(EpFactory*, const HardwareDevice*, const KeyValues* metadata, const KeyValues* options),
              ep_api>
    create_ep_device;
constexpr Call<2, Status*(SupportInfo*, const Node* const*, size_t, const FusionOptions*), ep_api> fuse_nodes;
constexpr Call<5, Status*(EpDevice*, const MemoryInfo*), ep_api> add_device_memory;
constexpr Call<7, const MemoryDevice*(const Value*), ep_api> value_device;
constexpr Call<9, DeviceType(const MemoryDevice*), ep_api> device_type;
constexpr Call<11, uint32_t(const MemoryDevice*), ep_api> device_vendor;
constexpr Call<12, uint32_t(const MemoryDevice*), ep_api> device_id;

/// For the functions that the host calls, which no exception may leave.
template <class Work>
Status* guarded(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return create_status(ErrorCode::fail, error.what());
  }
}

}  // namespace kiln::ort
