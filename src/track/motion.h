#pragma once

#include <array>

namespace kiln::track {

/// The centre, the width and the height.
using Box = std::array<double, 4>;

double overlap(const Box& a, const Box& b);

/// A Kalman filter for a box whose four numbers change at steady rates. Their noises are independent, and in proportion
/// to the box's sides, so it falls into four filters of two states.
class Motion {
 public:
  explicit Motion(const Box& first);

  Box box() const;
  void predict(double steps);
  void correct(const Box& seen);
  /// A box that is not seen must not shrink to nothing.
  void keep_size();
  void rescale(double across, double down);

 private:
  struct Axis {
    double value = 0, rate = 0;
    double variance = 0, covariance = 0, rate_variance = 0;
  };

  /// The width for the centre's x and for the width, else the height.
  double side_for(size_t axis) const;

  std::array<Axis, 4> axes_;
};

}  // namespace kiln::track
