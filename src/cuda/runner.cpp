#include "cuda/runner.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <list>
#include <map>
#include <set>

#include "cuda/codegen/kernel_builder.h"
#include "cuda/executable.h"
#include "ops/custom.h"
#include "plan/custom_steps.h"
#include "plan/layer_info.h"
#include "plan/reference.h"

namespace kiln::cuda {
namespace {

constexpr size_t most_graphs_kept = 16;

const CudaExecutable& cuda_executable(const ExecutablePtr& executable) {
  return static_cast<const CudaExecutable&>(*executable);
}

std::vector<GraphNode> nodes_between(const CudaExecutable& executable, size_t first, size_t end) {
  std::vector<GraphNode> nodes;
  for (size_t i = first; i < end; ++i) {
    const ScheduledLaunch& each = executable.program.launches[i];
    nodes.push_back({&each.launch, executable.kernels[i], {}, each.starts_early});
    for (const int32_t earlier : each.follows) {
      if (earlier >= static_cast<int32_t>(first)) nodes.back().follows.push_back(earlier - static_cast<int>(first));
    }
  }
  return executable.program.side_by_side ? nodes : chained(nodes);
}

template <class Pointer>
void bind_ports(std::span<Pointer const> given, const std::vector<TensorType>& types, std::string_view kind,
                std::vector<DevicePointer>& bound) {
  KILN_ASSERT(given.size() == types.size());
  bound.resize(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    bound[i] = reinterpret_cast<DevicePointer>(given[i]);
    if (bound[i] % buffer_alignment != 0) {
      throw Error(fmt::format("{} {} does not start on a multiple of {} bytes", kind, i, buffer_alignment),
                  "give it an allocation of its own");
    }
  }
}

class CudaRunner final : public Runner {
 public:
  explicit CudaRunner(const Device& device)
      : device_(device), stream_(device), status_(device, first_overflow_flag + overflow_flags) {
    bindings_.status = status_.address();
  }

  void enqueue(const ExecutablePtr& executable, std::span<const void* const> inputs, std::span<void* const> outputs,
               void* stream) override {
    const DeviceScope scope(device_);
    bind_ports(inputs, executable->input_types(), "input", bindings_.inputs);
    bind_ports(outputs, executable->output_types(), "output", bindings_.outputs);
    is_capturing(stream) ? capture(executable, stream) : launch(executable, stream);
  }

  void wait(void* stream) override {
    const DeviceScope scope(device_);
    driver().synchronize_stream(stream);
  }

  void check(std::string_view inference) override {
    const DeviceScope scope(device_);  // fails in a forked child, which lacks the pinned memory
    check_status(inference);
  }

  std::vector<Tensor> run(const ExecutablePtr& executable, Tensors inputs) override {
    const DeviceScope scope(device_);
    upload_inputs(*executable, inputs);
    launch(executable, stream_.handle());
    std::vector<Tensor> outputs;
    for (const TensorType& type : executable->output_types()) {
      Tensor& output = outputs.emplace_back(type.type, type.shape);
      stream_.download(output.data(), bindings_.outputs[outputs.size() - 1], output.bytes());
    }
    stream_.synchronize();
    check_status("the inference");
    return outputs;
  }

  std::vector<double> time(const ExecutablePtr& executable, Tensors inputs, int runs) override {
    const DeviceScope scope(device_);
    upload_inputs(*executable, inputs);
    std::vector<double> times = stream_.time(runs, [&] { launch(executable, stream_.handle()); });
    check_status("the inference");
    return times;
  }

  std::vector<double> profile(const ExecutablePtr& executable, Tensors inputs, int /*runs*/) override {
    const DeviceScope scope(device_);
    upload_inputs(*executable, inputs);
    const CudaExecutable& loaded = cuda_executable(executable);
    const Program& program = loaded.program;
    bind_memory(executable);
    std::vector<double> times(program.layers.size());
    auto host_step = program.host_steps.begin();
    size_t next = 0;
    const DeviceMemory saved(device_, program.memory.arena);
    for (int32_t layer = 0; layer < static_cast<int32_t>(times.size()); ++layer) {
      if (host_step != program.host_steps.end() && host_step->layer == layer) {
        const auto start = std::chrono::steady_clock::now();
        run_between_graphs(program, (host_step++)->step, stream_.handle());
        stream_.synchronize();
        times[layer] = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
        continue;
      }
      const size_t first = next;
      while (next < program.launches.size() && program.launches[next].layer == layer) ++next;
      times[layer] = time_layer(nodes_between(loaded, first, next), loaded.overlap, saved);
    }
    return times;
  }

