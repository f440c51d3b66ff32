#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace kiln::synthetic {

/// Gives the same numbers for a seed everywhere, which the standard library's distributions do not.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  /// Both ends included.
  int64_t integer(int64_t low, int64_t high);
  double real(double low, double high);
  bool chance(double probability) { return real(0, 1) < probability; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[integer(0, static_cast<int64_t>(choices.size()) - 1)];
  }

  Tensor tensor(DataType type, const Shape& shape, double low, double high);
  /// Floats from -1 to 1, bytes over their whole range, and wider integers up to 100 either way.
  Tensor tensor(DataType type, const Shape& shape);

 private:
  uint64_t next();

  uint64_t state_;
};

std::vector<Tensor> random_inputs(const Graph& graph, uint64_t seed = 1);

}  // namespace kiln::synthetic
