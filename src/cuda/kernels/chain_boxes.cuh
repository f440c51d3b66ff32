// Brings one of conv_chain.cuh's inputs to shared memory by TMA, a box for each phase of each plane. Included in its
// namespace.
constexpr int PHASES = PHASES_Y * PHASES_X, BOXES = UNITS * 16 / ROW_BYTES * PHASES;

// Calls `visit(place among a team's tensors, channel, x, y)`.
template <class Visit>
DEVICE void for_each_box(const Tile& tile, Visit visit) {
#pragma unroll
  for (int box = 0; box < BOXES; ++box) {
    const int plane = box / PHASES, phase = box % PHASES;
    visit(PLANES_AT + plane * PLANE_BYTES + phase * PHASE_SLOTS * ROW_BYTES, plane * ROW_BYTES / sizeof(Input),
          tile.x * SCALE_X + LEFT + phase % PHASES_X, tile.y * SCALE_Y + TOP + phase / PHASES_X);
  }
}

DEVICE void load(const TensorMap& map, const Team& team, const Tile& tile) {
  if (!team.is_leader()) return;
  team.arrival().expect(BOXES * BOX_ROWS * PLANE_PITCH * ROW_BYTES);
  for_each_box(tile, [&](int at, int channel, int x, int y) {
    copy_box(shared_address(team.tensors) + at, map, team.arrival(), channel, x, y, tile.n);
  });
}

// For an input that has no room until the tile before is done. This brings it as far as the L2 cache.
DEVICE void prefetch(const TensorMap& map, const Team& team, const Tile& tile) {
  if (!team.is_leader()) return;
  for_each_box(tile, [&](int, int channel, int x, int y) { prefetch_box(map, channel, x, y, tile.n); });
}
