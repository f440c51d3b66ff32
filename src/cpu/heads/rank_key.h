#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

// To be put in order, a float becomes an integer key, with its position in the low half to break ties.
namespace kiln::cpu {

/// The best value has the smallest key. NaN is larger than every number, and -0 equals 0.
inline uint64_t key_of(float value, bool largest, int64_t position) {
  constexpr uint32_t sign = 1U << 31U;
  const auto bits = std::bit_cast<uint32_t>(value == 0 ? 0.F : value);
  const uint32_t rising = std::isnan(value) ? UINT32_MAX : ((bits & sign) != 0 ? ~bits : bits | sign);
  return uint64_t{largest ? ~rising : rising} << 32U | static_cast<uint32_t>(position);
}

inline int64_t position_in(uint64_t key) { return static_cast<uint32_t>(key); }

/// Puts the `count` smallest keys first, in order.
inline void sort_best(uint64_t* keys, int64_t count, uint64_t* end) {
  if (count == 1) return std::iter_swap(keys, std::min_element(keys, end));
  std::nth_element(keys, keys + count, end);
  std::sort(keys, keys + count);
}

}  // namespace kiln::cpu
