// Deformable attention. SHARERS threads take a pack of a head's channels for one query: one, or else one for each
// corner of the samples.

// A corner's place along one axis, and its share, which is 0 outside.
struct Corner {
  int at;
  float share;

  DEVICE Corner(float coordinate, int size, int side) {
    const float pixel =
        ALIGN_CORNERS ? (coordinate + 1.f) * 0.5f * (size - 1.f) : fmaf(coordinate + 1.f, size, -1.f) * 0.5f;
    const float near = fminf(fmaxf(pixel, -1.f), size), below = floorf(near);
    at = int(below) + side;
    share = uint32_t(at) >= size ? 0.f : side == 1 ? near - below : 1.f - (near - below);
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  const int sharer = threadIdx.x % SHARERS, item = blockIdx.x * (THREADS / SHARERS) + threadIdx.x / SHARERS;
  int n = min(item, int(args.count) - 1);
  const int channel = split(n, PACKS) * WIDTH, head = split(n, args.out_height), query = split(n, args.out_width);
  begin_kernel();

  float shares[POINTS], top = -scalar::infinity(), total = 0.f;
#pragma unroll
  for (int i = 0; i < POINTS; ++i) top = fmaxf(top, shares[i] = widen(*weights(args).at(n, head, query, i)));
#pragma unroll
  for (int i = 0; i < POINTS * SOFTMAX; ++i) total += shares[i] = scalar::quick_exp(shares[i] - top);

  float sums[WIDTH] = {};
  for_each_level(args, [&](const auto& values, int height, int width, const auto& points, int first, auto count) {
#pragma unroll
    for (int i = 0; i < decltype(count)::value; ++i) {
      const float x = widen(*points.at(n, head, query, i, 0)), y = widen(*points.at(n, head, query, i, 1));
#pragma unroll
      for (int nth = 0; nth < 4 / SHARERS; ++nth) {
        const Corner row(y, height, (nth + sharer) / 2), column(x, width, (nth + sharer) % 2);
        const float share = row.share * column.share;
        decltype(load_pack<WIDTH>(values.first)) pack{};
        if (share != 0.f) pack = load_pack<WIDTH>(values.at(n, head, channel, row.at, column.at));
#pragma unroll
        for (int c = 0; c < WIDTH; ++c) sums[c] = fmaf(share * shares[first + i], pack[c], sums[c]);
      }
    }
  });

#pragma unroll
  for (float& sum : sums) {
#pragma unroll
    for (int distance = 1; distance < SHARERS; distance *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    if constexpr (SOFTMAX) sum *= scalar::quick_reciprocal(total);
  }
  if (sharer == 0 && item < args.count) store_row(args, locate(args, n, head, query), channel, sums);
}
