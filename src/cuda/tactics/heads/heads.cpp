// The operators of ops/heads.
#include "cuda/tactics/heads/heads.h"

#include "cuda/tactics/support.h"
#include "ops/detection_nms.h"
#include "ops/heads/decode.h"
#include "ops/heads/kept_rows.h"
#include "ops/heads/letterbox.h"
#include "ops/heads/masks.h"
#include "plan/views.h"

namespace kiln::cuda {
namespace {

constexpr int head_threads = 256;

void add_flags(KernelBuilder& kernel, std::initializer_list<std::pair<std::string_view, bool>> flags) {
  for (const auto& [name, value] : flags) kernel.size(name, value ? 1 : 0);
}

LaunchSpec letterbox_launch(const Letterbox& op, const OpStep& step, const StepContext& context) {
  constexpr int tile_width = 64;
  const bool is_filtered = op.interpolation != Interpolation::linear;
  const int tile_height = is_filtered ? 4 : 16;
  KernelBuilder kernel = builder_for_any_size(context);
  kernel.pointer("frames", step.inputs[0]);
  kernel.pointer("levels", step.inputs[1]);
  add_view(kernel, "pictures", op.channels_last ? transposed(step.outputs[0], {0, 3, 1, 2}) : step.outputs[0]);
  kernel.size("width", op.width);
  kernel.size("height", op.height);
  kernel.size("pad_level", op.pad_level);
  kernel.size("interpolation", static_cast<int>(op.interpolation));
  add_flags(kernel, {{"gives_bgr", op.gives_bgr}});
  kernel.constants({{"THREADS", head_threads},
                    {"TILE_WIDTH", tile_width},
                    {"TILE_HEIGHT", tile_height},
                    {"FILTERED", is_filtered ? 1 : 0},
                    {"CHANNELS", step.inputs[1].shape[0]},
                    {"FRAME_BYTES", sizeof(PlacedFrame)},
                    {"GREY_RED", Letterbox::grey_red},
                    {"GREY_GREEN", Letterbox::grey_green},
                    {"GREY_BLUE", Letterbox::grey_blue}});
  return kernel.finish("letterbox.cuh", {.grid = {ceil_div(op.width, tile_width), ceil_div(op.height, tile_height),
                                                  step.inputs[0].shape[0]},
                                         .threads = head_threads});
}

LaunchSpec decode_launch(const Decode& op, const OpStep& step, const StepContext& context) {
  const View& scores = step.inputs[Decode::scores];
  const int64_t rows = scores.shape[1], classes = scores.shape[2];
  KernelBuilder kernel = builder_for_any_size(context);
  add_view(kernel, "scores", scores);
  add_view(kernel, "boxes", step.inputs[Decode::boxes]);
  // An input that is absent has a stand-in, which is never read.
  const auto add_column = [&](std::string_view name, Decode::Input input) {
    add_view(kernel, name, op.place_of(input) >= 0 ? step.inputs[op.place_of(input)] : only_axes(scores, {0, 1}));
  };
  add_column("objectness_column", Decode::objectness);
  add_column("labels", Decode::labels);
  add_column("angles", Decode::angles);
  const auto add_table = [&](std::string_view name, Decode::Input input, DataType type) {
    const int place = op.place_of(input);
    const Tensor table = place >= 0 ? context.plan.buffers[step.inputs[place].buffer].constant : Tensor(type, {1});
    kernel.pointer(name, table);
    return table.count();
  };
  add_table("cells", Decode::cells, DataType::float32);
  kernel.size("filter_size", add_table("filter", Decode::filter, DataType::uint8));
  add_view(kernel, "decoded_boxes", step.outputs[0]);
  add_view(kernel, "decoded_scores", step.outputs[1]);
  op.every_class ? kernel.workspace("decoded_labels", "int32_t", 0, sizeof(int32_t))
                 : kernel.pointer("decoded_labels", step.outputs[2]);

  const bool rows_are_inner = !op.every_class || scores.strides[1] == 1;
  const int64_t items = op.every_class ? rows * classes : rows;
  kernel.size("rows", rows);
  kernel.size("classes", classes);
  kernel.size("items", items);
  kernel.divisor("inner_size", rows_are_inner ? rows : classes);
  kernel.real("threshold", op.threshold);
  kernel.real("least_probability", Decode::least_probability);
  kernel.real("most_probability", Decode::most_probability);
  kernel.real("most_classes", Decode::most_classes);
  add_flags(kernel, {{"rows_are_inner", rows_are_inner},
                     {"centred", op.centred},
                     {"every_class", op.every_class},
                     {"drops_repeats", op.drops_repeats},
                     {"has_objectness", op.has_objectness},
                     {"has_labels", op.has_labels},
                     {"has_angles", op.has_angles},
                     {"has_cells", op.has_cells},
                     {"has_filter", op.has_filter}});
  constexpr int threads = 128;  // small blocks spread one picture over more multiprocessors
  kernel.constant("THREADS", threads);
  return kernel.finish("head_decode.cuh", {.grid = {ceil_div(items, threads), scores.shape[0], 1}, .threads = threads});
}

LaunchSpec kept_rows_launch(const OpStep& step, const StepContext& context) {
  constexpr int64_t most_blocks = 16;
  const Shape& table = step.outputs[1].shape;
  KernelBuilder kernel = builder_for_any_size(context);
  const char* const names[] = {"kept_count", "kept_boxes", "kept_scores", "kept_classes", "kept_rows"};
  for (size_t i = 0; i < std::size(names); ++i) add_view(kernel, names[i], step.inputs[i]);
  add_view(kernel, "extras",
           step.inputs.size() > std::size(names) ? step.inputs.back() : step.inputs[DetectionNms::boxes]);
  add_view(kernel, "counts", step.outputs[0]);
  add_view(kernel, "table", step.outputs[1]);
  kernel.divisor("columns", table[2]);
  kernel.size("box_values", step.inputs[DetectionNms::boxes].shape[2]);
  kernel.constants({{"THREADS", head_threads},
                    {"SCORE", KeptRows::score},
                    {"LABEL", KeptRows::label},
                    {"FIRST_EXTRA", KeptRows::first_extra}});
  return kernel.finish("head_kept_rows.cuh",
                       {.grid = {std::min(ceil_div(table[1] * table[2], head_threads), most_blocks), table[0], 1},
                        .threads = head_threads});
}

int64_t mask_shared_bytes(const OpStep& step) {
  return step.inputs[Masks::maps].shape[2] * (Masks::strip_cells + 3) * int64_t{sizeof(float)};
}

std::vector<LaunchSpec> masks_launches(const Masks& op, const OpStep& step, const StepContext& context) {
  constexpr int64_t most_objects_at_once = 32;
  const Shape &maps = step.inputs[Masks::maps].shape, &spans = step.outputs[0].shape;
  const bool has_coefficients = step.inputs.size() > Masks::coefficients;
  KernelBuilder kernel = builder_for_any_size(context);
  kernel.workspace("used", "int", 0, maps[0] * int64_t{sizeof(int32_t)});
  kernel.pointer("frames", step.inputs[Masks::frames]);
  add_view(kernel, "kept_count", step.inputs[Masks::count]);
  add_view(kernel, "kept_boxes", step.inputs[Masks::boxes]);
  add_view(kernel, "kept_rows", step.inputs[Masks::rows]);
  add_view(kernel, "maps", step.inputs[Masks::maps]);
  add_view(kernel, "coefficients", step.inputs[has_coefficients ? Masks::coefficients : Masks::boxes]);
  add_view(kernel, "spans", step.outputs[0]);
  add_view(kernel, "edges", step.outputs[1]);
  kernel.size("map_count", maps[1]);
  kernel.size("map_height", maps[2]);
  kernel.size("map_width", maps[3]);
  kernel.size("input_width", op.input_width);
  kernel.size("input_height", op.input_height);
  kernel.size("capacity", op.capacity);
  kernel.real("level", op.level);
  add_flags(kernel, {{"has_coefficients", has_coefficients}});
  kernel.constants(
      {{"THREADS", head_threads}, {"STRIP_CELLS", Masks::strip_cells}, {"FRAME_BYTES", sizeof(PlacedFrame)}});
  return {clear_counters(maps[0], kernel.context()),
          kernel.finish("mask_edges.cuh", {.grid = {spans[2], std::min(spans[1], most_objects_at_once), maps[0]},
                                           .threads = head_threads,
                                           .shared_bytes = static_cast<int>(mask_shared_bytes(step))})};
}

}  // namespace

void offer_heads(const OpStep& step, const StepContext& context, Candidates& candidates) {
  if (step.outputs.empty() || step.outputs[0].rank() == 0 || step.outputs[0].shape[0] > most_pictures) return;
  const auto offer = [&](const char* name, const auto& make) {
    candidates.push_back(single_launch(name, "fp32", 0, make));
  };
  if (const auto* op = step.op.as<Letterbox>())
    offer("letterbox", [&, op] { return letterbox_launch(*op, step, context); });
  if (const auto* op = step.op.as<Decode>()) offer("decode", [&, op] { return decode_launch(*op, step, context); });
  if (step.op.as<KeptRows>() != nullptr) offer("keptrows", [&] { return kept_rows_launch(step, context); });
  constexpr int64_t most_shared_bytes = 38 << 10;  // with the kernel's own, what every GPU has
  if (const auto* op = step.op.as<Masks>(); op != nullptr && mask_shared_bytes(step) <= most_shared_bytes) {
    candidates.push_back(
        {.name = "masks", .make = [&, op] { return masks_launches(*op, step, context); }, .family = "masks"});
  }
}

}  // namespace kiln::cuda
