// The mbarriers, TMA copies and wgmma instructions of sm_90a. Shared memory is named by 32-bit addresses.
#pragma once

struct Mbarrier {
  uint32_t address;

  DEVICE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  DEVICE void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }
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

// The stages of a pipeline, which a producer fills and consumers empty, in turns counted from 0.
template <int SLOTS, int SLOT_BYTES>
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
      empty(turn).init(consumers);
    }
  }
  DEVICE void wait_until_full(uint32_t turn) const { full(turn).wait(turn / SLOTS & 1); }
  DEVICE void wait_until_empty(uint32_t turn) const {
    if (turn >= SLOTS) empty(turn).wait((turn / SLOTS - 1) & 1);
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

DEVICE void copy_bytes(uint32_t to, const void* from, int bytes, Mbarrier done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(done.address)
               : "memory");
}

DEVICE void prefetch_bytes(const void* from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

DEVICE void copy_box(uint32_t to, const TensorMap& map, Mbarrier done, int channel, int row) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];" ::"r"(
          to),
      "l"(&map), "r"(done.address), "r"(channel), "r"(row)
      : "memory");
}

DEVICE void copy_box(uint32_t to, const TensorMap& map, Mbarrier done, int channel, int x, int y, int n) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(channel), "r"(x), "r"(y), "r"(n)
      : "memory");
}

// One tap of consecutive output pixels: TMA's im2col mode pads, strides and goes on into the next row and picture.
DEVICE void copy_tap(uint32_t to, const TensorMap& map, Mbarrier done, int channel, int x, int y, int n, int tap_x,
                     int tap_y) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(channel), "r"(x), "r"(y), "r"(n), "h"(uint16_t(tap_x)), "h"(uint16_t(tap_y))
      : "memory");
}

// The same place in another block of the cluster.
DEVICE uint32_t in_block(uint32_t address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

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
template <int ROW, int GROUP_BYTES = 8 * ROW>
struct MatrixDescriptor {
  static constexpr uint32_t HIGH = GROUP_BYTES >> 4 | (ROW == 128 ? 1u : ROW == 64 ? 2u : 3u) << 30;
  uint32_t low;

  DEVICE explicit MatrixDescriptor(uint32_t address) : low((address & 0x3ffff) >> 4 | 1 << 16) {}
  DEVICE uint64_t at(int offset) const { return uint64_t(HIGH) << 32 | (low + (offset >> 4)); }
};

DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING>
DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving uses of a sum above the wait for it.
DEVICE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
DEVICE void pin(int& sum) { asm volatile("" : "+r"(sum)::"memory"); }
