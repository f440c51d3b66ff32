// Attention on sm_90a. Blocks are persistent. A tile is 64 queries for each warpgroup, and a turn takes them past one
// block of keys.
//
// A turn's softmax runs while the tensor cores multiply the values of the turn before, even if that belongs to another
// tile. So a stage holds those values beside the turn's own keys. No warp is spent on copying, which leaves the others
// more registers: the last warp to release a stage refills it.
#include "attention.cuh"

constexpr int QUERIES = 64 * WARPGROUPS, WARPS = 4 * WARPGROUPS;
constexpr int KEY_CHUNKS = DEPTH * 2 / KEY_ROW_BYTES, VALUE_CHUNKS = WARP_COLUMNS * 2 / VALUE_ROW_BYTES;
constexpr int QUERY_BYTES = QUERIES * DEPTH * 2, KEY_BYTES = KEYS * DEPTH * 2, VALUE_BYTES = KEYS * WARP_COLUMNS * 2;

struct Tile {
  StackIndex head;
  int first_query;

  DEVICE static Tile of_round(const Args& args, int round) {
    const int nth = blockIdx.x + round * gridDim.x;
    int index = args.backward ? args.tiles - 1 - nth : nth;
    const int first_query = split(index, args.head_tiles) * QUERIES;
    return {StackIndex(args, index), first_query};
  }
};

class Pipeline {
 public:
  int turns;

  DEVICE Pipeline(const Args& args, char* memory)
      : turns((args.tiles - 1 - blockIdx.x) / gridDim.x * args.key_blocks + args.key_blocks),
        base_(__cvta_generic_to_shared(memory)),
        releases_(reinterpret_cast<uint32_t*>(memory + BARRIERS_AT + 8 * STAGES)) {}

  DEVICE uint32_t queries(uint32_t round) const { return base_ + round % QUERY_SLOTS * QUERY_BYTES; }
  DEVICE uint32_t keys(uint32_t turn) const { return base_ + STAGES_AT + turn % STAGES * STAGE_BYTES; }
  DEVICE uint32_t values(uint32_t turn) const { return keys(turn) + VALUES_AT; }
  DEVICE Mbarrier full(uint32_t turn) const { return {base_ + BARRIERS_AT + turn % STAGES * 8}; }
  DEVICE void wait(uint32_t turn) const { full(turn).wait(turn / STAGES & 1); }

  DEVICE void start(const Args& args) const {
    if (threadIdx.x < STAGES) {
      full(threadIdx.x).init(1);
      releases_[threadIdx.x] = 0;
    }
    if (threadIdx.x == 32) prefetch_map(args.q), prefetch_map(args.k), prefetch_map(args.v);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    __syncthreads();
    begin_kernel();
#pragma unroll 1
    for (int turn = threadIdx.x / 32; turn < STAGES && turn <= turns; turn += WARPS) {
      if (elect_one()) fill(args, turn);
    }
  }

  DEVICE void release(const Args& args, int turn) const {
    if (turn + STAGES > turns) return;
    if (elect_one() && atomicAdd(releases_ + uint32_t(turn) % STAGES, 1) % WARPS == WARPS - 1)
      fill(args, turn + STAGES);
    __syncwarp();
  }

 private:
  DEVICE void fill(const Args& args, int turn) const {
    int round = turn;
    const int block = split(round, args.key_blocks);
    const bool has_keys = turn < turns, has_queries = has_keys && block == 0, has_values = turn > 0;
    const Mbarrier done = full(turn);
    done.expect(has_queries * QUERY_BYTES + has_keys * KEY_BYTES + has_values * VALUE_BYTES);
    const Tile tile = Tile::of_round(args, has_keys ? round : round - 1);
#pragma unroll
    for (int chunk = 0; chunk < KEY_CHUNKS; ++chunk) {
      const int column = chunk * KEY_ROW_BYTES / 2;
      if (has_queries) copy_q(args, queries(round) + 2 * column * QUERIES, done, tile.head, tile.first_query, column);
      if (has_keys) copy_k(args, keys(turn) + 2 * column * KEYS, done, tile.head, block * KEYS, column);
    }
    if (!has_values) return;
    const StackIndex head = has_queries ? Tile::of_round(args, round - 1).head : tile.head;
#pragma unroll
    for (int chunk = 0; chunk < VALUE_CHUNKS; ++chunk) {
      const int column = chunk * VALUE_ROW_BYTES / 2;
      copy_v(args, values(turn) + 2 * column * KEYS, done, head, ((block > 0 ? block : args.key_blocks) - 1) * KEYS,
             column);
    }
  }

