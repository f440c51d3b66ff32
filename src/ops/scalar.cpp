#include "ops/scalar.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/tensor.h"

namespace kiln {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
/// Passes a NaN on.
double clip(double x, double low, double high) { return std::min(std::max(x, low), high); }

double gelu_tanh(double x) {
  constexpr double cubic_weight = 0.044715;
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + cubic_weight * x * x * x)));
}

double quantize(double x, const ScalarFunction& function) {
  if (std::isnan(x)) return function.alpha;
  return visit_type(function.to, [&]<class T>(T) {
    const double level = std::nearbyint(x) + function.alpha;
    if constexpr (std::is_integral_v<T>) {
      return clip(level, std::numeric_limits<T>::min(), static_cast<double>(std::numeric_limits<T>::max()));
    }
    return level;
  });
}

template <class T>
T with_divisors_sign(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1U, square *= square) {
    if ((bits & 1U) != 0) result *= square;
  }
  return static_cast<int64_t>(result);
}

}  // namespace

std::string_view name_of(ScalarOp op) {
  // clang-format off
  static constexpr std::string_view names[] = {
      "abs", "neg", "sign", "reciprocal", "sqrt", "exp", "log", "erf", "floor", "ceil", "round", "round_digits",
      "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
      "is_nan", "logical_not", "relu", "sigmoid", "silu", "softplus", "mish", "gelu", "gelu_tanh",
      "leaky_relu", "elu", "clip", "hard_sigmoid", "hard_swish", "cast", "quantize",
      "add", "sub", "mul", "div", "pow", "min", "max", "mod", "fmod", "equal", "less", "less_equal",
      "bit_and", "bit_or", "bit_xor", "shift_left", "shift_right", "select"};
  // clang-format on
  static_assert(std::size(names) == static_cast<size_t>(ScalarOp::select) + 1);
  return names[static_cast<size_t>(op)];
}

double apply(const ScalarFunction& function, double a, double b, double c) {
  constexpr double hard_swish_width = 6;
  // clang-format off
  switch (function.op) {
    case ScalarOp::abs: return std::abs(a);
    case ScalarOp::neg: return -a;
    case ScalarOp::sign: return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case ScalarOp::reciprocal: return 1 / a;
    case ScalarOp::sqrt: return std::sqrt(a);
    case ScalarOp::exp: return std::exp(a);
    case ScalarOp::log: return std::log(a);
    case ScalarOp::erf: return std::erf(a);
    case ScalarOp::floor: return std::floor(a);
    case ScalarOp::ceil: return std::ceil(a);
    case ScalarOp::round: return std::nearbyint(a);
    case ScalarOp::round_digits: return round_digits(a, static_cast<int>(function.alpha), function.beta);
    case ScalarOp::sin: return std::sin(a);
    case ScalarOp::cos: return std::cos(a);
    case ScalarOp::tan: return std::tan(a);
    case ScalarOp::asin: return std::asin(a);
    case ScalarOp::acos: return std::acos(a);
    case ScalarOp::atan: return std::atan(a);
    case ScalarOp::sinh: return std::sinh(a);
    case ScalarOp::cosh: return std::cosh(a);
    case ScalarOp::tanh: return std::tanh(a);
    case ScalarOp::asinh: return std::asinh(a);
    case ScalarOp::acosh: return std::acosh(a);
    case ScalarOp::atanh: return std::atanh(a);
    case ScalarOp::is_nan: return static_cast<double>(std::isnan(a));
    case ScalarOp::relu: return std::max(a, 0.0);
    case ScalarOp::sigmoid: return sigmoid(a);
    case ScalarOp::silu: return a * sigmoid(a);
    case ScalarOp::softplus: return softplus(a);
    case ScalarOp::mish: return a * std::tanh(softplus(a));
    case ScalarOp::gelu: return a / 2 * std::erfc(-a / std::numbers::sqrt2);
    case ScalarOp::gelu_tanh: return gelu_tanh(a);
    case ScalarOp::leaky_relu: return a < 0 ? function.alpha * a : a;
    case ScalarOp::elu: return a < 0 ? function.alpha * std::expm1(a) : a;
    case ScalarOp::clip: return clip(a, function.alpha, function.beta);
    case ScalarOp::hard_sigmoid: return clip(function.alpha * a + function.beta, 0, 1);
    case ScalarOp::hard_swish: return a * clip(a / hard_swish_width + 0.5, 0, 1);
    case ScalarOp::cast: return a;
    case ScalarOp::quantize: return quantize(a, function);
    case ScalarOp::add: return a + b;
    case ScalarOp::sub: return a - b;
    case ScalarOp::mul: return a * b;
    case ScalarOp::div: return a / b;
    case ScalarOp::pow: return std::pow(a, b);
    case ScalarOp::min: return std::isnan(b) ? b : std::min(a, b);
    case ScalarOp::max: return std::isnan(b) ? b : std::max(a, b);
    case ScalarOp::mod: return with_divisors_sign(std::fmod(a, b), b);
    case ScalarOp::fmod: return std::fmod(a, b);
    case ScalarOp::equal: return static_cast<double>(a == b);
    case ScalarOp::less: return static_cast<double>(a < b);
    case ScalarOp::less_equal: return static_cast<double>(a <= b);
    case ScalarOp::select: return a != 0 ? b : c;
    default: return static_cast<double>(apply(function, static_cast<int64_t>(a), static_cast<int64_t>(b)));
  }
  // clang-format on
}

