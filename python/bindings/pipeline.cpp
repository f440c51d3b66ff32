#include "kiln/pipeline.h"

#include <nanobind/stl/array.h>

#include "arrays.h"
#include "detector.h"
#include "engine/head.h"

namespace kiln::python {
namespace {

TrackerOptions tracker_options(const Keywords& keywords) {
  TrackerOptions options;
  keywords.read("start_score", options.start_score);
  keywords.read("min_score", options.min_score);
  keywords.read("max_gap", options.max_gap);
  return options;
}

nb::object track_array(const std::vector<Detection>& found) {
  std::vector<int64_t> tracks;
  for (const Detection& one : found) tracks.push_back(one.track.value_or(0));
  return to_numpy(make_tensor({std::ssize(tracks)}, tracks));
}

nb::object track_boxes(Tracker& tracker, const std::vector<std::array<float, 4>>& boxes,
                       const std::vector<float>& scores, const std::vector<int>& classes, double steps) {
  if (scores.size() != boxes.size() || classes.size() != boxes.size()) fail("each box needs one score and one class");
  std::vector<Detection> found;
  for (const auto& [x1, y1, x2, y2] : boxes)
    found.push_back({classes[found.size()], scores[found.size()], x1, y1, x2, y2});
  tracker.update(found, steps);
  return track_array(found);
}

/// A Pipeline whose threads are never waited for with the GIL, since they take it to log.
class SharedPipeline {
 public:
  SharedPipeline(const std::vector<Engine>& engines, const nb::dict& given) {
    if (engines.empty()) fail("a pipeline needs an engine");
    const Keywords keywords(given);
    PipelineOptions options{.detector = detector_options(engines.front(), keywords)};
    if (const nb::object tracker = keywords.get("tracker"); !tracker.is_none())
      options.tracker = tracker_options(Keywords(tracker));
    keywords.read("batch", options.batch);
    keywords.read("stride", options.stride);
    keywords.read("max_frames", options.max_frames);
    keywords.read("max_delay", options.max_delay);
    keywords.read("timeout", options.timeout);
    keywords.read("realtime", options.realtime);
    keywords.read("hardware_decoding", options.hardware_decoding);
    keywords.read("keep_frames", options.keep_frames);
    is_tracking_ = options.tracker.has_value();
    const nb::gil_scoped_release release;
    traits_ = recognise_for_frames(engines.front(), options.detector.traits).traits;
    pipeline_ = std::make_shared<Pipeline>(engines, options);
  }
  SharedPipeline(const SharedPipeline&) = delete;
  SharedPipeline& operator=(const SharedPipeline&) = delete;
  ~SharedPipeline() { close(); }

  void close() {
    std::shared_ptr<Pipeline> last = std::move(pipeline_);
    without_gil([&] { last.reset(); });
  }

  template <class Work>
  auto with(const Work& work) const {
    std::shared_ptr<Pipeline> held = pipeline_;
    if (!held) fail("the pipeline is closed");
    return without_gil([&] { return work(*std::shared_ptr(std::move(held))); });
  }

  /// The kind, the source, and the frame's fields or the error's. None after `timeout`.
  nb::object next(double timeout) const {
    std::optional<Tensor> pixels;
    const std::optional<PipelineResult> result = with([&](Pipeline& pipeline) {
      std::optional<PipelineResult> one = pipeline.next(timeout);
      if (one && one->pixels) pixels = make_tensor({one->height, one->width, 3}, std::exchange(one->pixels, {})->rgb());
      return one;
    });
    if (!result) return nb::none();
    if (result->kind != PipelineResult::Kind::frame) {
      const auto& error = result->error;
      return nb::make_tuple(result->kind == PipelineResult::Kind::end ? "end" : "outage", result->source,
                            error ? nb::object(nb::make_tuple(text(error->what()), text(error->hint()))) : nb::none());
    }
    return nb::make_tuple("frame", result->source,
                          nb::make_tuple(result->frame, result->time, result->delay, result->width, result->height,
                                         detection_arrays(result->detections, traits_),
                                         is_tracking_ ? track_array(result->detections) : nb::none(),
                                         pixels ? to_numpy(*pixels) : nb::none()));
  }

  nb::tuple status(size_t source) const {
    constexpr std::array states{"waiting", "connecting", "running", "reconnecting", "ended"};
    const SourceStatus now = with([&](Pipeline& pipeline) { return pipeline.status(source); });
    return nb::make_tuple(text(now.name), states.at(static_cast<size_t>(now.state)), now.is_live, now.is_decoded_on_gpu,
                          now.length, now.frames, now.dropped, now.rate, now.delay);
  }

  nb::list labels() const { return list_of(traits_.labels, text); }

 private:
  std::shared_ptr<Pipeline> pipeline_;  ///< the GIL guards it
  DetectorTraits traits_;
  bool is_tracking_ = false;
};

}  // namespace

void bind_pipeline(nb::module_& module) {
  nb::class_<Tracker>(module, "Tracker")
      .def("__init__",
           [](Tracker* self, const nb::dict& options) { new (self) Tracker(tracker_options(Keywords(options))); })
      .def("update", track_boxes);
  nb::class_<SharedPipeline>(module, "Pipeline")
      .def(nb::init<const std::vector<Engine>&, const nb::dict&>())
      .def("add",
           [](const SharedPipeline& self, const nb::bytes& source) {
             const std::string name(source.c_str(), source.size());
             return self.with([&](Pipeline& pipeline) { return pipeline.add(name); });
           })
      .def("stop", [](const SharedPipeline& self,
                      size_t source) { self.with([&](Pipeline& pipeline) { pipeline.stop(source); }); })
      .def("stop_all", [](const SharedPipeline& self) { self.with([](Pipeline& pipeline) { pipeline.stop(); }); })
      .def("is_done",
           [](const SharedPipeline& self) { return self.with([](Pipeline& pipeline) { return pipeline.is_done(); }); })
      .def("next", &SharedPipeline::next)
      .def("status", &SharedPipeline::status)
      .def("labels", &SharedPipeline::labels)
      .def("close", &SharedPipeline::close);
}

}  // namespace kiln::python
