// Keys that put elements in a strict order.
#pragma once

// Rises with the number. Both zeros are equal, and NaN is the largest.
DEVICE uint32_t ordered(float value) {
  const uint32_t bits = __float_as_uint(value + 0.f);
  return value != value ? ~0u : bits ^ (value < 0.f ? ~0u : 1u << 31);
}

// Of two equal ranks, the earlier position has the larger key. No key is 0.
DEVICE uint64_t key_of(uint32_t rank, int position) { return uint64_t(rank) << 32 | ~uint32_t(position); }
DEVICE int position_of(uint64_t key) { return ~uint32_t(key); }