int64_t apply(const ScalarFunction& function, int64_t a, int64_t b, int64_t c) {
  constexpr uint64_t width = 64;
  // Unsigned arithmetic wraps around where signed would overflow.
  const uint64_t x = a;
  const uint64_t y = b;
  const auto wrapped = [](uint64_t bits) { return static_cast<int64_t>(bits); };
  // clang-format off
  switch (function.op) {
    case ScalarOp::abs: return a < 0 ? wrapped(-x) : a;
    case ScalarOp::neg: return wrapped(-x);
    case ScalarOp::sign: return std::clamp<int64_t>(a, -1, 1);
    case ScalarOp::cast: return a;
    case ScalarOp::logical_not: return static_cast<int64_t>(a == 0);
    case ScalarOp::relu: return std::max<int64_t>(a, 0);
    case ScalarOp::add: return wrapped(x + y);
    case ScalarOp::sub: return wrapped(x - y);
    case ScalarOp::mul: return wrapped(x * y);
    case ScalarOp::div: return b == 0 || b == -1 ? wrapped(x * y) : a / b;
    case ScalarOp::pow: return power(a, b);
    case ScalarOp::min: return std::min(a, b);
    case ScalarOp::max: return std::max(a, b);
    case ScalarOp::mod: return b == 0 || b == -1 ? 0 : with_divisors_sign(a % b, b);
    case ScalarOp::fmod: return b == 0 || b == -1 ? 0 : a % b;
    case ScalarOp::equal: return static_cast<int64_t>(a == b);
    case ScalarOp::less: return static_cast<int64_t>(a < b);
    case ScalarOp::less_equal: return static_cast<int64_t>(a <= b);
    case ScalarOp::bit_and: return wrapped(x & y);
    case ScalarOp::bit_or: return wrapped(x | y);
    case ScalarOp::bit_xor: return wrapped(x ^ y);
    case ScalarOp::shift_left: return y < width ? wrapped(x << y) : 0;
    case ScalarOp::shift_right: return a >> std::min(y, width - 1);
    case ScalarOp::select: return a != 0 ? b : c;
    default: internal_error("a function that integers have", __FILE__, __LINE__);
  }
  // clang-format on
}

// Only the functions that depend on the top bit's meaning differ from the signed ones.
uint64_t apply(const ScalarFunction& function, uint64_t a, uint64_t b, uint64_t c) {
  // clang-format off
  switch (function.op) {
    case ScalarOp::abs: case ScalarOp::relu: return a;
    case ScalarOp::sign: return std::min<uint64_t>(a, 1);
    case ScalarOp::div: return b == 0 ? 0 : a / b;
    case ScalarOp::mod: case ScalarOp::fmod: return b == 0 ? 0 : a % b;
    case ScalarOp::min: return std::min(a, b);
    case ScalarOp::max: return std::max(a, b);
    case ScalarOp::less: return static_cast<uint64_t>(a < b);
    case ScalarOp::less_equal: return static_cast<uint64_t>(a <= b);
    case ScalarOp::shift_right: return b < std::numeric_limits<uint64_t>::digits ? a >> b : 0;
    default: return apply(function, static_cast<int64_t>(a), static_cast<int64_t>(b), static_cast<int64_t>(c));
  }
  // clang-format on
}

}  // namespace kiln
