#pragma once

#include <string>

#include "graph/op.h"

namespace kiln::synthetic {

constexpr double float_tolerance = 1e-4;
constexpr double half_tolerance = 1e-2;

/// How the tensors differ, or else nothing. Types must be equal, and so must integers, infinities and NaNs. A float may
/// be off by `tolerance` times the sum of its own magnitude and the tensor's mean magnitude.
std::string mismatch(const Tensor& actual, const Tensor& expected, double tolerance);

}  // namespace kiln::synthetic
