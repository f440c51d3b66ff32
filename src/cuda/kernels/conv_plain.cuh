// What the convolutions without tensor cores share. Their weights are [tap][channel of the group][group][filter], with
// each group's filters padded to GROUP_PITCH.
#pragma once

#include "walk.cuh"

constexpr int GROUP_CHANNELS = CHANNELS / GROUPS, GROUP_FILTERS = FILTERS / GROUPS;
constexpr int WEIGHT_PITCH = GROUPS * GROUP_PITCH;
constexpr bool INTEGERS = !is_same<Accumulator, float>;

// An input element as it is multiplied.
template <class Element>
DEVICE Accumulator centred(Element value) {
  if constexpr (INTEGERS) {
    return value - INPUT_ZERO;
  } else {
    return value;
  }
}

// `args.scale` is only named where it exists.
template <int V, class Arguments>
DEVICE void finish_sums(const Arguments& args, const Place& place, int filter, const Accumulator (&sums)[V],
                        const Operands<V>& operands) {
  const auto bias = load_pack<V>(args.bias + filter);
  float results[V];
#pragma unroll
  for (int v = 0; v < V; ++v) {
    if constexpr (INTEGERS) {
      results[v] = fmaf(sums[v], args.scale[filter + v], bias[v]);
    } else {
      results[v] = sums[v] + bias[v];
    }
  }
  RangeCheck range;
  store<V>(args, place, filter, results, operands, range);
  if constexpr (CHECKS_RANGE) range.report(args.overflow);
}
