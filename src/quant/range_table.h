#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "kiln/engine_types.h"
#include "onnx/model.h"

namespace kiln {

/// The largest magnitude of a symmetric INT8 value: a scale is a range over this.
constexpr float int8_limit = 127;

/// What calibration found of one channel.
struct ChannelRange {
  float largest = 0;  ///< the magnitude that INT8 must represent
  float lowest = 0;   ///< the value, from -largest to 0, below which it need not reach
  float mean = 0;
};

struct TensorRange {
  float whole = 0;                     ///< the magnitude that INT8 must represent, where the channels share a scale
  std::vector<ChannelRange> channels;  ///< along axis 1; may be empty
};

/// By ONNX tensor name, so that it holds at every shape.
///
/// The input of a linear layer has an entry under linear_input_name(). There INT8 spans exactly from each channel's
/// `lowest` to its `largest`, wherever they lie, and an empty entry keeps the layer in floating point.
using RangeTable = std::map<std::string, TensorRange>;

/// Null where none of the value's names has a range.
const TensorRange* find_range(const RangeTable& table, const Value& value);
/// The entry for a value as the input of linear layers, or null.
const TensorRange* find_linear_range(const RangeTable& table, const Value& value);

/// Says how many of `ranges` name a tensor of `graph`. Throws Error, showing a few names from each side, where none
/// does.
void report_matches(const Ranges& ranges, const onnx::Graph& graph);

}  // namespace kiln
