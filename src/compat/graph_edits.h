#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "onnx/model.h"

namespace kiln::trt {

using Renames = std::map<std::string, std::string>;

/// Null where none has that name.
const onnx::ValueInfo* find_value(const std::vector<onnx::ValueInfo>& values, const std::string& name);

/// Leaves the names of dynamic dimensions as they are where the shape does not change.
void declare_input_shape(onnx::Graph& graph, const std::string& name, const Shape& shape);

/// All at once, and in subgraphs too.
void rename_tensors(onnx::Graph& graph, const Renames& renames);

/// Gives names that no tensor of a graph has.
class FreeNames {
 public:
  explicit FreeNames(const onnx::Graph& graph);

  /// `name`, or one like it.
  std::string take(std::string name);

 private:
  std::set<std::string> taken_;
};

}  // namespace kiln::trt
