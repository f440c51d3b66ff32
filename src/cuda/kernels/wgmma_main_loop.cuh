// The main loop of a matrix product on sm_90a, as a whole kernel. tactics/wgmma_config.h explains the constants.
//
// One producer warp copies each operand by TMA, through a ring of stages in shared memory. Blocks are persistent, and
// their consumers take tiles in turn (ping-pong), so that one's epilogue runs while another has the tensor cores.
// blockIdx.x picks the columns, y the first tile, and z the share of the steps under split-K, or one of two
// neighbouring tiles that have their right operand multicast.
//
// The including file says how operands are fetched. Ahead of this file it has Epilogue, DescriptorA,
// DescriptorB<row bytes> and tap_offset(tap), where a tap's rows start in an M tile. After it come the three functions
// that are declared below.

#ifdef NORMALIZES
#include "row_deviations.cuh"
#endif

constexpr int ALL_M_TILES = WARPGROUPS_EACH * M_TILES;
constexpr int THREADS_EACH = WARPGROUPS_EACH * 128, CONSUMER_THREADS = CONSUMERS * THREADS_EACH;
constexpr bool RESIDENT = B_STAGES == 0;
constexpr int WARP_SHARE_BYTES = M_TILES * ACCUMULATORS * 32 * 4;

using RingA = Ring<A_STAGES, ALL_M_TILES * M_TILE_BYTES, MULTICAST_A>;
using RingB = Ring<RESIDENT ? 1 : B_STAGES, STAGE_TAPS * BLOCK_COLUMNS * ROW_BYTES, MULTICAST_B>;

// Where a step's part of the right operand starts. The last piece of K has narrower rows.
DEVICE int b_offset(int step) {
  return STEP_TAPS * BLOCK_COLUMNS * (min(step, WIDE_STEPS) * ROW_BYTES + max(step - WIDE_STEPS, 0) * TAIL_ROW_BYTES);
}

struct Block {
  char* memory;
  uint32_t base;
  RingA a;
  RingB b;
  Mbarrier inbox;
  int first_step, end_step;

  DEVICE explicit Block(char* shared) : memory(shared), base(uint32_t(__cvta_generic_to_shared(shared))) {
    a = {base, base + BARRIERS_AT};
    b = {base + B_AT, a.barriers + 8 * RingA::BARRIERS};
    inbox = {b.barriers + 8 * RingB::BARRIERS};
    first_step = SPLIT > 1 ? blockIdx.z * STEPS / SPLIT : 0;
    end_step = SPLIT > 1 ? (blockIdx.z + 1) * STEPS / SPLIT : STEPS;
  }
};

DEVICE int first_tile() { return MULTICAST_B ? 2 * blockIdx.y + blockIdx.z : blockIdx.y; }
DEVICE int tile_stride() { return MULTICAST_B ? 2 * gridDim.y : gridDim.y; }

// The first of a tile's M tiles.
DEVICE int first_m_tile(const Args& args, int tile) {
  return (args.backward ? args.tiles - 1 - tile : tile) * ALL_M_TILES;
}

// Each is run by one thread, and fills its ring for all of the block's tiles.
DEVICE void copy_a(const Args& args, const Block& block);
DEVICE void copy_b(const Args& args, const Block& block);
// Where the results of an M tile's row belong.
DEVICE Position row_position(const Args& args, int m_tile, int row);

#ifdef PROMOTES
// FP8 products are summed with only about 14 bits, so each row's sum, of 128 at most, is added to the rest in FP32.
template <int DEPTH, class Product>
DEVICE void add_promoted(float (&sums)[ACCUMULATORS], Product product) {
  float partial[ACCUMULATORS];
  wgmma_fence();
#pragma unroll
  for (int k = 0; k < DEPTH; k += 32) product(partial, k);
  wgmma_commit();
  wgmma_wait<0>();
#pragma unroll
  for (int i = 0; i < ACCUMULATORS; ++i) {
    pin(partial[i]);
    sums[i] += partial[i];
    pin(sums[i]);
  }
}
#endif

