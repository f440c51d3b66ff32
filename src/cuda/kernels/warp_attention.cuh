// Attention in which each warp multiplies by itself: halves by mma.sync or WMMA, or floats without tensor cores. A
// block takes M_TILES times 16 queries for each warp past all keys and values, which go through STAGES in shared
// memory.
#include "attention.cuh"
#include "mma.cuh"
#ifdef WMMA
#include "wmma.cuh"
#endif

constexpr bool TENSOR_CORES = is_same<Staged, Half>;
constexpr int THREADS = 32 * WARPS, QUERIES = 16 * M_TILES * WARPS;

// Rows in shared memory. The gap after each spreads a column over all banks.
template <int ROWS, int WIDTH>
struct Rows {
  static constexpr int UNIT = 16 / sizeof(Staged), PITCH = WIDTH + UNIT;
  alignas(16) Staged items[ROWS][PITCH];

  // Zeros take the place of what lies outside the matrix.
  template <class T>
  DEVICE void load(const Strided<T, 5>& stack, const StackIndex& head, int first_row, int rows, int width) {
    constexpr int STEP = TENSOR_CORES ? UNIT : 1, ACROSS = WIDTH / STEP;
#pragma unroll 8
    for (uint32_t i = threadIdx.x; i < ROWS * ACROSS; i += THREADS) {
      const int row = i / ACROSS, column = i % ACROSS * STEP;
      const int count = first_row + row < rows ? max(min(width - column, STEP), 0) : 0;
      const T* from = count > 0 ? head.in(stack, first_row + row, column) : stack.first;
      if constexpr (!TENSOR_CORES) {
        items[row][column] = narrow<Staged>(count > 0 ? widen(*from) : 0.f);
      } else if constexpr (STAGES > 1) {
        copy_async(&items[row][column], from, 2 * count);
      } else {
        auto pack = load_pack<4>(reinterpret_cast<const uint32_t*>(from));
#pragma unroll
        for (int w = 0; w < 4; ++w) pack.items[w] &= count > 2 * w + 1 ? ~0u : count > 2 * w ? 0xffffu : 0u;
        reinterpret_cast<Pack<uint32_t, 4>&>(items[row][column]) = pack;
      }
    }
  }

  DEVICE uint32_t address(int row, int column) const { return __cvta_generic_to_shared(&items[row][column]); }
};

using Queries = Rows<QUERIES, DEPTH>;
using Keys = Rows<KEYS, DEPTH>;
using Values = Rows<KEYS, WARP_COLUMNS>;

struct Memory {
  Queries queries;
  Keys keys[STAGES];
  Values values[STAGES];
};

#ifdef WMMA
static_assert(M_TILES == 1);

// Only shared memory tells where wmma has an element, so every square passes through the warp's scratch.
DEVICE WmmaScratch<float>& warp_scratch() {
  __shared__ WmmaScratch<float> scratch[WARPS];
  return scratch[threadIdx.x / 32];
}

DEVICE void multiply_keys(const Queries& queries, int first_row, const Keys& keys, float (&scores)[1][SCORES]) {
  Fragment<Half> a, b;
#pragma unroll
  for (int depth = 0; depth < DEPTH; depth += 16) {
    load_fragment<true>(a, queries.address(first_row, depth), Queries::PITCH);
#pragma unroll
    for (int key = 0; key < KEYS; key += 16) {
      load_fragment<false>(b, keys.address(key, depth), Keys::PITCH);
      wmma(scores[0] + key / 2, a, b);
    }
  }
#pragma unroll
  for (int i = 0; i < SCORES; i += 8) arrange_as_mma(scores[0] + i, warp_scratch());
}

DEVICE void multiply_values(const float (&scores)[1][SCORES], const Values& values, float (&sums)[1][ACCUMULATORS]) {
  uint32_t pairs[KEYS / 16][4];
  to_fragments(scores[0], pairs);
  Fragment<Half> a[KEYS / 16], b;
#pragma unroll
  for (int i = 0; i < KEYS / 16; ++i) arrange_for_wmma(a[i], pairs[i], warp_scratch());
#pragma unroll
  for (int column = 0; column < WARP_COLUMNS; column += 16) {
    float square[8] = {};
#pragma unroll
    for (int key = 0; key < KEYS; key += 16) {
      load_fragment<false, false>(b, values.address(key, column), Values::PITCH);
      wmma<true, false>(square, a[key / 16], b);
    }
    arrange_as_mma(square, warp_scratch());
#pragma unroll
    for (int i = 0; i < 8; ++i) sums[0][column / 2 + i] += square[i];
  }
}
#else
DEVICE void multiply_keys(const Queries& queries, int first_row, const Keys& keys, float (&scores)[M_TILES][SCORES]) {
  const int lane = threadIdx.x % 32;
  if constexpr (TENSOR_CORES) {
#pragma unroll
    for (int depth = 0; depth < DEPTH; depth += 16) {
      uint32_t a[M_TILES][4], b[4];
#pragma unroll
      for (int m = 0; m < M_TILES; ++m)
        load_matrices(a[m], queries.address(first_row + 16 * m + lane % 16, depth + lane / 16 * 8));
#pragma unroll
      for (int key = 0; key < KEYS; key += 16) {
        load_matrices(b, keys.address(key + lane / 16 * 8 + lane % 8, depth + lane / 8 % 2 * 8));
#pragma unroll
        for (int m = 0; m < M_TILES; ++m)
          mma(scores[m] + key / 2, a[m], b[0], b[1]), mma(scores[m] + key / 2 + 4, a[m], b[2], b[3]);
      }
    }
  } else {
#pragma unroll 2
    for (int depth = 0; depth < DEPTH; depth += 4) {
#pragma unroll
      for (int i = 0; i < M_TILES * SCORES; ++i) {
        const int m = i % M_TILES, score = i / M_TILES;
        const auto a = load_pack<4>(&queries.items[first_row + 16 * m + lane / 4 + 8 * row_of_score(score)][depth]);
        const auto b = load_pack<4>(&keys.items[key_of_score(score)][depth]);
#pragma unroll
        for (int d = 0; d < 4; ++d) scores[m][score] = fmaf(a[d], b[d], scores[m][score]);
      }
    }
  }
}

