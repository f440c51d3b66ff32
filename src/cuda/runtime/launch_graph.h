#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cuda/launch.h"
#include "cuda/runtime/device.h"

namespace kiln::cuda {

/// A launch with its kernel loaded.
struct GraphNode {
  const Launch* launch = nullptr;
  std::shared_ptr<const Kernel> kernel;
  std::vector<int> follows;  ///< earlier nodes
  bool starts_early = true;  ///< by programmatic dependent launch, where the graph overlaps
};

/// Where the spaces of Address are.
struct Bindings {
  DevicePointer arena = 0, status = 0;
  std::vector<DevicePointer> inputs, outputs, constants;

  DevicePointer resolve(const Address& address) const;
};

/// Launches as one CUDA graph. The launches must outlive it.
class LaunchGraph {
 public:
  /// With `overlap`, a kernel starts while those it follows still run: they must be compiled for sm_90 or later.
  LaunchGraph(const Device& device, std::vector<GraphNode> nodes, const Bindings& bindings, bool overlap);

  /// Updates the launches whose inputs or outputs have moved. Work that is queued already keeps the old ones.
  void repoint(const Bindings& bindings);
  void launch(Handle stream) const;

 private:
  struct PortUser {
    int node = 0;
    Handle handle = nullptr;
    std::vector<Address> ports;
    std::vector<DevicePointer> bound;
  };

  std::vector<GraphNode> nodes_;
  std::vector<PortUser> port_users_;
  Owned graph_, instance_;
};

bool is_capturing(Handle stream);
/// A graph cannot be launched on a stream under capture, so this adds the nodes to the graph that is being captured.
void add_to_capture(Handle stream, std::span<const GraphNode> nodes, const Bindings& bindings, bool overlap);

/// Nodes that run one after the other, `repeats` times over.
std::vector<GraphNode> chained(std::span<const GraphNode> nodes, int repeats = 1);

/// The milliseconds that `nodes` take among other launches, with what they read in the cache.
double time_in_chain(const Device& device, const Stream& stream, std::span<const GraphNode> nodes,
                     const Bindings& bindings, bool overlap);

}  // namespace kiln::cuda
