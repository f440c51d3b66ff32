#include "cuda/kernel_timer.h"

#include <map>
#include <random>

#include "base/median.h"
#include "cuda/runtime/launch_graph.h"

namespace kiln::cuda {
namespace {

constexpr int64_t alignment = 256;

/// Halves of about a thirtieth, which convolutions neither blow up nor wipe out. Zeros would time too well.
std::string random_halves(size_t count) {
  std::minstd_rand random(1);  // NOLINT: any numbers will do
  ByteWriter writer;
  for (size_t i = 0; i < count; ++i) writer.put(static_cast<uint16_t>((random() >> 8 & 0x87ff) + 0x2400));
  return writer.take();
}

/// Puts the status, the inputs, the outputs and the arena behind each other from `start` on. Returns their end.
DevicePointer bind_in_a_row(const Program& program, DevicePointer start, Bindings& bindings) {
  const auto take = [&](int64_t bytes) { return std::exchange(start, start + round_up(bytes, 4 * alignment)); };
  const auto take_port = [&](const TensorType& port) {
    return take(port.count() * static_cast<int64_t>(size_of(port.type)));
  };
  bindings.status = take(first_overflow_flag + overflow_flags);
  for (const TensorType& input : program.inputs) bindings.inputs.push_back(take_port(input));
  for (const TensorType& output : program.outputs) bindings.outputs.push_back(take_port(output));
  bindings.arena = take(program.memory.arena);
  return start;
}

}  // namespace

void KernelTimer::reserve(int64_t bytes) {
  if (bytes <= memory_.bytes()) return;
  const std::string seed = random_halves(1 << 16);
  const auto seed_bytes = static_cast<int64_t>(seed.size());
  memory_ = {};
  memory_ = DeviceMemory(*shared_.device, round_up(bytes, seed_bytes));
  stream_.upload(memory_.address(), seed);
  for (int64_t filled = seed_bytes; filled < memory_.bytes(); filled *= 2) {
    driver().copy_on_device(memory_.address() + filled, memory_.address(), std::min(filled, memory_.bytes() - filled),
                            stream_.handle());
  }
  stream_.synchronize();
}

double KernelTimer::milliseconds(const Implementation& implementation, const Plan& plan, const Kernels& kernels) {
  int64_t used = alignment;  // the status word comes first
  const auto take = [&](int64_t bytes) { return std::exchange(used, used + round_up(bytes, alignment)); };
  int64_t workspace_bytes = 0;
  for (const LaunchSpec& each : implementation.launches)
    workspace_bytes = std::max(workspace_bytes, each.workspace_bytes);
  const int64_t workspace = take(workspace_bytes);

  std::vector<Constant> real;
  const auto place_real = [&](Constant constant) {
    real.push_back(std::move(constant));
    return Address{Address::Space::constant, static_cast<int32_t>(real.size()) - 1};
  };
  std::map<BufferId, Address> buffers;
  std::vector<Launch> launches;
  for (const LaunchSpec& each : implementation.launches) {
    const auto place = [&](const Address& address) -> Address {
      if (address.space == Address::Space::status) return {};
      if (address.space == Address::Space::workspace) return {.offset = workspace};
      if (address.space == Address::Space::constant) {
        const Constant& constant = each.constants[address.index];
        return constant.only_numbers ? Address{.offset = take(constant.bytes)} : place_real(constant);
      }
      const Buffer& buffer = plan.buffers[address.index];
      const auto [entry, is_new] = buffers.try_emplace(address.index);
      if (!is_new) return entry->second;
      return entry->second =
                 buffer.constant ? place_real(constant_of(buffer.constant)) : Address{.offset = take(buffer.bytes())};
    };
    launches.push_back(each.launch);
    launches.back().for_each_address([&](Address& address) { address = place(address).plus(address.offset); });
  }

  reserve(used);
  Bindings bindings{.arena = memory_.address()};
  const auto stored = shared_.constants.acquire(real);
  for (const auto& constant : stored) bindings.constants.push_back(constant->address);
  std::vector<GraphNode> nodes;
  nodes.reserve(launches.size());
  for (const Launch& launch : launches) nodes.push_back({&launch, kernels.at(launch.kernel).loaded});
  return time_in_chain(*shared_.device, stream_, nodes, bindings, shared_.overlaps_launches());
}

void KernelTimer::reserve_for(const Program& program) {
  Bindings unused;
  reserve(static_cast<int64_t>(bind_in_a_row(program, 0, unused)) + program.memory.arena);
}

std::unique_ptr<KernelTimer::Inference> KernelTimer::prepare(Assembly assembly, bool side_by_side) {
  Bindings bindings;
  if (bind_in_a_row(assembly.program, memory_.address(), bindings) > memory_.address() + memory_.bytes())
    return nullptr;
  auto inference = std::make_unique<Inference>();
  inference->program = std::move(assembly.program);
  for (const auto& constant : shared_.constants.acquire(assembly.constants)) {
    bindings.constants.push_back(constant->address);
    inference->constants.push_back(constant);
  }
  std::vector<GraphNode> nodes;
  for (const ScheduledLaunch& each : inference->program.launches)
    nodes.push_back({&each.launch, shared_.kernels.at(each.launch.kernel).loaded, each.follows, each.starts_early});
  inference->graph.emplace(*shared_.device, side_by_side ? nodes : chained(nodes), bindings,
                           shared_.overlaps_launches());
  return inference;
}

double KernelTimer::milliseconds(const Inference& inference, int runs) const {
  return median(stream_.time(runs, [&] { inference.graph->launch(stream_.handle()); }));
}

Digest timing_key(const Implementation& implementation) {
  ByteWriter key;
  for (const LaunchSpec& each : implementation.launches) {
    key.put_string(each.launch.kernel.hex());
    key.put_string(each.launch.arguments);
    for (const int32_t blocks : each.launch.grid) key.put(blocks);
    for (const auto& map : each.launch.tensor_maps) key.put_list(map.value.strides);
  }
  return digest_of(key.take());
}

}  // namespace kiln::cuda
