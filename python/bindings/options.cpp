#include "options.h"

#include "arrays.h"
#include "base/tensor_copy.h"
#include "heads/traits.h"
#include "kiln/detector.h"

namespace kiln::python {
namespace {

/// Also where Ctrl-C ends a build.
ProgressCallback progress_callback(nb::handle report) {
  return [report](std::string_view stage, int64_t done, int64_t total) {
    const nb::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!report.is_none()) report(text(stage), done, total);
  };
}

/// `next` gives a list of NumPy arrays, or an empty list at the end.
InputSource calibration_source(nb::handle next) {
  return [next](int64_t /*index*/) {
    const nb::gil_scoped_acquire acquire;
    std::vector<Tensor> sample;
    for (const nb::handle value : next()) {
      const DataType type = type_named(dtype_text(value));
      const Array array(value, {"an array of", "calibration", type});
      array.require_dense();
      sample.push_back(copy_of(array.borrowed()));
    }
    return sample;
  };
}

std::map<std::string, ShapeRange> shape_ranges(const Keywords& keywords) {
  std::map<std::string, ShapeRange> ranges;
  for (const auto& [name, bound] : {std::pair("min_shape", &ShapeRange::min), std::pair("shape", &ShapeRange::opt),
                                    std::pair("max_shape", &ShapeRange::max)}) {
    std::map<std::string, Shape> shapes;
    keywords.read(name, shapes);
    for (const auto& [input, shape] : shapes) ranges[input].*bound = shape;
  }
  return ranges;
}

Int8Options int8_options(const Keywords& keywords) {
  Int8Options options;
  keywords.read("ranges", options.ranges);
  keywords.read("percentile", options.percentile);
  keywords.read("float_layers", options.float_layers);
  keywords.read("max_error", options.max_error);
  options.method = keywords.choice<CalibrationMethod>("method").value_or(options.method);
  if (const nb::object next = keywords.get("calibration"); !next.is_none()) {
    options.calibration = calibration_source(next);
  }
  return options;
}

}  // namespace

BuildOptions build_options(const Keywords& keywords) {
  BuildOptions options{.shapes = shape_ranges(keywords),
                       .int8 = int8_options(keywords),
                       .progress = progress_callback(keywords.get("progress"))};
  keywords.read("device", options.device);
  keywords.read("target", options.target);
  keywords.read("cuda_major", options.cuda_major);
  keywords.read("outputs", options.outputs);
  keywords.read("fp32_layers", options.fp32_layers);
  keywords.read("strict", options.strict);
  keywords.read("recipe", options.recipe);
  keywords.read("effort", options.effort);
  keywords.read("threads", options.threads);
  keywords.read("metadata", options.metadata);
  options.precision = keywords.choice<Precision>("precision").value_or(options.precision);
  if (const nb::object nms = keywords.get("nms"); !nms.is_none()) options.nms = nms_options(Keywords(nms));
  if (const nb::object traits = keywords.get("traits"); !traits.is_none()) {
    options.metadata.merge(to_metadata(detector_traits(Keywords(traits))));
  }
  return options;
}

LoadOptions load_options(const Keywords& keywords) {
  LoadOptions options{.progress = progress_callback(keywords.get("progress"))};
  keywords.read("device", options.device);
  keywords.read("threads", options.threads);
  keywords.read("rebuild", options.rebuild);
  keywords.read("ignore_plans", options.ignore_plans);
  return options;
}

NmsOptions nms_options(const Keywords& keywords) {
  NmsOptions options;
  keywords.read("head", options.head);
  keywords.read("confidence", options.score_threshold);
  keywords.read("iou", options.iou_threshold);
  keywords.read("max_detections", options.max_detections);
  keywords.read("class_agnostic", options.class_agnostic);
  return options;
}

DetectorTraits detector_traits(const Keywords& keywords) {
  DetectorTraits traits;
  traits.head = keywords.choice<Head>("head");
  traits.color = keywords.choice<ColorOrder>("color");
  traits.resize = keywords.choice<ResizeMode>("resize");
  keywords.read("class_count", traits.class_count);
  keywords.read("labels", traits.labels);
  keywords.read("pad", traits.pad_value);
  traits.task = keywords.choice<Task>("task");
  traits.interpolation = keywords.choice<Interpolation>("interpolation");
  keywords.read("keypoint_count", traits.keypoint_count);
  keywords.read("resize_to", traits.resize_to);
  keywords.read("scale", traits.scale);
  if (std::string word; nb::try_cast(keywords.get("mean"), word)) {
    with_context("mean", [&] { heads::set_trait(traits, "mean", word); });
  } else {
    keywords.read("mean", traits.mean);
  }
  return traits;
}

}  // namespace kiln::python
