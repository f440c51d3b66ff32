// DetectionNms, with a block for each picture. In each round the next best candidates get a thread each. The tactic
// has included keep_survivors(), for its kind of boxes.

// Returns the number of keys. If they fit, they are then all in `keys`, in no order.
template <class Keys>
DEVICE int gather_keys(Keys for_each_key, uint64_t* keys) {
  __shared__ int gathered;
  if (threadIdx.x == 0) gathered = 0;
  __syncthreads();
  for_each_key([&](uint64_t key) {
    if (const int place = atomicAdd(&gathered, 1); place < THREADS) keys[place] = key;
  });
  __syncthreads();
  return gathered;
}

// Whether this thread's candidate is still within the limit of its class. `seen` counts those that have had their turn.
DEVICE bool is_within_class_limit(const Args& args, int label, bool alive, const uint64_t* best, int* seen) {
  int place = seen[label];
  if (alive && place + int(threadIdx.x) >= args.max_candidates) {
    for (int other = 0; other < threadIdx.x; ++other) place += label_at(args, position_of(best[other])) == label;
  }
  __syncthreads();
  if (alive) atomicAdd(seen + label, 1);
  return place < args.max_candidates;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) kernel(const Args args) {
  __shared__ uint64_t best[THREADS];
  __shared__ int seen[COUNTED_CLASSES + 1];
  const int picture = blockIdx.x, thread = threadIdx.x;
  for (int label = thread; label < COUNTED_CLASSES; label += THREADS) seen[label] = 0;
  begin_kernel();

  // Without a list from nms_collect.cuh, the scores are few enough to be read here.
  int found = args.listed > 0 ? args.counts[picture] : 0;
  bool counts_classes = false;
  uint64_t ceiling = ~0ull;
  const auto for_each_key = [&](auto visit) {
    const auto visit_if_waiting = [&](uint64_t key) {
      if (key >= ceiling || (counts_classes && seen[label_at(args, position_of(key))] >= args.max_candidates)) return;
      visit(key);
    };
    if (args.listed > 0 && found <= args.listed) {
      for (int i = thread; i < found; i += THREADS) visit_if_waiting(args.list[picture * args.listed + i]);
    } else {
#pragma unroll 1
      for (int i = thread; i < args.items; i += ITEMS_PER_THREAD * THREADS) {
        visit_candidates(args, picture, i, visit_if_waiting);
      }
    }
  };
  if (found <= THREADS) found = gather_keys(for_each_key, best);
  counts_classes = COUNTED_CLASSES > 0 && found > args.max_candidates;
  const int considered = COUNTED_CLASSES > 0 ? found : min(found, int(args.max_candidates));

  int kept = 0;
  for (int ranked = 0; ranked < considered && kept < args.max_detections;) {
    __syncthreads();
    int count = found;
    if (found <= THREADS) {
      sort_falling(best, found);
    } else {
      count = select_best(for_each_key, found - ranked, THREADS / 2, THREADS, best);
    }
    count = min(count, considered - ranked);
    if (count == 0) break;
    bool alive = thread < count;
    const Detection detection = alive ? read_detection(args, picture, best[thread]) : Detection{};
    ceiling = best[count - 1];
    if (counts_classes) alive &= is_within_class_limit(args, detection.label, alive, best, seen);
    if (args.suppresses) {
      kept = keep_survivors(args, detection, alive, ranked, count, kept);
    } else {
      if (alive && kept + thread < args.max_detections) write_detection(args, picture, kept + thread, detection);
      kept += count;
    }
    ranked += count;
  }

  kept = min(kept, int(args.max_detections));
  if (thread == 0) *kept_count(args).at(picture) = kept;
#pragma unroll 1
  for (int row = kept + thread; row < args.max_detections; row += THREADS) {
    write_detection(args, picture, row, {{}, 0.f, UNUSED_CLASS, 0});
  }
}
