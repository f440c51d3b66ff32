// Rotated boxes, and their exact overlap. ops/boxes.h explains the arithmetic.
#pragma once

#include "nms_detection.cuh"

struct Box {
  float x, y, half_width, half_height, cosine, sine;
  int label;
};

DEVICE Box box_from(const float* box, int label) {
  const float angle = box[4] - 6.2831853f * rintf(box[4] / 6.2831853f);
  return {box[0], box[1], fabsf(box[2]) / 2, fabsf(box[3]) / 2, __cosf(angle), __sinf(angle), label};
}

DEVICE float within(float value, float reach) { return fminf(fmaxf(value, -reach), reach); }

DEVICE float clamped_mean(float from, float to, float reach) {
  const float low = fminf(from, to), high = fmaxf(from, to), first = within(low, reach), last = within(high, reach);
  if (first == last) return first;
  const float above = fmaxf(high - reach, 0.f), below = fmaxf(-reach - low, 0.f), inside = last - first;
  return (reach * (above - below) + inside * (first + last) / 2) / (above + below + inside);
}

DEVICE bool suppresses(const Args& args, const Box& a, const Box& b) {
  if (a.label != b.label) return false;
  const float x = (b.x - a.x) * a.cosine + (b.y - a.y) * a.sine, y = (b.y - a.y) * a.cosine - (b.x - a.x) * a.sine;
  const float reach = a.half_width + a.half_height + b.half_width + b.half_height;
  if (!(x * x + y * y < reach * reach)) return reaches(0.f, args.iou_threshold);
  const float cosine = b.cosine * a.cosine + b.sine * a.sine, sine = b.sine * a.cosine - b.cosine * a.sine;
  float shared = 0.f, from_x = 0.f, from_y = 0.f;
#pragma unroll 1
  for (int corner = 0; corner <= 4; ++corner) {
    const float along = (corner + 1) & 2 ? b.half_width : -b.half_width,
                across = corner & 2 ? b.half_height : -b.half_height;
    const float to_x = x + along * cosine - across * sine, to_y = y + along * sine + across * cosine;
    const float first = within(from_y, a.half_height), last = within(to_y, a.half_height);
    if (corner > 0 && first != last) {
      const float slope = (to_x - from_x) / (to_y - from_y);
      shared += (last - first) *
                clamped_mean(from_x + (first - from_y) * slope, from_x + (last - from_y) * slope, a.half_width);
    }
    from_x = to_x;
    from_y = to_y;
  }
  const float total = 4.f * (a.half_width * a.half_height + b.half_width * b.half_height) - shared;
  return reaches(shared > 1e-5f * total ? shared / total : 0.f, args.iou_threshold);
}