// `round` counts the block's tiles. Calls `issued` once the last product is under way.
template <class Issued>
DEVICE void multiply(const Args& args, const Block& block, int round, int warpgroup,
                     Accumulator (&sums)[M_TILES][ACCUMULATORS], Issued issued) {
  constexpr int STEP_STAGES = STEP_TAPS / STAGE_TAPS;
  uint32_t turn = round * (block.end_step - block.first_step);
#ifdef NORMALIZES
  RowDeviations deviations[M_TILES];
#endif
#ifdef PROMOTES
#pragma unroll
  for (int i = 0; i < M_TILES * ACCUMULATORS; ++i) sums[i / ACCUMULATORS][i % ACCUMULATORS] = 0;
#else
  const auto release_last_step = [&] {
    block.a.release(turn - 1);
    if constexpr (!RESIDENT) block.b.release(turn * STEP_STAGES - 1);
  };
#endif
  const auto take_step = [&](int step, auto row_bytes, auto depth) {
    constexpr int ROW = decltype(row_bytes)::value;
    const DescriptorA a(block.a.slot(turn) + warpgroup * M_TILES * M_TILE_BYTES);
#pragma unroll
    for (int stage = 0; stage < STEP_STAGES; ++stage) {
      const uint32_t b_turn = turn * STEP_STAGES + stage;
      const DescriptorB<ROW> b(RESIDENT ? block.b.slot(0) + b_offset(step) - b_offset(block.first_step)
                                        : block.b.slot(b_turn));
      if constexpr (!RESIDENT) block.b.wait_until_full(b_turn);
      if (stage == 0) block.a.wait_until_full(turn);
#ifdef PROMOTES
#pragma unroll
      for (int tap = 0; tap < STAGE_TAPS; ++tap) {
#pragma unroll
        for (int m_tile = 0; m_tile < M_TILES; ++m_tile) {
          add_promoted<decltype(depth)::value>(sums[m_tile], [&](float(&partial)[ACCUMULATORS], int k) {
            wgmma(partial, a.at(m_tile * M_TILE_BYTES + tap_offset(stage * STAGE_TAPS + tap), k),
                  b.at(tap * BLOCK_COLUMNS * ROW, k), k > 0);
          });
        }
      }
      if constexpr (!RESIDENT) block.b.release(b_turn);
      if (stage == STEP_STAGES - 1) block.a.release(turn);
#else
      const bool continues = step != block.first_step;
      wgmma_fence();
#pragma unroll
      for (int tap = 0; tap < STAGE_TAPS; ++tap) {
#pragma unroll
        for (int k = 0; k < decltype(depth)::value; k += 32) {
#pragma unroll
          for (int m_tile = 0; m_tile < M_TILES; ++m_tile) {
            wgmma(sums[m_tile], a.at(m_tile * M_TILE_BYTES + tap_offset(stage * STAGE_TAPS + tap), k),
                  b.at(tap * BLOCK_COLUMNS * ROW, k), continues || stage + tap + k > 0);
          }
        }
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (stage > 0) block.b.release(b_turn - 1);
      if (stage == 0 && continues) release_last_step();
#endif
    }
#ifdef NORMALIZES
#pragma unroll
    for (int m_tile = 0; m_tile < M_TILES; ++m_tile)
      deviations[m_tile].add(block.memory + (block.a.slot(turn) - block.base) +
                             (warpgroup * M_TILES + m_tile) * M_TILE_BYTES);
    __syncwarp();
#endif
    ++turn;
  };
  int step = block.first_step;
  if constexpr (WIDE_STEPS > 0) {
#pragma unroll 1
    for (; step < min(block.end_step, WIDE_STEPS); ++step) take_step(step, Int<ROW_BYTES>{}, Int<ROW_BYTES>{});
  }
  if constexpr (WIDE_STEPS < STEPS) {
#pragma unroll 1
    for (; step < block.end_step; ++step) take_step(step, Int<TAIL_ROW_BYTES>{}, Int<TAIL_DEPTH>{});
  }
  issued();
#ifndef PROMOTES
  wgmma_wait<0>();
#pragma unroll
  for (int i = 0; i < M_TILES * ACCUMULATORS; ++i) pin(sums[i / ACCUMULATORS][i % ACCUMULATORS]);
  release_last_step();
#endif
#ifdef NORMALIZES
#pragma unroll
  for (int m_tile = 0; m_tile < M_TILES; ++m_tile) deviations[m_tile].divide(args.epsilon, sums[m_tile]);
#endif
}

// Each warp's rows belong to one block of the cluster, which adds the others' sums in a fixed order.
DEVICE void exchange_sums(const Block& block, int warp, Accumulator (&sums)[M_TILES][ACCUMULATORS]) {
  const int owner = warp % SPLIT, rank = blockIdx.z;
  const int shares = INBOX_AT + warp / SPLIT * (SPLIT - 1) * WARP_SHARE_BYTES + threadIdx.x % 32 * 16;
  if (rank != owner) {
    const uint32_t to = in_block(block.base + shares + (rank - (rank > owner)) * WARP_SHARE_BYTES, owner);
    const uint32_t done = in_block(block.inbox.address, owner);
#pragma unroll
    for (int i = 0; i < M_TILES * ACCUMULATORS; i += 4)
      send_four(to + i * 128, &sums[i / ACCUMULATORS][i % ACCUMULATORS], done);
    return;
  }
  block.inbox.wait_for_cluster();
#pragma unroll
  for (int i = 0; i < (SPLIT - 1) * M_TILES * ACCUMULATORS; i += 4) {
    const auto share = load_pack<4>(reinterpret_cast<const Accumulator*>(block.memory + shares + i * 128));
#pragma unroll
    for (int j = 0; j < 4; ++j) sums[i / ACCUMULATORS % M_TILES][i % ACCUMULATORS + j] += share[j];
  }
}

DEVICE void consume(const Args& args, const Block& block, int warp) {
  constexpr int TABLE_READY = 1, TURNS = 2;  // named barriers
  const int consumer = warp / (WARPGROUPS_EACH * 4), warpgroup = warp / 4 % WARPGROUPS_EACH;
  const int first_column = first_column_of(blockIdx.x);
  const bool finishes = SPLIT == 1 || warp % SPLIT == blockIdx.z;
  float* table = reinterpret_cast<float*>(block.memory + TABLE_AT);
  Epilogue::load_table(args, table, first_column, threadIdx.x, CONSUMER_THREADS);
  sync_threads(TABLE_READY, CONSUMER_THREADS);
  if constexpr (RESIDENT) block.b.wait_until_full(0);
  // Stores come after the left operand, whose producer has waited; only the early loads need a wait of their own.
  if constexpr (FETCHES && FETCHES_EARLY) wait_for_inputs();

  for (int round = consumer, tile = first_tile() + consumer * tile_stride(); tile < args.tiles;
       round += CONSUMERS, tile += CONSUMERS * tile_stride()) {
    Epilogue epilogues[M_TILES];
    const auto prepare = [&](int m_tile) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = warp % 4 * 16 + half * 8 + threadIdx.x % 32 / 4;
        epilogues[m_tile].place(args, half,
                                row_position(args, first_m_tile(args, tile) + warpgroup * M_TILES + m_tile, row));
      }
      if (finishes) epilogues[m_tile].prefetch(args, first_column);
    };
#pragma unroll
    for (int m_tile = 0; m_tile < M_TILES * FETCHES_EARLY; ++m_tile) prepare(m_tile);

    Accumulator sums[M_TILES][ACCUMULATORS];
    if (CONSUMERS > 1 && round > 0) sync_threads(TURNS + consumer, 2 * THREADS_EACH);
    multiply(args, block, round, warpgroup, sums, [&] {
      if (CONSUMERS > 1 && tile + tile_stride() < args.tiles)
        signal_threads(TURNS + (consumer + 1) % CONSUMERS, 2 * THREADS_EACH);
    });
    if constexpr (SPLIT > 1) exchange_sums(block, warp, sums);
    if (!finishes) return;
    if constexpr (FETCHES && !FETCHES_EARLY) wait_for_inputs();
#pragma unroll
    for (int m_tile = 0; m_tile < M_TILES; ++m_tile) {
      if (!FETCHES_EARLY) prepare(m_tile);
      epilogues[m_tile].finish(args, sums[m_tile], table, first_column,
                               block.memory + STAGING_AT + warp * STAGING_BYTES);
    }
    if constexpr (SPLIT > 1) return;
  }
}

