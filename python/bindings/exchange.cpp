// DLPack's table of C functions, by which a library hands over a tensor in a fraction of __dlpack__'s time.

#include <nanobind/ndarray.h>

#include "bindings.h"

namespace kiln::python {
namespace {

constexpr uint32_t dlpack_major_version = 1;
constexpr const char* tensor_capsule_name = "dltensor_versioned";

struct ManagedTensor {
  uint32_t major_version, minor_version;
  void* manager;
  void (*release)(ManagedTensor*);
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

struct ExchangeTable {
  uint32_t major_version, minor_version;
  void* older_table;
  void* allocate;
  int (*export_tensor)(PyObject* value, ManagedTensor** result);
  void* import_tensor;
  void* view_tensor;
  int (*current_stream)(int32_t device_type, int32_t device_id, void** result);
};

/// A consumer renames the capsule when it takes the tensor over.
void release_if_unused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, tensor_capsule_name) == 0) return;
  const nb::error_scope pending_error;
  auto* managed = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, tensor_capsule_name));
  if (managed->release != nullptr) managed->release(managed);
}

/// None leaves the value to __dlpack__, which orders two streams, and words its library's refusals.
nb::object declined() {
  PyErr_Clear();
  return nb::none();
}

/// A capsule of `value`, if it is on a GPU and its library is working on `stream`, so that nothing need wait.
nb::object capsule_on_stream(nb::handle value, nb::handle table_capsule, uintptr_t stream) {
  const auto* table = static_cast<ExchangeTable*>(PyCapsule_GetPointer(table_capsule.ptr(), "dlpack_exchange_api"));
  if (table == nullptr || table->major_version != dlpack_major_version) return declined();
  ManagedTensor* managed = nullptr;
  if (table->export_tensor(value.ptr(), &managed) != 0) return declined();
  const nb::object capsule = nb::steal(PyCapsule_New(managed, tensor_capsule_name, release_if_unused));
  if (!capsule.is_valid()) nb::raise_python_error();

  const nb::dlpack::device device = managed->tensor.device;
  void* current = nullptr;
  const bool is_ready = device.device_type == nb::device::cuda::value &&
                        table->current_stream(device.device_type, device.device_id, &current) == 0 &&
                        reinterpret_cast<uintptr_t>(current) == stream;
  return is_ready ? capsule : declined();
}

}  // namespace

void bind_exchange(nb::module_& module) { module.def("capsule_on_stream", capsule_on_stream); }

}  // namespace kiln::python
