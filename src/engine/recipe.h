#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "engine/profile.h"
#include "onnx/model.h"
#include "quant/range_table.h"

namespace kiln {

constexpr int most_effort = 3;

/// All that it takes to build an engine for any device.
struct Recipe {
  /// Gives the repaired ONNX file, which a loaded engine reads only when it must. Null where it was left out.
  std::function<Blob()> onnx;
  Profile inputs;
  std::map<std::string, std::string> metadata;
  Precision precision = Precision::automatic;  ///< `automatic` leaves the choice of float to the device
  bool needs_fp32 = false;  ///< whether floats hold what FP16 cannot: sums of integers, or BF16's range
  int effort = 1;
  RangeTable ranges;  ///< empty for INT8 by the model's own quantizers
  std::vector<std::string> float_layers, fp32_layers;

  /// Throws Error where the ONNX file was left out.
  onnx::Model read_model() const;
};

}  // namespace kiln
