// What the layers and inputs of conv_chain.cuh share. Included ahead of their namespaces.
#pragma once

#ifdef WARPGROUPS
#include "hopper.cuh"
constexpr int WORKER_THREADS = 128;
#else
#include "mma.cuh"
constexpr int WORKER_THREADS = 32;
#endif

#include "larger.cuh"

// A worker is the warps that multiply together.
constexpr int WORKERS = TEAM_THREADS / WORKER_THREADS, WORKER_ROWS = WORKER_THREADS / 2;
constexpr int THREADS = TEAMS * TEAM_THREADS;

using Unit = Pack<uint32_t, 4>;

DEVICE uint32_t shared_address(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

// As TMA and wgmma swizzle rows of that many bytes. `offset` counts from a multiple of 1024.
DEVICE uint32_t swizzled(int row_bytes, uint32_t offset) { return offset ^ (offset >> 3 & (row_bytes - 16)); }

// Where a product's left operand starts among a team's tensors. It takes 32 bytes of each row or, of rows of 16, one
// more that lies `gap` further on.
struct Product {
  int at, row_bytes, gap;

  // For wgmma. `start` is the address that `at` counts from.
  DEVICE uint64_t descriptor(uint32_t start, int first_row) const {
    const uint32_t swizzle = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : row_bytes == 32 ? 3 : 0;
    const uint32_t low = ((start & 0x3ffff) >> 4) + ((at + first_row * row_bytes) >> 4) + (gap << 12);
    return uint64_t(row_bytes / 2 | swizzle << 30) << 32 | low;
  }
  // For ldmatrix. Only the part within the swizzle's period takes a register.
  DEVICE uint32_t lane_offset(uint32_t further) const {
    const int within = at & (8 * row_bytes - 1), lane = threadIdx.x % 32;
    return swizzled(row_bytes, within + further + lane % 16 * row_bytes + lane / 16 * gap) + (at - within);
  }
};

// Its first pixel, among the last layer's.
struct Tile {
  int n, y, x;
};

// The warps that take a tile through all layers.
struct Team {
  char* memory;  // the block's
  char* tensors;
  uint32_t index, warp, worker, thread;

  DEVICE explicit Team(char* shared) : memory(shared), thread(threadIdx.x % TEAM_THREADS) {
    const uint32_t in_block = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
    index = TEAMS > 1 ? in_block / (TEAM_THREADS / 32) : 0;
    warp = in_block % (TEAM_THREADS / 32);
    worker = warp / (WORKER_THREADS / 32);
    tensors = memory + TEAMS_AT + index * TEAM_BYTES;
  }

  static DEVICE void publish_writes() {
#ifdef WARPGROUPS
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  }
#ifdef WARPGROUPS
  // Completes a phase when TMA has brought a tile's inputs.
  DEVICE Mbarrier arrival() const { return {shared_address(memory) + BARRIERS_AT + 8 * index}; }
  DEVICE bool is_leader() const { return warp == 0 && elect_one(); }
#endif
  DEVICE void sync() const {
    publish_writes();
    asm volatile("bar.sync %0, %1;" ::"r"(index + 1), "n"(TEAM_THREADS) : "memory");
  }
};

// Zeros where `from` is not wanted. The copy is complete after wait_for_units().
DEVICE void copy_unit(char* to, const void* from, bool wanted = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(wanted ? 16 : 0));
#else
  *reinterpret_cast<Unit*>(to) = wanted ? *static_cast<const Unit*>(from) : Unit{};
#endif
}

// For all threads of the block.
DEVICE void copy_bytes_together(char* to, const void* from, int bytes) {
#pragma unroll 1
  for (int at = threadIdx.x * 16; at < bytes; at += THREADS * 16)
    copy_unit(to + at, static_cast<const char*>(from) + at);
}

DEVICE void wait_for_units() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Pixels outside the picture become the padding of the next layer.
template <class T, class Value, int V>
DEVICE void keep_pack(bool inside, char* to, const Value (&values)[V]) {
  Pack<T, V> pack;
  pack.set(values);
  if (!inside) pack = {};
  *reinterpret_cast<Pack<T, V>*>(to) = pack;
}
