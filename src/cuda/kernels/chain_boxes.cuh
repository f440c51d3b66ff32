// Brings one of conv_chain.cuh's inputs to shared memory by TMA, a box for each phase of each plane. Included in its
// namespace.
DEVICE void load(const TensorMap& map, const Team& team, const Tile& tile) {
  constexpr int PHASES = PHASES_Y * PHASES_X, BOXES = UNITS * 16 / ROW_BYTES * PHASES;
  if (!team.is_leader()) return;
  team.arrival().expect(BOXES * BOX_ROWS * PLANE_PITCH * ROW_BYTES);
#pragma unroll
  for (int box = 0; box < BOXES; ++box) {
    const int plane = box / PHASES, phase = box % PHASES;
    copy_box(shared_address(team.tensors) + PLANES_AT + plane * PLANE_BYTES + phase * PHASE_SLOTS * ROW_BYTES, map,
             team.arrival(), plane * ROW_BYTES / sizeof(Input), tile.x * SCALE_X + LEFT + phase % PHASES_X,
             tile.y * SCALE_Y + TOP + phase / PHASES_X, tile.n);
  }
}
