#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "cuda/codegen/epilogue.h"
#include "plan/groups.h"

namespace kiln::cuda {

/// A linear layer that normalizes its input's rows first.
struct NormalizedConv {
  ConvStep step;
  float epsilon = 0;
};
/// What a group that starts with a Normalize and goes on with a convolution amounts to, or why it must run apart.
std::variant<NormalizedConv, std::string> as_normalized_conv(const Group& group, const Plan& plan);

/// A convolution, with the later steps of its group, which take one store's results while those are in registers.
struct FusedConv {
  /// A maximum over 2x2 squares.
  struct Pooling {
    int64_t first_filter = 0;  ///< the filter whose result is the first channel taken
    View destination;          ///< [N, H, W, C]
  };
  /// A 1x1 convolution, as the second of two back-to-back GEMMs.
  struct Pointwise {
    int64_t first_filter = 0;
    const ConvStep* step = nullptr;
  };

  const ConvStep& step;
  std::optional<Forwarded> forwarded;
  std::optional<Pooling> pooling;
  std::optional<Pointwise> pointwise;
  /// Set where the group starts with a LayerNorm. `step` is then the linear layer, reading the LayerNorm's input.
  std::shared_ptr<const NormalizedConv> normalized;

  /// Takes in the group's steps after the first. Returns why it cannot, or else nothing.
  std::string take_rest(const Group& group, const Plan& plan);
};

bool is_pointwise(const Window& window);

struct ConvSizes {
  explicit ConvSizes(const ConvStep& step);

  int64_t batch, in_height, in_width, channels;
  int64_t out_height, out_width, filters;
  int64_t taps;

  int64_t pixels() const { return batch * out_height * out_width; }
};

/// Constants: CHANNELS, FILTERS, GROUPS; KERNEL_, STRIDE_, DILATION_ and PAD_ (at the start) with Y and X; INPUT_ZERO.
/// The type Input. In Args: batch, in_height, in_width, and the divisors out_height and out_width.
void add_conv_geometry(const ConvStep& step, KernelBuilder& kernel);
/// args.input, and its strides args.input_n, input_y, input_x and input_c.
void add_conv_input(const ConvStep& step, KernelBuilder& kernel);

}  // namespace kiln::cuda
