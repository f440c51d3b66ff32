#include "base/narrow_floats.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace kiln {
namespace {

constexpr int float8_sign = 0x80, float8_magnitude = 0x7f, float8_infinity = 0x7c;

}  // namespace

const Float8Format& float8_format(DataType type) {
  static constexpr Float8Format formats[] = {{3, 0x1p-6F, 448, false, true},
                                             {3, 0x1p-7F, 240, false, false},
                                             {2, 0x1p-14F, 57344, true, true},
                                             {2, 0x1p-15F, 57344, false, false}};
  KILN_ASSERT(is_float8(type));
  return formats[static_cast<int>(type) - static_cast<int>(DataType::float8e4m3fn)];
}

uint8_t Float8Format::encode(float value) const {
  const int sign = std::signbit(value) ? float8_sign : 0;
  const double magnitude = round_digits(std::abs(value), fraction_bits, least_normal);
  if (magnitude > largest && has_infinity) return sign | float8_infinity;
  if (!(magnitude <= largest)) return has_negative_zero ? sign | float8_magnitude : float8_sign;
  // The leading one of a normal number carries into the exponent.
  const int exponent = std::ilogb(std::max<double>(magnitude / least_normal, 1));
  const auto steps = static_cast<int>(std::ldexp(magnitude / least_normal, fraction_bits - exponent));
  return (steps > 0 || has_negative_zero ? sign : 0) | ((exponent << fraction_bits) + steps);
}

float Float8Format::decode(uint8_t bits) const {
  using Limits = std::numeric_limits<float>;
  if (bits == float8_sign && !has_negative_zero) return Limits::quiet_NaN();
  const int rest = bits & float8_magnitude;
  const int exponent = std::max((rest >> fraction_bits) - 1, 0);
  const int steps = rest - (exponent << fraction_bits);
  float magnitude =
      static_cast<float>(int64_t{steps} << exponent) * least_normal / static_cast<float>(1 << fraction_bits);
  if (magnitude > largest)
    magnitude = has_infinity && rest == float8_infinity ? Limits::infinity() : Limits::quiet_NaN();
  return (bits & float8_sign) != 0 ? -magnitude : magnitude;
}

double round_digits(double value, int fraction_bits, double least_normal) {
  if (!std::isfinite(value)) return value;
  const double step = std::ldexp(1.0, std::ilogb(std::max(std::abs(value), least_normal)) - fraction_bits);
  return std::nearbyint(value / step) * step;
}

}  // namespace kiln
