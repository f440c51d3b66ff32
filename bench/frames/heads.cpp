// heads_bench PICTURE BATCH MODEL... times what masks, key points or rotated boxes add to a frame on a GPU, against
// the same engine read for its boxes only. The picture becomes a 1080p frame in GPU memory, and the confidence is set
// so that it has 20 objects.
#include <cstdio>

#include "base/spellings.h"
#include "heads/preprocessing.h"
#include "media/picture.h"
#include "timing.h"
#include "vision/frame.h"

namespace {

using namespace kiln;         // NOLINT(google-build-using-namespace)
using namespace kiln::bench;  // NOLINT(google-build-using-namespace)

constexpr size_t object_count = 20;

std::vector<uint8_t> full_hd_pixels(const char* file) {
  const heads::HeadSpec stretch{heads::ModelInputs::of({{"", DataType::uint8, {1, frame_height, frame_width, 3}}}),
                                heads::with_plain_preprocessing({}, DataType::uint8)};
  return to_vector<uint8_t>(vision::model_inputs_for(stretch, media::read_picture(file).frame())[0]);
}

Timing time_with_some_objects(const Engine& engine, const DetectorTraits& traits, const std::vector<Frame>& frames) {
  DetectorOptions options{.confidence = 0, .max_detections = object_count + 1, .traits = traits};
  const std::vector<Detection> best = Detector(engine, options).detect({frames[0]})[0];
  if (best.size() < object_count) fail("the picture has only {} objects at any confidence", best.size());
  options = {.confidence = std::nextafter(best[object_count - 1].score, 0.F), .traits = traits};
  Detector detector(engine, options);
  if (const size_t found = detector.detect(frames)[0].size(); found != object_count) {
    fmt::print(stderr, "equal scores make it {} objects\n", found);
  }
  return time_detector(detector, frames, 200);
}

void report(const char* model, const std::vector<Frame>& frames) {
  BuildOptions build = options_for_batch(model, std::ssize(frames));
  build.effort = 0;  // so that both engines have the same kernels
  const Engine engine = Engine::open(model, build);
  const DetectorTraits traits = Detector(engine).traits();
  const Timing whole = time_with_some_objects(engine, {}, frames);
  // With its exporter's word for the task, a model's boxes could not be had without their angles.
  build.metadata["task"] = "detect";
  const Timing boxes = time_with_some_objects(Engine::open(model, build),
                                              {.class_count = traits.class_count, .task = Task::detect}, frames);
  fmt::print("| {} | {} | {:.3f} | {:.3f} | {:+.1f}% | {:.3f} | {:.3f} | {:+.1f}% |\n", spelling_of(*traits.task),
             frames.size(), boxes.latency, whole.latency, 100 * (whole.latency / boxes.latency - 1), boxes.interval,
             whole.interval, 100 * (whole.interval / boxes.interval - 1));
}

}  // namespace

int main(int count, char** words) try {
  if (count < 4) fail("usage: heads_bench PICTURE BATCH MODEL...");
  const std::vector<uint8_t> one = full_hd_pixels(words[1]);
  const int batch = integer_within(words[2], 1, 256);
  std::vector<uint8_t> pixels;
  for (int i = 0; i < batch; ++i) pixels.insert(pixels.end(), one.begin(), one.end());
  const Queue::Memory on_device = copy_on_gpu(pixels);
  std::vector<Frame> frames;
  for (size_t at = 0; at < pixels.size(); at += one.size()) {
    frames.push_back({.data = on_device.device + at, .width = frame_width, .height = frame_height, .on_gpu = true});
  }
  fmt::print(
      "| Task | Batch | detect(), ms: boxes | All | Added | Two in flight, ms: boxes | All | Added "
      "|\n|---|---|---|---|---|---|---|---|\n");
  for (int i = 3; i < count; ++i) report(words[i], frames);
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
