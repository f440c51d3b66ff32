// frames_bench MODEL [BATCH] times the Detector on a GPU, from decoded 1080p frames to boxes.
#include <cstdio>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "timing.h"

namespace {

using namespace kiln;         // NOLINT(google-build-using-namespace)
using namespace kiln::bench;  // NOLINT(google-build-using-namespace)

void run(const char* model, int64_t batch) {
  Detector detector(Engine::open(model, options_for_batch(model, batch)));
  constexpr int64_t frame_bytes = int64_t{frame_width} * frame_height * 3;
  std::vector<uint8_t> pixels(batch * frame_bytes);
  std::ranges::generate(pixels, std::minstd_rand(1));  // NOLINT(cert-msc51-cpp)
  const Queue::Memory on_device = copy_on_gpu(pixels);

  fmt::print(
      "| Format | Memory | Batch | detect(), ms | Frames a second, two batches in flight |\n|---|---|---|---|---|\n");
  for (const bool on_gpu : {false, true}) {
    const char* first = on_gpu ? on_device.device : reinterpret_cast<const char*>(pixels.data());
    for (const PixelFormat format : {PixelFormat::rgb, PixelFormat::nv12}) {
      std::vector<Frame> frames;
      for (int64_t i = 0; i < batch; ++i) {
        frames.push_back({first + i * frame_bytes, frame_width, frame_height, 0, format, nullptr, on_gpu});
      }
      const Timing timing = time_detector(detector, frames, 300);
      fmt::print("| {} | {} | {} | {:.3f} | {:.0f} |\n", format == PixelFormat::nv12 ? "NV12" : "RGB",
                 on_gpu ? "GPU" : "host", batch, timing.latency, 1000 * static_cast<double>(batch) / timing.interval);
    }
  }
}

}  // namespace

int main(int count, char** words) try {
  if (count < 2) fail("usage: frames_bench MODEL [BATCH]");
  run(words[1], count > 2 ? parse_integer(words[2]).value_or(1) : 1);
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
