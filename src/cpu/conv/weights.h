#pragma once

#include <map>
#include <mutex>
#include <string>

#include "cpu/conv/problem.h"

namespace kiln::cpu {

/// Weights in the order of a WeightLayout.
using PackedWeights = std::shared_ptr<const char>;

/// Lets the plans of one engine share packed weights, for as long as a layer holds them. Any thread may call it.
class WeightStore {
 public:
  PackedWeights find_or_pack(const Tensor& weights, const ConvProblem& problem, const Choice& choice,
                             const Machine& machine);

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const char>> by_key_;
  size_t size_after_sweep_ = 0;
};

}  // namespace kiln::cpu
