#pragma once

#include <optional>
#include <string>

#include "onnxruntime/abi.h"

// ONNX Runtime hands over a graph of objects, and Kiln reads ONNX files.
namespace kiln::ort {

/// The whole graph, with its nodes in the order of graph_nodes(), and all that is known of its tensors. A node that has
/// a provider already gets an operator that Kiln lacks.
std::string whole_model(const Graph* graph);

/// The nodes that `fused` stands for, with its inputs and outputs. The inputs have no shapes, so a build may give any.
std::string fused_model(const Graph* graph, const Node* fused);

/// -1 where a size is dynamic; nothing where not even the rank is known.
std::optional<std::vector<int64_t>> declared_shape(const ValueInfo* value);

}  // namespace kiln::ort
