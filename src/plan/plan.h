#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graph/op.h"
#include "ops/window.h"
#include "plan/formula.h"

namespace kiln {

/// Memory that steps read and write. Each element is written by one step at most.
struct Buffer {
  enum class Kind : uint8_t { scratch, input, output, constant };

  Kind kind = Kind::scratch;
  DataType type = DataType::float32;
  Shape shape;            ///< in memory order, padding included
  int port = -1;          ///< which input or output
  Tensor constant;        ///< a constant's elements
  bool narrowed = false;  ///< float16 where the model has float32, so that an overflow is a fault

  int64_t bytes() const { return element_count(shape) * static_cast<int64_t>(size_of(type)); }
};

/// Elementwise work and data movement.
struct MapStep {
  Formula formula;
};

/// Takes some of the channels of a heavy step's result, [N, H, W, K], to memory. The K channels are seen as `blocks`
/// equal blocks (an anchor each, in a detector's head), and the store takes the channels from `first` on of every
/// block. The formula's views have the shape [N, H, W, blocks, channels taken].
///
/// Where a backend allows it, a convolution's store may have a coarse operand: one of half the height and width, each
/// of whose pixels serves 2x2 results.
struct Store {
  int64_t blocks = 1;
  int64_t first = 0;
  Formula formula;
};

/// A two-dimensional convolution with constant weights, and its epilogue. Stores may take the same channels.
struct ConvStep {
  View input;  ///< [N, H, W, C]. The channels have stride 1, but for a plan input of 4 channels or fewer.
  Window window;
  int64_t groups = 1;
  Tensor weights;  ///< [K, C / groups, height, width]; float32, or int8 for an int8 input
  Tensor bias;     ///< float32 [K]
  Tensor scale;    ///< float32 [K], for an int8 input only: see Int8Conv
  int input_zero = 0;
  std::vector<Store> stores;
  /// The type that the input and the weights may be rounded to. Sums are float32, or int32 for int8.
  DataType operand = DataType::float32;
};

/// Any other operator, on views that have the graph's shapes. Where the graph has float32, a buffer may be float16.
struct OpStep {
  Op op;
  std::vector<View> inputs, outputs;
  /// A heavy operator has these in place of outputs: a product of floats, attention, or a normalization of its last
  /// axis. They see its result with four axes, where leading ones are merged or added.
  std::vector<Store> stores;
};

struct Step {
  std::variant<ConvStep, MapStep, OpStep> work;
  std::vector<std::string> sources;  ///< the ONNX nodes that it stands for
  std::string note;                  ///< see Node
};

/// What to compute, for no device in particular. The steps are in an order that can be run, and none is empty.
/// Inputs and outputs are dense, have the model's types, and have a buffer each.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<BufferId> inputs, outputs;

  DataType type(const View& view) const { return buffers[view.buffer].type; }
};

/// Null for a map, and empty for another step that is not heavy. `AnyStep` is Step or const Step.
template <class AnyStep>
auto* stores_of(AnyStep& step) {
  auto* conv = std::get_if<ConvStep>(&step.work);
  auto* other = std::get_if<OpStep>(&step.work);
  return conv != nullptr ? &conv->stores : other != nullptr ? &other->stores : nullptr;
}

/// Whether float32 weights stay finite as float16.
bool fits_half(const Tensor& weights);

std::vector<View> reads(const Step& step);
std::vector<View> writes(const Step& step);

}  // namespace kiln
