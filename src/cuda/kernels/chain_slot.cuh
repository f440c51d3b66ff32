// The row that a pixel of a tensor's region has in each of its planes: see ChainLayout::Planes. Included in the
// namespace of each layer and input of conv_chain.cuh.
DEVICE uint32_t slot(uint32_t y, uint32_t x) {
  return (y % PHASES_Y * PHASES_X + x % PHASES_X) * PHASE_SLOTS + y / PHASES_Y * PLANE_PITCH + x / PHASES_X;
}
