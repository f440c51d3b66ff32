#include "cpu/kernels/affine_vector.h"
#include "cpu/kernels/entries.h"
#include "cpu/simd/math.h"

namespace kiln::cpu::KILN_ISA {
namespace {

/// The post-ops that a loop is compiled with. A post-op that is compiled in may still be absent.
enum class Reach { activation, floats, late_activation, everything };

/// What `quantize` gives, less `zero` and before the rounding, which is left to the conversion that follows.
KILN_INLINE Floats saturate(Floats x, float zero, float lowest) {
  return clamp(is_nan(x) ? Floats{} : x, lowest - zero, lowest + UINT8_MAX - zero);
}

template <ScalarOp Activation, Reach Compiled>
KILN_INLINE void finish_column(const PostOps& post_ops, const FinishBlock& block, int64_t column, int count) {
  constexpr bool has_bytes = Compiled == Reach::everything;
  const int64_t channel = block.first_channel + column;
  const AffineVector before_table(post_ops.before_table, channel);
  const AffineVector affine(post_ops.affine, channel);
  const bool has_residual = post_ops.residual_scale != nullptr;
  const Floats residual_scale = has_residual ? load(post_ops.residual_scale + channel) : Floats{};
  const float* sums = block.sums + column;
  const char* residual = block.residual;
  char* target = block.target;
  const auto activate = [&](Floats x) KILN_LAMBDA {
    return unary<Activation>(x, post_ops.activation.alpha, post_ops.activation.beta);
  };
  const int64_t next_panel = (block.channels + column) * step_bytes;

  for (int64_t left = block.pixels; left > 0; --left, sums += block.sums_pitch, target += block.target_pitch) {
    Floats x = load(sums);
    if constexpr (Compiled != Reach::late_activation) x = activate(x);
    if (has_bytes && post_ops.table != nullptr) {
      const Ints entry = nearest(saturate(before_table(x), post_ops.table_zero, 0));
      x = look_up(*post_ops.table, entry + static_cast<int32_t>(post_ops.table_zero));
    }
    if constexpr (Compiled != Reach::activation) {
      x = affine(x);
      if (has_residual) {
        const bool is_bytes = has_bytes && post_ops.residual_type == DataType::int8;
        x = fma(is_bytes ? load(reinterpret_cast<const int8_t*>(residual) + column, count)
                         : load(reinterpret_cast<const float*>(residual) + column, count),
                residual_scale, x);
        if constexpr (!has_bytes) {
          // The processor does not foresee that the next panel will go over the same pixels.
          __builtin_prefetch(residual + next_panel, 0, 2);
          __builtin_prefetch(target + next_panel, 0, 2);
        }
        residual += block.residual_pitch;
      }
      if constexpr (Compiled == Reach::late_activation) x = activate(x);
      if (post_ops.relu) x = max(Floats{}, x);
    }
    if (has_bytes && post_ops.type == DataType::int8) {
      store(reinterpret_cast<int8_t*>(target) + column, quantize(x, post_ops.zero, INT8_MIN), count);
    } else {
      store(reinterpret_cast<float*>(target) + column, x, count);
    }
  }
}

template <ScalarOp Activation, Reach Compiled>
void finish(const PostOps& __restrict post_ops, const FinishBlock& __restrict block) {
  int64_t column = 0;
  if constexpr (Compiled == Reach::activation) {
    for (; column + lanes <= block.channels; column += lanes)
      finish_column<Activation, Compiled>(post_ops, block, column, lanes);
  }
  for (; column < block.channels; column += lanes) {
    finish_column<Activation, Compiled>(post_ops, block, column, lanes_for(block.channels - column));
  }
}

#if defined(__clang__)
#define KILN_INTERLEAVED
#else
#define KILN_INTERLEAVED __attribute__((optimize("schedule-insns", "fp-contract=off", "no-math-errno")))
#endif

/// The usual post-ops between INT8 layers, without a branch. It interleaves pixels, since one pixel's long chain of
/// dependent steps would fill the processor's queues.
template <ScalarOp Activation, bool HasResidual>
KILN_INTERLEAVED void finish_as_bytes(const PostOps& __restrict post_ops, const FinishBlock& __restrict block) {
  if (block.channels % lanes != 0) return finish<Activation, Reach::everything>(post_ops, block);
  const float zero = post_ops.zero, lowest = post_ops.relu ? zero : INT8_MIN;
  for (int64_t column = 0; column < block.channels; column += lanes) {
    const AffineVector affine(post_ops.affine, block.first_channel + column);
    const Floats residual_scale = HasResidual ? load(post_ops.residual_scale + block.first_channel + column) : Floats{};
    const auto* const residual = reinterpret_cast<const int8_t*>(block.residual);
    auto* const target = reinterpret_cast<int8_t*>(block.target) + column;
    int64_t first = 0;
    const auto take_groups = [&](auto size) KILN_LAMBDA {
      for (; first + size <= block.pixels; first += size) {
        Floats codes[size.value];
        unroll<size.value>([&](int i) KILN_LAMBDA {
          const int64_t pixel = first + i;
          Floats x = load(block.sums + pixel * block.sums_pitch + column);
          x = affine(coarse_unary<Activation>(x, post_ops.activation));
          if constexpr (HasResidual)
            x = fma(load(residual + pixel * block.residual_pitch + column, lanes), residual_scale, x);
          x = is_nan(x) ? Floats{} : x;
          // The store rounds too. That differs only for ties beside an odd zero point, which no SiLU gives.
          codes[i] = clamp((Activation == ScalarOp::silu ? x : round(x)) + zero, lowest, INT8_MAX);
        });
        unroll<size.value>([&](int i)
                               KILN_LAMBDA { store(target + (first + i) * block.target_pitch, codes[i], lanes); });
      }
    };
    take_groups(Index<(Activation == ScalarOp::silu && registers == 32 ? 6 : 3)>{});
    take_groups(Index<2>{});
    take_groups(Index<1>{});
  }
}

template <ScalarOp Activation>
Finish shortest_finish(const PostOps& post_ops) {
  if (post_ops.activates_late) return finish<Activation, Reach::late_activation>;
  if (post_ops.type == DataType::int8 && post_ops.table == nullptr) {
    if (post_ops.residual_scale == nullptr) return finish_as_bytes<Activation, false>;
    // Residual blocks end in a SiLU, or add first.
    if constexpr (Activation == ScalarOp::silu || Activation == ScalarOp::cast) {
      if (post_ops.residual_type == DataType::int8) return finish_as_bytes<Activation, true>;
    }
  }
  if (post_ops.table != nullptr || post_ops.type == DataType::int8 || post_ops.residual_type == DataType::int8) {
    return finish<Activation, Reach::everything>;
  }
  const bool goes_on = post_ops.affine.scale != nullptr || post_ops.residual_scale != nullptr || post_ops.relu;
  return goes_on ? finish<Activation, Reach::floats> : finish<Activation, Reach::activation>;
}

}  // namespace

Finish find_finish(const PostOps& post_ops) {
  Finish found = nullptr;
  visit_activation(post_ops.activation.op,
                   [&](auto op) { found = shortest_finish<static_cast<ScalarOp>(op.value)>(post_ops); });
  return found;
}

}  // namespace kiln::cpu::KILN_ISA
