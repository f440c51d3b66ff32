#include "cpu/kernels/entries.h"
#include "cpu/kernels/strided.h"
#include "cpu/simd/math.h"

namespace kiln::cpu::KILN_ISA {
namespace {

/// The last of the Vectors holds `count` channels.
template <class From, class To, int Vectors>
KILN_INLINE void blend_vectors(const Blend& blend, int64_t channel, int count, int64_t stride) {
  const From* source = static_cast<const From*>(blend.source) + channel * stride;
  const auto width = [&](int v) KILN_LAMBDA { return v == Vectors - 1 ? count : lanes; };
  const auto tap_vector = [&](int64_t tap, int v) KILN_LAMBDA {
    return load_strided(source + blend.offsets[tap] + v * lanes * stride, stride, width(v));
  };
  Floats results[Vectors] = {};
  if (blend.weights != nullptr) {
    for (int64_t tap = 0; tap < blend.taps; ++tap) {
      const Floats weight = splat(blend.weights[tap]);
      unroll<Vectors>([&](int v) KILN_LAMBDA { results[v] = fma(tap_vector(tap, v), weight, results[v]); });
    }
  } else {
    unroll<Vectors>([&](int v) KILN_LAMBDA { results[v] = splat(-infinity); });
    for (int64_t tap = 0; tap < blend.taps; ++tap) {
      unroll<Vectors>([&](int v) KILN_LAMBDA {
        const Floats next = tap_vector(tap, v);
        results[v] = next > results[v] ? next : results[v];  // passes over a NaN
      });
    }
  }
  unroll<Vectors>([&](int v) KILN_LAMBDA {
    To* target = static_cast<To*>(blend.target) + (channel + v * lanes) * blend.target_stride;
    store_strided(target, blend.target_stride, results[v], width(v));
  });
}

template <class From, class To = From>
void blend_typed(Blend blend) {
  constexpr int chains = 4;  // enough independent sums to hide an operation's latency
  for (int64_t pixel = 0; pixel < blend.pixels; ++pixel) {
    int64_t channel = 0;
    const auto take_whole = [&](auto vectors) KILN_LAMBDA {
      for (; blend.source_stride == 1 && channel + vectors * lanes <= blend.channels; channel += vectors * lanes) {
        blend_vectors<From, To, vectors.value>(blend, channel, lanes, 1);
      }
    };
    take_whole(Index<chains>{});
    take_whole(Index<1>{});
    for (; channel < blend.channels; channel += lanes) {
      blend_vectors<From, To, 1>(blend, channel, lanes_for(blend.channels - channel), blend.source_stride);
    }
    blend.source = static_cast<const From*>(blend.source) + blend.source_step;
    blend.target = static_cast<To*>(blend.target) + blend.target_step;
  }
}

}  // namespace

void blend_pixel(const Blend& blend) {
  const bool gives_floats = blend.target_type == DataType::float32;
  if (blend.type == DataType::float32) {
    return gives_floats ? blend_typed<float>(blend) : blend_typed<float, BFloatBits>(blend);
  }
  if (blend.type == DataType::bfloat16) {
    return gives_floats ? blend_typed<BFloatBits, float>(blend) : blend_typed<BFloatBits>(blend);
  }
  if (blend.type == DataType::int8) return blend_typed<int8_t>(blend);
  blend_typed<uint8_t>(blend);
}

}  // namespace kiln::cpu::KILN_ISA
