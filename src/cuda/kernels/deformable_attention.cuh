// Deformable attention. SHARERS threads take a pack of a head's channels for one query, and share out
// each level's points.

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

// Without a bound on blocks, the compiler saves registers by making loads wait for each other.
extern "C" __global__ void __launch_bounds__(THREADS, 4) kernel(const Args args) {
  const int sharer = threadIdx.x % SHARERS, item = blockIdx.x * (THREADS / SHARERS) + threadIdx.x / SHARERS;
  int n = min(item, int(args.count) - 1);
  const int channel = split(n, PACKS) * WIDTH, head = split(n, args.out_height), query = split(n, args.out_width);
  begin_kernel();

  // A sharer that is left without a point repeats the last, and drops the result.
  const auto for_each_point = [&](auto visit) {
    int nth = 0;
    for_each_level(args, [&](const auto& values, int height, int width, const auto& points, int first, auto count) {
      constexpr int COUNT = decltype(count)::value;
#pragma unroll
      for (int i = 0; i < COUNT; i += SHARERS)
        visit(nth++, values, height, width, points, first, min(i + sharer, COUNT - 1), i + sharer < COUNT);
    });
  };
  const auto across_sharers = [](float& value, auto combine) {
#pragma unroll
    for (int distance = 1; distance < SHARERS; distance *= 2)
      value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
  };
  const auto add = [](float a, float b) { return a + b; };

  float shares[POINTS], xs[POINTS], ys[POINTS], top = -scalar::infinity(), total = 0.f, sums[WIDTH] = {};
  for_each_point([&](int nth, const auto&, int, int, const auto& points, int first, int i, bool) {
    top = fmaxf(top, shares[nth] = widen(*weights(args).at(n, head, query, first + i)));
    xs[nth] = widen(*points.at(n, head, query, i, 0)), ys[nth] = widen(*points.at(n, head, query, i, 1));
  });
  if constexpr (SOFTMAX) across_sharers(top, [](float a, float b) { return fmaxf(a, b); });
  for_each_point([&](int nth, const auto& values, int height, int width, const auto&, int, int, bool exists) {
    const float weight = !exists ? 0.f : SOFTMAX ? scalar::quick_exp(shares[nth] - top) : shares[nth];
    total += weight;
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const Corner row(ys[nth], height, corner / 2), column(xs[nth], width, corner % 2);
      const float share = row.share * column.share;
      decltype(load_pack<WIDTH>(values.first)) pack{};
      if (exists && share != 0.f) pack = load_pack<WIDTH>(values.at(n, head, channel, row.at, column.at));
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) sums[c] = fmaf(share * weight, pack[c], sums[c]);
    }
  });

  across_sharers(total, add);
#pragma unroll
  for (float& sum : sums) {
    across_sharers(sum, add);
    if constexpr (SOFTMAX) sum *= scalar::quick_reciprocal(total);
  }
  if (sharer == 0 && item < args.count) store_row(args, locate(args, n, head, query), channel, sums);
}
