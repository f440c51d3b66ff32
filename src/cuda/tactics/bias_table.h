#pragma once

#include <array>
#include <vector>

#include "cuda/codegen/kernel_builder.h"

namespace kiln::cuda {

/// A convolution's biases and scales, as tensor-core kernels read them. Integer padding is read as 0 and not as the
/// zero point, so there is a row of biases for each class of pixel, by how many taps lie outside on each side.
class BiasTable {
 public:
  BiasTable(const ConvStep& step, DataType operand, const Plan& plan);

  int rows() const { return classes() + (step_.scale ? 1 : 0) + static_cast<int>(vectors_.size()); }
  /// The stores' operands that are constants by channel. Each has one of the last rows.
  const std::vector<View>& vectors() const { return vectors_; }
  /// Whether biases and scales give half of each result.
  bool is_halved() const;
  /// Adds args.table, with a column for each of `filters` (-1 for padding), and kernels/bias_class.cuh.
  void add_to(KernelBuilder& kernel, const std::vector<int64_t>& filters) const;

 private:
  int classes() const { return before_[0] * after_[0] * before_[1] * after_[1]; }
  void find_vectors();
  Tensor values(const std::vector<int64_t>& filters) const;

  const ConvStep& step_;
  const Plan& plan_;
  std::vector<View> vectors_;
  std::vector<int64_t> first_filters_;  ///< of each vector
  bool shifts_;                         ///< whether the biases make up for a zero point
  /// By axis, one more than the most taps that can lie outside on that side; 1 where it makes no difference.
  std::array<int, 2> before_{1, 1}, after_{1, 1};
};

}  // namespace kiln::cuda
