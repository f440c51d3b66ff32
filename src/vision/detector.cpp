#include "kiln/detector.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <span>

#include "base/fork.h"
#include "base/log.h"
#include "base/tensor.h"
#include "base/thread_pool.h"
#include "vision/built_in_nms.h"
#include "vision/decode.h"
#include "vision/gpu_pipeline.h"
#include "vision/gpu_suppress.h"
#include "vision/labels.h"
#include "vision/preprocess.h"
#include "vision/recognise.h"
#include "vision/suppress.h"

namespace kiln {
namespace {

using vision::HeadLayout;
using vision::ModelFacts;
using vision::PictureInput;

DetectorOptions checked(DetectorOptions options, const Engine& engine) {
  if (engine.metadata().contains("kiln.timing_only")) {
    throw Error("the engine was built for timing only: its INT8 scales are made up, so its results mean nothing",
                "build it again with --calibrate or --ranges");
  }
  const auto is_share = [](float value) { return value >= 0 && value <= 1; };
  if (!is_share(options.confidence)) fail("the confidence must be from 0 to 1, not {}", options.confidence);
  if (!is_share(options.iou)) fail("the IoU must be from 0 to 1, not {}", options.iou);
  if (options.max_detections < 1) fail("max_detections must be at least 1, not {}", options.max_detections);
  std::sort(options.classes.begin(), options.classes.end());
  options.classes.erase(std::unique(options.classes.begin(), options.classes.end()), options.classes.end());
  options.traits = vision::with_stored_traits(options.traits, engine.metadata());
  return options;
}

ModelFacts facts_of(const Engine& engine, Context& context, const PictureInput& input, const DetectorTraits& traits) {
  const Shape shape = input.shape(input.min_batch);
  ModelFacts model{.input = input.size,
                   .batch = input.min_batch,
                   .outputs = engine.outputs(),
                   .metadata = engine.metadata(),
                   .names = vision::exported_names(engine.metadata(), traits.labels),
                   .probe = [&context, shape, type = input.type] { return context.run({Tensor(type, shape)}); }};
  const std::vector<Shape> shapes = context.prepare({shape});
  for (size_t index = 0; index < shapes.size(); ++index) model.outputs[index].shape = shapes[index];
  model.probe_open_sizes();
  return model;
}

void settle_labels(DetectorOptions& options, const ModelFacts& model) {
  std::vector<std::string>& labels = options.traits.labels;
  const std::optional<int> count = options.traits.class_count;
  if (!options.classes.empty() && (options.classes.front() < 0 || (count && options.classes.back() >= *count))) {
    fail("there is no class {}", options.classes.front() < 0 ? options.classes.front() : options.classes.back());
  }
  if (count && std::ssize(labels) > *count) {
    throw Error(fmt::format("there are {} labels, but the model has {} classes", labels.size(), *count),
                "give the labels that the model was trained with");
  }
  if (labels.empty()) labels = model.names;
  if (labels.empty() && count == std::ssize(vision::coco_labels())) labels = vision::coco_labels();
  if (count && !labels.empty() && std::ssize(labels) < *count && options.classes.empty()) {
    log_warning("only {} of the model's {} classes have names; --classes 0-{} leaves out the rest", labels.size(),
                *count, labels.size() - 1);
  }
}

/// Fills in `options.traits`.
HeadLayout settle_traits(DetectorOptions& options, const ModelFacts& model, DataType input_type) {
  DetectorTraits& traits = options.traits;
  if (!traits.head) traits.head = vision::recognise_head(model);
  vision::fill_in_preprocessing(traits, input_type);
  // The head that was named before NMS was appended to it still decides the preprocessing, above.
  if (model.ends_in_nms_plugin()) traits.head = Head::nms_plugin;
  HeadLayout layout = HeadLayout::of(model, *traits.head, traits.class_count);
  traits.class_count = layout.class_count;
  settle_labels(options, model);
  return layout;
}

}  // namespace

struct Detector::State {
  State(const Engine& engine, const DetectorOptions& given)
      : options(checked(given, engine)),
        input(PictureInput::of(engine.inputs())),
        gpu(vision::gpu_of(engine)),
        context(engine),
        layout(settle_traits(options, facts_of(engine, context, input, options.traits), input.type)),
        preprocessor(input, options.traits),
        // A CPU engine has threads of its own, and beside its inference this work is slight.
        pool(engine.device() == "cpu" ? 1 : 0) {
    vision::require_input_range(engine.ranges(), engine.inputs().front(), options.traits);
    if (!layout.needs_nms()) {
      DetectorOptions in_force = options;
      vision::yield_to(vision::built_in_thresholds(engine), vision::chosen_thresholds(options), in_force);
    }
    pipeline = vision::GpuPipeline::make({engine, context, preprocessor, layout, options, pool});
  }

  std::vector<Tensor> infer(std::span<const Frame> frames) {
    const Shape shape = input.shape(std::max(static_cast<int>(frames.size()), input.min_batch));
    if (!batch || batch.shape() != shape) batch = Tensor(input.type, shape);
    const auto bands = static_cast<int>(ceil_div(pool.size(), std::ssize(frames)));
    pool.run(std::ssize(frames) * bands, [&](int64_t index, int) {
      const auto [slot, band] = std::div(static_cast<int>(index), bands);
      preprocessor.write(frames[slot], batch, slot, {band, bands});
    });
    std::vector<Tensor> outputs = context.run({batch});
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (layout.reads_several() || index == layout.output)
        outputs[index] = converted(outputs[index], DataType::float32);
    }
    return outputs;
  }

