// What kilnrt.tensorrt puts its spelling on.
#include "kiln/tensorrt.h"

#include <nanobind/stl/tuple.h>

#include <mutex>
#include <tuple>

#include "arrays.h"
#include "base/tensor_copy.h"
#include "gpu.h"

namespace kiln::python {
namespace {

using Names = std::vector<std::string>;

template <class T>
T member(nb::handle object, const char* name) {
  return nb::cast<T>(object[name]);
}

/// Calls a function of a dict that the Python side keeps alive, from code that runs without the GIL.
template <class Result = void, class... Arguments>
Result call_back(nb::handle functions, const char* name, const Arguments&... arguments) {
  const nb::gil_scoped_acquire acquire;
  [[maybe_unused]] const nb::object result = functions[name](arguments...);
  if constexpr (!std::is_void_v<Result>) return nb::cast<Result>(result);
}

std::vector<trt::Port> ports_from(nb::handle rows) {
  using Row = std::tuple<std::string, std::string, std::optional<int>, std::optional<Shape>, uint32_t>;
  std::vector<trt::Port> ports;
  for (const auto& [tensor, name, code, shape, formats] : nb::cast<std::vector<Row>>(rows)) {
    ports.push_back({tensor, name, code ? std::optional(trt::type_of_code(*code)) : std::nullopt, shape, formats});
  }
  return ports;
}

trt::AddedNode added_node_from(nb::handle row) {
  const auto [op, name, inputs, outputs, attributes] =
      nb::cast<std::tuple<std::string, std::string, Names, Names, nb::dict>>(row);
  trt::AddedNode node{op, name, inputs, outputs};
  for (const auto& [key, value] : attributes) {
    auto& attribute = node.attributes[nb::cast<std::string>(key)];
    if (nb::isinstance<nb::float_>(value)) {
      attribute = nb::cast<float>(value);
    } else if (nb::isinstance<nb::int_>(value)) {
      attribute = nb::cast<int64_t>(value);
    } else if (nb::isinstance<nb::list>(value)) {
      attribute = nb::cast<Shape>(value);
    } else {
      attribute = copy_of(Array(value, {"attribute", name, DataType::int64}).borrowed());
    }
  }
  return node;
}

trt::Network network_from(const nb::dict& fields) {
  trt::Network network{.model = member<std::optional<trt::Model>>(fields, "model"),
                       .flags = member<uint32_t>(fields, "flags"),
                       .inputs = ports_from(fields["inputs"]),
                       .outputs = ports_from(fields["outputs"]),
                       .ranges = member<Ranges>(fields, "ranges")};
  for (const nb::handle row : fields["added"]) network.added.push_back(added_node_from(row));
  for (const auto& [layer, code] : member<std::map<std::string, int>>(fields, "precisions")) {
    network.precisions[layer] = trt::type_of_code(code);
  }
  return network;
}

trt::OptimizationProfile profile_from(nb::handle shapes) {
  trt::OptimizationProfile profile;
  for (const auto& [name, bounds] : nb::cast<std::map<std::string, std::vector<Shape>>>(shapes)) {
    profile[name] = {bounds.at(0), bounds.at(1), bounds.at(2)};
  }
  return profile;
}

trt::Calibrator calibrator_from(nb::handle calls) {
  const auto next_batch = [calls](const Names& names) {
    std::vector<const void*> addresses;
    for (const uintptr_t each : call_back<std::vector<uintptr_t>>(calls, "next_batch", names)) {
      addresses.push_back(as_pointer(each));
    }
    return addresses;
  };
  const auto read_cache = [calls] {
    const nb::gil_scoped_acquire acquire;
    const auto cache = call_back<nb::bytes>(calls, "read_cache");
    return std::string(cache.c_str(), cache.size());
  };
  return {next_batch, read_cache, [calls](const std::string& cache) { call_back(calls, "write_cache", cache); }};
}

trt::Config config_from(const nb::dict& fields) {
  trt::Config config{.fp16 = member<bool>(fields, "fp16"),
                     .bf16 = member<bool>(fields, "bf16"),
                     .int8 = member<bool>(fields, "int8"),
                     .dla = member<bool>(fields, "dla"),
                     .optimization_level = member<int>(fields, "optimization_level"),
                     .calibration_profile = profile_from(fields["calibration_profile"])};
  for (const nb::handle shapes : fields["profiles"]) config.profiles.push_back(profile_from(shapes));
  if (const nb::object calls = fields["calibrator"]; !calls.is_none()) config.calibrator = calibrator_from(calls);
  if (const nb::object monitor = fields["monitor"]; !monitor.is_none()) {
    const nb::handle calls = monitor;
    config.monitor = {
        [calls](const std::string& phase, int steps) { call_back(calls, "start", phase, steps); },
        [calls](const std::string& phase, int step) { return call_back<bool>(calls, "step", phase, step); },
        [calls](const std::string& phase) { call_back(calls, "finish", phase); }};
  }
  return config;
}

/// Threads that share one take turns. An allocator may call it again.
struct SharedExecution {
  explicit SharedExecution(const trt::CudaEngine& built) : engine(built), context(built) {}

