// Finishes what tensor cores leave in a warp's registers: 16 pixels by WARP_COLUMNS channels.
//
// A lane has two pixels, lane / 4 and eight further on, and two of every eight columns. The filters are packed in an
// order that makes those columns 8 neighbouring channels of every 32 (fewer of a last 16 or 8), which one instruction
// stores. Included once for each convolution of a kernel, in its namespace.

constexpr int PACKS = 0, ALONG_CHANNELS = 1;  // values of STORE_PATTERN
constexpr int ACCUMULATORS = WARP_COLUMNS / 2, WHOLE_SPANS = WARP_COLUMNS / 32, SPANS = (WARP_COLUMNS + 31) / 32;
constexpr int LAST_WIDTH = WARP_COLUMNS == 8 ? 2 : 4;
// Where registers are short, prefetch() takes only some spans, and each that is finished makes room for two more.
#ifdef SPANS_AHEAD
constexpr int PREFETCHED_SPANS = SPANS_AHEAD;
#else
constexpr int PREFETCHED_SPANS = SPANS;
#endif
#ifdef WITHOUT_BIAS
constexpr int VECTORS = 0, HALVED = 0;
#endif
constexpr int TABLE_ROWS = BIAS_CLASSES + SCALED + VECTORS;

// The bound tells the compiler that no channel lies past the last tile.
DEVICE int first_column_of(uint32_t tile) {
  return min(tile, uint32_t(PADDED_COLUMNS / BLOCK_COLUMNS - 1)) * BLOCK_COLUMNS;
}

struct KeepNothing {
  template <class Results>
  DEVICE void operator()(int, int, const Results&) const {}
};

struct Pixel {
  Place place;
  int bias_class;
  bool valid;
};

// Counts through all pictures, row by row.
DEVICE Position nth_position(const Args& args, int index) {
  const int row = index / args.out_width, n = row / args.out_height;
  return {n, row - n * args.out_height, index - row * args.out_width, n < args.batch};
}

// Calls `visit(Int<channels of a lane>, span)`. No loop: the compiler might index the sums by its counter.
template <int SPAN = 0, class Visit>
DEVICE void for_each_span(Visit visit) {
  if constexpr (SPAN < SPANS) {
    visit(Int<(SPAN < WHOLE_SPANS ? 8 : LAST_WIDTH)>{}, SPAN);
    for_each_span<SPAN + 1>(visit);
  }
}

template <int SCOPE = 0, class Visit>
DEVICE void for_each_scope(Visit visit) {
  if constexpr (SCOPE < SCOPES) {
    visit(Int<SCOPE>{});
    for_each_scope<SCOPE + 1>(visit);
  }
}

class TileEpilogue {
 public:
  // Copies the block's columns of the table: the biases of each class, the scales, and the stores' constants.
  static DEVICE void load_table(const Args& args, float* table, int first_filter, int thread, int threads) {
#ifndef WITHOUT_BIAS
#pragma unroll 1
    for (int i = thread; i < TABLE_ROWS * BLOCK_COLUMNS; i += threads) {
      table[i] = args.table[i / BLOCK_COLUMNS * PADDED_COLUMNS + first_filter + i % BLOCK_COLUMNS];
    }
#endif
  }

  // Names one of the lane's two pixels. One past the edge is computed as the very first is, and not stored.
  DEVICE void place(const Args& args, int half, const Position& position) {
    pixels_[half] = {position.valid ? locate(args, position.n, position.y, position.x) : Place{},
                     bias_class_of(args, position), position.valid};
  }

  // After place(), for a layer of a chain. A pixel that is not `owned` is only kept on chip.
  DEVICE void place_on_chip(int half, char* tensors, uint32_t slot, bool owned) {
    Pixel& pixel = pixels_[half];
    set_slot(pixel.place, tensors, slot, pixel.valid);
    pixel.valid &= owned;
  }

