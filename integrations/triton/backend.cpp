// The functions that the server calls.
#include "triton/instance.h"
#include "triton/model.h"

namespace kiln::triton {
namespace {

template <class State, class Owner>
State* state_of(Error* (*get)(Owner*, void**), Owner* owner) {
  void* state = nullptr;
  check(get(owner, &state));
  return static_cast<State*>(state);
}

void forward_message(void* /*user*/, int32_t level, const char* message) {
  if (level != KILN_LOG_DEBUG) log(level == KILN_LOG_WARNING ? LogLevel::warning : LogLevel::info, message);
}

}  // namespace

extern "C" {

KILN_API Error* TRITONBACKEND_Initialize(Backend*) {
  return guarded([] {
    uint32_t major = 0, minor = 0;
    check(TRITONBACKEND_ApiVersion(&major, &minor));
    if (major != api_major)
      adapter::fail("the server has backend API {}.{}, and Kiln needs {}", major, minor, api_major);
    kiln_set_log_callback(forward_message, nullptr);
  });
}

KILN_API Error* TRITONBACKEND_Finalize(Backend*) {
  return guarded([] { kiln_set_log_callback(nullptr, nullptr); });
}

KILN_API Error* TRITONBACKEND_ModelInitialize(ServerModel* model) {
  return guarded([&] { check(TRITONBACKEND_ModelSetState(model, new Model(model))); });
}

KILN_API Error* TRITONBACKEND_ModelFinalize(ServerModel* model) {
  return guarded([&] { delete state_of<Model>(TRITONBACKEND_ModelState, model); });
}

KILN_API Error* TRITONBACKEND_ModelInstanceInitialize(ServerInstance* instance) {
  return guarded([&] {
    ServerModel* owner = nullptr;
    InstanceKind kind{};
    int32_t gpu = 0;
    check(TRITONBACKEND_ModelInstanceModel(instance, &owner));
    check(TRITONBACKEND_ModelInstanceKind(instance, &kind));
    check(TRITONBACKEND_ModelInstanceDeviceId(instance, &gpu));
    Model& model = *state_of<Model>(TRITONBACKEND_ModelState, owner);
    const adapter::Engine engine = model.engine_on(device_name(kind, gpu));
    check(TRITONBACKEND_ModelInstanceSetState(instance, new Instance(instance, engine, model.max_batch())));
  });
}

KILN_API Error* TRITONBACKEND_ModelInstanceFinalize(ServerInstance* instance) {
  return guarded([&] { delete state_of<Instance>(TRITONBACKEND_ModelInstanceState, instance); });
}

KILN_API Error* TRITONBACKEND_ModelInstanceExecute(ServerInstance* instance, Request** requests, uint32_t count) {
  return guarded([&] { state_of<Instance>(TRITONBACKEND_ModelInstanceState, instance)->serve({requests, count}); });
}

}  // extern "C"
}  // namespace kiln::triton
