// Rotated boxes, and their ProbIoU, with the arithmetic of ops/boxes.h.
#pragma once

#include "nms_detection.cuh"

struct alignas(BOX_ALIGNMENT) Box {
  float x, y, xx, yy, xy, root;
  int label;
};

DEVICE Box box_from(const float* box, int label) {
  const float along = box[2] * box[2] / 12, across = box[3] * box[3] / 12;
  const float angle = box[4] - 6.2831853f * rintf(box[4] / 6.2831853f), sine = __sinf(angle), cosine = __cosf(angle);
  return {box[0],
          box[1],
          along * cosine * cosine + across * sine * sine,
          along * sine * sine + across * cosine * cosine,
          (along - across) * sine * cosine,
          fabsf(box[2] * box[3]) / 12,
          label};
}

DEVICE bool suppresses(const Args& args, const Box& a, const Box& b) {
  const float xx = a.xx + b.xx, yy = a.yy + b.yy, xy = a.xy + b.xy, x = a.x - b.x, y = a.y - b.y;
  const float determinant = xx * yy - xy * xy, form = xx * y * y + yy * x * x - 2.f * xy * x * y;
  // The logarithm is never negative, so most pairs need none.
  if (a.label != b.label || !(form < 4.f * determinant * args.distance_threshold)) return false;
  return form / (4.f * determinant) + logf(determinant / (4.f * a.root * b.root)) / 2 < args.distance_threshold;
}
