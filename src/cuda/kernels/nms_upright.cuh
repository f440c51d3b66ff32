// Upright boxes, and their overlap.
#pragma once

#include "nms_detection.cuh"

struct Box {
  float left, top, right, bottom;
  int label;
};

// The arithmetic below is that of ops/boxes.h, rounding for rounding, so that both agree at the threshold.
DEVICE float lower(float a, float b) { return b < a ? b : a; }
DEVICE float higher(float a, float b) { return a < b ? b : a; }
DEVICE float area(float width, float height, float margin) { return __fmul_rn(width + margin, height + margin); }

DEVICE Box box_from(const float* c, int label) {
  return {lower(c[0], c[2]), lower(c[1], c[3]), higher(c[0], c[2]), higher(c[1], c[3]), label};
}

DEVICE bool suppresses(const Args& args, const Box& a, const Box& b) {
  if (a.label != b.label) return false;
  float width = lower(a.right, b.right) - higher(a.left, b.left);
  float height = lower(a.bottom, b.bottom) - higher(a.top, b.top);
  if (width < 0.f || height < 0.f) {
    if (args.intersection_margin == 0.f) return reaches(0.f, iou_threshold(args));  // as most pairs do
    width = height = 0.f;
  }
  const float shared = area(width, height, args.intersection_margin);
  const float total = area(a.right - a.left, a.bottom - a.top, args.area_margin) +
                      area(b.right - b.left, b.bottom - b.top, args.area_margin) - shared;
  return reaches(shared > 0.f && total > 0.f ? __fdiv_rn(shared, total) : 0.f, iou_threshold(args));
}
