// What the code from codegen/walk.h stands on, and ways to move elements.
#pragma once

#include "range_check.cuh"

template <int TRACKS>
struct Offsets {
  Offset of[TRACKS];

  DEVICE Offset operator[](int track) const { return of[track]; }
};

template <class T, int RANK>
struct Strided {
  T* first;
  Offset strides[RANK];

  template <class... Positions>
  DEVICE T* at(Positions... positions) const {
    Offset offset = 0;
    int axis = 0;
    ((offset += positions * strides[axis++]), ...);
    return first + offset;
  }
};

// Divides `index`, which is not negative, by `size`, and returns the remainder.
DEVICE int split(int& index, int size) {
  const uint32_t whole = index;
  index = whole / uint32_t(size);
  return whole % uint32_t(size);
}
DEVICE int split(int& index, const Divisor& size) {
  const int whole = index;
  index = whole / size;
  return whole - index * size.value;
}

DEVICE int thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Like store_pack(), but reports a finite value that becomes infinite. Results that may be halves go this way.
template <class T, class Value, int V>
DEVICE void store_result(const Args& args, T* to, const Value (&values)[V]) {
  store_pack(to, values);
  if constexpr (CHECKS_RANGE && is_same<T, Half>) {
    bool overflows = false;
#pragma unroll
    for (const float value : values) overflows |= fabsf(value) >= HALF_OVERFLOW && !isinf(value);
    if (overflows) *args.overflow = 1;
  }
}

template <int V, class To, class From>
DEVICE void store_result(const Args& args, To* to, const Pack<From, V> pack) {
  if constexpr (is_same<To, From>) {
    *reinterpret_cast<Pack<To, V>*>(to) = pack;
  } else {
    Wide<From> values[V];
#pragma unroll
    for (int i = 0; i < V; ++i) values[i] = pack[i];
    store_result(args, to, values);
  }
}

// For what cannot overflow.
template <int V, class To, class From>
DEVICE void copy_pack(To* to, const From* from) {
  const Pack<From, V> pack = load_pack<V>(from);
  Wide<From> values[V];
#pragma unroll
  for (int i = 0; i < V; ++i) values[i] = pack[i];
  store_pack(to, values);
}

template <class T, int V, class Value>
DEVICE Pack<T, V> pack_of(Value value) {
  Value values[V];
#pragma unroll
  for (int i = 0; i < V; ++i) values[i] = value;
  Pack<T, V> pack;
  pack.set(values);
  return pack;
}
