#include "cuda/cost_model.h"

#include <cmath>

namespace kiln::cuda {

CostModel cost_model_for(int sm) {
  // A family lists where it differs from Hopper.
  constexpr CostModel hopper{}, a100{.mma_instruction = 2}, others{.mma_instruction = 4};
  return sm == 90 || sm == 100 ? hopper : sm == 80 ? a100 : others;
}

double four_norm(std::initializer_list<double> values) {
  double sum = 0;
  for (const double value : values) sum += value * value * value * value;
  return std::sqrt(std::sqrt(sum));
}

}  // namespace kiln::cuda
