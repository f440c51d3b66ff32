#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"
#include "quant/range_table.h"

// Ranges for the inputs of linear layers. A transformer's channels differ in size by orders of magnitude, and some wake
// only for a rare token, so these ranges leave room where those of pictures clip.
namespace kiln {

/// Whether the node is the convolution of a linear layer.
bool is_linear_layer(const Graph& graph, const Node& node);

/// What the samples show of each channel of a linear layer's input.
class ChannelStatistics {
 public:
  /// `sample` is [N, channels, H, W], and each of its pixels is a token.
  void add(const Tensor& sample);

  /// The ranges with which the rounding of the input and of `weights`, [K, channels, 1, 1] for each layer that reads
  /// it, changes the results least. Empty where even those would hurt.
  TensorRange best_range(std::span<const Tensor> weights) const;

 private:
  struct Channel {
    float lowest, highest;
    double sum = 0, squares = 0;
    double usual_squares = 0;  ///< of its deviation from the mean, where no token counts for much more than the median
  };

  std::vector<Channel> channels_;
  int64_t tokens_ = 0;
};

/// For each value, the weights of the linear layers that read it. None where those have too little to gain from INT8.
std::vector<std::vector<Tensor>> linear_weights_by_input(const Graph& graph);

}  // namespace kiln
