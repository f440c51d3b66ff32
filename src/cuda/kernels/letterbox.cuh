// The Letterbox operator, with the arithmetic of ops/heads/frame_resize.cpp. A block takes a tile of the input. A few
// of its threads first find what each column and row blends, since that needs doubles, which most GPUs have few units
// for.
#include "placed_frame.cuh"

enum { LINEAR, CUBIC, LINEAR_ANTIALIASED, CUBIC_ANTIALIASED };

// What a pixel blends along one axis. With no pixels it is padding.
struct Taps {
  int first, count;
  int second, second_weight;  // for LINEAR
  float start, spacing;       // for the others: the pixels' places under the filter
};

struct SourceRow {
  const uint8_t *pixels, *chroma;
};

DEVICE Taps taps_of(const PlacedAxis& axis, int index, int interpolation) {
  if (index < 0 || index >= axis.resized) return {};
  const double centre = __dmul_rn(index + 0.5, axis.step);
  if (interpolation == LINEAR) {
    const float position = float(centre - 0.5), whole = floorf(position);
    const int weight = __float2int_rn((position - whole) * 2048.f), first = int(whole);
    return {clamp(first, 0, axis.size - 1), 2, clamp(first + (weight != 0), 0, axis.size - 1), weight};
  }
  const double width = interpolation != CUBIC && axis.step > 1. ? axis.step : 1.;
  const double reach = interpolation == LINEAR_ANTIALIASED ? width : 2. * width;
  int first = __double2int_rd(centre - reach + 0.5), end = int(centre + reach + 0.5);
  if (interpolation != CUBIC) {
    first = max(first, 0);
    end = min(end, axis.size);
  }
  const float spacing = 1.f / float(width);
  return {first, end - first, 0, 0, float(first + 0.5 - centre) * spacing, spacing};
}

DEVICE SourceRow source_row(const PlacedFrame& frame, int y) {
  const int* const places = frame.row_places;
  SourceRow row{frame.pixels + (places ? places[y] : y) * frame.pitch};
  if (frame.chroma) row.chroma = frame.chroma + (places ? places[frame.down.size + y / 2] : y / 2) * frame.pitch;
  return row;
}

DEVICE int to_byte(int value) { return clamp((value + (1 << 19)) >> 20, 0, 255); }

// Red, green and blue.
template <bool NV12>
DEVICE void read_pixel(const PlacedFrame& frame, const SourceRow& row, int x, int (&color)[3]) {
  if constexpr (NV12) {
    const int grey = max(row.pixels[x] - frame.yuv.black, 0) * frame.yuv.luma;
    const int u = row.chroma[x & ~1] - 128, v = row.chroma[x | 1] - 128;
    color[0] = to_byte(grey + frame.yuv.red_from_v * v);
    color[1] = to_byte(grey + frame.yuv.green_from_u * u + frame.yuv.green_from_v * v);
    color[2] = to_byte(grey + frame.yuv.blue_from_u * u);
  } else {
#pragma unroll
    for (int c = 0; c < 3; ++c) color[c] = row.pixels[x * frame.pixel_bytes + frame.color_at[c]];
  }
}

template <bool NV12>
DEVICE void blend_linear(const PlacedFrame& frame, const Taps& across, const Taps& down, const SourceRow (&rows)[2],
                         int (&color)[3]) {
  int sums[3] = {};
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    if (row == 1 && down.second_weight == 0) break;
    int left[3], right[3];
    read_pixel<NV12>(frame, rows[row], across.first, left);
    read_pixel<NV12>(frame, rows[row], across.second, right);
    const int weight = row == 0 ? 2048 - down.second_weight : down.second_weight;
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      sums[c] += ((left[c] * (2048 - across.second_weight) + right[c] * across.second_weight) >> 4) * weight >> 16;
    }
  }
#pragma unroll
  for (int c = 0; c < 3; ++c) color[c] = (sums[c] + 2) >> 2;
}

DEVICE float filter_weight(int interpolation, const Taps& taps, int tap) {
  const float x = fabsf(taps.start + tap * taps.spacing);
  if (interpolation == LINEAR_ANTIALIASED) return fmaxf(1.f - x, 0.f);
  const float a = interpolation == CUBIC ? -0.75f : -0.5f;
  return x < 1.f ? ((a + 2.f) * x - (a + 3.f)) * x * x + 1.f : x < 2.f ? (((x - 5.f) * x + 8.f) * x - 4.f) * a : 0.f;
}

