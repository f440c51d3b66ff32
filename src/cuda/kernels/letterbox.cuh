// Turns frames into a model's input, with a thread for each pixel and the very arithmetic of vision/preprocess.cpp.
// The host has worked out which rows and columns of its frame each pixel blends: see vision/gpu_letterbox.cpp.

enum { RGB, BGR, NV12 };

struct YuvToRgb {
  int black, luma, red_from_v, green_from_u, green_from_v, blue_from_u;
};

struct alignas(16) SourceRows {
  const uint8_t *pixels[2], *chroma[2];
  int weights[2];  // both 0 in the padding
  int format;
  YuvToRgb yuv;
};

struct alignas(16) SourceColumns {
  int x[2], weights[2];
};

DEVICE int to_byte(int value) { return min(max((value + (1 << 19)) >> 20, 0), 255); }

// Red, green and blue.
DEVICE void read_pixel(const SourceRows& rows, int row, int x, int (&color)[3]) {
  if (rows.format == NV12) {
    const int grey = max(rows.pixels[row][x] - rows.yuv.black, 0) * rows.yuv.luma;
    const int u = rows.chroma[row][x & ~1] - 128, v = rows.chroma[row][x | 1] - 128;
    color[0] = to_byte(grey + rows.yuv.red_from_v * v);
    color[1] = to_byte(grey + rows.yuv.green_from_u * u + rows.yuv.green_from_v * v);
    color[2] = to_byte(grey + rows.yuv.blue_from_u * u);
  } else {
#pragma unroll
    for (int c = 0; c < 3; ++c) color[c] = rows.pixels[row][3 * x + (rows.format == BGR ? 2 - c : c)];
  }
}

DEVICE void blend(const SourceRows& rows, const SourceColumns& columns, int (&color)[3]) {
  int sums[3] = {};
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    int left[3], right[3];
    read_pixel(rows, row, columns.x[0], left);
    read_pixel(rows, row, columns.x[1], right);
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      sums[c] += ((left[c] * columns.weights[0] + right[c] * columns.weights[1]) >> 4) * rows.weights[row] >> 16;
    }
  }
#pragma unroll
  for (int c = 0; c < 3; ++c) color[c] = (sums[c] + 2) >> 2;
}

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  begin_kernel();
  int n = thread_number();
  const int x = split(n, WIDTH), y = split(n, HEIGHT);
  if (n >= args.batch) return;
  const auto* const all_rows = reinterpret_cast<const SourceRows*>(args.tables);
  const auto* const all_columns = reinterpret_cast<const SourceColumns*>(all_rows + args.batch * HEIGHT);
  const SourceRows rows = all_rows[n * HEIGHT + y];
  const SourceColumns columns = all_columns[n * WIDTH + x];

  int color[3] = {PAD_VALUE, PAD_VALUE, PAD_VALUE};
  if (rows.weights[0] + rows.weights[1] != 0 && columns.weights[0] + columns.weights[1] != 0) {
    blend(rows, columns, color);
    if (CHANNELS == 1)
      color[0] = (color[0] * GREY_RED + color[1] * GREY_GREEN + color[2] * GREY_BLUE + (1 << 14)) >> 15;
  }
#pragma unroll
  for (int c = 0; c < CHANNELS; ++c) {
    *pictures(args).at(n, c, y, x) = args.levels[c * 256 + color[CHANNELS == 3 && WANTS_BGR ? 2 - c : c]];
  }
}
