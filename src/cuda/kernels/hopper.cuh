// The mbarriers, TMA copies and wgmma instructions of sm_90a. Shared memory is named by 32-bit addresses.
#pragma once

// The same place in another block of the cluster.
DEVICE uint32_t in_block(uint32_t address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

struct Mbarrier {
  uint32_t address;

  DEVICE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  DEVICE void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }
  DEVICE void arrive_in_block(int rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(address, rank)) : "memory");
  }
  // Arrives, and keeps the phase open until that many bytes have landed.
  DEVICE void expect(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  DEVICE void wait(uint32_t parity) const {
    asm volatile(
        "{.reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra AGAIN;}" ::"r"(address),
        "r"(parity)
        : "memory");
  }
  DEVICE void wait_for_cluster() const {
    asm volatile(
        "{.reg .pred p; AGAIN: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%0], 0;"
        " @!p bra AGAIN;}" ::"r"(address)
        : "memory");
  }
};

// The stages of a pipeline, which a producer fills and consumers empty, in turns counted from 0. Under
// MULTICAST, the two blocks of a cluster fill both their rings by turns.
template <int SLOTS, int SLOT_BYTES, bool MULTICAST = false>
struct Ring {
  static constexpr int BARRIERS = 2 * SLOTS;
  uint32_t memory, barriers;

  DEVICE uint32_t slot(uint32_t turn) const { return memory + turn % SLOTS * SLOT_BYTES; }
  DEVICE Mbarrier full(uint32_t turn) const { return {barriers + turn % SLOTS * 16}; }
  DEVICE Mbarrier empty(uint32_t turn) const { return {barriers + turn % SLOTS * 16 + 8}; }
  DEVICE void init(int consumers) const {
#pragma unroll
    for (int turn = 0; turn < SLOTS; ++turn) {
      full(turn).init(1);
      empty(turn).init(MULTICAST ? 2 * consumers : consumers);
    }
  }
  DEVICE void wait_until_full(uint32_t turn) const { full(turn).wait(turn / SLOTS & 1); }
  DEVICE void wait_until_empty(uint32_t turn) const {
    if (turn >= SLOTS) empty(turn).wait((turn / SLOTS - 1) & 1);
  }
  // For all lanes of a consumer warp.
  DEVICE void release(uint32_t turn) const {
    if (MULTICAST && threadIdx.x % 32 < 2) empty(turn).arrive_in_block(threadIdx.x % 32);
    if (!MULTICAST && threadIdx.x % 32 == 0) empty(turn).arrive();
  }
  // A block must stay until the other has made its last use of these barriers.
  DEVICE void close(uint32_t turns) const {
#pragma unroll 1
    for (uint32_t turn = turns; MULTICAST && turn < turns + SLOTS; ++turn) wait_until_empty(turn);
  }
};

