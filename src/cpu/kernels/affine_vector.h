#pragma once

#include "cpu/simd/vec.h"

namespace kiln::cpu::KILN_ISA {

/// One vector's channels of an Affine.
struct AffineVector {
  Floats scale = splat(1), shift = {};

  KILN_INLINE AffineVector(const Affine& affine, int64_t channel) {
    if (affine.scale == nullptr) return;
    scale = load(affine.scale + channel);
    shift = load(affine.shift + channel);
  }
  KILN_INLINE Floats operator()(Floats x) const { return fma(x, scale, shift); }
};

}  // namespace kiln::cpu::KILN_ISA
