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

/// A precision for the ONNX nodes that match, and for them alone.
struct LayerPin {
  std::string pattern;
  Precision precision = Precision::automatic;
};

/// Of an input or output that the model holds in one of TensorRT's formats, and under that format's own shape.
struct PortLayout {
  int32_t format = 0;
  int64_t channels = 0;  ///< without padding
};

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
  std::vector<LayerPin> pins;
  std::vector<Profile> profiles;  ///< where there are several, which `inputs` then spans
  std::map<std::string, PortLayout> layouts;

  /// Throws Error where the ONNX file was left out.
  onnx::Model read_model() const;
  /// What Engine::ranges() gives.
  Ranges whole_ranges() const;
  /// Those of each profile's opt, min and max that differ, starting with the first opt.
  std::vector<Shapes> tuned_shapes() const;
};

}  // namespace kiln
