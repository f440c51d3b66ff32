#include "cuda/runtime/launch_graph.h"

#include <algorithm>
#include <cstring>

#include "base/median.h"

namespace kiln::cuda {
namespace {

template <class T>
std::vector<T> as(const Shape& values) {
  return {values.begin(), values.end()};
}

void encode(const TensorMap& map, DevicePointer base, char* to) {
  alignas(64) std::array<char, tensor_map_bytes> encoded{};
  const int type = map.element_bytes / 2;  // unsigned, of 8, 16 or 32 bits
  const int swizzle = map.swizzle_bytes == 128 ? 3 : map.swizzle_bytes / 32;
  constexpr int no_interleave = 0, fill_zeros = 0;
  // Fetching more than a row would drag in the other channels of a concatenation.
  const int promotion = map.swizzle_bytes == 128 ? 2 : 0;
  const auto rank = static_cast<uint32_t>(map.sizes.size());
  const auto sizes = as<uint64_t>(map.sizes), strides = as<uint64_t>(map.strides);
  const auto box = as<uint32_t>(map.box), steps = as<uint32_t>(map.steps);
  if (map.lower_corner.empty()) {
    driver().encode_tiled(encoded.data(), type, rank, base, sizes.data(), strides.data(), box.data(), steps.data(),
                          no_interleave, swizzle, promotion, fill_zeros);
  } else {
    driver().encode_im2col(encoded.data(), type, rank, base, sizes.data(), strides.data(),
                           as<int>(map.lower_corner).data(), as<int>(map.upper_corner).data(), box[0], box[1],
                           steps.data(), no_interleave, swizzle, promotion, fill_zeros);
  }
  std::memcpy(to, encoded.data(), encoded.size());
}

/// Calls `use` with the node's parameters, its addresses filled in.
template <class Use>
void with_parameters(const GraphNode& node, const Bindings& bindings, const Use& use) {
  const Launch& launch = *node.launch;
  std::string arguments = launch.arguments;
  for (const auto& [at, address] : launch.pointers) {
    const DevicePointer pointer = bindings.resolve(address);
    std::memcpy(&arguments[at], &pointer, sizeof pointer);
  }
  for (const auto& [at, map] : launch.tensor_maps) encode(map, bindings.resolve(map.base), &arguments[at]);
  void* argument = arguments.data();
  KernelNodeParameters parameters{.function = node.kernel->function(),
                                  .block = {static_cast<unsigned>(launch.threads), 1, 1},
                                  .shared_bytes = static_cast<unsigned>(launch.shared_bytes),
                                  .arguments = &argument};
  std::copy(launch.grid.begin(), launch.grid.end(), parameters.grid.begin());
  use(&parameters);
}

std::vector<Address> ports_of(const Launch& launch) {
  std::vector<Address> ports;
  const auto note = [&](const Address& address) {
    if (address.space == Address::Space::input || address.space == Address::Space::output) ports.push_back(address);
  };
  for (const auto& pointer : launch.pointers) note(pointer.value);
  for (const auto& map : launch.tensor_maps) note(map.value.base);
  return ports;
}

/// The nodes that follow no other follow `first`.
std::vector<Handle> add_nodes(Handle graph, std::span<const GraphNode> nodes, const Bindings& bindings, bool overlap,
                              std::span<const Handle> first = {}) {
  constexpr GraphEdge programmatic{.from_port = 1, .type = 1};
  std::vector<Handle> handles(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const size_t waits = nodes[i].follows.empty() ? first.size() : 0;
    with_parameters(nodes[i], bindings, [&](const auto* parameters) {
      driver().add_kernel(&handles[i], graph, waits > 0 ? first.data() : nullptr, waits, parameters);
    });
    if (overlap && nodes[i].launch->makes_room) {
      // Kernels share a multiprocessor only if they agree on how its memory is split.
      constexpr int preferred_carveout = 14;
      alignas(8) constexpr std::array<unsigned, 16> all_shared{100};
      driver().set_node_attribute.attempt(handles[i], preferred_carveout, all_shared.data());
    }
    for (const int earlier : nodes[i].follows) {
      if (overlap && nodes[i].starts_early &&
          driver().add_typed_edges.attempt(graph, &handles[earlier], &handles[i], &programmatic, 1) == 0) {
        continue;
      }
      driver().add_edges(graph, &handles[earlier], &handles[i], 1);
    }
  }
  return handles;
}

}  // namespace

DevicePointer Bindings::resolve(const Address& address) const {
  // clang-format off
  switch (address.space) {
    case Address::Space::arena: return arena + address.offset;
    case Address::Space::input: return inputs.at(address.index) + address.offset;
    case Address::Space::output: return outputs.at(address.index) + address.offset;
    case Address::Space::constant: return constants.at(address.index) + address.offset;
    default: KILN_ASSERT(address.space == Address::Space::status); return status + address.offset;
  }
  // clang-format on
}

LaunchGraph::LaunchGraph(const Device& device, std::vector<GraphNode> nodes, const Bindings& bindings, bool overlap)
    : nodes_(std::move(nodes)) {
  if (nodes_.empty()) return;
  Handle graph = nullptr;
  driver().create_graph(&graph, 0);
  graph_ = own(device, graph, driver().destroy_graph);

  const std::vector<Handle> handles = add_nodes(graph, nodes_, bindings, overlap);
  for (size_t i = 0; i < nodes_.size(); ++i) {
    PortUser user{static_cast<int>(i), handles[i], ports_of(*nodes_[i].launch)};
    for (const Address& port : user.ports) user.bound.push_back(bindings.resolve(port));
    if (!user.ports.empty()) port_users_.push_back(std::move(user));
  }
  Handle instance = nullptr;
  driver().instantiate(&instance, graph, nullptr, nullptr, 0);
  instance_ = own(device, instance, driver().destroy_instance);
}

void LaunchGraph::repoint(const Bindings& bindings) {
  for (PortUser& user : port_users_) {
    const auto is_bound = [&](const Address& port, DevicePointer bound) { return bindings.resolve(port) == bound; };
    if (std::equal(user.ports.begin(), user.ports.end(), user.bound.begin(), is_bound)) continue;
    with_parameters(nodes_[user.node], bindings,
                    [&](const auto* parameters) { driver().update_kernel(instance_.get(), user.handle, parameters); });
    for (size_t i = 0; i < user.ports.size(); ++i) user.bound[i] = bindings.resolve(user.ports[i]);
  }
}

void LaunchGraph::launch(Handle stream) const {
  if (instance_) driver().launch_graph(instance_.get(), stream);
}

bool is_capturing(Handle stream) {
  int status = 0;
  return driver().is_capturing.attempt(stream, &status) == 0 && status != 0;
}

void add_to_capture(Handle stream, std::span<const GraphNode> nodes, const Bindings& bindings, bool overlap) {
  constexpr int active = 1;
  constexpr unsigned replace = 1;
  int status = 0;
  Handle graph = nullptr;
  const Handle* dependencies = nullptr;
  size_t count = 0;
  driver().capture_info(stream, &status, nullptr, &graph, &dependencies, &count);
  if (status != active) fail("the stream's capture has failed already");
  const std::vector<Handle> first(dependencies, dependencies + count);
  std::vector<Handle> last = add_nodes(graph, nodes, bindings, overlap, first);
  for (const GraphNode& node : nodes) {
    for (const int earlier : node.follows) last[earlier] = nullptr;
  }
  std::erase(last, nullptr);
  if (!last.empty()) driver().set_capture_dependencies(stream, last.data(), last.size(), replace);
}

std::vector<GraphNode> chained(std::span<const GraphNode> nodes, int repeats) {
  std::vector<GraphNode> chain;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    for (const GraphNode& node : nodes) {
      chain.push_back({node.launch, node.kernel});
      if (chain.size() > 1) chain.back().follows = {static_cast<int>(chain.size()) - 2};
    }
  }
  return chain;
}

double time_in_chain(const Device& device, const Stream& stream, std::span<const GraphNode> nodes,
                     const Bindings& bindings, bool overlap) {
  const auto time_of = [&](int repeats, int runs) {
    const LaunchGraph graph(device, chained(nodes, repeats), bindings, overlap);
    return median(stream.time(runs, [&] { graph.launch(stream.handle()); })) / repeats;
  };
  // Enough repeats to drown the few microseconds that starting a graph takes.
  constexpr double enough_milliseconds = 0.3;
  const double rough = time_of(2, 1);
  return time_of(std::clamp(static_cast<int>(enough_milliseconds / std::max(rough, 1e-3)), 2, 32), 3);
}

}  // namespace kiln::cuda
