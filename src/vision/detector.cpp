#include "kiln/detector.h"

#include <algorithm>
#include <deque>

#include "base/fork.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/head.h"
#include "vision/pipeline.h"
#include "vision/tiles.h"

namespace kiln {
namespace {

DetectorOptions checked(DetectorOptions options, const heads::HeadSpec& spec) {
  constexpr int least_tile = 32, most_classes = 1 << 24;
  const auto is_share = [](float value) { return value >= 0 && value <= 1; };
  if (!is_share(options.confidence)) fail("the confidence must be from 0 to 1, not {}", options.confidence);
  if (!is_share(options.iou)) fail("the IoU must be from 0 to 1, not {}", options.iou);
  if (options.max_detections < 1) fail("max_detections must be at least 1, not {}", options.max_detections);
  if (options.tile != 0 && options.tile < least_tile)
    fail("a tile must be {} pixels or more, not {}", least_tile, options.tile);
  const std::optional<int> count = spec.traits.class_count;
  for (const int index : options.classes) {
    if (index < 0 || index >= count.value_or(most_classes)) fail("there is no class {}", index);
  }
  const std::vector<std::string>& labels = spec.traits.labels;
  // RF-DETR has a spare class.
  const int spare = spec.traits.head == Head::rf_detr ? 1 : 0;
  if (count && !labels.empty() && std::ssize(labels) + spare < *count && options.classes.empty()) {
    log_warning("only {} of the model's {} classes have names; --classes 0-{} leaves out the rest", labels.size(),
                *count, labels.size() - 1);
  }
  if (!spec.unread.empty()) {
    log_note("the results leave out {}; --task or --keypoint-count may tell what they hold",
             joined(spec.unread, " and "));
  }
  heads::yield_to(spec.built_in, heads::chosen_thresholds(options), options);
  return options;
}

}  // namespace

struct Detector::State {
  /// The tiles of each frame of one call.
  using Submission = std::vector<std::vector<vision::Tile>>;

  State(const Engine& engine, const DetectorOptions& given)
      : spec(recognise_for_frames(engine, given.traits)),
        options(checked(given, spec)),
        pipeline(engine, spec, options) {}

  int max_batch() const { return std::min(spec.inputs.max_batch, spec.most_pictures); }

  void finish_oldest() { std::ranges::move(pipeline.finish(), std::back_inserter(finished)); }

  /// In batches of one canvas.
  void start(std::span<const Frame> frames, void* stream) {
    std::vector<heads::Placement> placements;
    for (const Frame& frame : frames) placements.push_back(heads::place(spec, {frame.width, frame.height}));
    for (size_t first = 0, count = 0; first < frames.size(); first += count) {
      const size_t most = std::min<size_t>(max_batch(), frames.size() - first);
      for (count = 1; count < most && placements[first + count].canvas == placements[first].canvas;) ++count;
      if (pipeline.is_full()) finish_oldest();
      pipeline.start(frames.subspan(first, count), std::span(placements).subspan(first, count), stream);
      while (pipeline.must_finish()) finish_oldest();
    }
  }

  /// After a failure, nothing says which results belong to which frames.
  template <class Work>
  void or_drop_all(const Work& work) {
    try {
      work();
    } catch (...) {
      pipeline.abandon();
      submitted.clear();
      finished.clear();
      throw;
    }
  }

  /// The results of one of those submissions that are not yet collected.
  std::vector<std::vector<Detection>> take(size_t index) {
    std::ptrdiff_t first = 0, end = 0;
    for (size_t each = 0; each <= index; ++each) {
      first = end;
      for (const std::vector<vision::Tile>& tiles : submitted[each]) end += std::ssize(tiles);
    }
    or_drop_all([&] {
      while (std::ssize(finished) < end) finish_oldest();
    });
    std::vector<std::vector<Detection>> results;
    std::span rest = std::span(finished).subspan(first);
    for (const std::vector<vision::Tile>& tiles : submitted[index]) {
      results.push_back(vision::merge_tiles(tiles, rest.first(tiles.size()), options));
      rest = rest.subspan(tiles.size());
    }
    finished.erase(finished.begin() + first, finished.begin() + end);
    submitted.erase(submitted.begin() + static_cast<std::ptrdiff_t>(index));
    return results;
  }

  heads::HeadSpec spec;
  DetectorOptions options;
  vision::Pipeline pipeline;
  std::deque<Submission> submitted;
  std::vector<std::vector<Detection>> finished;  ///< for the first of their tiles
};

Detector::Detector(const Engine& engine, const DetectorOptions& options)
    : state_(std::make_unique<State>(engine, options)) {}
Detector::Detector(Detector&&) noexcept = default;
Detector& Detector::operator=(Detector&&) noexcept = default;
Detector::~Detector() = default;

std::vector<std::vector<Detection>> Detector::detect(const std::vector<Frame>& frames, void* stream) {
  const ForkGuard guard;
  submit(frames, stream);
  return state_->take(state_->submitted.size() - 1);
}

void Detector::submit(const std::vector<Frame>& frames, void* stream) {
  const ForkGuard guard;
  State::Submission submission;
  std::vector<Frame> parts;
  for (const Frame& frame : frames) {
    with_context(fmt::format("frame {}", submission.size()),
                 [&] { vision::check_frame(frame, state_->pipeline.queue()); });
    for (const vision::Tile& tile :
         submission.emplace_back(vision::tiles_of({frame.width, frame.height}, state_->options.tile))) {
      parts.push_back(vision::cropped(frame, tile.left, tile.top, tile.size));
    }
  }
  state_->or_drop_all([&] { state_->start(parts, stream); });
  state_->submitted.push_back(std::move(submission));
}

std::vector<std::vector<Detection>> Detector::collect() {
  const ForkGuard guard;
  if (state_->submitted.empty()) throw Error("there is nothing to collect", "call submit() first");
  return state_->take(0);
}

std::string Detector::label(int class_index) const {
  const std::vector<std::string>& labels = traits().labels;
  const bool has_name = class_index >= 0 && class_index < std::ssize(labels) && !labels[class_index].empty();
  return has_name ? labels[class_index] : std::to_string(class_index);
}

const DetectorTraits& Detector::traits() const { return state_->spec.traits; }

int Detector::max_batch() const { return state_->max_batch(); }

std::map<std::string, std::string> to_metadata(const DetectorTraits& traits) {
  return heads::traits_to_metadata(traits, heads::given_prefix);
}

}  // namespace kiln
