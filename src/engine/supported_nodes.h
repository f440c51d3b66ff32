#pragma once

#include <string>
#include <vector>

#include "kiln/engine_types.h"
#include "onnx/model.h"

namespace kiln {

struct NodeSupport {
  int subgraph = -1;   ///< -1 for a node that is left to the host
  std::string reason;  ///< why; empty where only another node is at fault
};

/// Splits a model between Kiln and a host that runs the rest. Gives an entry for each node. Each subgraph was imported
/// and planned by itself, at the options' shapes or usual ones, and can be replaced by one node without making a cycle.
std::vector<NodeSupport> supported_nodes(const onnx::Model& model, const BuildOptions& options);

}  // namespace kiln
