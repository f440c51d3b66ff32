#include <algorithm>

#include "base/shape.h"
#include "engine/profile.h"
#include "kiln/plugins.h"
#include "library/boundary.h"

using kiln::c_api::guarded;
using kiln::c_api::required;

struct kiln_context {
  kiln::Context context;
  std::vector<kiln::TensorInfo> inputs, outputs;  ///< at the shapes that are set
  std::vector<kiln::TensorInfo> bounds, results;  ///< the outputs at their largest, and as the last inference gave them

  void set_shapes(const std::vector<kiln::Shape>& shapes) {
    const std::vector<kiln::Shape> output_shapes = context.prepare(shapes);
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i].shape = shapes[i];
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].shape = output_shapes[i];
    bounds = outputs_at(context.output_bounds());
  }

  std::vector<kiln::TensorInfo> outputs_at(const std::vector<kiln::Shape>& shapes) const {
    std::vector<kiln::TensorInfo> ports = outputs;
    for (size_t i = 0; i < shapes.size(); ++i) ports[i].shape = shapes[i];
    return ports;
  }

  bool ran_on_host = false;  ///< whether `results` are from the last inference
};

namespace kiln::c_api {
namespace {

kiln_engine* handle_of(const Engine& engine) {
  engine.outputs();  // may throw the first time, which kiln_engine_output_count could not report
  return new kiln_engine{engine, engine.device()};
}

bool size_varies(const TensorInfo& port) { return std::count(port.shape.begin(), port.shape.end(), -1) > 0; }

void describe_port(const std::vector<TensorInfo>& ports, size_t index, std::string_view kind, kiln_tensor_info* info) {
  if (index >= ports.size()) fail("there is no {} {}: the engine has {}", kind, index, ports.size());
  write_sized(info, info_of(ports[index]), "kiln_tensor_info");
}

template <class Pointer>
std::vector<Pointer> buffers_for(const std::vector<TensorInfo>& ports, const Pointer* given, std::string_view kind) {
  if (!ports.empty() && given == nullptr) fail("the list of {}s is NULL", kind);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (size_varies(ports[i])) {
      throw Error(fmt::format("the shape of {} \"{}\" depends on the data, and has no bound", kind, ports[i].name),
                  "use kiln_context_run_allocating, or end the model ahead of that part with kiln build --outputs");
    }
    if (given[i] == nullptr && element_count(ports[i].shape) > 0) fail("{} \"{}\" is NULL", kind, ports[i].name);
  }
  return std::vector<Pointer>(given, given + ports.size());
}

std::vector<Tensor> run_on_host(kiln_context& context, const void* const* inputs) {
  const auto sources = buffers_for(context.inputs, inputs, "input");
  std::vector<Tensor> tensors;
  for (const TensorInfo& port : context.inputs) {
    void* const data = const_cast<void*>(sources[tensors.size()]);
    tensors.push_back(data != nullptr ? Tensor::borrow(port.type, port.shape, data) : Tensor(port.type, port.shape));
  }
  std::vector<Tensor> results = context.context.run(tensors);
  context.results = context.outputs_at(shapes_of(results));
  context.ran_on_host = true;
  return results;
}

}  // namespace

kiln_tensor_info info_of(const TensorInfo& port) {
  return {.size = sizeof(kiln_tensor_info),
          .name = port.name.c_str(),
          .type = name_of(port.type).data(),
          .rank = port.shape.size(),
          .shape = port.shape.data(),
          .bytes = size_varies(port) ? 0 : element_count(port.shape) * size_of(port.type),
          .min_shape = port.range.min.data(),
          .opt_shape = port.range.opt.data(),
          .max_shape = port.range.max.data()};
}

}  // namespace kiln::c_api

kiln_error* kiln_load_plugin(const char* path) {
  return guarded([&] { kiln::load_plugin(required(path, "path")); });
}

kiln_error* kiln_engine_open(const char* path, const kiln_engine_options* options, kiln_engine** engine) {
  return guarded([&] {
    *required(engine, "engine") = nullptr;
    const auto [build, load] = kiln::c_api::open_options(options);
    *engine = kiln::c_api::handle_of(kiln::Engine::open(required(path, "path"), build, load));
  });
}

kiln_error* kiln_engine_open_memory(const void* data, size_t bytes, const kiln_engine_options* options,
                                    kiln_engine** engine) {
  return guarded([&] {
    *required(engine, "engine") = nullptr;
    const auto [build, load] = kiln::c_api::open_options(options);
    *engine = kiln::c_api::handle_of(kiln::Engine::open(data, bytes, build, load));
  });
}

kiln_error* kiln_engine_load(const void* data, size_t bytes, const kiln_engine_options* options, kiln_engine** engine) {
  return guarded([&] {
    *required(engine, "engine") = nullptr;
    *engine = kiln::c_api::handle_of(kiln::Engine::load(data, bytes, kiln::c_api::open_options(options).load));
  });
}

kiln_error* kiln_engine_save(const kiln_engine* engine, const char* path) {
  return guarded([&] { required(engine, "engine")->engine.save(required(path, "path")); });
}

void kiln_engine_free(kiln_engine* engine) { delete engine; }

const char* kiln_engine_device(const kiln_engine* engine) { return engine != nullptr ? engine->device.c_str() : ""; }

size_t kiln_engine_input_count(const kiln_engine* engine) {
  return engine != nullptr ? engine->engine.inputs().size() : 0;
}

size_t kiln_engine_output_count(const kiln_engine* engine) {
  return engine != nullptr ? engine->engine.outputs().size() : 0;
}