// True in one lane, in a way that tells the compiler so.
DEVICE bool elect_one() {
  uint32_t elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

DEVICE void sync_threads(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}
DEVICE void signal_threads(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// A bulk copy, to this block or with MULTICAST to both of its cluster. Operand 0 is where to, and 1 the barrier.
#define KILN_BULK_COPY(kind, mode, operands, ...)                                                                    \
  if constexpr (MULTICAST) {                                                                                         \
    asm volatile("cp.async.bulk" kind ".shared::cluster.global" mode                                                 \
                 ".mbarrier::complete_tx::bytes"                                                                     \
                 ".multicast::cluster [%0], " operands ", %2;" ::"r"(to),                                            \
                 "r"(done.address), "h"(uint16_t(3)), __VA_ARGS__                                                    \
                 : "memory");                                                                                        \
  } else {                                                                                                           \
    asm volatile("cp.async.bulk" kind ".shared::cluster.global" mode ".mbarrier::complete_tx::bytes [%0], " operands \
                 ";" ::"r"(to),                                                                                      \
                 "r"(done.address), "n"(0), __VA_ARGS__                                                              \
                 : "memory");                                                                                        \
  }

template <bool MULTICAST = false>
DEVICE void copy_bytes(uint32_t to, const void* from, int bytes,
                       Mbarrier done){KILN_BULK_COPY("", "", "[%3], %4, [%1]", "l"(from), "r"(bytes))}

DEVICE void prefetch_bytes(const void* from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

template <bool MULTICAST = false>
DEVICE void copy_box(uint32_t to, const TensorMap& map, Mbarrier done, int channel, int row) {
  KILN_BULK_COPY(".tensor.2d", "", "[%3, {%4, %5}], [%1]", "l"(&map), "r"(channel), "r"(row))
}

template <bool MULTICAST = false>
DEVICE void copy_box(uint32_t to, const TensorMap& map, Mbarrier done, int channel, int x, int y, int n) {
  KILN_BULK_COPY(".tensor.4d", "", "[%3, {%4, %5, %6, %7}], [%1]", "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(n))
}

template <bool MULTICAST = false>
DEVICE void copy_box(uint32_t to, const TensorMap& map, Mbarrier done, int column, int row, int inner, int middle,
                     int outer) {
  KILN_BULK_COPY(".tensor.5d", "", "[%3, {%4, %5, %6, %7, %8}], [%1]", "l"(&map), "r"(column), "r"(row), "r"(inner),
                 "r"(middle), "r"(outer))
}

// One tap of consecutive output pixels: TMA's im2col mode pads, strides and goes on into the next row and picture.
template <bool MULTICAST = false>
DEVICE void copy_tap(uint32_t to, const TensorMap& map, Mbarrier done, int channel, int x, int y, int n, int tap_x,
                     int tap_y){KILN_BULK_COPY(".tensor.4d", ".im2col", "[%3, {%4, %5, %6, %7}], [%1], {%8, %9}",
                                               "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(n), "h"(uint16_t(tap_x)),
                                               "h"(uint16_t(tap_y)))}

DEVICE void prefetch_box(const TensorMap& map, int channel, int x, int y, int n) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map), "r"(channel), "r"(x),
               "r"(y), "r"(n));
}

DEVICE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

DEVICE uint32_t bits_of(float value) { return __float_as_uint(value); }
DEVICE uint32_t bits_of(int value) { return value; }

template <class T>
DEVICE void send_four(uint32_t to, const T* values, uint32_t barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to),
      "r"(barrier), "r"(bits_of(values[0])), "r"(bits_of(values[1])), "r"(bits_of(values[2])), "r"(bits_of(values[3]))
      : "memory");
}

// A wgmma operand in shared memory: rows swizzled over their whole width, in groups of eight that lie GROUP_BYTES
// apart. The swizzle goes by the address alone, so an operand may start on any row.
template <int ROW, int GROUP_BYTES = 8 * ROW, int CHUNK_BYTES = 16, int DEPTH_SCALE = 1>
struct MatrixDescriptor {
  static constexpr uint32_t HIGH = GROUP_BYTES >> 4 | (ROW == 128 ? 1u : ROW == 64 ? 2u : 3u) << 30;
  uint32_t low;

  DEVICE explicit MatrixDescriptor(uint32_t address) : low((address & 0x3ffff) >> 4 | CHUNK_BYTES >> 4 << 16) {}
  // `depth` counts bytes along K.
  DEVICE uint64_t at(int offset, int depth = 0) const {
    return uint64_t(HIGH) << 32 | (low + ((offset + depth * DEPTH_SCALE) >> 4));
  }
};

// MN-major halves: K runs down the rows, and what is wider than ROW goes on CHUNK_BYTES further.
template <int ROW, int CHUNK_BYTES>
using TransposedDescriptor = MatrixDescriptor<ROW, 8 * ROW, CHUNK_BYTES, ROW / 2>;

DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING>
DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving uses of a sum above the wait for it.
DEVICE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
DEVICE void pin(int& sum) { asm volatile("" : "+r"(sum)::"memory"); }
