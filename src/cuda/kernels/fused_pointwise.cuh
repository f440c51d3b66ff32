// The epilogue of a convolution on tensor cores. With FUSES_POINTWISE, it also runs the 1x1 convolution in namespace
// `next` on the results while they are still in registers (back-to-back GEMMs): a lane's channels are just what a
// product's left operand needs, once the weights are ordered to match.
#pragma once

#ifdef WARPGROUPS
#include "hopper.cuh"
#else
#include "mma.cuh"
#endif
#include "pooled_epilogue.cuh"

#ifndef FUSES_POINTWISE
using Epilogue = PooledEpilogue;
#else

class Epilogue {
 public:
  static DEVICE void load_table(const Args& args, float* table, int first_filter, int thread, int threads) {
    TileEpilogue::load_table(args, table, first_filter, thread, threads);
    next::TileEpilogue::load_table(args.next, table + NEXT_TABLE, 0, thread, threads);
    using Unit = Pack<uint32_t, 4>;
    Unit* weights = reinterpret_cast<Unit*>(table + NEXT_WEIGHTS + weights_gap(table) / sizeof(float));
#pragma unroll 4
    for (int i = thread; i < next::PADDED_COLUMNS * NEXT_STEPS * 2; i += threads) {
      weights[i] = reinterpret_cast<const Unit*>(args.next.weights)[i];
    }
#ifdef WARPGROUPS
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  }

  DEVICE void place(const Args& args, int half, const Position& position) {
    own_.place(args, half, position);
    next_.place(args.next, half, position);
  }

  DEVICE void prefetch(const Args& args, int first_filter) { own_.prefetch(args, first_filter); }

  DEVICE void finish(const Args& args, const Accumulator (&sums)[ACCUMULATORS], const float* table, int first_filter,
                     char* staging) {
    uint32_t fragments[NEXT_STEPS][4] = {};
    own_.finish(args, sums, table, first_filter, staging, [&](int span, int half, const auto& results) {
#pragma unroll
      for (int word = 0; word < sizeof(results) / 4; ++word) {
        const int step = (span - NEXT_FIRST_SPAN) * int(sizeof(Operand)) + word / 2;
        if (step >= 0 && step < NEXT_STEPS) fragments[step][half + word % 2 * 2] = results.words[word];
      }
    });
    const uint32_t weights = uint32_t(__cvta_generic_to_shared(table + NEXT_WEIGHTS)) + weights_gap(table);
#pragma unroll 2
    for (int first = 0; first < next::PADDED_COLUMNS; first += next::WARP_COLUMNS) {
      next_.prefetch(args.next, first);
      Accumulator next_sums[next::ACCUMULATORS];
      multiply(fragments, weights + first * NEXT_STEPS * 32, next_sums);
      next_.finish(args.next, next_sums, table + NEXT_TABLE + first, first, staging);
    }
  }

 private:
  static constexpr int NEXT_TABLE = TABLE_ROWS * BLOCK_COLUMNS;
  static constexpr int NEXT_WEIGHTS = NEXT_TABLE + next::TABLE_ROWS * next::PADDED_COLUMNS;

  // The bytes up to where the swizzle's pattern starts anew.
  static DEVICE uint32_t weights_gap(const float* table) {
    return -uint32_t(__cvta_generic_to_shared(table + NEXT_WEIGHTS)) % 256;
  }

  static DEVICE void multiply(const uint32_t (&fragments)[NEXT_STEPS][4], uint32_t weights,
                              Accumulator (&sums)[next::ACCUMULATORS]) {
#ifdef WARPGROUPS
    const MatrixDescriptor<32> b(weights);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < NEXT_STEPS; ++step)
      wgmma(sums, fragments[step], b.at(step * next::WARP_COLUMNS * 32), step);
    wgmma_commit();
    wgmma_wait<0>();
#pragma unroll
    for (Accumulator& sum : sums) pin(sum);
#else
    const int lane = threadIdx.x % 32, row = lane / 16 * 8 + lane % 8;
    const uint32_t mine = weights + row * 32 + ((lane / 8 ^ row / 4) & 1) * 16;
#pragma unroll
    for (Accumulator& sum : sums) sum = 0;
#pragma unroll
    for (int i = 0; i < NEXT_STEPS * next::WARP_COLUMNS; i += 16) {
      uint32_t b[4];
      load_matrices(b, mine + i * 32);
      mma(sums + i % next::WARP_COLUMNS / 2, fragments[i / next::WARP_COLUMNS], b[0], b[1]);
      mma(sums + i % next::WARP_COLUMNS / 2 + 4, fragments[i / next::WARP_COLUMNS], b[2], b[3]);
    }
#endif
  }

  PooledEpilogue own_;
  next::TileEpilogue next_;
};

#endif