  uint32_t base_;
  uint32_t* releases_;
};

DEVICE void multiply_keys(uint32_t queries, uint32_t keys, float (&scores)[SCORES]) {
  const MatrixDescriptor<KEY_ROW_BYTES> a(queries), b(keys);
#pragma unroll
  for (int depth = 0; depth < 2 * DEPTH; depth += 32) {
    const int within = depth % KEY_ROW_BYTES, before = depth - within;
    wgmma(scores, a.at(before * QUERIES, within), b.at(before * KEYS, within), depth > 0);
  }
  wgmma_commit();
}

DEVICE void multiply_values(const uint32_t (&shares)[KEYS / 16][4], uint32_t values, float (&sums)[ACCUMULATORS],
                            bool adds) {
  const TransposedDescriptor<VALUE_ROW_BYTES, KEYS * VALUE_ROW_BYTES> b(values);
#pragma unroll
  for (int i = 0; i < KEYS / 16; ++i) wgmma(sums, shares[i], b.at(0, 32 * i), adds || i > 0);
  wgmma_commit();
}

// By index: NVRTC does not unroll a range-based loop of over 100 turns, and the array then goes to local memory.
template <int COUNT>
DEVICE void pin_all(float (&sums)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) pin(sums[i]);
}

template <int PENDING, int COUNT>
DEVICE void wait_for(float (&sums)[COUNT]) {
  wgmma_wait<PENDING>();
  pin_all(sums);
}

extern "C" __global__ void __launch_bounds__(WARPS * 32, BLOCKS_PER_SM) kernel(const __grid_constant__ Args args) {
  extern __shared__ __align__(1024) char memory[];
  const int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
  const int my_queries = warp / 4 * 64 * KEY_ROW_BYTES;
  const Pipeline pipeline(args, memory);
  pipeline.start(args);

  float scores[SCORES], sums[ACCUMULATORS] = {};
  uint32_t shares[KEYS / 16][4];
  OnlineSoftmax softmax;
  int round = 0, block = 0;
  const auto bias_of_turn = [&] {
    const Tile tile = Tile::of_round(args, round);
    return ScoreBias(args, tile.head, tile.first_query + 16 * warp, block * KEYS);
  };
  const auto finish = [&](const OnlineSoftmax& finished, int its_round) {
    const Tile tile = Tile::of_round(args, its_round);
    finished.finish(args, tile.head, tile.first_query + 16 * warp, sums, memory + STAGING_AT + warp * STAGING_BYTES);
  };

  {
    const ScoreBias bias = bias_of_turn();
    pipeline.wait(0);
    wgmma_fence();
    multiply_keys(pipeline.queries(0) + my_queries, pipeline.keys(0), scores);
    wait_for<0>(scores);
    bias.apply(args, scores);
    softmax.advance(args, scores);
    to_fragments(scores, shares);
  }
#pragma unroll 1
  for (int turn = 1; turn < pipeline.turns; ++turn) {
    const bool adds = block > 0;
    if (++block == args.key_blocks) block = 0, ++round;
    const ScoreBias bias = bias_of_turn();
    pipeline.wait(turn);
    wgmma_fence();
    multiply_keys(pipeline.queries(round) + my_queries, pipeline.keys(turn), scores);
    multiply_values(shares, pipeline.values(turn), sums, adds);
    pipeline.release(args, turn - 1);
    wait_for<1>(scores);
    const OnlineSoftmax before = softmax;
    if (block == 0) softmax = {};
    bias.apply(args, scores);
    softmax.advance(args, scores);
    wait_for<0>(sums);
    pin_all(scores);  // the shares must not change while the product reads them
    to_fragments(scores, shares);
    block == 0 ? finish(before, round - 1) : softmax.rescale(sums);
  }
  pipeline.wait(pipeline.turns);
  wgmma_fence();
  multiply_values(shares, pipeline.values(pipeline.turns), sums, block > 0);
  wait_for<0>(sums);
  finish(softmax, round);
}
