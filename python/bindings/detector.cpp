#include "detector.h"

#include <climits>
#include <deque>
#include <mutex>

#include "arrays.h"
#include "base/mask.h"
#include "engine/head.h"
#include "gpu.h"
#include "options.h"

namespace kiln::python {
namespace {

/// A grey frame has no order of colours, and one of four channels has alpha last.
PixelFormat format_for(const Shape& shape, PixelFormat named) {
  if (named != PixelFormat::rgb && named != PixelFormat::bgr) return named;
  if (shape.size() == 2 || (shape.size() == 3 && shape[2] == 1)) return PixelFormat::grey;
  if (shape.size() == 3 && shape[2] == 4) return named == PixelFormat::rgb ? PixelFormat::rgba : PixelFormat::bgra;
  return named;
}

Frame frame_of(const Array& array, PixelFormat named, size_t index) {
  const Shape& shape = array.shape();
  const PixelFormat format = format_for(shape, named);
  const bool is_nv12 = format == PixelFormat::nv12;
  const int64_t pixel = is_nv12 || format == PixelFormat::grey ? 1 : format < PixelFormat::nv12 ? 3 : 4;
  const bool has_form = is_nv12 ? shape.size() == 2 && shape[0] % 3 == 0
                                : (shape.size() == 3 && shape[2] == pixel) || (shape.size() == 2 && pixel == 1);
  if (!has_form || shape[0] > INT_MAX || shape[1] > INT_MAX) {
    fail("frame {} must have the shape {}, and has {}", index,
         is_nv12 ? "(HEIGHT*3/2)xWIDTH" : fmt::format("HEIGHTxWIDTHx{}", pixel), to_string(shape));
  }
  const int64_t pitch = shape[0] > 1 ? array.stride(0) : shape[1] * pixel;
  const bool has_packed_rows = (shape[1] == 1 || array.stride(1) == pixel) && (pixel == 1 || array.stride(2) == 1);
  if (element_count(shape) > 0 && (!has_packed_rows || pitch < shape[1] * pixel)) {
    throw Error(fmt::format("the rows of frame {} are not contiguous", index), "pass a row-major copy of it");
  }
  return {.data = array.data(),
          .width = static_cast<int>(shape[1]),
          .height = static_cast<int>(is_nv12 ? shape[0] / 3 * 2 : shape[0]),
          .pitch = static_cast<size_t>(pitch),
          .format = format,
          .on_gpu = array.place().has_value()};
}

}  // namespace

nb::tuple detection_arrays(const std::vector<Detection>& found, const DetectorTraits& traits) {
  const int64_t count = std::ssize(found);
  std::vector<float> boxes, scores, points, rotated;
  std::vector<int32_t> classes;
  nb::list masks;
  for (const Detection& one : found) {
    boxes.insert(boxes.end(), {one.x1, one.y1, one.x2, one.y2});
    scores.push_back(one.score);
    classes.push_back(one.class_index);
    for (const Keypoint& point : one.keypoints) points.insert(points.end(), {point.x, point.y, point.score});
    if (const auto& box = one.rotated)
      rotated.insert(rotated.end(), {box->x, box->y, box->width, box->height, box->angle});
    if (const auto& mask = one.mask) {
      masks.append(
          nb::make_tuple(mask->height, mask->width, to_numpy(make_tensor({std::ssize(mask->counts)}, mask->counts))));
    }
  }
  return nb::make_tuple(
      to_numpy(make_tensor({count, 4}, boxes)), to_numpy(make_tensor({count}, scores)),
      to_numpy(make_tensor({count}, classes)), traits.task == Task::segment ? nb::object(masks) : nb::none(),
      traits.task == Task::pose ? to_numpy(make_tensor({count, *traits.keypoint_count, 3}, points)) : nb::none(),
      traits.task == Task::obb ? to_numpy(make_tensor({count, 5}, rotated)) : nb::none());
}

DetectorOptions detector_options(const Engine& engine, const Keywords& keywords) {
  DetectorOptions options{.traits = detector_traits(Keywords(keywords.get("traits")))};
  heads::Thresholds asked;
  std::vector<std::string> class_names;
  keywords.read("confidence", asked.confidence);
  keywords.read("iou", asked.iou);
  keywords.read("max_detections", asked.max_detections);
  keywords.read("classes", options.classes);
  keywords.read("class_names", class_names);
  keywords.read("class_agnostic", options.class_agnostic);
  keywords.read("multi_label", options.multi_label);
  keywords.read("tile", options.tile);
  options.confidence = asked.confidence.value_or(options.confidence);
  options.iou = asked.iou.value_or(options.iou);
  options.max_detections = asked.max_detections.value_or(options.max_detections);
  return without_gil([&] {
    const heads::HeadSpec spec = recognise_for_frames(engine, options.traits);
    heads::yield_to(spec.built_in, asked, options);
    const std::vector<std::string>& labels = spec.traits.labels;
    for (const std::string& name : class_names) {
      const size_t before = options.classes.size();
      for (int index = 0; index < std::ssize(labels); ++index) {
        if (labels[index] == name) options.classes.push_back(index);
      }
      if (options.classes.size() == before) fail("no class is named \"{}\"", name);
    }
    return options;
  });
}

namespace {

Detector make_detector(const Engine& engine, const Keywords& keywords) {
  const DetectorOptions options = detector_options(engine, keywords);
  return without_gil([&] { return Detector(engine, options); });
}

/// A Detector on Python's arrays. Threads that share one take turns.
class ArrayDetector {
 public:
  ArrayDetector(const Engine& engine, const nb::dict& keywords)
      : place_(place_of(engine)), detector_(make_detector(engine, Keywords(keywords))) {}

