// The Masks operator, as in ops/heads/masks.cpp. A block takes a strip of an object's columns: it sums the prototypes
// under the strip into shared memory, and its threads then follow their columns down, first to count the edges and then
// to write them. The edges pass through shared memory, since they may be bound for the host.
#include "placed_frame.cuh"
#include "select.cuh"

constexpr int PITCH = STRIP_CELLS + 3, STAGED = 2048;

DEVICE float clamp(float value, float least, float most) { return fminf(fmaxf(value, least), most); }

struct MaskAxis {
  int begin, end;
  float step, origin, last;

  DEVICE MaskAxis(const PlacedAxis& axis, int input_size, int map_size, float low, float high) : last(map_size - 1) {
    const auto pixel_at = [&](float position) {
      return clamp(int(ceilf((clamp(position, 0.f, float(input_size)) - axis.offset) * float(axis.step))), 0,
                   axis.size);
    };
    begin = pixel_at(low);
    end = pixel_at(high);
    const float cells = float(map_size) / input_size;
    step = cells / float(axis.step);
    origin = axis.offset * cells + step / 2 - 0.5f;
  }

  DEVICE float position(int pixel) const { return clamp(origin + pixel * step, 0.f, last); }
  DEVICE int first_cell() const { return int(position(begin)); }
  DEVICE int cell_count() const { return int(ceilf(position(end - 1))) - first_cell() + 1; }
  DEVICE int first_pixel_from(float cell) const {
    return int(clamp(ceilf((cell - origin) / step), float(begin), float(end)));
  }

  // An object has only as many strips as its width needs.
  DEVICE void keep_strip(int strip, int most_strips) {
    const int pixels = max(end - begin, 0), strips = clamp(int(ceilf(pixels * step / STRIP_CELLS)), 1, most_strips);
    end = begin + pixels * min(strip + 1, strips) / strips;
    begin += pixels * min(strip, strips) / strips;
  }
};

DEVICE void sum_maps(const Args& args, int picture, int row, const MaskAxis& across, const MaskAxis& down,
                     float* cells) {
  const int width = min(across.cell_count(), PITCH), height = down.cell_count();
  for (int cell = threadIdx.x; cell < height * PITCH; cell += THREADS) {
    if (cell % PITCH >= width) continue;
    const auto* const values =
        maps(args).at(picture, 0, down.first_cell() + cell / PITCH, across.first_cell() + cell % PITCH);
    float sum = -args.level;
    if (args.has_coefficients) {
#pragma unroll 16
      for (int map = 0; map < args.map_count; ++map) {
        sum += widen(*coefficients(args).at(picture, row, map)) * widen(values[map * maps(args).strides[1]]);
      }
    } else {
      sum += widen(values[row * maps(args).strides[1]]);
    }
    cells[cell] = sum;
  }
}

// Calls `visit` with each y at which column `x` enters or leaves the mask.
template <class Visit>
DEVICE void trace_column(const float* cells, const MaskAxis& across, const MaskAxis& down, int x, Visit visit) {
  const int last = min(across.cell_count(), PITCH) - 1, height = down.cell_count(), top = down.first_cell();
  const float position = across.position(x) - across.first_cell();
  const int left = min(int(position), last), right = min(left + 1, last);
  const float share = position - left;
  int pending = -1;
  const auto cross = [&](int y) {
    if (pending >= 0 && pending != y) visit(pending);
    pending = pending == y ? -1 : y;
  };
  float above = 0.f;
#pragma unroll 4
  for (int row = 0; row < height; ++row) {
    const float* const line = cells + row * PITCH;
    const float value = line[left] + share * (line[right] - line[left]);
    if ((value > 0.f) != (above > 0.f)) {
      cross(row == 0 ? down.begin : down.first_pixel_from(top + row - 1 + fmaxf(above / (above - value), 0.f)));
    }
    above = value;
  }
  if (above > 0.f) cross(down.end);
  if (pending >= 0) visit(pending);
}

// Returns the strip's span.
DEVICE int2 write_strip(const Args& args, int picture, int frame_height, const MaskAxis& across, const MaskAxis& down,
                        const float* cells) {
  __shared__ uint32_t staged[STAGED];
  __shared__ int2 span;
  const int share = (across.end - across.begin + THREADS - 1) / THREADS;
  const int begin = across.begin + threadIdx.x * share, end = min(begin + share, across.end);
  int count = 0;
  for (int x = begin; x < end; ++x) trace_column(cells, across, down, x, [&](int) { ++count; });
  int place = sum_before(count);
  if (threadIdx.x == THREADS - 1) span = {atomicAdd(args.used + picture, place + count), place + count};
  __syncthreads();
  const int2 own = span;
  if (own.x + own.y > args.capacity) return own;

  uint32_t* const edges_out = edges(args).at(picture, own.x);
  for (int x = begin; x < end; ++x) {
    trace_column(cells, across, down, x, [&](int y) {
      const uint32_t edge = uint32_t(x) * frame_height + y;
      if (place < STAGED) {
        staged[place] = edge;
      } else {
        edges_out[place] = edge;
      }
      ++place;
    });
  }
  __syncthreads();
  for (int i = threadIdx.x; i < min(own.y, STAGED); i += THREADS) edges_out[i] = staged[i];
  return own;
}

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  extern __shared__ float cells[];
  begin_kernel();
  const int strip = blockIdx.x, picture = blockIdx.z, count = *kept_count(args).at(picture);
  const PlacedFrame& frame = reinterpret_cast<const PlacedFrame*>(args.frames)[picture];
  for (int object = blockIdx.y; object < count; object += gridDim.y) {
    const auto side = [&](int i, float whole) {
      return args.has_coefficients ? *kept_boxes(args).at(picture, object, i) : whole;
    };
    const int row = *kept_rows(args).at(picture, object);
    MaskAxis across(frame.across, args.input_width, args.map_width, side(0, 0.f), side(2, args.input_width));
    const MaskAxis down(frame.down, args.input_height, args.map_height, side(1, 0.f), side(3, args.input_height));
    across.keep_strip(strip, gridDim.x);
    int2 span{0, 0};
    if (across.begin < across.end && down.begin < down.end) {
      sum_maps(args, picture, row, across, down, cells);
      __syncthreads();
      span = write_strip(args, picture, frame.down.size, across, down, cells);
      __syncthreads();
    }
    if (threadIdx.x < 2) *spans(args).at(picture, object, strip, int(threadIdx.x)) = threadIdx.x == 0 ? span.x : span.y;
  }
}
