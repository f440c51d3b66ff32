#pragma once

#include <bit>
#include <cstdint>

#include "kiln/tensor.h"

// BF16 and ONNX's four kinds of FP8, for storage. They convert by rounding to the nearest even.
namespace kiln {

/// The upper half of a float32.
struct BFloat16 {
  static constexpr int fraction_bits = 7;

  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto raw = std::bit_cast<uint32_t>(value);
    const bool is_nan = (raw & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<uint16_t>((is_nan ? raw | 0x400000U : raw + 0x7fffU + ((raw >> 16) & 1U)) >> 16);
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

constexpr bool is_float8(DataType type) { return type >= DataType::float8e4m3fn && type <= DataType::float8e5m2fnuz; }

struct Float8Format {
  int fraction_bits;
  float least_normal, largest;
  bool has_infinity;
  bool has_negative_zero;  ///< otherwise its bits are the one NaN

  /// What is too large gives an infinity where there is one, and else NaN.
  uint8_t encode(float value) const;
  float decode(uint8_t bits) const;
};

const Float8Format& float8_format(DataType type);

template <DataType Type>
struct Float8 {
  uint8_t bits = 0;

  Float8() = default;
  explicit Float8(float value) : bits(float8_format(Type).encode(value)) {}
  explicit operator float() const { return float8_format(Type).decode(bits); }
};

/// The nearest number with that many bits after the leading one, and with no finer steps below `least_normal` than
/// there.
double round_digits(double value, int fraction_bits, double least_normal);

}  // namespace kiln
