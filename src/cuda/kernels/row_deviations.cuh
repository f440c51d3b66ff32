// A LayerNorm inside the linear layer after it. The weights of each filter sum to 0, which takes out a row's mean. What
// is left is to divide the row's results by its deviation, found from the left operand as it passes through shared
// memory.
#pragma once

// Of a lane's two rows in one M tile.
class RowDeviations {
 public:
  // The swizzle only reorders a row, and TMA has put zeros after the last channel.
  DEVICE void add(const char* m_tile) {
    const int row = threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4;
#pragma unroll
    for (int i = 0; i < ROW_BYTES / 32; ++i) {
      const int half = i % 2, unit = (i / 2 + row) % (ROW_BYTES / 64) * 4 + threadIdx.x % 4;
      const auto pack = load_pack<8>(reinterpret_cast<const Half*>(m_tile + (row + 8 * half) * ROW_BYTES + unit * 16));
#pragma unroll
      for (int c = 0; c < 8; ++c) sums_[half] += pack[c], squares_[half] = fmaf(pack[c], pack[c], squares_[half]);
    }
  }

  template <int COUNT>
  DEVICE void divide(float epsilon, float (&results)[COUNT]) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float mean = mean_of(sums_[half]);
      const float scale = rsqrtf(fmaxf(mean_of(squares_[half]) - mean * mean, 0.f) + epsilon);
#pragma unroll
      for (int i = 2 * half; i < COUNT; i += 4) results[i] *= scale, results[i + 1] *= scale;
    }
  }

 private:
  static DEVICE float mean_of(float share) {
    share += __shfl_xor_sync(ALL_LANES, share, 1);
    return (share + __shfl_xor_sync(ALL_LANES, share, 2)) * (1.f / CHANNELS);
  }

  float sums_[2] = {}, squares_[2] = {};
};
