#pragma once

#include <array>
#include <deque>
#include <vector>

#include "cuda/tactics/tensor_core.h"

namespace kiln::cuda {

/// How data flows through a group of convolutions and max poolings that runs tile by tile, with its inner tensors in
/// shared memory. Channels are counted in units of 16 bytes.
class ConvChain {
 public:
  /// What a layer reads from shared memory: the results of one store, or channels that the chain is given.
  struct Tensor {
    View view;          ///< [N, H, W, C]
    int producer = -1;  ///< a layer, or -1 for an input
    size_t store = 0;
    int units = 0;
    int row_bytes = 16;            ///< how much of a pixel lies together in shared memory
    bool is_picture = false;       ///< up to four channels, so that a unit is two pixels
    std::array<int, 2> strides{};  ///< of the windows that read it
    int first_reader = -1, last_reader = -1;
    bool is_padded = false;  ///< whether any window reaches past a pixel
  };
  /// Some of a tensor's units.
  struct Part {
    int tensor = 0, first = 0, units = 0;
  };
  struct Operand {
    View view;  ///< as its formula has it
    Part part;
  };
  struct Layer {
    ConvStep step;  ///< the weights of a layer in groups are spread over a piece's channels
    bool in_groups = false;
    bool pools = false;  ///< whether it is a max pooling, for which `step` gives only the views and the window
    Window window;       ///< over units
    std::vector<Part> input;
    std::vector<Operand> operands;
    std::vector<bool> is_stored;  ///< for each store, whether global memory needs it
    int steps = 0;                ///< the products for a piece of its filters
    int scale = 0;                ///< its pixels along one of the last layer's
    std::array<int, 2> phases{};  ///< the strides of the windows that read its results
    std::unique_ptr<TensorCoreConv> conv;

    int unit_channels() const { return 16 / conv->operand_bytes(); }
    /// The units that a piece of a layer in groups reads and writes.
    int piece_units() const { return step.input.shape[3] % (2 * unit_channels()) == 0 ? 2 : 1; }
    int reach(int axis) const { return static_cast<int>((window.kernel[axis] - 1) * window.dilations[axis]); }
  };

  /// Returns why the group cannot run as a chain, or else nothing.
  Declined take(const Group& group, const StepContext& context);

  const ConvSizes& sizes() const { return layers.back().conv->sizes; }

  std::deque<Layer> layers;
  std::vector<Tensor> tensors;

 private:
  Declined add_layer(const ConvStep& step, bool pools, const Group& group, const StepContext& context);
  Declined connect_input(int index, const Plan& plan);
  Declined connect_operands(int index, const Plan& plan);
  Declined find_scales();
  /// Whether it sees only whole pixels of the chain's results, as they were stored.
  bool lines_up(const View& read) const;
  /// The tensor that starts at or holds the first channel of `view`, which may be added.
  std::optional<Part> part_at(const View& view, int reader, const Plan& plan);
  bool note_reader(const Part& part, int reader, std::array<int, 2> strides);
};

}  // namespace kiln::cuda
