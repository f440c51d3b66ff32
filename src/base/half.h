#pragma once

#include <bit>
#include <cstdint>

namespace kiln {

/// An IEEE binary16 number, for storage. Converts by rounding to the nearest even.
struct Half {
  static constexpr float largest = 65504;

  uint16_t bits = 0;

  Half() = default;

  explicit Half(float value) {
    const uint32_t raw = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = raw & 0x7fffffffU;
    uint32_t rounded = 0;
    if (magnitude >= 0x47800000U) {
      rounded = magnitude > 0x7f800000U ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000U) {
      // A float near one half has the spacing of subnormal halves, so the addition does the rounding.
      rounded = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
    } else {
      rounded = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    }
    bits = static_cast<uint16_t>(((raw >> 16) & 0x8000U) | rounded);
  }

  explicit operator float() const {
    const uint32_t rest = bits & 0x7fffU;
    float magnitude = 0;
    if (rest < 0x400U) {
      magnitude = static_cast<float>(rest) * 0x1p-24F;
    } else {
      magnitude = std::bit_cast<float>((rest << 13) + (rest >= 0x7c00U ? 0x70000000U : 0x38000000U));
    }
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }
};

}  // namespace kiln