  // Starts the loads of other tensors, which finish() needs. The earlier, the more of their latency is hidden.
  DEVICE void prefetch(const Args& args, int first_filter, int first_span = 0, int spans = PREFETCHED_SPANS) {
    for_each_span([&](auto width, int span) {
      constexpr int V = decltype(width)::value;
      if (span < first_span || span >= first_span + spans) return;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if constexpr (STORE_PATTERN == PACKS) {
          operands(width, span, half) = fetch<V>(args, pixels_[half].place, channel_at(first_filter, column<V>(span)));
        } else if constexpr (RUN_LENGTH > 0) {
#pragma unroll
          for (int i = 0; i < V; ++i) {
            singles_[span][half][i] =
                fetch<1>(args, pixels_[half].place, channel_at(first_filter, column<V>(span) + i));
          }
        }
      }
    });
  }

  // `table` and `first_filter` are those of the warp's first column. `staging` is STAGING_BYTES of the warp's own.
  // Where results are stored in packs, `keep(span, half, pack)` gets those that fused steps take.
  template <class Keep = KeepNothing>
  DEVICE void finish(const Args& args, const Accumulator (&sums)[ACCUMULATORS], const float* table, int first_filter,
                     char* staging, Keep keep = {}) {
    store_results(args, sums, table, first_filter, staging, keep);
    report(args);
  }

  // The two halves of finish().
  template <class Keep = KeepNothing>
  DEVICE void store_results(const Args& args, const Accumulator (&sums)[ACCUMULATORS], const float* table,
                            int first_filter, char* staging, Keep keep = {}) {
    if constexpr (RUN_LENGTH > 0) {
      finish_in_runs(args, sums, table, first_filter, reinterpret_cast<Kept*>(staging));
    } else if constexpr (STORE_PATTERN == ALONG_CHANNELS) {
      finish_along_channels(args, sums, table, first_filter, staging);
    } else {
      for_each_span([&](auto width, int span) {
        constexpr int V = decltype(width)::value;
        float values[2][V];
        add_bias(sums, table, span, values);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          Pixel& pixel = pixels_[half];
          set_vectors(pixel.place, table + (TABLE_ROWS - VECTORS) * BLOCK_COLUMNS - first_filter);
          if constexpr (STORE_PATTERN == PACKS) {
            keep(span, half,
                 store<V>(args, pixel.place, channel_at(first_filter, column<V>(span)), values[half],
                          operands(width, span, half), range_, pixel.valid));
          } else {
            store_singly(args, pixel, first_filter, column<V>(span), values[half]);
          }
        }
        if constexpr (PREFETCHED_SPANS < SPANS) prefetch(args, first_filter, PREFETCHED_SPANS + 2 * span, 2);
      });
    }
  }
  DEVICE void report(const Args& args) const {
    if constexpr (CHECKS_RANGE) range_.report(args.overflow);
  }

 private:
  // In runs, each block of channels has a warp's columns to itself.
  template <class Named = Channel>
  static DEVICE Named channel_at(int first_filter, int column) {
    if constexpr (is_same<Named, int>) {
      return first_filter + column;
    } else {
      return {first_filter / WARP_COLUMNS, column};
    }
  }

  template <int V>
  static DEVICE int column(int span) {
    return span * 32 + threadIdx.x % 4 * V;
  }

  DEVICE Operands<8>& operands(Int<8>, int span, int half) { return whole_[span][half]; }
  DEVICE Operands<LAST_WIDTH>& operands(Int<LAST_WIDTH>, int, int half) { return last_[half]; }

  template <int V>
  DEVICE void add_bias(const Accumulator (&sums)[ACCUMULATORS], const float* table, int span,
                       float (&values)[2][V]) const {
    const float* mine = table + column<V>(span);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Pack<float, V> bias{}, scale{};
      if constexpr (TABLE_ROWS > 0) bias = load_pack<V>(mine + pixels_[half].bias_class * BLOCK_COLUMNS);
      if constexpr (SCALED) scale = load_pack<V>(mine + BIAS_CLASSES * BLOCK_COLUMNS);
#pragma unroll
      for (int i = 0; i < V; ++i) {
        const float sum = float(sums[span * 16 + i / 2 * 4 + half * 2 + i % 2]);
        values[half][i] = SCALED || HALVED ? fmaf(sum, SCALED ? scale[i] : 0.5f, bias[i])
                          : TABLE_ROWS > 0 ? sum + bias[i]
                                           : sum;
      }
    }
  }

  template <int V>
  DEVICE void store_singly(const Args& args, const Pixel& pixel, int first_filter, int column,
                           const float (&values)[V]) {
    Operands<1> fetched[V];
#pragma unroll
    for (int i = 0; i < V; ++i) fetched[i] = fetch<1>(args, pixel.place, channel_at(first_filter, column + i));
#pragma unroll
    for (int i = 0; i < V; ++i)
      store<1>(args, pixel.place, channel_at(first_filter, column + i), {values[i]}, fetched[i], range_, pixel.valid);
  }

  // Turns each span round in shared memory, so that a lane has one channel of all 16 pixels.
  DEVICE void finish_along_channels(const Args& args, const Accumulator (&sums)[ACCUMULATORS], const float* table,
                                    int first_filter, char* staging) {
    constexpr int PITCH = 36, BATCH = 8;
    static_assert(STORE_PATTERN != ALONG_CHANNELS || RUN_LENGTH > 0 ||
                  16 * (PITCH * sizeof(float) + sizeof(Place)) <= STAGING_BYTES);
    float* turned = reinterpret_cast<float*>(staging);
    Place* places = reinterpret_cast<Place*>(turned + 16 * PITCH);
    const int lane = threadIdx.x % 32;
    const uint32_t valid[] = {__ballot_sync(ALL_LANES, pixels_[0].valid), __ballot_sync(ALL_LANES, pixels_[1].valid)};
    if (lane % 4 == 0) {
      places[lane / 4] = pixels_[0].place;
      places[lane / 4 + 8] = pixels_[1].place;
    }
#pragma unroll 1
    for (int turn = 0; turn < SPANS; ++turn) {
      for_each_span([&](auto width, int span) {
        constexpr int V = decltype(width)::value;
        if (span != turn) return;
        float values[2][V];
        add_bias(sums, table, span, values);
        store_pack(turned + lane / 4 * PITCH + lane % 4 * V, values[0]);
        store_pack(turned + (lane / 4 + 8) * PITCH + lane % 4 * V, values[1]);
      });
      __syncwarp();
      const Channel channel = channel_at(first_filter, turn * 32 + lane);
      for_each_scope([&](auto scope) {
        constexpr int SCOPE = decltype(scope)::value;
        if (turn * 32 + lane >= WARP_COLUMNS || !takes<SCOPE>(channel)) return;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          Operands<1> fetched[BATCH];
#pragma unroll
          for (int i = 0; i < BATCH; ++i) fetched[i] = fetch<1, SCOPE>(args, places[half * BATCH + i], channel);
#pragma unroll
          for (int i = 0; i < BATCH; ++i) {
            const int row = half * BATCH + i;
            store<1, SCOPE>(args, places[row], channel, {turned[row * PITCH + lane]}, fetched[i], range_,
                            (valid[half] >> 4 * i & 1) != 0);
          }
        }
      });
      __syncwarp();
    }
  }

  // Lays a block's results out in shared memory as they will lie, and copies them in whole sectors: writes to parts
  // of sectors take twice as long.
  DEVICE void finish_in_runs(const Args& args, const Accumulator (&sums)[ACCUMULATORS], const float* table,
                             int first_filter, Kept* runs) {
    const int lane = threadIdx.x % 32;
    for_each_span([&](auto width, int span) {
      constexpr int V = decltype(width)::value;
      float values[2][V];
      add_bias(sums, table, span, values);
#pragma unroll
      for (int i = 0; i < 2 * V; ++i) {
        const int half = i / V, within = column<V>(span) + i % V;
        const Kept result = store<1>(args, pixels_[half].place, channel_at(first_filter, min(within, RUN_LENGTH - 1)),
                                     {values[half][i % V]}, singles_[span][half][i % V], range_, pixels_[half].valid)
                                .items[0];
        if (within < RUN_LENGTH) runs[(half * 8 + lane / 4) * RUN_LENGTH + within] = result;
      }
    });
    __syncwarp();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Kept* const origin = run_start(args, Place{}, first_filter / WARP_COLUMNS);
      const Offset mine = run_start(args, pixels_[half].place, first_filter / WARP_COLUMNS) - origin;
      copy_runs(runs + half * 8 * RUN_LENGTH, origin, mine, pixels_[half].valid);
    }
    __syncwarp();
  }

  // Eight runs. Each four lanes know where one of them goes.
  static DEVICE void copy_runs(const Kept* runs, Kept* origin, Offset mine, bool valid) {
    using Unit = Pack<uint32_t, 4>;
    constexpr int BYTES = 8 * RUN_LENGTH * sizeof(Kept);
    const int lane = threadIdx.x % 32;
    const Offset first = __shfl_sync(ALL_LANES, mine, 0);
    const bool joined = __all_sync(ALL_LANES, valid && mine == first + lane / 4 * RUN_LENGTH);
    if (BYTES % 16 == 0 && joined && size_t(origin + first) % 16 == 0) {
#pragma unroll
      for (int i = 0; i < BYTES / 16; i += 32) {
        if (i + lane >= BYTES / 16) continue;
        reinterpret_cast<Unit*>(origin + first)[i + lane] = reinterpret_cast<const Unit*>(runs)[i + lane];
      }
      return;
    }
#pragma unroll 1
    for (int row = 0; row < 8; ++row) {
      Kept* to = origin + __shfl_sync(ALL_LANES, mine, 4 * row);
      if (!__shfl_sync(ALL_LANES, valid, 4 * row)) continue;
      for (int i = lane; i < RUN_LENGTH; i += 32) to[i] = runs[row * RUN_LENGTH + i];
    }
  }

  RangeCheck range_;
  Pixel pixels_[2];
  Operands<1> singles_[SPANS][2][8];
  Operands<8> whole_[SPANS][2];
  Operands<LAST_WIDTH> last_[2];
};