DEVICE void multiply_values(const float (&scores)[M_TILES][SCORES], const Values& values,
                            float (&sums)[M_TILES][ACCUMULATORS]) {
  const int lane = threadIdx.x % 32;
  if constexpr (TENSOR_CORES) {
    uint32_t a[M_TILES][KEYS / 16][4], b[4];
#pragma unroll
    for (int m = 0; m < M_TILES; ++m) to_fragments(scores[m], a[m]);
#pragma unroll
    for (int key = 0; key < KEYS; key += 16) {
#pragma unroll
      for (int column = 0; column < WARP_COLUMNS; column += 16) {
        load_transposed_matrices(b, values.address(key + lane % 16, column + lane / 16 * 8));
#pragma unroll
        for (int m = 0; m < M_TILES; ++m) {
          mma(sums[m] + column / 2, a[m][key / 16], b[0], b[1]);
          mma(sums[m] + column / 2 + 4, a[m][key / 16], b[2], b[3]);
        }
      }
    }
  } else {
#pragma unroll 1
    for (int holder = 0; holder < 4; ++holder) {
#pragma unroll
      for (int i = 0; i < M_TILES * SCORES; ++i) {
        const int m = i % M_TILES, score = i / M_TILES;
        const float share = __shfl_sync(ALL_LANES, scores[m][score], lane / 4 * 4 + holder);
#pragma unroll
        for (int column = 0; column < WARP_COLUMNS; column += 8) {
          const auto pair = load_pack<2>(&values.items[score / 4 * 8 + holder * 2 + score % 2][column + lane % 4 * 2]);
          float* const two = sums[m] + column / 2 + 2 * row_of_score(score);
          two[0] = fmaf(share, pair[0], two[0]), two[1] = fmaf(share, pair[1], two[1]);
        }
      }
    }
  }
}
#endif

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  extern __shared__ __align__(32) char shared[];
  Memory& memory = *reinterpret_cast<Memory*>(shared);
  int index = blockIdx.x;
  const int block_query = split(index, args.head_tiles) * QUERIES, first_row = threadIdx.x / 32 * M_TILES * 16;
  const StackIndex head(args, index);
  const auto load = [&](int block) {
    memory.keys[block % STAGES].load(k(args), head, block * KEYS, args.keys, args.depth);
    memory.values[block % STAGES].load(v(args), head, block * KEYS, args.keys, args.width);
  };
  begin_kernel();
  memory.queries.load(q(args), head, block_query, args.out_width, args.depth);
  if (STAGES > 1) load(0);

  float sums[M_TILES][ACCUMULATORS] = {};
  OnlineSoftmax softmax[M_TILES];
#pragma unroll 1
  for (int block = 0; block < args.key_blocks; ++block) {
    if constexpr (STAGES > 1) asm volatile("cp.async.commit_group; cp.async.wait_group 0;" ::: "memory");
    __syncthreads();
    if (block + STAGES - 1 < args.key_blocks) load(block + STAGES - 1);
    if constexpr (STAGES == 1) __syncthreads();
    if (block_query + first_row >= args.out_width) continue;
    float scores[M_TILES][SCORES] = {};
    multiply_keys(memory.queries, first_row, memory.keys[block % STAGES], scores);
#pragma unroll
    for (int m = 0; m < M_TILES; ++m) {
      ScoreBias(args, head, block_query + first_row + 16 * m, block * KEYS).apply(args, scores[m]);
      softmax[m].advance(args, scores[m]);
      softmax[m].rescale(sums[m]);
    }
    multiply_values(scores, memory.values[block % STAGES], sums);
  }
  if (block_query + first_row >= args.out_width) return;
#pragma unroll
  for (int m = 0; m < M_TILES; ++m) {
    softmax[m].finish(args, head, block_query + first_row + 16 * m, sums[m],
                      shared + sizeof(Memory) + threadIdx.x / 32 * STAGING_BYTES);
  }
}
