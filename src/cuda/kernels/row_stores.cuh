// An operator's stores, for kernels that finish a few channels of a row at a time.
#pragma once

#define HAS_STORES

// Rows are counted through all leading axes.
DEVICE Place locate_row(const Args& args, int row) {
  const int matrix = row / args.out_width, n = matrix / args.out_height;
  return locate(args, n, matrix - n * args.out_height, row - matrix * args.out_width);
}

template <int V>
DEVICE void store_row(const Args& args, const Place& place, int channel, const float (&values)[V],
                      const Operands<V>& operands) {
  RangeCheck range;
  store<V>(args, place, channel, values, operands, range);
  if constexpr (CHECKS_RANGE) range.report(args.overflow);
}

template <int V>
DEVICE void store_row(const Args& args, const Place& place, int channel, const float (&values)[V]) {
  store_row(args, place, channel, values, fetch<V>(args, place, channel));
}
