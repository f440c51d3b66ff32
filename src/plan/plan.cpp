#include "plan/plan.h"

#include <algorithm>
#include <cmath>

#include "base/half.h"
#include "base/tensor.h"
#include "plan/step_views.h"

namespace kiln {

bool fits_half(const Tensor& weights) {
  float most = 0;
  for (const float weight : elements<float>(weights)) most = std::max(most, std::abs(weight));
  return most <= Half::largest;
}

std::vector<View> reads(const Step& step) {
  std::vector<View> views;
  for_each_read(step, [&](const View& view) { views.push_back(view); });
  return views;
}

std::vector<View> writes(const Step& step) {
  std::vector<View> views;
  for_each_write(step, [&](const View& view) { views.push_back(view); });
  return views;
}

}  // namespace kiln
