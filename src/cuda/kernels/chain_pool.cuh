// One max pooling of conv_chain.cuh. Included in its namespace. A thread takes one unit of one pixel, and
// product(tap) tells where that tap's pixels are.
#include "chain_slot.cuh"

constexpr int ROW_UNITS = INPUT_ROW_BYTES / 16, ITEMS = POSITIONS * UNITS;
using Channels = Pack<Input, 16 / sizeof(Input)>;

DEVICE void load_constants(const Args&, char*) {}

DEVICE void run(const Args& args, const Team& team, const Tile& tile) {
#pragma unroll 1
  for (uint32_t item = team.thread; item < ITEMS; item += TEAM_THREADS) {
    const uint32_t plane = item / (POSITIONS * ROW_UNITS), position = item / ROW_UNITS % POSITIONS;
    const uint32_t within = item % ROW_UNITS * 16, row = position / PITCH, column = position % PITCH;
    const int down = TOP + int(row), right = LEFT + int(column), y = tile.y * SCALE + down, x = tile.x * SCALE + right;
    const bool inside = uint32_t(y) < uint32_t(args.out_height) && uint32_t(x) < uint32_t(args.out_width);
    constexpr uint32_t LEAST = is_same<Input, Half> ? 0xfc00fc00 : 0x80808080;
    Channels most{{LEAST, LEAST, LEAST, LEAST}};
#pragma unroll
    for (int tap = 0; tap < KERNEL_Y * KERNEL_X; ++tap) {
      const int from_y = y * STRIDE_Y - PAD_Y + tap / KERNEL_X * DILATION_Y;
      const int from_x = x * STRIDE_X - PAD_X + tap % KERNEL_X * DILATION_X;
      const uint32_t at = swizzled(INPUT_ROW_BYTES, product(tap).at + position * INPUT_ROW_BYTES + within);
      const Channels other = *reinterpret_cast<const Channels*>(team.tensors + at + plane * INPUT_PLANE_BYTES);
      if (uint32_t(from_y) < uint32_t(args.in_height) && uint32_t(from_x) < uint32_t(args.in_width))
        most = larger(most, other);
    }
    const uint32_t byte = plane * INPUT_ROW_BYTES + within;
    const bool owned = uint32_t(down) < TILE_HEIGHT * SCALE && uint32_t(right) < TILE_WIDTH * SCALE;
    if constexpr (STORES) store_if(inside && owned, output_at(args, tile.n, y, x) + byte / sizeof(Input), most);
    if constexpr (KEPT_ROW_BYTES > 0) {
      constexpr int ROW = KEPT_ROW_BYTES > 0 ? KEPT_ROW_BYTES : 16;
      if (PHASES_Y * PHASES_X > 1 && column >= COLUMNS) continue;
      const uint32_t to = KEPT_AT + (PHASES_Y * PHASES_X > 1 ? slot(row, column) : position) * ROW + byte % ROW;
      *reinterpret_cast<Channels*>(team.tensors + swizzled(ROW, to) + byte / ROW * KEPT_PLANE_BYTES) =
          inside ? most : Channels{};
    }
  }
}
