// Brings one of conv_chain.cuh's inputs to shared memory where TMA cannot. Included in its namespace. A thread keeps
// one column, so its addresses differ by constants.
#include "chain_slot.cuh"

constexpr int ROW_UNITS = COLUMNS * UNITS, ROW_THREADS = ROW_UNITS < TEAM_THREADS ? ROW_UNITS : TEAM_THREADS;
constexpr int PASS_ROWS = TEAM_THREADS / ROW_THREADS, PASSES = (ROWS + PASS_ROWS - 1) / PASS_ROWS;

// Two pixels of a picture with up to four channels, in any layout and type.
struct PixelPair {
  float values[2][4] = {};

  DEVICE void load(const Args& args, const Input* from, int x, bool inside) {
#pragma unroll
    for (int c = 0; c < PICTURE_CHANNELS; ++c) {
      Pack<Input, 2> both;
      if (inside && LOADS_PAIRS) both = load_pack<2>(from + c * args.input_c);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        if (!inside || (!LOADS_PAIRS && 2 * x + i >= args.width)) continue;
        values[i][c] = (LOADS_PAIRS ? both[i] : widen(from[c * args.input_c + i * args.input_x])) - INPUT_ZERO;
      }
    }
  }

  DEVICE Unit rounded(RangeCheck& range) const {
    range.add(values[0]);
    range.add(values[1]);
    return {{two_halves(values[0][0], values[0][1]), two_halves(values[0][2], values[0][3]),
             two_halves(values[1][0], values[1][1]), two_halves(values[1][2], values[1][3])}};
  }
};

DEVICE void load(const Args& args, const Team& team, const Tile& tile) {
  constexpr bool PICTURE = PICTURE_CHANNELS > 0;
  constexpr int UNIT_PIXELS = PICTURE ? 2 : 1, BATCHES = (PASSES + 5) / 6, BATCH = (PASSES + BATCHES - 1) / BATCHES;
  const uint32_t first_row = team.thread / ROW_THREADS;
  if (first_row >= PASS_ROWS) return;
  RangeCheck range;
#pragma unroll 1
  for (uint32_t i = team.thread % ROW_THREADS; i < ROW_UNITS; i += ROW_THREADS) {
    const uint32_t column = i / UNITS, unit = i % UNITS;
    const int y = tile.y * SCALE_Y + TOP + int(first_row), x = tile.x * SCALE_X + LEFT + int(column);
    const Input* const first = args.input + (tile.n * args.input_n + y * args.input_y + x * UNIT_PIXELS * args.input_x +
                                             int(unit * (16 / sizeof(Input))));
    const auto exists = [&](int pass) { return (pass + 1) * PASS_ROWS <= ROWS || first_row + pass * PASS_ROWS < ROWS; };
    const auto inside = [&](int pass) {
      return exists(pass) && uint32_t(y + pass * PASS_ROWS) < uint32_t(args.height) &&
             uint32_t(x * UNIT_PIXELS) < uint32_t(args.width);
    };
    const auto place = [&](int pass) {
      const int down = pass * PASS_ROWS;
      const uint32_t row = slot(first_row + down % PHASES_Y, column) + down / PHASES_Y * PLANE_PITCH;
      return team.tensors + swizzled(ROW_BYTES, PLANES_AT + row * ROW_BYTES + unit * 16 % ROW_BYTES) +
             unit * 16 / ROW_BYTES * PLANE_BYTES;
    };
#pragma unroll
    for (int start = 0; start < PASSES; start += BATCH) {
      // Loads through registers go in batches, so that their latencies overlap.
      PixelPair pairs[BATCH];
      Unit units[BATCH] = {};
#pragma unroll
      for (int pass = start; pass < min(start + BATCH, PASSES); ++pass) {
        const Input* from = first + pass * PASS_ROWS * args.input_y;
        if constexpr (PICTURE) {
          pairs[pass - start].load(args, from, x, inside(pass));
        } else if constexpr (ASYNC) {
          if (exists(pass)) copy_unit(place(pass), inside(pass) ? from : args.input, inside(pass));
        } else if (inside(pass)) {
          units[pass - start] = *reinterpret_cast<const Unit*>(from);
        }
      }
#pragma unroll
      for (int pass = start; pass < min(start + BATCH, PASSES) && (PICTURE || !ASYNC); ++pass) {
        if (exists(pass))
          *reinterpret_cast<Unit*>(place(pass)) = PICTURE ? pairs[pass - start].rounded(range) : units[pass - start];
      }
    }
  }
  if constexpr (CHECKS_RANGE) range.report(args.overflow);
}

// A picture is loaded through registers, and so cannot be asked for ahead. This brings it as far as the L2 cache.
DEVICE void prefetch(const Args& args, const Team& team, const Tile& tile) {
  constexpr int LINE = 128 / sizeof(Input), LINES = (2 * COLUMNS + LINE - 1) / LINE + 1;
#pragma unroll
  for (uint32_t start = 0; start < PICTURE_CHANNELS * ROWS * LINES && LOADS_PAIRS; start += TEAM_THREADS) {
    const uint32_t i = start + team.thread, c = i / (ROWS * LINES);
    const int y = tile.y * SCALE_Y + TOP + int(i / LINES % ROWS);
    const int x = 2 * (tile.x * SCALE_X + LEFT) + min(int(i % LINES * LINE), 2 * COLUMNS - 1);
    if (c >= PICTURE_CHANNELS || uint32_t(y) >= uint32_t(args.height) || uint32_t(x) >= uint32_t(args.width)) continue;
    const Input* from = args.input + (tile.n * args.input_n + int(c) * args.input_c + y * args.input_y + x);
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(from)));
  }
}
