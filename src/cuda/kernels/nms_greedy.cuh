// Greedy suppression. Warp after warp settles which of its own survive, and the later warps then drop what those
// overlap. The tactic has included a Box.
#pragma once

// The lanes that survive, given for each lane the earlier ones that would suppress it. Every pass settles at least
// one more lane.
DEVICE uint32_t surviving_lanes(bool alive, uint32_t rivals) {
  uint32_t living = __ballot_sync(ALL_LANES, alive);
  for (uint32_t before = 0; before != living;) {
    before = living;
    living = __ballot_sync(ALL_LANES, alive && (rivals & before) == 0);
  }
  return living;
}

// The first `count` threads hold the next candidates. Adds the survivors to the `kept` rows, and returns the new
// number.
DEVICE int keep_survivors(const Args& args, const Detection& detection, bool alive, int /*earlier*/, int count,
                          int kept) {
  __shared__ Box round[THREADS];
  __shared__ uint32_t survivors[THREADS / 32];
  const int picture = blockIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  Box* const history = static_cast<Box*>(args.history) + picture * args.history_size;
  const Box box = box_from(detection.box, args.class_agnostic ? 0 : detection.label);
  round[threadIdx.x] = box;
  __syncthreads();
#pragma unroll 1
  for (int row = 0; alive && row < kept; ++row) alive = !suppresses(args, history[row], box);
  uint32_t rivals = 0;
#pragma unroll 1
  for (int other = 0; alive && other < lane; ++other) {
    rivals |= uint32_t(suppresses(args, round[warp * 32 + other], box)) << other;
  }

  for (int turn = 0; turn * 32 < count && kept < args.max_detections; ++turn) {
    if (warp == turn) {
      const uint32_t living = surviving_lanes(alive, rivals);
      const int row = kept + __popc(living & ((1u << lane) - 1));
      if (lane == 0) survivors[turn] = living;
      if ((living >> lane & 1) != 0 && row < args.max_detections) {
        history[row] = box;
        write_detection(args, picture, row, detection);
      }
    }
    __syncthreads();
    kept += __popc(survivors[turn]);
    for (uint32_t rest = survivors[turn]; warp > turn && alive && rest != 0; rest &= rest - 1) {
      alive = !suppresses(args, round[turn * 32 + __ffs(rest) - 1], box);
    }
  }
  return kept;
}
