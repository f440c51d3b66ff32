// Suppression of rotated boxes, with the arithmetic of ops/boxes.h. Any better box suppresses, kept or not, so all
// pairs are independent and are shared among all threads.
#pragma once

#include "nms_detection.cuh"

struct alignas(16) Gaussian {
  float x, y, xx, yy, xy, root;
  int label;
};

DEVICE bool suppresses(const Args& args, const Gaussian& a, const Gaussian& b) {
  const float xx = a.xx + b.xx, yy = a.yy + b.yy, xy = a.xy + b.xy, x = a.x - b.x, y = a.y - b.y;
  const float determinant = xx * yy - xy * xy, form = xx * y * y + yy * x * x - 2.f * xy * x * y;
  // The logarithm is never negative, so most pairs need none.
  if (a.label != b.label || !(form < 4.f * determinant * args.distance_threshold)) return false;
  return form / (4.f * determinant) + logf(determinant / (4.f * a.root * b.root)) / 2 < args.distance_threshold;
}

// The first `count` threads hold the candidates that follow the `earlier` ones. Adds the survivors to the `kept` rows,
// and returns the new number.
DEVICE int keep_survivors(const Args& args, const Detection& detection, bool alive, int earlier, int count, int kept) {
  __shared__ int dropped[THREADS];
  const int picture = blockIdx.x, thread = threadIdx.x;
  Gaussian* const history = static_cast<Gaussian*>(args.history) + picture * args.history_size;
  if (thread < count) {
    const float* const box = detection.box;
    const float along = box[2] * box[2] / 12, across = box[3] * box[3] / 12;
    const float angle = box[4] - 6.2831853f * rintf(box[4] / 6.2831853f), sine = __sinf(angle), cosine = __cosf(angle);
    history[earlier + thread] = {box[0],
                                 box[1],
                                 along * cosine * cosine + across * sine * sine,
                                 along * sine * sine + across * cosine * cosine,
                                 (along - across) * sine * cosine,
                                 fabsf(box[2] * box[3]) / 12,
                                 args.class_agnostic ? 0 : detection.label};
  }
  dropped[thread] = !alive;
  __syncthreads();

  const int span = count <= 32 ? 32 : 1 << (32 - __clz(count - 1)), candidate = thread % span;
  if (candidate < count) {
    const Gaussian own = history[earlier + candidate];
    bool is_hidden = false;
    for (int other = thread / span; !is_hidden && other < earlier + candidate; other += THREADS / span) {
      is_hidden = suppresses(args, history[other], own);
    }
    if (is_hidden) atomicOr(dropped + candidate, 1);
  }
  __syncthreads();
  alive = dropped[thread] == 0;
  const int row = kept + sum_before(alive);
  if (alive && row < args.max_detections) write_detection(args, picture, row, detection);
  return kept + __syncthreads_count(alive);
}