 private:
  struct Instance {
    std::weak_ptr<const Executable> executable;
    std::vector<LaunchGraph> graphs;  ///< host steps come between them
  };

  /// Leaves the arena as one run of the nodes does. Repeating a layer that overwrites its residual changes that, and
  /// may overflow.
  double time_layer(const std::vector<GraphNode>& nodes, bool overlap, const DeviceMemory& saved) {
    const auto copy = [&](DevicePointer to, DevicePointer from) {
      if (saved.bytes() > 0) driver().copy_on_device(to, from, saved.bytes(), stream_.handle());
    };
    copy(saved.address(), bindings_.arena);
    const double milliseconds = time_in_chain(device_, stream_, nodes, bindings_, overlap);
    std::memset(status_.host(), 0, first_overflow_flag + flags_in_use_);
    copy(bindings_.arena, saved.address());
    const LaunchGraph once(device_, chained(nodes), bindings_, overlap);
    once.launch(stream_.handle());
    stream_.synchronize();
    check_status("the inference");
    return milliseconds;
  }

  void check_status(std::string_view culprit) {
    auto* const status = static_cast<char*>(status_.host());
    const std::string_view bytes(status, first_overflow_flag + flags_in_use_);
    static constexpr std::array<char, first_overflow_flag + overflow_flags> zeros{};
    if (std::memcmp(status, zeros.data(), bytes.size()) == 0) return;
    driver().synchronize_context.attempt();  // so that no inference in flight reports the same again
    std::vector<size_t> layers;
    for (size_t at = first_overflow_flag; at < bytes.size(); ++at) {
      if (bytes[at] != 0) layers.push_back(std::min(at - first_overflow_flag, last_->layers().size() - 1));
    }
    const bool has_bad_size = bytes[0] == bad_size_status;
    std::memset(status, 0, bytes.size());
    // An overflow comes first, since it may have spoilt the index.
    if (!layers.empty()) throw Overflow(culprit, last_, layers);
    throw Error(fmt::format("{} in {}",
                            has_bad_size ? "a size that depends on the data passed its bound, or did not suit its node,"
                                         : "an index was out of range",
                            culprit),
                "run it with --device cpu to learn the node");
  }

  /// Binds the ports to memory of the runner's own, and copies the inputs there.
  void upload_inputs(const Executable& executable, Tensors inputs) {
    int64_t bytes = 0;
    const auto place = [&](const std::vector<TensorType>& types, std::vector<DevicePointer>& bound) {
      bound.clear();
      for (const TensorType& type : types) bound.push_back(std::exchange(bytes, bytes + round_up(type.bytes(), 256)));
    };
    place(executable.input_types(), bindings_.inputs);
    place(executable.output_types(), bindings_.outputs);
    if (bytes > ports_.bytes()) {
      ports_ = {};
      ports_ = DeviceMemory(device_, bytes);
    }
    for (auto* bound : {&bindings_.inputs, &bindings_.outputs}) {
      for (DevicePointer& pointer : *bound) pointer += ports_.address();
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      stream_.upload(bindings_.inputs[i], {inputs[i].data<char>(), inputs[i].bytes()});
    }
  }

  void bind_memory(const ExecutablePtr& any) {
    const CudaExecutable& executable = cuda_executable(any);
    if (last_ != any) last_ = any;
    flags_in_use_ = std::clamp<int64_t>(std::ssize(executable.program.layers), flags_in_use_, overflow_flags);
    if (executable.program.memory.arena > arena_.bytes()) {
      instances_.clear();
      arena_ = {};
      arena_ = DeviceMemory(device_, executable.program.memory.arena);
      bindings_.arena = arena_.address();
    }
    bindings_.constants.clear();
    for (const auto& constant : executable.constants) bindings_.constants.push_back(constant->address);
  }

  Instance& instance_of(const ExecutablePtr& executable) {
    const auto found = std::find_if(instances_.begin(), instances_.end(),
                                    [&](const Instance& each) { return each.executable.lock() == executable; });
    if (found != instances_.end()) {
      instances_.splice(instances_.begin(), instances_, found);
      return instances_.front();
    }
    const CudaExecutable& loaded = cuda_executable(executable);
    Instance instance{executable};
    size_t first = 0;
    const auto add_graph = [&](size_t end) {
      instance.graphs.emplace_back(device_, nodes_between(loaded, first, end), bindings_, loaded.overlap);
      first = end;
    };
    for (const HostStep& step : loaded.program.host_steps) add_graph(step.position);
    add_graph(loaded.program.launches.size());
    instances_.remove_if([](const Instance& each) { return each.executable.expired(); });
    if (instances_.size() == most_graphs_kept) instances_.pop_back();
    return instances_.emplace_front(std::move(instance));
  }

