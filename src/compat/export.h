#pragma once

#include "kiln/tensorrt.h"
#include "onnx/model.h"

namespace kiln::trt {

/// A network as an ONNX model: with the added nodes, and the ports' names and shapes. Their types are the model's own.
struct Exported {
  onnx::Model model;
  Ranges ranges;  ///< under the names that `model` has
};

Exported export_network(const Network& network);

}  // namespace kiln::trt
