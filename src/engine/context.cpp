#include <algorithm>
#include <chrono>

#include "base/fork.h"
#include "base/log.h"
#include "base/tensor_copy.h"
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

template <class Pointer>
void check_buffers(const std::vector<Pointer>& buffers, const std::vector<TensorInfo>& ports,
                   const std::vector<TensorType>& types, std::string_view kind) {
  if (buffers.size() != ports.size()) {
    fail("the engine takes {} {} buffers, and was given {}", ports.size(), kind, buffers.size());
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i] == nullptr && types[i].count() > 0) fail("the buffer of {} \"{}\" is null", kind, ports[i].name);
  }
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

  ~State() {
    try {
      if (queued) runner->check();
    } catch (const Overflow& overflow) {
      log_warning("{}, so its outputs were wrong", overflow.what());
    } catch (const Error& error) {
      log_debug("{}", error.what());
    }
  }

  /// Throws for a fault of queued work.
  void check() {
    try {
      if (queued) runner->check();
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
    if (partition.remainder) {
      throw Error("the shapes in this model depend on its data, so it cannot run on the caller's buffers",
                  "use run(), or end the model ahead of that part with --outputs");
    }
    check_buffers(inputs, engine->recipe().inputs, partition.executable->input_types(), "input");
    check_buffers(outputs, engine->outputs(), partition.executable->output_types(), "output");
    if (queued != prepared.partition) queued = prepared.partition;
    runner->enqueue(partition.executable, inputs, outputs, stream);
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
  for (const ImportedOutput& output : state_->choose(state_->prepared, input_shapes).model_outputs) {
    shapes.push_back(output.shape);
  }
  return shapes;
}

std::vector<Shape> Context::output_bounds() { return prepare(state_->prepared.shapes); }

std::vector<Shape> Context::output_shapes() { return prepare(state_->prepared.shapes); }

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
    state_->runner->check();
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