  std::vector<Detection> objects_in(const std::vector<Tensor>& outputs, int slot) const {
    if (pipeline && vision::gpu_suppresses(layout)) return vision::decode_suppressed(layout, outputs, slot, options);
    std::vector<Detection> boxes = vision::decode(layout, outputs, slot, options);
    return layout.needs_nms() || options.class_agnostic ? vision::suppress(std::move(boxes), options)
                                                        : vision::best_boxes(std::move(boxes), options.max_detections);
  }

  void finish(const vision::GpuPipeline::Batch& done) {
    const size_t first = finished.size();
    finished.resize(first + done.placements.size());
    pool.run(std::ssize(done.placements), [&](int64_t slot, int) {
      std::vector<Detection>& boxes = finished[first + slot] = objects_in(done.outputs, static_cast<int>(slot));
      for (Detection& box : boxes) box = done.placements[slot].to_frame(box);
    });
  }

  void start(std::span<const Frame> frames, void* stream) {
    if (pipeline) {
      if (pipeline->is_full()) finish(pipeline->finish());
      pipeline->start(frames, stream);
      return;
    }
    std::vector<Frame> on_host;
    std::vector<std::vector<uint8_t>> copies(frames.size());
    std::vector<vision::Placement> placements;
    for (const Frame& frame : frames) {
      on_host.push_back(frame.on_gpu ? vision::downloaded(frame, *gpu, stream, copies[on_host.size()]) : frame);
      placements.push_back(preprocessor.placement(frame));
    }
    finish({infer(on_host), placements});
  }

  /// After a failure, nothing says which results belong to which frames.
  template <class Work>
  void or_drop_all(const Work& work) {
    try {
      work();
    } catch (...) {
      if (pipeline) pipeline->abandon();
      submitted.clear();
      finished.clear();
      throw;
    }
  }

  /// The results of `count` frames, from the `first` that is not yet collected on.
  std::vector<std::vector<Detection>> take(size_t first, size_t count) {
    or_drop_all([&] {
      while (finished.size() < first + count) finish(pipeline->finish());
    });
    const auto begin = finished.begin() + static_cast<std::ptrdiff_t>(first);
    const auto end = begin + static_cast<std::ptrdiff_t>(count);
    std::vector<std::vector<Detection>> results(std::make_move_iterator(begin), std::make_move_iterator(end));
    finished.erase(begin, end);
    return results;
  }

  DetectorOptions options;
  PictureInput input;
  const cuda::Device* gpu;
  Context context;
  HeadLayout layout;
  vision::Preprocessor preprocessor;
  ThreadPool pool;
  Tensor batch;
  std::unique_ptr<vision::GpuPipeline> pipeline;
  std::deque<size_t> submitted;                 ///< the frames of each submission that is not yet collected
  std::deque<std::vector<Detection>> finished;  ///< for the first of those frames
};

Detector::Detector(const Engine& engine, const DetectorOptions& options)
    : state_(std::make_unique<State>(engine, options)) {}
Detector::Detector(Detector&&) noexcept = default;
Detector& Detector::operator=(Detector&&) noexcept = default;
Detector::~Detector() = default;

std::vector<std::vector<Detection>> Detector::detect(const std::vector<Frame>& frames, void* stream) {
  const ForkGuard guard;
  submit(frames, stream);
  state_->submitted.pop_back();
  return state_->take(std::accumulate(state_->submitted.begin(), state_->submitted.end(), size_t{0}), frames.size());
}

void Detector::submit(const std::vector<Frame>& frames, void* stream) {
  const ForkGuard guard;
  for (size_t index = 0; index < frames.size(); ++index) {
    with_context(fmt::format("frame {}", index), [&] {
      vision::check_frame(frames[index]);
      if (frames[index].on_gpu) vision::check_gpu_frame(frames[index], state_->gpu);
    });
  }
  state_->or_drop_all([&] {
    for (size_t first = 0; first < frames.size(); first += max_batch()) {
      state_->start(std::span(frames).subspan(first, std::min<size_t>(max_batch(), frames.size() - first)), stream);
    }
  });
  state_->submitted.push_back(frames.size());
}

std::vector<std::vector<Detection>> Detector::collect() {
  const ForkGuard guard;
  if (state_->submitted.empty()) throw Error("there is nothing to collect", "call submit() first");
  const size_t count = state_->submitted.front();
  state_->submitted.pop_front();
  return state_->take(0, count);
}

std::string Detector::label(int class_index) const {
  const std::vector<std::string>& labels = traits().labels;
  const bool has_name = class_index >= 0 && class_index < std::ssize(labels) && !labels[class_index].empty();
  return has_name ? labels[class_index] : std::to_string(class_index);
}

const DetectorTraits& Detector::traits() const { return state_->options.traits; }

int Detector::max_batch() const { return state_->layout.is_for_one_picture ? 1 : state_->input.max_batch; }

}  // namespace kiln
