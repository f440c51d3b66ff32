#include <algorithm>
#include <mutex>

#include "arrays.h"
#include "base/shape.h"
#include "gpu.h"
#include "kiln/plugins.h"
#include "kiln/ranges.h"
#include "options.h"

namespace kiln::python {
namespace {

std::vector<Shape> shapes_of_arrays(const std::vector<Array>& arrays) {
  std::vector<Shape> shapes;
  for (const Array& array : arrays) shapes.push_back(array.shape());
  return shapes;
}

template <class Pointer>
std::vector<Pointer> pointers_of(const std::vector<Array>& arrays) {
  std::vector<Pointer> pointers;
  for (const Array& array : arrays) pointers.push_back(array.data());
  return pointers;
}

/// A Context on Python's arrays. Threads that share one take turns.
class ArrayContext {
 public:
  explicit ArrayContext(const Engine& engine)
      : inputs_(engine.inputs()), outputs_(engine.outputs()), place_(place_of(engine)), context_(engine) {}

  /// The outputs lie where the inputs do.
  nb::list run(const nb::list& values, uintptr_t stream) {
    const std::vector<Array> inputs = dense_arrays(values, inputs_, "input");
    const auto is_on_gpu = [](const Array& input) { return input.place().has_value(); };
    if (std::any_of(inputs.begin(), inputs.end(), is_on_gpu)) return run_on_gpu(inputs, as_pointer(stream));
    std::vector<Tensor> tensors;
    for (const Array& input : inputs) tensors.push_back(input.borrowed());
    return list_of(in_turn(mutex_, [&] { return context_.run(tensors); }), to_numpy);
  }

  std::vector<Shape> prepare(const std::vector<Shape>& shapes) {
    return in_turn(mutex_, [&] { return context_.prepare(shapes); });
  }

  std::vector<Shape> output_bounds() {
    return in_turn(mutex_, [&] { return context_.output_bounds(); });
  }

  std::vector<Shape> output_shapes() {
    return in_turn(mutex_, [&] { return context_.output_shapes(); });
  }

  void enqueue(const nb::list& input_values, const nb::list& output_values, uintptr_t stream) {
    const std::vector<Array> inputs = dense_arrays(input_values, inputs_, "input");
    const std::vector<Array> outputs = dense_arrays(output_values, outputs_, "output", true);
    for (const Array& output : outputs) output.require_place(place_);
    in_turn(mutex_, [&] {
      const std::vector<Shape> shapes = prepare_for(inputs);
      for (size_t i = 0; i < shapes.size(); ++i) {
        if (shapes[i] == outputs[i].shape()) continue;
        fail("output \"{}\" must have the shape {}, and has {}", outputs_[i].name, to_string(shapes[i]),
             to_string(outputs[i].shape()));
      }
      context_.enqueue(pointers_of<const void*>(inputs), pointers_of<void*>(outputs), as_pointer(stream));
    });
  }

  std::vector<double> time(int runs) {
    return in_turn(mutex_, [&] { return context_.time(runs); });
  }

 private:
  /// The outputs' bounds, for inputs in the engine's own memory.
  std::vector<Shape> prepare_for(const std::vector<Array>& inputs) {
    for (const Array& input : inputs) input.require_place(place_);
    context_.prepare(shapes_of_arrays(inputs));
    std::vector<Shape> shapes = context_.output_bounds();
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (std::count(shapes[i].begin(), shapes[i].end(), -1) == 0) continue;
      throw Error(fmt::format("the shape of output \"{}\" depends on the data, and has no bound", outputs_[i].name),
                  "call run() with arrays in host memory");
    }
    return shapes;
  }

