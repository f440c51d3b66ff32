#include "vision/gpu_suppress.h"

#include <algorithm>

#include "cuda/codegen/walk.h"
#include "cuda/tactics/nms.h"
#include "plan/views.h"

namespace kiln::vision {
namespace {

/// An output as [picture, box, column].
View table_view(size_t output, const Shape& shape, bool box_per_column) {
  const auto buffer = static_cast<BufferId>(output);
  const bool has_batch = shape.size() > 2;
  const int64_t batch = has_batch ? shape[0] : 1, rows = shape[has_batch ? 1 : 0];
  const View table = dense_view(buffer, {batch, rows, element_count(shape) / (batch * rows)});
  return box_per_column ? transposed(table, {0, 2, 1}) : table;
}

bool has_objectness(Head head) { return head == Head::yolov5 || head == Head::yolox; }

std::string grid_code(const std::vector<Grid>& grids) {
  std::string visits;
  int first = 0;
  for (const Grid& grid : grids) {
    visits += fmt::format("  visit({}, {}, {}, {});\n", first, grid.cells.width, grid.cells.height, grid.stride);
    first += grid.cells.width * grid.cells.height;
  }
  return fmt::format("template <class Visit> DEVICE void for_each_grid(Visit visit) {{\n{}}}\n", visits);
}

}  // namespace

bool gpu_suppresses(const HeadLayout& layout) {
  return (has_objectness(layout.head) || layout.head == Head::yolov8 || layout.head == Head::boxes_scores) &&
         layout.class_count > 0;
}

GpuSuppression gpu_suppression(const HeadLayout& layout, const DetectorOptions& options,
                               const std::vector<TensorType>& outputs, const cuda::Gpu& gpu) {
  const bool centred = layout.head != Head::boxes_scores;
  const View boxes = table_view(layout.output, outputs[layout.output].shape, layout.box_per_column);
  View scores = centred ? boxes : table_view(layout.scores_output, outputs[layout.scores_output].shape, false);
  if (centred) scores.offset = (has_objectness(layout.head) ? 5 : 4) * scores.strides[2];
  const int64_t batch = boxes.shape[0], rows = boxes.shape[1], classes = layout.class_count.value();
  std::vector<uint8_t> wanted(classes, options.classes.empty() ? 1 : 0);
  for (const int index : options.classes) wanted.at(index) = 1;

  const auto add = [&](cuda::KernelBuilder& kernel) {
    cuda::add_view(kernel, "boxes", boxes);
    cuda::add_view(kernel, "scores", scores);
    kernel.divisor("classes", classes);
    kernel.pointer("wanted", make_tensor({classes}, wanted));
    kernel.constant("MULTI_LABEL", options.multi_label ? 1 : 0);
    kernel.constant("HAS_OBJECTNESS", has_objectness(layout.head) ? 1 : 0);
    kernel.constant("CENTRED", centred ? 1 : 0);
    kernel.code(grid_code(layout.grids) + "#include \"nms_from_head.cuh\"\n");
  };
  const cuda::NmsSource source{.pictures = batch,
                               .classes = classes,
                               .items = rows,
                               .most_candidates = options.multi_label ? rows * classes : rows,
                               .lists_all = !options.multi_label,
                               .add = add};
  const DetectionNms op{.max_detections = std::min<int64_t>(options.max_detections, source.most_candidates),
                        .max_candidates = source.most_candidates,
                        .score_threshold = options.confidence,
                        .iou_threshold = options.iou,
                        .inclusive = false,
                        .class_agnostic = options.class_agnostic};

  GpuSuppression suppression{
      .results = op.infer(std::vector<TensorType>{{.shape = {batch, rows, 1, 4}}, {.shape = {batch, rows, classes}}})};
  Plan plan;
  std::vector<View> results;
  for (const TensorType& output : outputs) plan.buffers.push_back({.type = output.type, .shape = output.shape});
  for (const TensorType& result : suppression.results) {
    results.push_back(dense_view(static_cast<BufferId>(plan.buffers.size()), result.shape));
    plan.buffers.push_back({.type = result.type, .shape = result.shape});
  }
  suppression.launches = cuda::nms_launches(op, source, results, {.plan = plan, .gpu = gpu, .dynamic = true});
  return suppression;
}

}  // namespace kiln::vision