  template <class Work>
  auto use(const Work& work) {
    const nb::gil_scoped_release release;
    const ForkGuard guard;
    const std::lock_guard lock(mutex);
    return work(context);
  }

  trt::CudaEngine engine;
  trt::ExecutionContext context;
  std::recursive_mutex mutex;
};

/// A member of ExecutionContext as one of SharedExecution.
template <class Result, class... Arguments>
auto in_use(Result (trt::ExecutionContext::*method)(Arguments...)) {
  return [method](SharedExecution& self, Arguments... arguments) {
    return self.use([&](trt::ExecutionContext& context) { return (context.*method)(arguments...); });
  };
}

template <class Result, class... Arguments>
auto in_use(Result (trt::ExecutionContext::*method)(Arguments...) const) {
  return [method](SharedExecution& self, Arguments... arguments) {
    return self.use([&](trt::ExecutionContext& context) { return (context.*method)(arguments...); });
  };
}

void set_allocator_of(SharedExecution& self, size_t tensor, nb::handle calls) {
  std::optional<trt::OutputAllocator> allocator;
  const auto reallocate = [calls](void* current, uint64_t bytes, uint64_t alignment, void* stream) {
    return as_pointer(call_back<uintptr_t>(calls, "reallocate", reinterpret_cast<uintptr_t>(current), bytes, alignment,
                                           reinterpret_cast<uintptr_t>(stream)));
  };
  if (!calls.is_none())
    allocator = {reallocate, [calls](const Shape& shape) { call_back(calls, "notify_shape", shape); }};
  self.use([&](trt::ExecutionContext& context) { context.set_allocator(tensor, allocator); });
}

void run_bindings(SharedExecution& self, const std::vector<uintptr_t>& addresses, std::optional<uintptr_t> stream,
                  uintptr_t consumed) {
  // A list may end with the bindings of the context's own profile.
  const size_t count = self.engine.binding_names().size(), tensors = self.engine.tensors().size();
  if (addresses.size() < tensors || addresses.size() > count) {
    fail("the engine has {} bindings, and the bindings number {}", count, addresses.size());
  }
  std::vector<void*> bindings(count);
  for (size_t i = 0; i < addresses.size(); ++i) bindings[i] = as_pointer(addresses[i]);
  self.use([&](trt::ExecutionContext& context) {
    stream ? context.enqueue_bindings(bindings.data(), as_pointer(*stream), as_pointer(consumed))
           : context.execute_bindings(bindings.data());
  });
}

nb::list layer_times_of(SharedExecution& self) {
  std::vector<std::pair<std::string, float>> times;
  self.use([&](trt::ExecutionContext& context) {
    context.report_layer_times([&](const std::string& layer, float ms) { times.emplace_back(layer, ms); });
  });
  return list_of(times, [](const auto& each) { return nb::make_tuple(text(each.first), each.second); });
}

/// Of the whole engine, where `layer` is nothing.
nb::str information_of(const trt::CudaEngine& engine, SharedExecution* execution, std::optional<int> layer, bool json) {
  const auto tell = [&](trt::ExecutionContext* context) {
    return layer ? trt::layer_information(engine, context, *layer, json)
                 : trt::engine_information(engine, context, json);
  };
  return text(execution != nullptr ? execution->use([&](trt::ExecutionContext& context) { return tell(&context); })
                                   : without_gil([&] { return tell(nullptr); }));
}

void bind_trt_model(nb::module_& module) {
  using trt::Model;
  const auto layer_fields = [](const trt::Layer& layer) {
    return nb::make_tuple(text(layer.name), layer.type, list_of(layer.inputs, text), list_of(layer.outputs, text));
  };
  nb::class_<Model>(module, "Model")
      .def_static("load", &Model::load, nb::call_guard<nb::gil_scoped_release>())
      .def_static(
          "parse",
          [](const nb::bytes& content, const std::optional<std::filesystem::path>& file, int release) {
            const std::string_view bytes(content.c_str(), content.size());
            return without_gil([&] { return Model::parse(bytes.data(), bytes.size(), file, release); });
          },
          nb::arg(), nb::arg().none(), nb::arg())
      .def("faults",
           [](const Model& model) {
             return list_of(without_gil([&] { return model.faults(); }), [](const trt::ParseFault& fault) {
               return nb::make_tuple(text(fault.message), fault.node);
             });
           })
      .def("opset", &Model::opset)
      .def("layers", [layer_fields](const Model& model) { return list_of(model.layers(), layer_fields); })
      .def("inputs", [](const Model& model) { return list_of(model.inputs(), text); })
      .def("outputs", [](const Model& model) { return list_of(model.outputs(), text); })
      .def("facts", [](const Model& model, const std::string& tensor, const std::map<std::string, Shape>& shapes) {
        const trt::TensorFacts facts = without_gil([&] { return model.facts(tensor, shapes); });
        return nb::make_tuple(trt::type_code(facts.type), facts.shape);
      });
}

void bind_trt_engine(nb::module_& module) {
  using trt::CudaEngine;
  const auto tensor_fields = [](const trt::IoTensor& tensor) {
    return nb::make_tuple(text(tensor.name), trt::type_code(tensor.type), tensor.shape, tensor.is_input,
                          static_cast<int>(tensor.format), tensor.vectorized_axis, tensor.components,
                          tensor.format_description);
  };
  nb::class_<CudaEngine>(module, "CudaEngine")
      .def_static("build",
                  [](const nb::dict& network_fields, const nb::dict& config_fields) {
                    const trt::Network network = network_from(network_fields);
                    const trt::Config config = config_from(config_fields);
                    return without_gil([&] { return CudaEngine::build(network, config); });
                  })
      .def_static("deserialize",
                  [](const nb::bytes& content, int release) {
                    const std::string_view bytes(content.c_str(), content.size());
                    return without_gil([&] { return CudaEngine::deserialize(bytes.data(), bytes.size(), release); });
                  })
      .def("engine", &CudaEngine::engine, nb::rv_policy::copy)
      .def("memory", [](const CudaEngine& self) { return without_gil([&] { return self.engine().memory().arena; }); })
      .def("tensors", [tensor_fields](const CudaEngine& self) { return list_of(self.tensors(), tensor_fields); })
      .def("index_of", [](const CudaEngine& self, const std::string& name) { return self.index_of(name); })
      .def("profile_count", &CudaEngine::profile_count)
      .def("profile_shapes",
           [](const CudaEngine& self, size_t input, int profile) {
             const ShapeRange range = self.profile_shapes(input, profile);
             return std::vector{range.min, range.opt, range.max};
           })
      .def("binding_names", [](const CudaEngine& self) { return list_of(self.binding_names(), text); })
      .def("tensor_of_binding", &CudaEngine::tensor_of_binding)
      .def("information", information_of, nb::arg().none(), nb::arg().none(), nb::arg());
}

void bind_trt_context(nb::module_& module) {
  using trt::ExecutionContext;
  nb::class_<SharedExecution>(module, "ExecutionContext")
      .def(nb::init<const trt::CudaEngine&>(), nb::call_guard<nb::gil_scoped_release>())
      .def("profile", in_use(&ExecutionContext::profile))
      .def("set_profile", in_use(&ExecutionContext::set_profile))
      .def("tensor_of_binding", in_use(&ExecutionContext::tensor_of_binding))
      .def("set_input_shape", in_use(&ExecutionContext::set_input_shape))
      .def("unspecified_inputs", in_use(&ExecutionContext::unspecified_inputs))
      .def("shape", in_use(&ExecutionContext::shape))
      .def("strides", in_use(&ExecutionContext::strides))
      .def("max_output_size", in_use(&ExecutionContext::max_output_size))
      .def("address",
           [](SharedExecution& self, size_t tensor) {
             return reinterpret_cast<uintptr_t>(in_use(&ExecutionContext::address)(self, tensor));
           })
      .def("set_address",
           [](SharedExecution& self, size_t tensor, uintptr_t address) {
             in_use (&ExecutionContext::set_address)(self, tensor, as_pointer(address));
           })
      .def("set_allocator", set_allocator_of, nb::arg(), nb::arg().none())
      .def("enqueue",
           [](SharedExecution& self, uintptr_t stream, uintptr_t consumed) {
             in_use (&ExecutionContext::enqueue)(self, as_pointer(stream), as_pointer(consumed));
           })
      .def("run_bindings", run_bindings, nb::arg(), nb::arg().none(), nb::arg())
      .def("layer_times", layer_times_of);
}

}  // namespace

void bind_tensorrt(nb::module_& module) {
  bind_trt_model(module);
  bind_trt_engine(module);
  bind_trt_context(module);
}

}  // namespace kiln::python
