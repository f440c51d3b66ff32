#pragma once

#include <gtest/gtest.h>

#include "synthetic/mismatch.h"

namespace kiln::test {

using synthetic::float_tolerance;
using synthetic::half_tolerance;

/// By synthetic::mismatch().
::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance = float_tolerance);
::testing::AssertionResult all_close(Tensors actual, Tensors expected, double tolerance = float_tolerance);

}  // namespace kiln::test
