#pragma once

#include <memory>
#include <vector>

#include "cuda/constant_store.h"
#include "cuda/program.h"
#include "cuda/runtime/launch_graph.h"

namespace kiln::cuda {

/// A program with its kernels and constants.
struct CudaExecutable final : Executable {
  const std::vector<TensorType>& input_types() const override { return program.inputs; }
  const std::vector<TensorType>& output_types() const override { return program.outputs; }
  const std::vector<LayerInfo>& layers() const override { return program.layers; }
  MemoryInfo memory() const override { return program.memory; }

  std::vector<std::string> nodes_of(size_t layer) const override {
    return layer < program.nodes.size() ? program.nodes[layer] : std::vector<std::string>();
  }

  Program program;
  std::vector<std::shared_ptr<const Kernel>> kernels;  ///< by launch; null without a device
  std::vector<std::shared_ptr<const StoredConstant>> constants;
  bool overlap = false;  ///< see LaunchGraph
};

}  // namespace kiln::cuda
