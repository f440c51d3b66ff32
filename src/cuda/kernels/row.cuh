// A row of elements that LANES threads share, and sums over them in a fixed order.
#pragma once

constexpr int ROWS = THREADS / LANES;
constexpr int LANE_STEP = ALONG ? 1 : ROWS, LANE_SPAN = LANE_STEP * LANES;

template <class T>
DEVICE T from_lane(T value, int difference) {
  return __shfl_xor_sync(ALL_LANES, value, difference);
}

// Gives every thread of a row the combination of all their values. The whole block must call it.
template <class T, class Combine>
DEVICE T across_lanes(T value, Combine combine) {
#pragma unroll
  for (int difference = LANE_STEP; difference < 32 && difference < LANE_SPAN; difference *= 2) {
    value = combine(value, from_lane(value, difference));
  }
  if constexpr (LANES > 1 && LANE_SPAN > 32) {
    constexpr int STEP = LANE_STEP > 32 ? LANE_STEP : 32;
    __shared__ T parts[THREADS];
    __syncthreads();
    parts[threadIdx.x] = value;
    __syncthreads();
    const T* const first = parts + threadIdx.x / LANE_SPAN * LANE_SPAN + threadIdx.x % STEP;
    value = *first;
    for (int i = STEP; i < LANE_SPAN; i += STEP) value = combine(value, first[i]);
  }
  return value;
}

// A thread's share of a row. Its first packs stay in registers, and the rest are read again for each pass.
template <int V>
struct Row {
  static constexpr int KEPT = (KEPT_ITEMS + V - 1) / V;

  const Args& args;
  int lane;
  bool exists;  // threads past the last row repeat it, to take part in the block's barriers
  Offsets<2> start;
  Pack<Input, V> kept[KEPT];
#ifdef HAS_STORES
  Operands<V> operands[KEPT];
#endif

  DEVICE explicit Row(const Args& all) : args(all), lane(threadIdx.x / LANE_STEP % LANES) {
    const int index = blockIdx.x * ROWS + (ALONG ? threadIdx.x / LANES : threadIdx.x % ROWS);
    exists = index < args.row_count;
    start = row(args, exists ? index : args.row_count - 1);
    begin_kernel();
#pragma unroll
    for (int i = 0; i < KEPT; ++i) {
      if (lane + i * LANES >= args.item_count) continue;
      kept[i] = load(lane + i * LANES);
#ifdef HAS_STORES
      operands[i] = fetch<V>(args, locate_row(args, start[1]), (lane + i * LANES) * V);
#endif
    }
  }

  DEVICE int length() const { return args.item_count * V; }
  DEVICE Pack<Input, V> load(int index) const { return load_pack<V>(args.input + (start[0] + item(args, index)[0])); }

  template <class Visit>
  DEVICE void for_each_pack(Visit visit) const {
#pragma unroll
    for (int i = 0; i < KEPT; ++i) {
      if (lane + i * LANES < args.item_count) visit(kept[i], lane + i * LANES);
    }
#pragma unroll 4
    for (int index = lane + KEPT * LANES; index < args.item_count; index += LANES) visit(load(index), index);
  }

  // Combines `term(element, position)` over the whole row.
  template <class T, class Term, class Combine>
  DEVICE T fold(T total, Term term, Combine combine) const {
    for_each_pack([&](const Pack<Input, V>& pack, int index) {
#pragma unroll
      for (int i = 0; i < V; ++i) total = combine(total, term(Number(pack[i]), index * V + i));
    });
    return across_lanes(total, combine);
  }

  template <class Term>
  DEVICE float sum(Term term) const {
    return fold(0.f, term, [](float a, float b) { return a + b; });
  }

#ifdef HAS_STORES
  // The second track counts rows.
  template <class Function>
  DEVICE void write_each(Function function) const {
    if (!exists) return;
    const Place place = locate_row(args, start[1]);
    const auto write = [&](const Pack<Input, V>& pack, int index, const Operands<V>& fetched) {
      float results[V];
#pragma unroll
      for (int i = 0; i < V; ++i) results[i] = function(pack[i]);
      store_row(args, place, index * V, results, fetched);
    };
#pragma unroll
    for (int i = 0; i < KEPT; ++i) {
      if (lane + i * LANES < args.item_count) write(kept[i], lane + i * LANES, operands[i]);
    }
#pragma unroll 2
    for (int index = lane + KEPT * LANES; index < args.item_count; index += LANES) {
      write(load(index), index, fetch<V>(args, place, index * V));
    }
  }

  template <class Value>
  DEVICE void write_one(Value value) const;
#else
  template <class Value>
  DEVICE void write_one(Value value) const {
    const Value values[] = {value};
    if (exists && lane == 0) store_result(args, args.output + start[1], values);
  }

  template <class Function>
  DEVICE void write_each(Function function) const {
    if (!exists) return;
    for_each_pack([&](const Pack<Input, V>& pack, int index) {
      float results[V];
#pragma unroll
      for (int i = 0; i < V; ++i) results[i] = function(pack[i]);
      store_result(args, args.output + (start[1] + item(args, index)[1]), results);
    });
  }
#endif
};
