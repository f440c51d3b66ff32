// Squeeze-and-excite as one kernel: a picture's channel means, one or two linear layers on them, and the map that
// applies the resulting gates. A cluster of RANKS blocks takes a picture, and each block CHANNELS_EACH of its channels.
// Only the first layer's partial sums pass between them.
//
// The generated code has squeezed(), gated(), activate0() and activate1(), and load_operands() and compute() for the
// map.

constexpr int V = 8, UNITS = CHANNELS_EACH / V, LANES = THREADS / UNITS;

// A block's constants, as tactics/squeeze_excite.cpp packs them. Rows are padded against bank conflicts.
struct alignas(16) Constants {
  float first_biases[HIDDEN_PITCH], second_biases[CHANNELS_EACH];
  Weight first[HIDDEN][CHANNELS_EACH + PADDING];
  Weight second[LAYERS == 2 ? CHANNELS_EACH : 1][HIDDEN_PITCH + PADDING];
};

struct Memory {
  Constants constants;
  float means[CHANNELS_EACH], gates[CHANNELS_EACH], hidden[HIDDEN_PITCH], inbox[RANKS][HIDDEN_PITCH];
  float lane_sums[LANES][CHANNELS_EACH + 1];
};

// Calls `take(row, sum)` with each row's sum of `term(row, i)`, which is added in a fixed order.
template <int ROWS, int LENGTH, class Term, class Take>
DEVICE void sum_rows(Term term, Take take) {
  constexpr int SPARE = THREADS / ROWS < LENGTH ? THREADS / ROWS : LENGTH;
  constexpr int SHARERS = SPARE >= 32 ? 32 : SPARE >= 16 ? 16 : SPARE >= 8 ? 8 : SPARE >= 4 ? 4 : SPARE >= 2 ? 2 : 1;
#pragma unroll 1
  for (int first = 0; first < ROWS; first += THREADS / SHARERS) {
    const int row = first + threadIdx.x / SHARERS;
    float sum = 0;
#pragma unroll 8
    for (int i = threadIdx.x % SHARERS; i < LENGTH; i += SHARERS) sum += term(min(row, ROWS - 1), i);
#pragma unroll
    for (int distance = 1; distance < SHARERS; distance *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    if (row < ROWS && threadIdx.x % SHARERS == 0) take(row, sum);
  }
}

DEVICE void sync_cluster() {
  if constexpr (RANKS > 1) {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  } else {
    __syncthreads();
  }
}

// Writes to the same place in every block of the cluster.
DEVICE void broadcast(float* to, float value) {
  if constexpr (RANKS == 1) *to = value;
#pragma unroll
  for (int rank = 0; rank < RANKS && RANKS > 1; ++rank) {
#if __CUDA_ARCH__ >= 900
    asm volatile("{.reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; st.shared::cluster.f32 [a], %2;}" ::"r"(
                     uint32_t(__cvta_generic_to_shared(to))),
                 "r"(rank), "f"(value)
                 : "memory");
#endif
  }
}

DEVICE void squeeze(const Args& args, int channel, int lane, Memory& memory) {
  const Input* const first = args.input + (blockIdx.y * args.input_n + channel);
  float sums[V] = {};
#pragma unroll 8
  for (int pixel = lane; pixel < args.squeezed_count && channel < CHANNELS; pixel += LANES) {
    const Pack<Input, V> pack = load_pack<V>(first + squeezed(args, pixel)[0]);
#pragma unroll
    for (int i = 0; i < V; ++i) sums[i] += pack[i];
  }
#pragma unroll
  for (int i = 0; i < V; ++i) memory.lane_sums[lane][channel % CHANNELS_EACH + i] = sums[i];
}

DEVICE void excite(const Args& args, Memory& memory) {
  const Constants& constants = memory.constants;
  const int rank = blockIdx.x;
  sum_rows<CHANNELS_EACH, LANES>([&](int c, int lane) { return memory.lane_sums[lane][c]; },
                                 [&](int c, float sum) { memory.means[c] = sum / args.squeezed_count; });
  __syncthreads();
  sum_rows<HIDDEN, CHANNELS_EACH>([&](int h, int c) { return widen(constants.first[h][c]) * memory.means[c]; },
                                  [&](int h, float sum) { broadcast(&memory.inbox[rank][h], sum); });
  sync_cluster();
  // A single layer's results are the gates, of which a block needs only its own.
  constexpr int NEEDED = LAYERS == 2 ? HIDDEN : CHANNELS_EACH;
  for (int i = threadIdx.x; i < NEEDED; i += THREADS) {
    const int h = LAYERS == 2 ? i : min(rank * CHANNELS_EACH + i, HIDDEN - 1);
    float sum = constants.first_biases[h];
#pragma unroll
    for (int other = 0; other < RANKS; ++other) sum += memory.inbox[other][h];
    (LAYERS == 2 ? memory.hidden : memory.gates)[i] = activate0(args, sum);
  }
  __syncthreads();
  if constexpr (LAYERS == 2) {
    sum_rows<CHANNELS_EACH, HIDDEN>(
        [&](int c, int h) { return widen(constants.second[c][h]) * memory.hidden[h]; },
        [&](int c, float sum) { memory.gates[c] = activate1(args, sum + constants.second_biases[c]); });
    __syncthreads();
  }
}

extern "C" __global__ void CLUSTER __launch_bounds__(THREADS, 1024 / THREADS) kernel(const Args args) {
  extern __shared__ __align__(16) char shared[];
  static_assert(sizeof(Constants) == CONSTANT_BYTES && sizeof(Memory) <= SHARED_BYTES);
  Memory& memory = *reinterpret_cast<Memory*>(shared);
  using Unit = Pack<uint32_t, 4>;
  const Unit* const constants = reinterpret_cast<const Unit*>(args.constants + blockIdx.x * CONSTANT_BYTES);
#pragma unroll 4
  for (int i = threadIdx.x; i < CONSTANT_BYTES / 16; i += THREADS) reinterpret_cast<Unit*>(shared)[i] = constants[i];
  sync_cluster();  // a block may be written to only once it has started
  begin_kernel();

  const int own = threadIdx.x % UNITS * V, channel = blockIdx.x * CHANNELS_EACH + own, lane = threadIdx.x / UNITS;
  if (lane < LANES) squeeze(args, channel, lane, memory);
  // The map's first loads are under way while the gates are computed.
  const bool takes_part = lane < LANES && channel < CHANNELS;
  Operands operands[BATCH];
  const auto load_batch = [&](int first) {
#pragma unroll
    for (int i = 0; i < BATCH; ++i)
      operands[i] = load_operands(args, gated(args, min(first + i * LANES, int(args.gated_count) - 1)), channel);
  };
  if (takes_part) load_batch(lane);
  __syncthreads();
  excite(args, memory);
  if (!takes_part) return;

  const Pack<float, V> gates = load_pack<V>(memory.gates + own);
#pragma unroll 1
  for (int first = lane; first < args.gated_count; first += BATCH * LANES) {
    if (first != lane) load_batch(first);
#pragma unroll
    for (int pixel = first, i = 0; i < BATCH; ++i, pixel += LANES) {
      Result results[V];
#pragma unroll
      for (int c = 0; c < V; ++c) results[c] = compute(args, operands[i], gates[c], c);
      if (pixel < args.gated_count)
        store_result(args, args.output + (blockIdx.y * args.output_n + gated(args, pixel)[0] + channel), results);
    }
  }
}
