// The kernels that read or write activations in bfloat16.

#include "cpu/kernels/affine_vector.h"
#include "cpu/kernels/slide.h"
#include "cpu/kernels/tile.h"
#include "cpu/kernels/winograd_transforms.h"
#include "cpu/simd/math.h"

namespace kiln::cpu::KILN_ISA {
namespace {

struct BFloatArithmetic {
  using Vector = Floats;
  static KILN_INLINE Floats input(const char* at, int /*vector*/) {
    return reinterpret_cast<Floats>(load_as<int32_t>(at) + Ints{});
  }
  static KILN_INLINE Floats accumulate(Floats input, Floats weights, Floats sum) { return dot(input, weights, sum); }
  static KILN_INLINE Floats result(const Product& /*product*/, Floats sum, int /*column*/) { return sum; }
};

/// Only for the way in.
struct BFloatNumbers {
  using Pixel = BFloatBits;
  using Inputs = Floats;
  using Sums = Floats;

  static KILN_INLINE Floats input(const char* at) { return load(reinterpret_cast<const Pixel*>(at), lanes); }
};

Transform find_winograd_input(int form) {
  Transform found = nullptr;
  unroll<winograd_form_count>([&](auto known) {
    if (form == known) found = WinogradTransforms<BFloatNumbers, known.value>::transform_input;
  });
  return found;
}

/// Without `GoesOn` there is nothing but the activation, and a result in bfloat16.
template <ScalarOp Activation, bool GoesOn>
void finish_with_bfloats(const PostOps& __restrict post_ops, const FinishBlock& __restrict block) {
  for (int64_t column = 0; column < block.channels; column += lanes) {
    const int count = lanes_for(block.channels - column);
    const AffineVector affine(post_ops.affine, block.first_channel + column);
    const bool has_residual = post_ops.residual_scale != nullptr;
    const Floats residual_scale =
        has_residual ? load(post_ops.residual_scale + block.first_channel + column) : Floats{};
    const float* sums = block.sums + column;
    const char* residual = block.residual;
    char* target = block.target;
    for (int64_t left = block.pixels; left > 0; --left, sums += block.sums_pitch, target += block.target_pitch) {
      Floats x = load(sums);
      if (!GoesOn || !post_ops.activates_late) x = coarse_unary<Activation>(x, post_ops.activation);
      if constexpr (GoesOn) {
        x = affine(x);
        if (has_residual) {
          x = fma(post_ops.residual_type == DataType::bfloat16
                      ? load(reinterpret_cast<const BFloatBits*>(residual) + column, count)
                      : load(reinterpret_cast<const float*>(residual) + column, count),
                  residual_scale, x);
          residual += block.residual_pitch;
        }
        if (post_ops.activates_late) x = coarse_unary<Activation>(x, post_ops.activation);
        if (post_ops.relu) x = max(Floats{}, x);
      }
      if (GoesOn && post_ops.type == DataType::float32) {
        store(reinterpret_cast<float*>(target) + column, x, count);
      } else {
        store(reinterpret_cast<BFloatBits*>(target) + column, x, count);
      }
    }
  }
}

Finish find_bfloat_finish(const PostOps& post_ops) {
  const bool goes_on = post_ops.affine.scale != nullptr || post_ops.residual_scale != nullptr || post_ops.relu;
  Finish found = nullptr;
  visit_activation(post_ops.activation.op, [&](auto op) {
    constexpr auto activation = static_cast<ScalarOp>(op.value);
    found = goes_on ? finish_with_bfloats<activation, true> : finish_with_bfloats<activation, false>;
  });
  return found;
}

}  // namespace

extern const BFloatKernels bfloat_kernels = {.multiply = multiply<PlainTile<BFloatArithmetic>>,
                                             .slide = slide_for<BFloatBits>,
                                             .finish = find_bfloat_finish,
                                             .winograd_input = find_winograd_input};

}  // namespace kiln::cpu::KILN_ISA
