#include <map>

#include "heads/traits.h"
#include "kiln/detector.h"
#include "library/boundary.h"

using kiln::c_api::guarded;
using kiln::c_api::required;

struct kiln_detector {
  kiln::Detector detector;
  std::vector<std::vector<kiln::Detection>> results;
  std::map<int, std::string> labels;  ///< of the classes found so far
};

namespace kiln::c_api {
namespace {

DetectorOptions detector_options(const kiln_detector_options* given) {
  const auto options = read_sized<kiln_detector_options>(given, KILN_DETECTOR_OPTIONS_INIT, "kiln_detector_options");
  DetectorOptions result{.confidence = options.confidence,
                         .iou = options.iou,
                         .max_detections = options.max_detections,
                         .class_agnostic = options.class_agnostic != 0,
                         .multi_label = options.multi_label != 0,
                         .tile = options.tile};
  if (options.head != nullptr) with_context("the head", [&] { heads::set_trait(result.traits, "head", options.head); });
  if (options.task != nullptr) with_context("the task", [&] { heads::set_trait(result.traits, "task", options.task); });
  return result;
}

/// The caller's array has the stride of its own kiln_frame, which may be smaller than this release's.
std::vector<Frame> frames_of(const kiln_frame* given, size_t count) {
  std::vector<Frame> frames;
  const char* next = reinterpret_cast<const char*>(given);
  while (frames.size() < count) {
    const auto frame = read_sized<kiln_frame>(required(next, "frames"), KILN_FRAME_INIT, "kiln_frame");
    if (frame.format < KILN_PIXELS_RGB || frame.format > KILN_PIXELS_BGRA) {
      fail("frame {}: there is no pixel format {}", frames.size(), frame.format);
    }
    frames.push_back({frame.data, frame.width, frame.height, frame.pitch, static_cast<PixelFormat>(frame.format),
                      frame.chroma, frame.on_gpu != 0, static_cast<ColorMatrix>(frame.matrix),
                      static_cast<ColorRange>(frame.range)});
    next += frame.size;
  }
  return frames;
}

// C sees these as they are.
static_assert(sizeof(kiln_keypoint) == sizeof(Keypoint) && offsetof(kiln_keypoint, score) == offsetof(Keypoint, score));
static_assert(sizeof(kiln_rotated_box) == sizeof(RotatedBox) &&
              offsetof(kiln_rotated_box, angle) == offsetof(RotatedBox, angle));

const Detection& result_at(const kiln_detector* detector, size_t frame, size_t index) {
  if (index >= kiln_detector_count(required(detector, "detector"), frame)) {
    fail("the last call found no object {} in frame {}", index, frame);
  }
  return detector->results[frame][index];
}

}  // namespace
}  // namespace kiln::c_api

kiln_error* kiln_detector_create(const kiln_engine* engine, const kiln_detector_options* options,
                                 kiln_detector** detector) {
  return guarded([&] {
    *required(detector, "detector") = nullptr;
    *detector =
        new kiln_detector{kiln::Detector(required(engine, "engine")->engine, kiln::c_api::detector_options(options))};
  });
}

void kiln_detector_free(kiln_detector* detector) { delete detector; }

kiln_error* kiln_detector_detect(kiln_detector* detector, const kiln_frame* frames, size_t count, void* stream) {
  return guarded([&] {
    required(detector, "detector")->results.clear();
    auto results = detector->detector.detect(kiln::c_api::frames_of(frames, count), stream);
    for (const std::vector<kiln::Detection>& found : results) {
      for (const kiln::Detection& one : found) {
        detector->labels.try_emplace(one.class_index, detector->detector.label(one.class_index));
      }
    }
    detector->results = std::move(results);
  });
}

size_t kiln_detector_count(const kiln_detector* detector, size_t frame) {
  return detector != nullptr && frame < detector->results.size() ? detector->results[frame].size() : 0;
}

kiln_error* kiln_detector_result(const kiln_detector* detector, size_t frame, size_t index, kiln_detection* detection) {
  return guarded([&] {
    const kiln::Detection& found = kiln::c_api::result_at(detector, frame, index);
    kiln::c_api::write_sized<kiln_detection>(
        detection,
        {.label = detector->labels.at(found.class_index).c_str(),
         .class_index = found.class_index,
         .score = found.score,
         .x1 = found.x1,
         .y1 = found.y1,
         .x2 = found.x2,
         .y2 = found.y2,
         .rotated = found.rotated ? reinterpret_cast<const kiln_rotated_box*>(&*found.rotated) : nullptr,
         .keypoints =
             found.keypoints.empty() ? nullptr : reinterpret_cast<const kiln_keypoint*>(found.keypoints.data()),
         .keypoint_count = found.keypoints.size(),
         .mask_runs = found.mask ? found.mask->counts.data() : nullptr,
         .mask_run_count = found.mask ? found.mask->counts.size() : 0},
        "kiln_detection");
  });
}

kiln_error* kiln_detector_mask(const kiln_detector* detector, size_t frame, size_t index, uint8_t* pixels,
                               size_t bytes) {
  return guarded([&] {
    const std::optional<kiln::Mask>& mask = kiln::c_api::result_at(detector, frame, index).mask;
    if (!mask) kiln::fail("the model gives no masks");
    const std::vector<uint8_t> bitmap = mask->bitmap();
    if (bytes < bitmap.size()) kiln::fail("the mask takes {} bytes, and there is room for {}", bitmap.size(), bytes);
    std::memcpy(required(pixels, "pixels"), bitmap.data(), bitmap.size());
  });
}
