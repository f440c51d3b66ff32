#include <climits>
#include <mutex>

#include "arrays.h"
#include "base/shape.h"
#include "gpu.h"
#include "options.h"
#include "vision/built_in_nms.h"
#include "vision/traits.h"

namespace kiln::python {
namespace {

Frame frame_of(const Array& array, PixelFormat format, size_t index) {
  constexpr int64_t channels = 3;
  const Shape& shape = array.shape();
  const bool is_nv12 = format == PixelFormat::nv12;
  const bool has_form = is_nv12 ? shape.size() == 2 && shape[0] % 3 == 0 : shape.size() == 3 && shape[2] == channels;
  if (!has_form || shape[0] > INT_MAX || shape[1] > INT_MAX) {
    fail("frame {} must have the shape {}, and has {}", index, is_nv12 ? "(HEIGHT*3/2)xWIDTH" : "HEIGHTxWIDTHx3",
         to_string(shape));
  }
  const int64_t pixel = is_nv12 ? 1 : channels;
  const int64_t pitch = shape[0] > 1 ? array.stride(0) : shape[1] * pixel;
  const bool has_packed_rows = (shape[1] == 1 || array.stride(1) == pixel) && (is_nv12 || array.stride(2) == 1);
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

nb::tuple detection_arrays(const std::vector<Detection>& found) {
  const int64_t count = std::ssize(found);
  Tensor boxes(DataType::float32, {count, 4}), scores(DataType::float32, {count}), classes(DataType::int32, {count});
  for (int64_t i = 0; i < count; ++i) {
    const Detection& one = found[i];
    std::copy_n(std::array{one.x1, one.y1, one.x2, one.y2}.begin(), 4, boxes.data<float>() + 4 * i);
    scores.data<float>()[i] = one.score;
    classes.data<int32_t>()[i] = one.class_index;
  }
  return nb::make_tuple(to_numpy(boxes), to_numpy(scores), to_numpy(classes));
}

Detector make_detector(const Engine& engine, const Keywords& keywords) {
  DetectorOptions options{.traits = detector_traits(Keywords(keywords.get("traits")))};
  keywords.read("confidence", options.confidence);
  keywords.read("iou", options.iou);
  keywords.read("max_detections", options.max_detections);
  keywords.read("classes", options.classes);
  keywords.read("class_agnostic", options.class_agnostic);
  keywords.read("multi_label", options.multi_label);
  vision::Thresholds asked;
  keywords.read("confidence", asked.confidence);
  keywords.read("iou", asked.iou);
  keywords.read("max_detections", asked.max_detections);
  return without_gil([&] {
    vision::yield_to(vision::built_in_thresholds(engine), asked, options);
    return Detector(engine, options);
  });
}

/// A Detector on Python's arrays. Threads that share one take turns.
class ArrayDetector {
 public:
  ArrayDetector(const Engine& engine, const nb::dict& keywords)
      : place_(place_of(engine)), detector_(make_detector(engine, Keywords(keywords))) {}

  nb::list detect(const nb::list& values, const nb::dict& coding, uintptr_t stream) {
    const Keywords keywords(coding);
    const auto format = keywords.choice<PixelFormat>("format").value_or(PixelFormat::rgb);
    const auto matrix = keywords.choice<ColorMatrix>("matrix");
    const auto range = keywords.choice<ColorRange>("range");
    const std::string format_name = nb::str(keywords.get("format")).c_str();
    std::vector<Array> arrays;
    std::vector<Frame> frames;
    for (const nb::handle value : values) {
      const Array& array = arrays.emplace_back(value, Role{"a frame in", format_name, DataType::uint8});
      if (array.place()) array.require_place(place_);
      frames.push_back(frame_of(array, format, frames.size()));
      frames.back().matrix = matrix.value_or(ColorMatrix::automatic);
      frames.back().range = range.value_or(ColorRange::limited);
    }
    const auto results = in_turn(mutex_, [&] { return detector_.detect(frames, as_pointer(stream)); });
    return list_of(results, detection_arrays);
  }

  nb::str label(int class_index) const { return text(detector_.label(class_index)); }
  std::string head() const { return spelling_of(*detector_.traits().head); }
  int max_batch() const { return detector_.max_batch(); }

 private:
  Place place_;
  std::mutex mutex_;
  Detector detector_;
};

}  // namespace

void bind_detector(nb::module_& module) {
  nb::class_<ArrayDetector>(module, "Detector")
      .def(nb::init<const Engine&, const nb::dict&>())
      .def("detect", &ArrayDetector::detect)
      .def("label", &ArrayDetector::label)
      .def("head", &ArrayDetector::head)
      .def("max_batch", &ArrayDetector::max_batch);
}

}  // namespace kiln::python