kiln_error* kiln_engine_input(const kiln_engine* engine, size_t index, kiln_tensor_info* info) {
  return guarded(
      [&] { kiln::c_api::describe_port(required(engine, "engine")->engine.inputs(), index, "input", info); });
}

kiln_error* kiln_engine_output(const kiln_engine* engine, size_t index, kiln_tensor_info* info) {
  return guarded(
      [&] { kiln::c_api::describe_port(required(engine, "engine")->engine.outputs(), index, "output", info); });
}

kiln_error* kiln_context_create(const kiln_engine* engine, kiln_context** context) {
  return guarded([&] {
    *required(context, "context") = nullptr;
    const kiln::Engine& built = required(engine, "engine")->engine;
    kiln_context made{kiln::Context(built), built.inputs(), built.outputs()};
    std::vector<kiln::Shape> shapes;
    for (const kiln::TensorInfo& input : made.inputs) shapes.push_back(input.range.opt);
    made.set_shapes(shapes);
    *context = new kiln_context(std::move(made));
  });
}

void kiln_context_free(kiln_context* context) { delete context; }

kiln_error* kiln_context_set_shapes(kiln_context* context, const int64_t* const* shapes, const size_t* ranks) {
  return guarded([&] {
    std::vector<kiln::Shape> wanted(required(context, "context")->inputs.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (required(ranks, "ranks")[i] == 0) continue;
      const int64_t* sizes = required(required(shapes, "shapes")[i], "a shape");
      wanted[i].assign(sizes, sizes + ranks[i]);
    }
    context->set_shapes(wanted);
  });
}

kiln_error* kiln_context_input(const kiln_context* context, size_t index, kiln_tensor_info* info) {
  return guarded([&] { kiln::c_api::describe_port(required(context, "context")->inputs, index, "input", info); });
}

kiln_error* kiln_context_output(const kiln_context* context, size_t index, kiln_tensor_info* info) {
  return guarded([&] { kiln::c_api::describe_port(required(context, "context")->outputs, index, "output", info); });
}

kiln_error* kiln_context_output_bound(const kiln_context* context, size_t index, kiln_tensor_info* info) {
  return guarded([&] { kiln::c_api::describe_port(required(context, "context")->bounds, index, "output", info); });
}

kiln_error* kiln_context_output_result(kiln_context* context, size_t index, kiln_tensor_info* info) {
  return guarded([&] {
    if (!required(context, "context")->ran_on_host) {
      const std::vector<kiln::Shape> shapes = context->context.output_shapes();
      // Left alone while they hold, since the caller may still point into them.
      if (!std::ranges::equal(shapes, context->results, {}, {}, &kiln::TensorInfo::shape))
        context->results = context->outputs_at(shapes);
    }
    kiln::c_api::describe_port(context->results, index, "output", info);
  });
}

kiln_error* kiln_context_run(kiln_context* context, const void* const* inputs, void* const* outputs) {
  return guarded([&] {
    const auto destinations = kiln::c_api::buffers_for(required(context, "context")->bounds, outputs, "output");
    const std::vector<kiln::Tensor> results = kiln::c_api::run_on_host(*context, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      // After If or Loop, the shape is only the model's claim.
      const kiln::TensorInfo& bound = context->bounds[i];
      if (results[i].type() != bound.type || !std::ranges::equal(results[i].shape(), bound.shape, std::less_equal())) {
        kiln::fail("output \"{}\" came out as {}, and its buffer is for {}", context->outputs[i].name,
                   kiln::to_string(results[i].shape()), kiln::to_string(bound.shape));
      }
      std::copy_n(results[i].data<char>(), results[i].bytes(), static_cast<char*>(destinations[i]));
    }
  });
}

kiln_error* kiln_context_enqueue(kiln_context* context, const void* const* inputs, void* const* outputs, void* stream) {
  return guarded([&] {
    required(context, "context")->ran_on_host = false;
    context->context.enqueue(kiln::c_api::buffers_for(context->inputs, inputs, "input"),
                             kiln::c_api::buffers_for(context->bounds, outputs, "output"), stream);
  });
}

kiln_error* kiln_context_execute(kiln_context* context, const void* const* inputs, void* const* outputs, void* stream) {
  return guarded([&] {
    required(context, "context")->ran_on_host = false;
    context->context.execute(kiln::c_api::buffers_for(context->inputs, inputs, "input"),
                             kiln::c_api::buffers_for(context->bounds, outputs, "output"), stream);
  });
}

kiln_error* kiln_context_depends_on_data(kiln_context* context, int32_t* depends) {
  return guarded([&] {
    const std::vector<kiln::LayerInfo> layers = required(context, "context")->context.layers();
    *required(depends, "depends") = (!layers.empty() && layers.back().tactic == "staged") ||
                                    std::ranges::any_of(context->outputs, kiln::c_api::size_varies);
  });
}

kiln_error* kiln_context_run_allocating(kiln_context* context, const void* const* inputs, kiln_allocator allocate,
                                        void* user) {
  return guarded([&] {
    required(allocate, "allocate");
    const std::vector<kiln::Tensor> results = kiln::c_api::run_on_host(*required(context, "context"), inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const kiln::TensorInfo port{context->outputs[i].name, results[i].type(), results[i].shape()};
      const kiln_tensor_info info = kiln::c_api::info_of(port);
      void* const memory = allocate(user, i, &info);
      if (memory != nullptr) std::copy_n(results[i].data<char>(), info.bytes, static_cast<char*>(memory));
    }
  });
}

kiln_error* kiln_context_check(kiln_context* context) {
  return guarded([&] {
    required(context, "context");
    context->context.check();
  });
}