DEVICE float nearest_level(float value) { return floorf(fminf(fmaxf(value, 0.f), 255.f) + 0.5f); }

template <bool NV12>
DEVICE void blend_filtered(const PlacedFrame& frame, const Taps& across, const Taps& down, int interpolation,
                           int (&color)[3]) {
  float sums[3] = {}, total = 0.f;
#pragma unroll 1
  for (int i = 0; i < down.count; ++i) {
    const SourceRow row = source_row(frame, clamp(down.first + i, 0, frame.down.size - 1));
    float line[3] = {}, line_total = 0.f;
#pragma unroll 2
    for (int j = 0; j < across.count; ++j) {
      int pixel[3];
      read_pixel<NV12>(frame, row, clamp(across.first + j, 0, frame.across.size - 1), pixel);
      const float weight = filter_weight(interpolation, across, j);
      line_total += weight;
#pragma unroll
      for (int c = 0; c < 3; ++c) line[c] += weight * pixel[c];
    }
    const float weight = filter_weight(interpolation, down, i), inverse = 1.f / line_total;
    total += weight;
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      sums[c] += weight * (interpolation == CUBIC ? line[c] * inverse : nearest_level(line[c] * inverse));
    }
  }
#pragma unroll
  for (int c = 0; c < 3; ++c) color[c] = int(nearest_level(sums[c] / total));
}

constexpr int ROWS_AT_ONCE = THREADS / TILE_WIDTH, ROWS_PER_THREAD = TILE_HEIGHT / ROWS_AT_ONCE;

struct Tile {
  Taps columns[TILE_WIDTH], rows[TILE_HEIGHT];
  SourceRow sources[TILE_HEIGHT][2];
};

// All of a thread's pixels are read before any is written, so that their loads overlap.
template <bool NV12>
DEVICE void fill_tile(const Args& args, const PlacedFrame& frame, const Tile& tile) {
  const int column = threadIdx.x % TILE_WIDTH, first_row = threadIdx.x / TILE_WIDTH;
  const int x = blockIdx.x * TILE_WIDTH + column;
  if (x >= args.width) return;
  const Taps across = tile.columns[column];
  int colors[ROWS_PER_THREAD][3];
#pragma unroll
  for (int i = 0; i < ROWS_PER_THREAD; ++i) {
    const int row = first_row + i * ROWS_AT_ONCE;
    int(&color)[3] = colors[i];
    color[0] = color[1] = color[2] = args.pad_level;
    if (across.count == 0 || tile.rows[row].count == 0) continue;
    if constexpr (FILTERED) {
      blend_filtered<NV12>(frame, across, tile.rows[row], args.interpolation, color);
    } else {
      blend_linear<NV12>(frame, across, tile.rows[row], tile.sources[row], color);
    }
  }
#pragma unroll
  for (int i = 0; i < ROWS_PER_THREAD; ++i) {
    const int y = blockIdx.y * TILE_HEIGHT + first_row + i * ROWS_AT_ONCE;
    if (y >= args.height) break;
    int(&color)[3] = colors[i];
    if (CHANNELS == 1)
      color[0] = (color[0] * GREY_RED + color[1] * GREY_GREEN + color[2] * GREY_BLUE + (1 << 14)) >> 15;
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c) {
      const int level = args.gives_bgr ? color[CHANNELS - 1 - c] : color[c];
      *pictures(args).at(int(blockIdx.z), c, y, x) = args.levels[c * 256 + level];
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  __shared__ Tile tile;
  begin_kernel();
  const PlacedFrame frame = reinterpret_cast<const PlacedFrame*>(args.frames)[blockIdx.z];
  const int interpolation = FILTERED ? args.interpolation : LINEAR;
  if (const int column = threadIdx.x; column < TILE_WIDTH) {
    tile.columns[column] = taps_of(frame.across, blockIdx.x * TILE_WIDTH + column - frame.across.offset, interpolation);
  } else if (const int row = column - TILE_WIDTH; row < TILE_HEIGHT) {
    const int y = blockIdx.y * TILE_HEIGHT + row;
    const Taps taps = tile.rows[row] = taps_of(frame.down, y < args.height ? y - frame.down.offset : -1, interpolation);
    if (!FILTERED && taps.count > 0) {
      tile.sources[row][0] = source_row(frame, taps.first);
      tile.sources[row][1] = source_row(frame, taps.second);
    }
  }
  __syncthreads();
  frame.chroma ? fill_tile<true>(args, frame, tile) : fill_tile<false>(args, frame, tile);
}