extern "C" __global__ void CLUSTER __launch_bounds__(CONSUMER_THREADS + PRODUCER_THREADS, BLOCKS_PER_SM)
    kernel(const __grid_constant__ Args args) {
  extern __shared__ __align__(1024) char memory[];
  const Block block(memory);
  const int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);

  if (warp == 0 && elect_one()) block.a.init(WARPGROUPS_EACH * 4);
  if (warp == 1 && elect_one()) block.b.init(WARPGROUPS_EACH * 4);
  if (SPLIT > 1 && warp == 2 && elect_one()) {
    block.inbox.init(1);
    block.inbox.expect(WARPGROUPS_EACH * 4 / SPLIT * (SPLIT - 1) * WARP_SHARE_BYTES);
  }
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  if constexpr (SPLIT > 1 || MULTICAST_A || MULTICAST_B) {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  } else {
    __syncthreads();
  }

  // A whole warpgroup of producers can hand its registers to the consumers, by setmaxnreg.
  if (warp >= CONSUMER_THREADS / 32) {
    if constexpr (PRODUCER_THREADS == 128)
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(CONSUMER_THREADS == 256 ? 40 : 32));
    if (warp == CONSUMER_THREADS / 32) {
      if (elect_one()) copy_a(args, block);
    } else if (warp == CONSUMER_THREADS / 32 + 1) {
      if (elect_one()) copy_b(args, block);
    }
  } else {
    if constexpr (PRODUCER_THREADS == 128)
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMER_THREADS == 256 ? 232 : 160));
    consume(args, block, warp);
  }
}
