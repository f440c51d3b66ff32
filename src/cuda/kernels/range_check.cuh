// Finds results that are too large for a half, and sets the layer's flag for the host: see Overflow in plan/backend.h.
#pragma once

// The least number that rounds to a half's infinity.
constexpr float HALF_OVERFLOW = 65520.f;

// For epilogues, where every instruction counts. A result that was infinite before it was rounded counts too.
class RangeCheck {
 public:
  template <int V>
  DEVICE void add(const float (&values)[V], bool wanted = true) {
#if __CUDA_ARCH__ >= 800
    // One instruction for two results: the compiler shares the conversions with the store.
    uint32_t most = most_;
#pragma unroll
    for (int i = 0; i < V; i += 2) {
      asm("{.reg .b32 a; abs.f16x2 a, %1; max.f16x2 %0, %0, a;}"
          : "+r"(most)
          : "r"(two_halves(values[i], values[(i + 1) % V])));
    }
    most_ = wanted ? most : most_;
#else
#pragma unroll
    for (int i = 0; i < V; ++i) most_ = wanted && fabsf(values[i]) >= HALF_OVERFLOW ? HALF_INFINITY : most_;
#endif
  }

  DEVICE void report(uint8_t* flag) const {
    if ((most_ & 0xffff) == HALF_INFINITY || most_ >> 16 == HALF_INFINITY) *flag = 1;
  }

 private:
  static constexpr uint32_t HALF_INFINITY = 0x7c00;
  uint32_t most_ = 0;  // two magnitudes, as halves
};
