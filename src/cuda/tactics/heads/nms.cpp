#include <algorithm>

#include "cuda/tactics/heads/heads.h"
#include "cuda/tactics/support.h"
#include "ops/boxes.h"
#include "ops/detection_nms.h"

namespace kiln::cuda {
namespace {

/// One block reads this many scores in less time than two more launches take. With more, other blocks list the
/// candidates first. So they do for several classes in a dynamic engine, whose every shape must need the same kernels.
constexpr int64_t most_unlisted = 1 << 15;
/// A picture with more candidates than this has its scores read again for every pass.
constexpr int64_t most_listed = 1 << 18;
/// As many as shared memory has room for, beside upright and beside rotated boxes.
constexpr int64_t most_counted_classes = 2048, most_counted_rotated_classes = 512;
constexpr int collect_threads = 256, suppress_threads = 1024, items_per_thread = 8;

class NmsLaunches {
 public:
  NmsLaunches(const DetectionNms& op, const OpStep& step, const StepContext& context)
      : op_(op),
        step_(step),
        context_(context),
        scores_(step.inputs[1]),
        pictures_(scores_.shape[0]),
        items_(scores_.shape[1] * scores_.shape[2]),
        listed_(items_ > most_unlisted || (context.dynamic && scores_.shape[2] > 1) ? std::min(items_, most_listed)
                                                                                    : 0),
        counts_bytes_(round_up(pictures_ * int64_t{sizeof(int32_t)}, buffer_alignment)),
        list_bytes_(round_up(pictures_ * listed_ * int64_t{sizeof(uint64_t)}, buffer_alignment)) {}

  std::vector<LaunchSpec> all() const {
    if (listed_ == 0) return {suppress()};
    KernelBuilder kernel = with_scores(collect_threads);
    const int64_t blocks = ceil_div(items_, int64_t{collect_threads} * items_per_thread);
    return {clear_counters(pictures_, kernel.context()),
            kernel.finish("nms_collect.cuh", {.grid = {blocks, pictures_, 1}, .threads = collect_threads}), suppress()};
  }

 private:
  LaunchSpec suppress() const {
    KernelBuilder kernel = with_scores(suppress_threads);
    const View& boxes = step_.inputs[0];
    const bool is_rotated = boxes.shape[3] == 5, has_labels = op_.has_labels(step_.inputs.size());
    const bool is_fast = is_rotated && op_.rotation == DetectionNms::Rotation::fast_prob_iou;
    constexpr int64_t history_entry_bytes = 32;  // any Box
    const int64_t history_size =
        is_fast ? std::min(items_, op_.limit_each_class ? items_ : op_.max_candidates) : op_.max_detections;
    kernel.workspace("history", "void", counts_bytes_ + list_bytes_, pictures_ * history_size * history_entry_bytes);
    kernel.size("history_size", history_size);
    add_view(kernel, "boxes", boxes);
    add_view(kernel, "labels", has_labels ? step_.inputs[2] : step_.outputs[DetectionNms::classes]);
    const char* const names[] = {"kept_count", "kept_boxes", "kept_scores", "kept_classes", "kept_rows"};
    for (size_t i = 0; i < std::size(names); ++i) add_view(kernel, names[i], step_.outputs[i]);
    kernel.size("max_detections", op_.max_detections);
    kernel.size("max_candidates", std::min(op_.max_candidates, items_));
    kernel.size("has_labels", has_labels ? 1 : 0);
    kernel.size("class_agnostic", op_.class_agnostic ? 1 : 0);
    kernel.size("suppresses", op_.suppresses() ? 1 : 0);
    kernel.real("iou_threshold", op_.iou_threshold);
    kernel.real("distance_threshold", distance_for_overlap(op_.iou_threshold));
    kernel.real("area_margin", op_.area_margin);
    kernel.real("intersection_margin", op_.intersection_margin);
    kernel.constants({{"BOX_VALUES", boxes.shape[3]},
                      {"COUNTED_CLASSES", op_.limit_each_class ? scores_.shape[2] : 0},
                      {"BOX_ALIGNMENT", is_fast ? 16 : 4},  // the greedy kernel has no shared memory for padding
                      {"UNUSED_CLASS", op_.unused_class}});
    kernel.code(fmt::format("DEVICE float iou_threshold(const Args& args) {{ return {}; }}\n",
                            op_.reads_threshold ? "widen(*" + kernel.pointer("threshold", step_.inputs.back()) + ")"
                                                : "args.iou_threshold"));
    const char* const shape = !is_rotated                                   ? "upright"
                              : op_.rotation == DetectionNms::Rotation::iou ? "turned"
                                                                            : "gaussian";
    kernel.code(fmt::format("#include \"nms_{}.cuh\"\n#include \"nms_{}.cuh\"\n", shape, is_fast ? "fast" : "greedy"));
    return kernel.finish("nms_suppress.cuh", {.grid = {pictures_, 1, 1}, .threads = suppress_threads});
  }

  KernelBuilder with_scores(int threads) const {
    const bool boxes_are_inner =
        scores_.shape[2] == 1 || (scores_.shape[1] > 1 && scores_.strides[1] < scores_.strides[2]);
    const int inner = boxes_are_inner ? 1 : 2, outer = 3 - inner;
    const bool is_dense =
        scores_.strides[inner] == 1 && (scores_.shape[outer] == 1 || scores_.strides[outer] == scores_.shape[inner]);
    KernelBuilder kernel = builder_for_any_size(context_);
    kernel.workspace("counts", "int", 0, counts_bytes_);
    kernel.workspace("list", "uint64_t", counts_bytes_, list_bytes_);
    add_view(kernel, "scores", scores_);
    kernel.size("listed", listed_);
    kernel.size("items", items_);
    kernel.divisor("box_count", scores_.shape[1]);
    kernel.divisor("inner_size", scores_.shape[inner]);
    kernel.size("inner_stride", scores_.strides[inner]);
    kernel.size("outer_stride", scores_.strides[outer]);
    kernel.size("boxes_are_inner", boxes_are_inner ? 1 : 0);
    kernel.size("is_dense", is_dense ? 1 : 0);
    kernel.real("score_threshold", op_.score_threshold);
    kernel.constants({{"THREADS", threads},
                      {"ITEMS_PER_THREAD", items_per_thread},
                      {"INCLUSIVE", op_.inclusive ? 1 : 0},
                      {"BACKGROUND", op_.background_class}});
    return kernel;
  }

  const DetectionNms& op_;
  const OpStep& step_;
  const StepContext& context_;
  const View& scores_;
  int64_t pictures_, items_, listed_, counts_bytes_, list_bytes_;
};

}  // namespace

void offer_nms(const OpStep& step, const StepContext& context, Candidates& candidates) {
  const auto* op = step.op.as<DetectionNms>();
  if (op == nullptr) return;
  const Shape& scores = step.inputs[1].shape;
  const bool is_rotated = step.inputs[0].shape[3] == 5 && op->rotation != DetectionNms::Rotation::fast_prob_iou;
  const int64_t most_classes = is_rotated ? most_counted_rotated_classes : most_counted_classes;
  if (scores[0] > most_pictures || (op->limit_each_class && scores[2] > most_classes)) return;
  candidates.push_back(
      {.name = "nms", .make = [&, op] { return NmsLaunches(*op, step, context).all(); }, .family = "nms"});
}

}  // namespace kiln::cuda
