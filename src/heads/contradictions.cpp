#include "heads/contradictions.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "heads/exporters.h"
#include "heads/grids.h"
#include "ops/heads/decode.h"

namespace kiln::heads {
namespace {

/// Whether another output is the same table for a grid of half or twice the stride.
bool is_one_level_of_several(const Match& match) {
  const ModelFacts& model = match.model;
  if (match.spec.is_flat) return false;
  const auto stride_for = [&](int64_t rows) {
    constexpr int coarsest_stride = 128;
    const Size size = model.inputs.size;
    for (int stride = 4; stride <= coarsest_stride; stride *= 2) {
      if (rows == ceil_div(size.width, stride) * ceil_div(size.height, stride)) return stride;
    }
    return 0;
  };
  const Shape& own = model.outputs[match.spec.boxes.output].shape;
  const size_t row_axis = match.spec.boxes.transposed ? 2 : 1;
  const int stride = stride_for(match.rows);
  return stride > 0 && std::ranges::any_of(model.outputs, [&](const Output& other) {
           if (other.shape.size() != own.size() || other.shape[3 - row_axis] != own[3 - row_axis]) return false;
           const int other_stride = stride_for(other.shape[row_axis]);
           return other_stride == 2 * stride || 2 * other_stride == stride;
         });
}

std::string contradiction_by_shapes(const Match& match, const DetectorTraits& traits) {
  const ModelFacts& model = match.model;
  const HeadSpec& spec = match.spec;
  const size_t score_rank = model.outputs[spec.scores.output].shape.size();
  if (!spec.boxes) return model.outputs.size() > 1 && score_rank > 2 ? "they are tables, not lists of scores" : "";
  if (is_one_level_of_several(match)) return "they are a table for each stride, of which it would read one";
  const bool is_rtdetr = spec.traits.head == Head::rtdetr;
  if (spec.labels) {
    const bool is_yolo = model.metadata.contains("head") && !model.mentions("head", "rtdetr");
    return is_rtdetr && is_yolo ? "the metadata names a YOLO's head, whose boxes are corners" : "";
  }
  const bool has_anchors = fills_grids_with_anchors(match.rows, model.inputs.size);
  const bool has_cells = !grids_with(match.rows, model.inputs.size).empty();
  if (spec.selection == Selection::nms && model.is_exported_as_final() && !has_anchors && !has_cells) {
    return "the metadata says that the rows are final";
  }
  constexpr int64_t most_queries = 1000;
  if (is_rtdetr && has_anchors && match.rows > most_queries) return "they have a row for each anchor";
  if (score_rank == 2 && !spec.is_flat && model.outputs.size() > 2) {
    return "it would take a list of scores for one class, and leave out the other outputs";
  }
  // Names may be fewer than the classes, but not where the further columns are known to be a task's.
  const int64_t named = std::ssize(model.names), classes = spec.traits.class_count.value_or(named);
  const bool misses_task = exported_traits(model.metadata).task && !spec.extras && traits.task != Task::detect;
  if (named > 0 && !traits.class_count && traits.labels.empty() &&
      (classes < named || (classes > named && misses_task))) {
    return fmt::format("each box would have {}, and the metadata names {} classes", counted(classes, "score"), named);
  }
  return {};
}

std::string contradiction_by_scores(const Match& match) {
  const HeadSpec& spec = match.spec;
  const auto is_probability = [&](float value) {
    // Final rows may be padded with -1.
    return !(value > Decode::most_probability) && (spec.labels || !(value < Decode::least_probability));
  };
  // Only the first class is looked at: the later columns may be key points that the user has yet to count.
  const std::vector<float> scores = match.probed(spec.scores);
  if (spec.score_rule == ScoreRule::probabilities) {
    if (!std::ranges::all_of(scores, is_probability) ||
        (spec.objectness && !std::ranges::all_of(match.probed(spec.objectness), is_probability))) {
      return "the scores would not be from 0 to 1";
    }
  } else if (spec.boxes && match.model.graph.has_convolutions &&
             std::ranges::all_of(scores, [](float value) { return value >= 0 && value <= 1; })) {
    return "the scores are probabilities, not logits";
  }
  const auto has_fraction = [](float value) { return value > std::floor(value); };
  if (spec.labels && std::ranges::any_of(match.probed(spec.labels), has_fraction)) {
    return "the class numbers would not be whole";
  }
  return {};
}

std::string contradiction_by_boxes(const Match& match) {
  const HeadSpec& spec = match.spec;
  if (!spec.boxes || spec.coding == BoxCoding::grid) return {};
  // A sound model gives the odd inverted box too.
  int64_t inverted = 0, large = 0, outside = 0, total = 0;
  for (int axis = 0; axis < 2; ++axis) {
    const std::vector<float> first = match.probed(spec.boxes, axis), second = match.probed(spec.boxes, axis + 2);
    for (size_t row = 0; row < first.size(); ++row, ++total) {
      inverted += second[row] < (spec.coding == BoxCoding::corners ? first[row] : 0) ? 1 : 0;
      large += second[row] > 2 ? 1 : 0;
      outside += std::min(first[row], second[row]) < 0 || std::max(first[row], second[row]) > 1 ? 1 : 0;
    }
  }
  if (2 * inverted > total) return "most boxes would have their corners the wrong way round";
  if (spec.units == BoxUnits::fractions && 2 * large > total) return "the boxes are in pixels, not in fractions";
  const GraphEvidence& graph = match.model.graph;
  const Size size = match.model.inputs.size;
  const bool are_offsets = graph.leaves_boxes_undecoded && spec.boxes.output == 0 && outside > 0 &&
                           std::ranges::max(match.probed(spec.boxes)) < static_cast<float>(size.width) / 2;
  return are_offsets ? "the boxes are offsets that have yet to be decoded" : "";
}

}  // namespace

std::string contradiction_of(const Match& match, const DetectorTraits& traits) {
  if (std::string found = contradiction_by_shapes(match, traits); !found.empty()) return found;
  try {
    match.model.probe();
  } catch (const Error&) {
    return {};  // as for an engine that is built for another GPU
  }
  const std::string found = contradiction_by_scores(match);
  return found.empty() ? contradiction_by_boxes(match) : found;
}

}  // namespace kiln::heads
