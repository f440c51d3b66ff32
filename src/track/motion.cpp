#include "track/motion.h"

#include <algorithm>
#include <cmath>

namespace kiln::track {
namespace {

// Standard deviations for one frame, as shares of the box's side.
constexpr double position_noise = 1.0 / 20, rate_noise = 1.0 / 160, measurement_noise = 1.0 / 20;
constexpr double first_position_noise = 2 * position_noise, first_rate_noise = 10 * rate_noise;
constexpr double least_side = 1e-3;

double squared(double value) { return value * value; }

}  // namespace

double overlap(const Box& a, const Box& b) {
  const auto shared = [&](size_t axis) {
    return std::min({(a[axis + 2] + b[axis + 2]) / 2 - std::abs(a[axis] - b[axis]), a[axis + 2], b[axis + 2]});
  };
  if (shared(0) <= 0 || shared(1) <= 0) return 0;
  const double both = shared(0) * shared(1);
  return both / (a[2] * a[3] + b[2] * b[3] - both);
}

Motion::Motion(const Box& first) {
  for (size_t i = 0; i < axes_.size(); ++i) axes_[i].value = first[i];
  for (size_t i = 0; i < axes_.size(); ++i) {
    axes_[i].variance = squared(first_position_noise * side_for(i));
    axes_[i].rate_variance = squared(first_rate_noise * side_for(i));
  }
}

double Motion::side_for(size_t axis) const { return std::max(axes_[2 + axis % 2].value, least_side); }

Box Motion::box() const { return {axes_[0].value, axes_[1].value, side_for(0), side_for(1)}; }

void Motion::predict(double steps) {
  for (size_t i = 0; i < axes_.size(); ++i) {
    const double side = side_for(i);
    Axis& axis = axes_[i];
    axis.value += steps * axis.rate;
    axis.variance += steps * (2 * axis.covariance + steps * axis.rate_variance + squared(position_noise * side));
    axis.covariance += steps * axis.rate_variance;
    axis.rate_variance += steps * squared(rate_noise * side);
  }
}

void Motion::correct(const Box& seen) {
  for (size_t i = 0; i < axes_.size(); ++i) {
    Axis& axis = axes_[i];
    const double total = axis.variance + squared(measurement_noise * side_for(i)), surprise = seen[i] - axis.value;
    const double gain = axis.variance / total, rate_gain = axis.covariance / total;
    axis.value += gain * surprise;
    axis.rate += rate_gain * surprise;
    axis.rate_variance -= rate_gain * axis.covariance;
    axis.variance *= 1 - gain;
    axis.covariance *= 1 - gain;
  }
}

void Motion::keep_size() { axes_[2].rate = axes_[3].rate = 0; }

void Motion::rescale(double across, double down) {
  for (size_t i = 0; i < axes_.size(); ++i) {
    const double factor = i % 2 == 0 ? across : down;
    Axis& axis = axes_[i];
    axis = {axis.value * factor, axis.rate * factor, axis.variance * squared(factor), axis.covariance * squared(factor),
            axis.rate_variance * squared(factor)};
  }
}

}  // namespace kiln::track