  nb::list run_on_gpu(const std::vector<Array>& inputs, void* stream) {
    std::vector<Shape> shapes;
    std::vector<std::shared_ptr<OutputBlock>> blocks;
    std::vector<void*> pointers;
    in_turn(mutex_, [&] {
      shapes = prepare_for(inputs);
      for (size_t i = 0; i < shapes.size(); ++i) {
        const auto bytes = element_count(shapes[i]) * static_cast<int64_t>(size_of(outputs_[i].type));
        pointers.push_back(as_pointer(blocks.emplace_back(pool_.take(*place_, bytes, stream))->memory.address()));
      }
      context_.execute(pointers_of<const void*>(inputs), pointers, stream);
      shapes = context_.output_shapes();
    });
    nb::list results;
    for (size_t i = 0; i < shapes.size(); ++i) {
      results.append(device_array(outputs_[i].type, shapes[i], *place_, blocks[i]));
    }
    return results;
  }

  std::vector<TensorInfo> inputs_, outputs_;
  Place place_;
  std::mutex mutex_;
  Context context_;
  MemoryPool pool_;
};

/// Calls `use` without the GIL, with the address and size of a bytes object, or else with a path.
template <class Use>
Engine from_source(nb::handle source, const Use& use) {
  if (nb::bytes bytes; nb::try_cast(source, bytes)) {
    return without_gil([&, data = bytes.data(), size = bytes.size()] { return use(data, size); });
  }
  const auto path = nb::cast<std::filesystem::path>(source);
  return without_gil([&] { return use(path); });
}

Engine build_from(nb::handle model, const nb::dict& keywords) {
  const BuildOptions options = build_options(Keywords(keywords));
  return from_source(model, [&](const auto&... source) { return Engine::build(source..., options); });
}

Engine load_from(nb::handle model, const nb::dict& keywords) {
  const BuildOptions build = build_options(Keywords(keywords));
  const LoadOptions load = load_options(Keywords(keywords));
  return from_source(model, [&](const auto&... source) {
    if constexpr (sizeof...(source) == 1) {
      return Engine::open(source..., build, load);
    } else {
      return Engine::load(source..., load);
    }
  });
}

nb::tuple port_fields(const TensorInfo& port) {
  return nb::make_tuple(text(port.name), text(name_of(port.type)), port.shape, port.range.min, port.range.opt,
                        port.range.max);
}

nb::tuple layer_fields(const LayerInfo& layer) {
  return nb::make_tuple(text(layer.name), text(layer.op), layer.precision, layer.tactic, layer.flops, layer.bytes);
}

nb::dict ranges_dict(const Ranges& ranges) {
  return dict_of(ranges, [](float range) { return range; });
}

}  // namespace

void bind_engine(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  module.def("build", build_from);
  module.def("load", load_from);
  module.def("load_plugin", [](const std::filesystem::path& library) {
    return list_of(without_gil([&] { return load_plugin(library); }), text);
  });
  module.def("plugin_operators", [] { return list_of(plugin_operators(), text); });
  module.def("read_ranges", [](const std::filesystem::path& file) {
    return ranges_dict(without_gil([&] { return read_ranges(file); }));
  });

  nb::class_<Engine>(module, "Engine")
      .def("save", &Engine::save, released)
      .def("serialize",
           [](const Engine& engine) {
             const std::vector<std::byte> bytes = without_gil([&] { return engine.serialize(); });
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("device", &Engine::device)
      .def("precision", [](const Engine& engine) { return spelling_of(engine.precision()); })
      .def("inputs", [](const Engine& engine) { return list_of(engine.inputs(), port_fields); })
      .def("outputs",
           [](const Engine& engine) { return list_of(without_gil([&] { return engine.outputs(); }), port_fields); })
      .def("layers",
           [](const Engine& engine) { return list_of(without_gil([&] { return engine.layers(); }), layer_fields); })
      .def("metadata", [](const Engine& engine) { return dict_of(engine.metadata(), text); })
      .def("ranges", [](const Engine& engine) { return ranges_dict(engine.ranges()); });

  nb::class_<ArrayContext>(module, "Context")
      .def(nb::init<const Engine&>(), released)
      .def("run", &ArrayContext::run)
      .def("prepare", &ArrayContext::prepare)
      .def("output_bounds", &ArrayContext::output_bounds)
      .def("output_shapes", &ArrayContext::output_shapes)
      .def("enqueue", &ArrayContext::enqueue)
      .def("time", &ArrayContext::time);
}

}  // namespace kiln::python
