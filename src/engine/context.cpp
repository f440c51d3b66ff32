#include <algorithm>
#include <chrono>

#include "base/fork.h"
#include "base/log.h"
#include "base/tensor_copy.h"
#include "engine/queue.h"
#include "engine/state.h"
#include "graph/evaluate.h"

namespace kiln {
namespace {

template <class Work>
std::vector<double> milliseconds_of(int runs, const Work& work) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (int run = 0; run < runs; ++run) {
    const Clock::time_point start = Clock::now();
    work();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  return times;
}

void check_runs(int runs) {
  if (runs < 1) fail("the number of runs must be 1 or more, not {}", runs);
}

template <class Pointer, class Size>
void check_buffers(const std::vector<Pointer>& buffers, const std::vector<TensorInfo>& ports, const Size& size_of_port,
                   std::string_view kind) {
  if (buffers.size() != ports.size()) {
    fail("the engine takes {} {} buffers, and was given {}", ports.size(), kind, buffers.size());
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i] == nullptr && size_of_port(i) > 0) fail("the buffer of {} \"{}\" is null", kind, ports[i].name);
  }
}

void require_bounds(const Partition& partition) {
  for (const ImportedOutput& output : partition.model_outputs) {
    if (std::ranges::count(output.bound, -1) == 0) continue;
    throw Error(
        fmt::format(
            "the shape of output \"{}\" depends on the data and has no bound, so it cannot go to the caller's buffer",
            output.name),
        "use run(), or end the model ahead of that part with --outputs");
  }
}

/// From the table that a bounded partition gives. It is clamped, since a faulty inference may write anything there.
Shapes real_shapes(const Partition& partition, const int64_t* sizes) {
  Shapes shapes;
  for (const ImportedOutput& output : partition.model_outputs) {
    for (int64_t& size : shapes.emplace_back(output.bound)) size = std::clamp<int64_t>(*sizes++, 0, size);
  }
  return shapes;
}

}  // namespace

struct Context::State {
  /// A first partition, with the shapes that it is for.
  struct Choice {
    Shapes shapes;
    PartitionPtr partition;
  };

  std::shared_ptr<Engine::State> engine;
  std::unique_ptr<Runner> runner, host_runner;
  Choice prepared, last_run;
  PartitionPtr queued;  ///< what enqueue() last ran
  std::unique_ptr<Queue> queue;
  Queue::Memory sizes;                        ///< where the device writes the outputs' real sizes, for the host to read
  std::vector<Queue::Memory> outgrown_sizes;  ///< which queued or captured work may still write
  Shapes staged_shapes;                       ///< of the outputs that enqueue() last gave in stages

  ~State() {
    try {
      if (queued) runner->check("a queued inference");
    } catch (const Overflow& overflow) {
      log_warning("{}, so its outputs were wrong", overflow.what());
    } catch (const Error& error) {
      log_debug("{}", error.what());
    }
  }

  /// Throws for a fault of queued work.
  void check() {
    try {
      if (queued) runner->check("a queued inference");
    } catch (const Overflow& overflow) {
      engine->widen(overflow, *queued);
      throw OverflowError(fmt::format("{}, so its outputs are wrong", overflow.what()),
                          "the engine now computes that layer in FP32: run the inference again");
    }
  }

  /// Calls `work(partition)`, which waits for its results, and again with wider layers for as long as it overflows.
  template <class Work>
  auto without_overflow(Choice& choice, const Shapes& shapes, const Work& work) {
    check();
    for (;;) {
      const Partition& partition = choose(choice, shapes);
      try {
        return work(partition);
      } catch (const Overflow& overflow) {
        engine->widen(overflow, partition);
      }
    }
  }

  void enqueue(const std::vector<const void*>& inputs, const std::vector<void*>& outputs, void* stream) {
    const Partition& partition = prepared_partition();
    if (partition.remainder) require_bounds(partition);
    check_buffers(
        inputs, engine->recipe().inputs, [&](size_t i) { return element_count(prepared.shapes[i]); }, "input");
    check_buffers(
        outputs, engine->outputs(), [&](size_t i) { return element_count(partition.model_outputs[i].bound); },
        "output");
    if (queued != prepared.partition) queued = prepared.partition;
    if (partition.remainder) return run_stages_on_buffers(inputs, outputs, stream);
    if (!partition.gives_sizes()) return runner->enqueue(partition.executable, inputs, outputs, stream);
    reserve_sizes(partition);
    std::vector<void*> with_sizes = outputs;
    with_sizes.push_back(sizes.device);
    runner->enqueue(partition.executable, inputs, with_sizes, stream);
  }