  nb::list detect(const nb::list& values, const nb::dict& coding, uintptr_t stream) {
    const Batch batch = batch_of(values, coding);
    return results(in_turn(mutex_, [&] { return detector_.detect(batch.frames, as_pointer(stream)); }));
  }

  void submit(const nb::list& values, const nb::dict& coding, uintptr_t stream) {
    Batch batch = batch_of(values, coding);
    // The GPU reads its own frames until they are collected. Those on the host have been copied.
    std::vector<Array> held;
    for (const Array& array : batch.arrays) {
      if (array.place()) held.push_back(array);
    }
    in_turn(mutex_, [&] {
      detector_.submit(batch.frames, as_pointer(stream));
      in_flight_.push_back(std::move(held));
    });
  }

  nb::list collect() {
    std::deque<std::vector<Array>> done;  // freed with the GIL
    return results(in_turn(mutex_, [&] {
      if (!in_flight_.empty()) {
        done.push_back(std::move(in_flight_.front()));
        in_flight_.pop_front();
      }
      return detector_.collect();
    }));
  }

  nb::str label(int class_index) const { return text(detector_.label(class_index)); }
  std::string head() const { return spelling_of(*detector_.traits().head); }
  std::string task() const { return spelling_of(*detector_.traits().task); }
  int max_batch() const { return detector_.max_batch(); }

 private:
  struct Batch {
    std::vector<Array> arrays;
    std::vector<Frame> frames;
  };

  Batch batch_of(const nb::list& values, const nb::dict& coding) const {
    const Keywords keywords(coding);
    const auto format = keywords.choice<PixelFormat>("format").value_or(PixelFormat::rgb);
    const auto matrix = keywords.choice<ColorMatrix>("matrix").value_or(ColorMatrix::automatic);
    const auto range = keywords.choice<ColorRange>("range").value_or(ColorRange::limited);
    const std::string_view format_name = split(spellings(format), ",")[static_cast<size_t>(format)];
    Batch batch;
    for (const nb::handle value : values) {
      const Array& array = batch.arrays.emplace_back(value, Role{"a frame in", format_name, DataType::uint8});
      if (array.place()) array.require_place(place_);
      Frame& frame = batch.frames.emplace_back(frame_of(array, format, batch.frames.size()));
      frame.matrix = matrix;
      frame.range = range;
    }
    return batch;
  }

  nb::list results(const std::vector<std::vector<Detection>>& found) const {
    return list_of(found, [&](const std::vector<Detection>& one) { return detection_arrays(one, detector_.traits()); });
  }

  Place place_;
  std::mutex mutex_;
  std::deque<std::vector<Array>> in_flight_;  ///< outlives the detector, which waits for the GPU
  Detector detector_;
};

}  // namespace

void bind_detector(nb::module_& module) {
  module.def("encode_counts", encode_counts);
  nb::class_<ArrayDetector>(module, "Detector")
      .def(nb::init<const Engine&, const nb::dict&>())
      .def("detect", &ArrayDetector::detect)
      .def("submit", &ArrayDetector::submit)
      .def("collect", &ArrayDetector::collect)
      .def("label", &ArrayDetector::label)
      .def("head", &ArrayDetector::head)
      .def("task", &ArrayDetector::task)
      .def("max_batch", &ArrayDetector::max_batch);
}

}  // namespace kiln::python
