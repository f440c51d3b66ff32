#include "support/close.h"

namespace kiln::test {

::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  const std::string difference = synthetic::mismatch(actual, expected, tolerance);
  return difference.empty() ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << difference;
}

::testing::AssertionResult all_close(Tensors actual, Tensors expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << actual.size() << " tensors, expected " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    ::testing::AssertionResult result = is_close(actual[i], expected[i], tolerance);
    if (!result) return result << " in tensor " << i << ", " << to_string(type_of(expected[i]));
  }
  return ::testing::AssertionSuccess();
}

}  // namespace kiln::test