  void launch(const ExecutablePtr& executable, Handle stream) {
    const Program& program = cuda_executable(executable).program;
    bind_memory(executable);
    std::vector<LaunchGraph>& graphs = instance_of(executable).graphs;
    for (size_t i = 0; i < graphs.size(); ++i) {
      graphs[i].repoint(bindings_);
      graphs[i].launch(stream);
      if (i < program.host_steps.size()) run_between_graphs(program, program.host_steps[i].step, stream);
    }
  }

  void capture(const ExecutablePtr& executable, Handle stream) {
    const CudaExecutable& loaded = cuda_executable(executable);
    for (const HostStep& each : loaded.program.host_steps) {
      if (plugin_on_stream(each.step) != nullptr) continue;
      throw Error(fmt::format("the stream is being captured, and layer \"{}\" runs on the CPU",
                              loaded.program.layers[each.layer].name),
                  "enqueue without capturing");
    }
    // Only the relaxed mode lets the arena be allocated.
    int mode = 2;
    driver().exchange_capture_mode(&mode);
    const Owned restore(nullptr, [&](void*) { driver().exchange_capture_mode.attempt(&mode); });
    bind_memory(executable);
    size_t first = 0;
    for (const HostStep& each : loaded.program.host_steps) {
      add_to_capture(stream, nodes_between(loaded, first, each.position), bindings_, loaded.overlap);
      run_between_graphs(loaded.program, each.step, stream);
      first = each.position;
    }
    add_to_capture(stream, nodes_between(loaded, first, loaded.program.launches.size()), bindings_, loaded.overlap);
    captured_.try_emplace({executable, arena_.address()}, arena_);
  }

  void run_between_graphs(const Program& program, const Step& step, Handle stream) {
    const Custom* custom = plugin_on_stream(step);
    if (custom == nullptr) return run_on_host(program, step, stream);
    const auto& work = std::get<OpStep>(step.work);
    std::vector<void*> addresses;
    for (const std::vector<View>* views : {&work.inputs, &work.outputs}) {
      for (const View& view : *views) {
        const int64_t offset = view.offset * static_cast<int64_t>(size_of(program.host_plan.type(view)));
        addresses.push_back(std::bit_cast<void*>(bindings_.resolve(program.places[view.buffer].plus(offset))));
      }
    }
    with_context(fmt::format("node \"{}\"", step.sources.at(0)),
                 [&] { CustomCall(*custom, operand_types(program.host_plan, work)).run_on_gpu(addresses, stream); });
  }

  /// Copies whole buffers both ways, since a step may write a part of one.
  void run_on_host(const Program& program, const Step& step, Handle stream) {
    const std::vector<Buffer>& buffers = program.host_plan.buffers;
    std::set<BufferId> written;
    for (const View& view : writes(step)) written.insert(view.buffer);
    std::set<BufferId> touched = written;
    for (const View& view : reads(step)) touched.insert(view.buffer);

    std::vector<Tensor> copies;
    std::vector<void*> bases(buffers.size());
    for (const BufferId id : touched) {
      const Buffer& buffer = buffers[id];
      Tensor& copy = copies.emplace_back(buffer.constant ? buffer.constant : Tensor(buffer.type, buffer.shape));
      bases[id] = copy.data();
      if (buffer.constant || copy.bytes() == 0) continue;
      driver().copy_to_host(copy.data(), bindings_.resolve(program.places[id]), copy.bytes(), stream);
    }
    driver().synchronize_stream(stream);
    run_reference(program.host_plan, step, bases);
    for (const BufferId id : written) {
      if (buffers[id].bytes() == 0) continue;
      driver().copy_to_device(bindings_.resolve(program.places[id]), bases[id], buffers[id].bytes(), stream);
    }
    driver().synchronize_stream(stream);
  }

  const Device& device_;
  Stream stream_;
  PinnedMemory status_;
  DeviceMemory arena_, ports_;
  Bindings bindings_;
  ExecutablePtr last_;  ///< whose layers the overflow flags stand for
  int64_t flags_in_use_ = 0;
  /// What the caller's graphs use, for as long as this lives.
  std::map<std::pair<ExecutablePtr, DevicePointer>, DeviceMemory> captured_;
  std::list<Instance> instances_;  ///< the most recently used first
};

}  // namespace

std::unique_ptr<Runner> make_cuda_runner(const Device& device) {
  const DeviceScope scope(device);
  return std::make_unique<CudaRunner>(device);
}

}  // namespace kiln::cuda
