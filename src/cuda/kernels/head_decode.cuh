// The Decode operator, as in ops/heads/decode.cpp. A thread takes a row, or for `every_class` one score of a row.
// Every option is an argument, so that the one kernel in an engine serves whatever a Detector is asked for.
#include "walk.cuh"

DEVICE float infinity() { return __uint_as_float(0x7f800000u); }

// Returns whether the box is finite.
DEVICE bool write_box(const Args& args, int picture, int row) {
  float v[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) v[i] = widen(*boxes(args).at(picture, row, i));
  const float angle = args.has_angles ? widen(*angles(args).at(picture, row)) : 0.f;
  if (args.has_cells) {
    const float* const cell = args.cells + 3 * row;
#pragma unroll
    for (int i = 0; i < 4; ++i) v[i] = (i < 2 ? v[i] + cell[i] : expf(v[i])) * cell[2];
  }
  if (args.centred && !args.has_angles) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float centre = v[i], reach = v[i + 2] / 2;
      v[i] = centre - reach;
      v[i + 2] = centre + reach;
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) *decoded_boxes(args).at(picture, row, 0, i) = v[i];
  if (args.has_angles) *decoded_boxes(args).at(picture, row, 0, 4) = angle;
  const float sum = angle + v[0] + v[1] + v[2] + v[3];
  return sum - sum == 0.f;
}

DEVICE bool is_repeat(const Args& args, int picture, int row) {
  const auto side = [&](int of, int i) { return widen(*boxes(args).at(picture, of, i)); };
  const auto angle = [&](int of) { return args.has_angles ? widen(*angles(args).at(picture, of)) : 0.f; };
  const float first = side(row, 0);
  bool found = false;
#pragma unroll 4
  for (int earlier = 0; earlier < row; ++earlier) {
    if (side(earlier, 0) != first) continue;
    found |= side(earlier, 1) == side(row, 1) && side(earlier, 2) == side(row, 2) && side(earlier, 3) == side(row, 3) &&
             angle(earlier) == angle(row);
  }
  return found;
}

// The best of `count` scores from class `label` on, which becomes the class of that score.
DEVICE float best_score(const Args& args, int picture, int row, float objectness, int count, int& label) {
  constexpr int BATCH = 40;  // loads in flight
  const auto* const first = scores(args).at(picture, row, label);
  if (count == 1) return widen(*first) * objectness;
  float best = -infinity();
  for (int start = 0; start < count; start += BATCH) {
    float values[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; ++i) values[i] = widen(first[min(start + i, count - 1) * scores(args).strides[2]]);
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      if (!(values[i] * objectness > best)) continue;
      best = values[i] * objectness;
      label = start + i;
    }
  }
  return best;
}

// The row's score for NMS, and its class. With `every_class`, `label` comes in.
DEVICE float decode(const Args& args, int picture, int row, int& label) {
  constexpr float DROPPED = -1.f;
  const float objectness = args.has_objectness ? widen(*objectness_column(args).at(picture, row)) : 1.f;
  float score = objectness;
  if (!args.has_objectness || objectness > args.threshold) {
    score = best_score(args, picture, row, objectness, args.every_class ? 1 : int(args.classes), label);
  }
  bool is_misread = !args.has_labels && !((args.has_objectness ? objectness : score) >= args.least_probability);
  if (!is_misread && !(score > args.threshold)) return DROPPED;
  if (!write_box(args, picture, row) && !is_misread) return DROPPED;
  if (args.has_labels) {
    const float number = widen(*labels(args).at(picture, row));
    is_misread = number != floorf(number) || number < 0.f || number >= args.most_classes;
    label = is_misread ? 0 : int(number);
    if (!is_misread && args.drops_repeats && is_repeat(args, picture, row)) return DROPPED;
  }
  if (is_misread) return infinity();
  const bool is_wanted = !args.has_filter || (label < args.filter_size && args.filter[label] != 0);
  return is_wanted || score > args.most_probability ? score : DROPPED;
}

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  begin_kernel();
  const int picture = blockIdx.y;
  int outer = thread_number();
  if (outer >= args.items) return;
  // Neighbouring threads read neighbouring scores.
  const int inner = split(outer, args.inner_size);
  const int row = args.rows_are_inner ? inner : outer;
  int label = args.rows_are_inner ? outer : inner;
  const float score = decode(args, picture, row, label);
  *decoded_scores(args).at(picture, row, args.every_class ? label : 0) = score;
  if (!args.every_class && score >= 0.f) args.decoded_labels[picture * args.rows + row] = label;
}