  /// Best done ahead of enqueue(), since nothing may be allocated while a stream is captured.
  void reserve_sizes(const Partition& partition) {
    const int64_t bytes = partition.gives_sizes() ? partition.executable->output_types().back().bytes() : 0;
    if (bytes > sizes.bytes) outgrown_sizes.push_back(std::exchange(sizes, device_queue().allocate_shared(bytes)));
  }

  Queue& device_queue() {
    if (!queue) queue = make_queue(engine->device());
    return *queue;
  }

  /// Waits for the stream, and goes through host memory.
  void run_stages_on_buffers(const std::vector<const void*>& inputs, const std::vector<void*>& outputs, void* stream) {
    Queue& copies = device_queue();
    runner->wait(stream);
    std::vector<Tensor> tensors;
    for (const TensorType& type : prepared.partition->executable->input_types()) {
      Tensor& tensor = tensors.emplace_back(type.type, type.shape);
      if (tensor.count() > 0) copies.download(tensor.data(), inputs[tensors.size() - 1], type.bytes());
    }
    std::vector<Tensor> results = without_overflow(prepared, prepared.shapes, [&](const Partition& partition) {
      return finish(partition, runner->run(partition.executable, tensors));
    });
    for (size_t i = 0; i < results.size(); ++i) {
      const ImportedOutput& output = prepared.partition->model_outputs[i];
      if (results[i].type() == output.type && std::ranges::equal(results[i].shape(), output.bound, std::less_equal()))
        continue;
      throw Error(fmt::format("output \"{}\" came out as {}, past the {} that the model declares", output.name,
                              to_string(type_of(results[i])), to_string(TensorType{output.type, output.bound})),
                  "use run(), or correct the shape in the model");
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const auto bytes = static_cast<int64_t>(results[i].bytes());
      if (bytes > 0)
        copies.upload({.device = static_cast<char*>(outputs[i])}, {.host = results[i].data<char>()}, bytes, false);
    }
    runner->wait(copies.stream());
    staged_shapes = shapes_of(results);
  }

  Shapes output_shapes() {
    const Partition& partition = queued ? *queued : prepared_partition();
    if (queued && partition.remainder) return staged_shapes;
    if (queued && partition.gives_sizes() && sizes.host != nullptr)
      return real_shapes(partition, reinterpret_cast<const int64_t*>(sizes.host));
    Shapes shapes;
    for (const ImportedOutput& output : partition.model_outputs) shapes.push_back(output.shape);
    return shapes;
  }

  const Partition& choose(Choice& choice, const Shapes& shapes) const {
    if (!choice.partition || choice.shapes != shapes || !engine->is_current(*choice.partition)) {
      PartitionPtr partition =
          engine->first_partition(shapes);  // if it threw inside the braces, GCC 11 would leak the shapes
      choice = {shapes, std::move(partition)};
    }
    return *choice.partition;
  }

  const Partition& prepared_partition() { return choose(prepared, prepared.shapes); }

  std::vector<Tensor> run_later_partition(const Partition& partition, const NamedTensors& known) {
    std::vector<Tensor> inputs;
    for (const std::string& name : partition.inputs) inputs.push_back(known.at(name));
    if (!partition.executable) return evaluate(partition.graph, inputs);
    if (!engine->device().cuda) return runner->run(partition.executable, inputs);
    if (!host_runner) host_runner = engine->host_backend().make_runner();
    return host_runner->run(partition.executable, inputs);
  }

