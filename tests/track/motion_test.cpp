#include "track/motion.h"

#include <gtest/gtest.h>

namespace kiln::track {
namespace {

TEST(Motion, OverlapIsIntersectionOverUnion) {
  EXPECT_DOUBLE_EQ(overlap({5, 5, 10, 10}, {10, 5, 10, 10}), 50.0 / 150);
  EXPECT_DOUBLE_EQ(overlap({5, 5, 10, 10}, {4, 6, 2, 4}), 8.0 / 100);
  EXPECT_EQ(overlap({5, 5, 10, 10}, {20, 20, 10, 10}), 0);
  EXPECT_EQ(overlap({5, 5, 0, 0}, {5, 5, 0, 0}), 0);
}

TEST(Motion, LearnsASteadyPaceFromUnevenSteps) {
  const auto truth = [](double time) { return Box{100 + 4 * time, 300 - 2 * time, 40, 80}; };
  Motion motion(truth(0));
  double time = 0;
  for (int frame = 0; frame < 40; ++frame) {
    motion.predict(1 + frame % 3);
    motion.correct(truth(time += 1 + frame % 3));
  }
  motion.rescale(2, 0.5);
  motion.predict(20);
  const Box expected = truth(time + 20);
  for (size_t axis = 0; axis < 4; ++axis)
    EXPECT_NEAR(motion.box()[axis], expected[axis] * (axis % 2 == 0 ? 2 : 0.5), 0.1);
}

}  // namespace
}  // namespace kiln::track
