#pragma once

#include <chrono>
#include <vector>

#include "base/median.h"
#include "engine/queue.h"
#include "kiln/detector.h"

namespace kiln::bench {

constexpr int frame_width = 1920, frame_height = 1080;

struct Timing {
  double latency;   ///< milliseconds for detect()
  double interval;  ///< milliseconds from one batch to the next, with two in flight
};

inline Timing time_detector(Detector& detector, const std::vector<Frame>& frames, int runs) {
  const auto median_of = [&](const auto& work) {
    std::vector<double> times;
    for (int run = 0; run < runs; ++run) {
      const auto start = std::chrono::steady_clock::now();
      work();
      times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    }
    return median(times);
  };
  const double latency = median_of([&] { detector.detect(frames); });
  detector.submit(frames);
  const double interval = median_of([&] {
    detector.submit(frames);
    detector.collect();
  });
  detector.collect();
  return {latency, interval};
}

inline Queue::Memory copy_on_gpu(std::vector<uint8_t>& bytes) {
  const std::unique_ptr<Queue> queue = make_queue({CudaOptions()});
  Queue::Memory memory = queue->allocate(std::ssize(bytes));
  queue->upload(memory, {.host = reinterpret_cast<char*>(bytes.data())}, memory.bytes, false);
  queue->drain();
  return memory;
}

/// For a GPU, at the model's usual size.
inline BuildOptions options_for_batch(const char* model, int64_t batch) {
  const TensorInfo input = read_model_info(model).inputs.at(0);
  Shape shape = input.range.opt;
  shape.at(0) = batch;
  return {.device = "cuda", .shapes = {{input.name, {.opt = shape}}}};
}

}  // namespace kiln::bench
