// A detector's raw output as a source of candidates, read as vision/decode.cpp reads it. An item is a box, and a
// position is box * classes + class. With objectness, it is the column before the scores.
#pragma once

#include "nms_candidates.cuh"

DEVICE int label_at(const Args& args, int position) { return position % args.classes; }

DEVICE float objectness_of(const Args& args, int picture, int box) {
  return HAS_OBJECTNESS ? widen(*scores(args).at(picture, box, -1)) : 1.f;
}

DEVICE Detection box_at(const Args& args, int picture, int box) {
  float v[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) v[i] = widen(*boxes(args).at(picture, box, i));
  if (!CENTRED) return {{v[0], v[1], v[2], v[3]}};
  for_each_grid([&](int first, int width, int height, float stride) {
    if (box < first || box >= first + width * height) return;
    v[0] = (v[0] + (box - first) % width) * stride;
    v[1] = (v[1] + (box - first) / width) * stride;
    v[2] = expf(v[2]) * stride;
    v[3] = expf(v[3]) * stride;
  });
  return {{v[0] - v[2] / 2, v[1] - v[3] / 2, v[0] + v[2] / 2, v[1] + v[3] / 2}};
}

DEVICE bool is_finite(const Detection& box) {
  const float sum = box.corners[0] + box.corners[1] + box.corners[2] + box.corners[3];
  return sum - sum == 0.f;
}

template <class Visit>
DEVICE void visit_candidates(const Args& args, int picture, int box, Visit visit) {
  if (box >= args.items) return;
  const float objectness = objectness_of(args, picture, box);
  if (HAS_OBJECTNESS && !(objectness > args.score_threshold)) return;
  const auto offer = [&](float score, int label) {
    if (score > args.score_threshold && args.wanted[label] != 0 && is_finite(box_at(args, picture, box))) {
      visit(key_of(ordered(score), box * args.classes + label));
    }
  };

  constexpr int BATCH = MULTI_LABEL ? 8 : 40;
  float best_score = 0.f;
  int best_label = 0;
  for (int first = 0; first < args.classes; first += BATCH) {
    float values[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      values[i] = first + i < args.classes ? widen(*scores(args).at(picture, box, first + i)) : 0.f;
    }
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      const float score = values[i] * objectness;
      if (MULTI_LABEL) {
        if (first + i < args.classes) offer(score, first + i);
      } else if (score > best_score) {
        best_score = score;
        best_label = first + i;
      }
    }
  }
  if (!MULTI_LABEL) offer(best_score, best_label);
}

DEVICE Detection read_detection(const Args& args, int picture, uint64_t key) {
  int box = position_of(key);
  const int label = split(box, args.classes);
  Detection detection = box_at(args, picture, box);
  detection.score = widen(*scores(args).at(picture, box, label)) * objectness_of(args, picture, box);
  detection.label = label;
  return detection;
}
