// Fast NMS: any better box suppresses, kept or not, so all pairs are independent and are shared among all threads. The
// tactic has included a Box.
#pragma once

// The first `count` threads hold the candidates that follow the `earlier` ones. Adds the survivors to the `kept` rows,
// and returns the new number.
DEVICE int keep_survivors(const Args& args, const Detection& detection, bool alive, int earlier, int count, int kept) {
  __shared__ int dropped[THREADS];
  const int picture = blockIdx.x, thread = threadIdx.x;
  Box* const history = static_cast<Box*>(args.history) + picture * args.history_size;
  if (thread < count) history[earlier + thread] = box_from(detection.box, args.class_agnostic ? 0 : detection.label);
  dropped[thread] = !alive;
  __syncthreads();

  const int span = count <= 32 ? 32 : 1 << (32 - __clz(count - 1)), candidate = thread % span;
  if (candidate < count) {
    const Box own = history[earlier + candidate];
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
