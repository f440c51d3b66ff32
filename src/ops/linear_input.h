#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "graph/graph.h"

// A linear layer runs as a 1x1 convolution, whose input is an ONNX tensor with its last axis as the channels. That view
// has a name of its own, under which INT8 keeps its ranges at every shape. Engine files hold these names.
namespace kiln {

constexpr std::string_view linear_input_suffix = " (last axis as channels)";

inline std::string linear_input_name(const std::string& tensor) { return tensor + std::string(linear_input_suffix); }
inline bool is_linear_input_name(const std::string& name) { return name.ends_with(linear_input_suffix); }
inline bool is_linear_input(const Value& value) { return std::ranges::any_of(value.names, is_linear_input_name); }

/// The ONNX tensor behind either kind of name.
inline std::string tensor_behind(const std::string& name) {
  return name.substr(0, name.size() - (is_linear_input_name(name) ? linear_input_suffix.size() : 0));
}

}  // namespace kiln
