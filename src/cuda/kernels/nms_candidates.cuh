// A candidate is a pair of a box and a class whose score reaches the threshold. It goes by a key of its score and its
// position, which is class * boxes + box.
#pragma once

#include "select.cuh"
#include "walk.cuh"

DEVICE bool reaches(float value, float threshold) { return INCLUSIVE ? value >= threshold : value > threshold; }

DEVICE int label_at(const Args& args, int position) { return position / args.box_count; }

// Visits the keys from ITEMS_PER_THREAD scores that lie THREADS apart in the order of their memory.
template <class Visit>
DEVICE void visit_candidates(const Args& args, int picture, int first, Visit visit) {
  const auto* const plane = scores(args).at(picture);
  float values[ITEMS_PER_THREAD];
#pragma unroll
  for (int i = 0; i < ITEMS_PER_THREAD; ++i) {
    int outer = min(first + i * THREADS, int(args.items) - 1);
    if (args.is_dense) {
      values[i] = widen(plane[outer]);
    } else {
      const int inner = split(outer, args.inner_size);
      values[i] = widen(plane[outer * args.outer_stride + inner * args.inner_stride]);
    }
  }
#pragma unroll
  for (int i = 0; i < ITEMS_PER_THREAD; ++i) {
    int outer = first + i * THREADS;
    if (!reaches(values[i], args.score_threshold) || outer >= args.items) continue;
    const int inner = split(outer, args.inner_size);
    const int position = args.boxes_are_inner ? first + i * THREADS : inner * args.box_count + outer;
    if (BACKGROUND < 0 || label_at(args, position) != BACKGROUND) visit(key_of(ordered(values[i]), position));
  }
}