  /// The model's outputs, from those of its first partition.
  std::vector<Tensor> finish(const Partition& first, std::vector<Tensor> results) {
    if (first.gives_sizes()) {
      const Shapes shapes = real_shapes(first, results.back().data<int64_t>());
      results.pop_back();
      for (size_t i = 0; i < results.size(); ++i) {
        if (results[i].shape() != shapes[i])
          results[i] = copy_of(Tensor::borrow(results[i].type(), shapes[i], results[i].data()));
      }
    }
    if (!first.remainder) return results;
    NamedTensors known;
    PartitionPtr later;
    for (const Partition* partition = &first;; partition = later.get()) {
      for (size_t i = 0; i < results.size(); ++i) known[partition->outputs[i]] = results[i];
      if (!partition->remainder) break;
      later = engine->next_partition(*partition, known);
      results = run_later_partition(*later, known);
    }
    std::vector<Tensor> outputs;
    // A kept partition may hold these very tensors as constants, and the caller is free to change them.
    for (const ImportedOutput& output : first.model_outputs) outputs.push_back(copy_of(known.at(output.name)));
    return outputs;
  }
};

Context::Context(const Engine& engine) : state_(std::make_unique<State>()) {
  const ForkGuard guard;
  state_->engine = engine.state_;
  state_->runner = engine.state_->backend().make_runner();
  state_->prepared.shapes = opt_shapes(engine.inputs());
  if (const PartitionPtr ready = engine.state_->tuned_partition(state_->prepared.shapes)) state_->reserve_sizes(*ready);
}

Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::vector<Tensor> Context::run(const std::vector<Tensor>& inputs) {
  const ForkGuard guard;
  check_types(state_->engine->recipe().inputs, inputs);
  return state_->without_overflow(state_->last_run, shapes_of(inputs), [&](const Partition& partition) {
    return state_->finish(partition, state_->runner->run(partition.executable, inputs));
  });
}

std::vector<Shape> Context::prepare(const std::vector<Shape>& input_shapes) {
  const ForkGuard guard;
  Shapes shapes;
  const Partition& partition = state_->choose(state_->prepared, input_shapes);
  state_->reserve_sizes(partition);
  for (const ImportedOutput& output : partition.model_outputs) shapes.push_back(output.shape);
  return shapes;
}

std::vector<Shape> Context::output_bounds() {
  const ForkGuard guard;
  Shapes bounds;
  for (const ImportedOutput& output : state_->prepared_partition().model_outputs) bounds.push_back(output.bound);
  return bounds;
}

std::vector<Shape> Context::output_shapes() {
  const ForkGuard guard;
  state_->check();
  return state_->output_shapes();
}

void Context::enqueue(const std::vector<const void*>& inputs, const std::vector<void*>& outputs, void* stream) {
  const ForkGuard guard;
  state_->check();
  state_->enqueue(inputs, outputs, stream);
}

void Context::execute(const std::vector<const void*>& inputs, const std::vector<void*>& outputs, void* stream) {
  const ForkGuard guard;
  state_->without_overflow(state_->prepared, state_->prepared.shapes, [&](const Partition&) {
    state_->enqueue(inputs, outputs, stream);
    state_->runner->wait(stream);
    state_->runner->check("the inference");
  });
}

void Context::check() {
  const ForkGuard guard;
  state_->check();
}

std::vector<double> Context::time(int runs) {
  const ForkGuard guard;
  check_runs(runs);
  const std::vector<Tensor> inputs = random_inputs(state_->engine->recipe().inputs, state_->prepared.shapes);
  if (state_->prepared_partition().remainder) return milliseconds_of(runs, [&] { run(inputs); });
  return state_->without_overflow(state_->prepared, state_->prepared.shapes, [&](const Partition& partition) {
    return state_->runner->time(partition.executable, inputs, runs);
  });
}

std::vector<double> Context::profile(int runs) {
  const ForkGuard guard;
  check_runs(runs);
  const std::vector<Tensor> inputs = random_inputs(state_->engine->recipe().inputs, state_->prepared.shapes);
  return state_->without_overflow(state_->prepared, state_->prepared.shapes, [&](const Partition& partition) {
    std::vector<double> times = state_->runner->profile(partition.executable, inputs, runs);
    if (partition.remainder) {
      const std::vector<Tensor> results = state_->runner->run(partition.executable, inputs);
      std::vector<double> rest = milliseconds_of(runs, [&] { state_->finish(partition, results); });
      std::sort(rest.begin(), rest.end());
      times.push_back(rest[rest.size() / 2]);
    }
    return times;
  });
}

std::vector<LayerInfo> Context::layers() { return layers_of(state_->prepared_partition()); }

}  // namespace kiln
