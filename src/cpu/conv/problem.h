#pragma once

#include <array>
#include <string>
#include <vector>

#include "cpu/layer.h"
#include "plan/plan.h"

namespace kiln::cpu {

enum class Products : int {
  plain,   ///< a vector holds filters
  paired,  ///< likewise, with the adders' help: see kernels/paired.cpp
  dots,    ///< a vector holds channels, for very few filters
  tiles,   ///< AMX
  halves,  ///< as plain, in FP16
};

/// One way to run a convolution.
struct Choice {
  static constexpr int direct = -1;

  int form = direct;  ///< or a place in winograd_forms
  int vectors = 1;    ///< the most in a panel of weights; with tiles, in a task
  int block = 1;      ///< the work that a thread takes at once: kibibytes of input, or Winograd's tiles
  Products products = Products::plain;

  bool operator==(const Choice&) const = default;
};

/// A convolution along one axis.
struct ConvAxis {
  int64_t input = 1, output = 1, kernel = 1, stride = 1, dilation = 1, pad = 0;
  int64_t pitch = 0;  ///< the input's stride

  /// The inputs from a window's first to its last.
  int64_t reach() const { return (kernel - 1) * dilation + 1; }
  bool is_pointwise() const { return kernel == 1 && stride == 1 && pad == 0 && input == output; }
};

/// Plain products of some weights are exact, and a model may count on that.
enum class WeightKind {
  whole,    ///< whole numbers, as ConvInteger's are: Winograd's transforms would blur their sums
  picking,  ///< many are zeros or ones: paired products would blur the inputs that they pick out
  learned,
};

/// The sizes of a convolution.
struct ConvProblem {
  DataType type = DataType::float32;  ///< the input's
  int64_t batch = 1, batch_pitch = 0;
  ConvAxis y, x;
  int64_t channels = 1, channel_pitch = 1, filters = 1, groups = 1;
  bool allows_bfloat16 = false;  ///< the input is bfloat16, and the weights may be rounded to that
  bool allows_halves = false;    ///< the input is float32, and both operands may be rounded to float16
  WeightKind weight_kind = WeightKind::learned;

  ConvProblem(const Plan& plan, const ConvStep& conv);

  bool is_int8() const { return type == DataType::int8; }
  /// Whether each lane of a vector has inputs of its own: a group has one channel, or one filter over a few.
  bool is_depthwise() const {
    constexpr int64_t most_channels = 4;
    return groups > 1 &&
           (groups == channels || (groups == filters && channels <= groups * most_channels && !is_int8()));
  }
  int64_t pixels() const { return batch * y.output * x.output; }
  /// Makes the pixels of a pointwise convolution one long row, as far as they are evenly spaced.
  ConvProblem with_joined_axes() const;
  /// Equal for two convolutions that differ at most in batch, height and width.
  std::string family() const;
};

/// The output channels that one register tile computes.
struct Panel {
  int64_t first = 0, count = 0;
  int64_t width = 0;    ///< `count`, in whole vectors
  int64_t column = 0;   ///< the widths of the panels before it
  int64_t channel = 0;  ///< the first that it reads
};

/// The order of packed weights: [panel][tap][step][width], with four bytes in each place. For int8, the sums of the
/// columns' weights follow, and for paired products each channel's factor. Halves fill the first half of a panel's
/// room.
struct WeightLayout {
  std::vector<Panel> panels;
  int64_t taps = 1, steps = 1;           ///< Winograd has a tap for each weight of its transformed filter
  int64_t depth = 1;                     ///< the steps of a tap's input, without those that paired weights add
  DataType operand = DataType::float32;  ///< what the products take: or bfloat16, or int8 in one of its forms
  int64_t element_bytes = sizeof(float);
  int64_t pixel_elements = 1;  ///< in a tap, from one pixel's channels to the next one's
  int64_t tile_steps = 0;      ///< for AMX: the steps of a tile, which divide those of a tap
  bool joins_row = false;      ///< a tap is a whole row of the filter, since its pixels lie side by side
  int64_t planes = 1;          ///< a planar input's channels, and those of a depthwise group, have taps of their own
  int64_t joined_groups = 1;   ///< narrow groups share a vector, with zeros for each other's channels

  WeightLayout(const ConvProblem& problem, const Choice& choice, const Machine& machine);

  int64_t columns() const { return panels.back().column + panels.back().width; }
  int64_t widest() const { return panels.front().width; }
  int64_t bytes_before(int64_t column) const { return column * taps * steps * step_bytes; }
  int64_t panel_bytes() const { return bytes_before(columns()); }
  int64_t tap_bytes(const Panel& panel) const { return steps * panel.width * step_bytes; }
  int64_t bytes() const { return panel_bytes() + (steps > depth ? depth + max_lanes : columns()) * step_bytes; }

  /// Each filter's value in its column.
  std::vector<float> by_column(const Tensor& values) const;

 private:
  void shape_taps(const ConvProblem& problem, const Choice& choice, const Machine& machine);
  void shape_tiles(const ConvProblem& problem);
};

/// Null for a problem that no sliding kernel takes.
Slide slide_for(const ConvProblem& problem, const Machine& machine);

}  // namespace kiln::cpu
