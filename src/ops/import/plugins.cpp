// TensorRT's stock plugins and mmdeploy's, but for those of NMS.
#include "ops/attention.h"
#include "ops/gather.h"
#include "ops/import/boxes.h"
#include "ops/import/convolution.h"
#include "ops/import/table.h"
#include "ops/import/window.h"
#include "ops/resample.h"
#include "ops/roi_align.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

int64_t numbered_choice(OnnxNode& node, std::string_view name, int64_t fallback, int64_t least, int64_t most) {
  const int64_t value = node.integer(name, fallback);
  if (value < least || value > most) fail("{} must be from {} to {}, not {}", name, least, most, value);
  return value;
}

Term with_rank(Term x, int rank, std::string_view role) {
  if (x.rank() != rank) fail("expected {} axes for the {}, got {}", rank, role, to_string(x.tensor_type()));
  return x;
}

Term floats_of(std::vector<float> values, Graph& graph) {
  return constant(graph, make_tensor({std::ssize(values)}, values));
}

Terms grid_sampler(OnnxNode& node) {
  const GridSample op{
      numbered_choice(node, "interpolation_mode", 0, 0, 1) == 0 ? GridSample::Mode::linear : GridSample::Mode::nearest,
      static_cast<GridSample::Padding>(numbered_choice(node, "padding_mode", 0, 0, 2)), node.flag("align_corners")};
  return {node.input(0).apply(op, {node.input(1)})};
}

Terms gather_top_k(OnnxNode& node) {
  const Term indices = node.input(1);
  if (indices.rank() == 0) fail("the indices are a scalar");
  return {node.input(0).apply(GatherND{indices.rank() - 1}, {indices.unsqueeze(indices.rank())})};
}

Terms grid_priors(OnnxNode& node) {
  const Term anchors = with_rank(node.input(0), 2, "anchors");
  const auto shifts = [&](int input, std::string_view stride, const std::vector<float>& columns) {
    const Term steps =
        positions(node.graph(), node.input(input).size(0)) * static_cast<double>(node.integer(stride, 1));
    return (steps.cast(DataType::float32).along_axis(input - 1, 4) * floats_of(columns, node.graph()))
        .cast(anchors.type());
  };
  const Term priors = shifts(1, "stride_h", {0, 1, 0, 1}) + shifts(2, "stride_w", {1, 0, 1, 0}) + anchors;
  return {priors.reshape({priors.count() / 4, 4})};
}

Terms instance_norm_plugin(OnnxNode& node) {
  const Term x = node.input();
  const Term normal = x.apply(Normalize{axes_between(2, x.rank()), node.real("epsilon", 1e-5F)});
  return {normal * node.input(1).along_axis(1, x.rank()) + node.input(2).along_axis(1, x.rank())};
}

/// Exporters write pairs as height and width, and the plugins read them the other way round. The offsets' shape tells
/// which a file means.
Window deformable_window(OnnxNode& node, Term weights) {
  const auto pair = [&](std::string_view name, int64_t least) {
    const Shape given = node.integers(name).value_or(Shape{least});
    if (given.empty() || given.size() == 3 || given.size() > 4)
      fail("expected two numbers for {}, got {}", name, given.size());
    require_extents(given, least, name);
    return Shape{given.front(), given.back()};  // mmdeploy may repeat each
  };
  const Term x = with_rank(node.input(0), 4, "pictures"), offsets = with_rank(node.input(1), 4, "offsets");
  Window window{spatial_sizes(with_rank(weights, 4, "weights").shape()), pair("stride", 1), pair("dilation", 1),
                pair("padding", 0), pair("padding", 0)};
  require_extents(window.kernel, 1, "filter's sizes");
  for (int turn = 0; turn < 2; ++turn) {
    if (window.output_size(0, x.size(2)) == offsets.size(2) && window.output_size(1, x.size(3)) == offsets.size(3))
      return window;
    for (Shape* each : {&window.strides, &window.dilations, &window.pads_begin, &window.pads_end})
      std::swap((*each)[0], (*each)[1]);
  }
  fail("offsets of shape {} do not suit pictures of shape {}", to_string(offsets.shape()), to_string(x.shape()));
}

template <bool is_modulated>
Terms deformable_conv_plugin(OnnxNode& node) {
  const Term weights = node.input(is_modulated ? 3 : 2);
  return {
      deformable_convolution({.x = node.input(0),
                              .weights = weights,
                              .offsets = node.input(1),
                              .mask = is_modulated ? node.input(2) : Term(),
                              .bias = is_modulated ? node.optional_input(4) : Term(),
                              .window = deformable_window(node, weights),
                              .groups = node.integer("groups", node.integer("group", 1)),
                              .offset_groups = node.integer("deform_groups", node.integer("deformable_group", 1))})};
}

/// [batch, queries, heads, channels].
Term deformable_attention_of(OnnxNode& node) {
  const Term values = with_rank(node.input(0), 4, "values").cast(DataType::float32);
  const Term places = with_rank(node.input(3), 6, "locations").cast(DataType::float32);
  const Term weights = with_rank(node.input(4), 5, "weights").cast(DataType::float32);
  const Shape sizes = to_vector<int64_t>(node.value(1)), starts = to_vector<int64_t>(node.value(2));
  const int64_t batch = values.size(0), heads = values.size(2), queries = places.size(1), levels = places.size(3);
  if (std::ssize(sizes) != 2 * levels || std::ssize(starts) != levels)
    fail("expected sizes and starts for {} levels", levels);
  require_shape(places.tensor_type(), joined(weights.shape(), {2}), "locations");
  require_extents(sizes, 1, "levels' sizes");
  require_extents(starts, 0, "levels' starts");
  const Term grid = (places * 2 - 1).transpose({0, 2, 1, 3, 4, 5});
  Terms operands;
  for (int64_t level = 0; level < levels; ++level) {
    const int64_t height = sizes[2 * level], width = sizes[2 * level + 1];
    const Term pixels = values.slice(1, {starts[level], height * width});
    operands.push_back(pixels.reshape({batch, height, width, heads, values.size(3)}).transpose({0, 3, 4, 1, 2}));
    operands.push_back(grid.at(3, level));
  }
  const Term by_head = weights.reshape({batch, queries, heads, levels * places.size(4)}).transpose({0, 2, 1, 3});
  return by_head.apply(DeformableAttention{}, operands).transpose({0, 2, 1, 3});
}

Terms stock_deformable_attention(OnnxNode& node) { return {deformable_attention_of(node)}; }

Terms mmcv_deformable_attention(OnnxNode& node) {
  const Term result = deformable_attention_of(node);
  return {result.reshape({result.size(0), result.size(1), result.size(2) * result.size(3)})};
}

/// Takes boxes [N, R, 4] as y1, x1, y2, x2, where 0 and 1 are the centres of the outermost pixels.
Terms crop_and_resize(OnnxNode& node) {
  const Term x = with_rank(node.input(0), 4, "pictures");
  const Shape crop{node.integer("crop_height"), node.integer("crop_width")};
  require_extents(crop, 1, "crop's sizes");
  const int64_t batch = x.size(0), count = node.input(1).size(1);
  const Term boxes = node.input(1).cast(x.type()).reshape({batch, count, 4, 1, 1});
  Terms grid;
  Term is_inside;
  for (const int axis : {1, 0}) {
    const Term steps = positions(node.graph(), crop[axis]).cast(x.type()).along_axis(axis, 2);
    const Term shares = crop[axis] > 1 ? steps / static_cast<double>(crop[axis] - 1) : steps + 0.5;
    const Term place = (boxes.at(2, axis) * (shares.like(1) - shares) + boxes.at(2, axis + 2) * shares) * 2 - 1;
    grid.push_back(place.expand(joined({batch, count}, crop)));
    // A box that ends on the border must not lose its last row to rounding.
    const Term fits = less_than(place.map(ScalarOp::abs) * (x.size(2 + axis) > 1 ? 1.0 : 0.0), place.like(1 + 1e-6));
    is_inside = is_inside ? combine(ScalarOp::bit_and, is_inside, fits) : fits;
  }
  const GridSample op{.padding = GridSample::Padding::border, .align_corners = true};
  const Term samples = x.apply(op, {stack(grid, 4).reshape({batch, count * crop[0], crop[1], 2})});
  return {either(is_inside.unsqueeze(2), samples.reshape(joined({batch, x.size(1), count}, crop)).move_axis(2, 1),
                 x.like(0))};
}

Term pooled_regions(const RoiAlign& op, Term x, Term regions, Term pictures) {
  require_extents({op.height, op.width}, 1, "output's sizes");
  return x.cast(DataType::float32).apply(op, {regions.cast(DataType::float32), pictures});
}

Terms stock_roi_align(OnnxNode& node) {
  const RoiAlign op{.height = node.integer("output_height", 1),
                    .width = node.integer("output_width", 1),
                    .samples = node.integer("sampling_ratio", 0),
                    .scale = node.real("spatial_scale", 1),
                    .half_pixel = numbered_choice(node, "coordinate_transformation_mode", 1, 0, 1) == 1,
                    .takes_maximum = numbered_choice(node, "mode", 1, 0, 1) == 0};
  return {pooled_regions(op, node.input(0), node.input(1), node.input(2))};
}

/// MMCV's rows of a picture's number and a box.
struct NumberedRegions {
  Term pictures, boxes;

  explicit NumberedRegions(Term rows) {
    require_shape(rows.tensor_type(), {rows.size(0), 5}, "regions");
    pictures = rows.at(1, 0).cast(DataType::int32);
    boxes = rows.slice(1, {1, 4}).cast(DataType::float32);
  }
};

Terms mmcv_roi_align(OnnxNode& node) {
  const RoiAlign op{.height = node.integer("output_height", 7),
                    .width = node.integer("output_width", 7),
                    .samples = node.integer("sampling_ratio", 0),
                    .scale = node.real("spatial_scale", 1),
                    .half_pixel = node.flag("aligned", true),
                    .takes_maximum = node.choice("mode", {"avg", "max"}) == 1,
                    .compares_samples = true};
  const NumberedRegions regions(node.input(1));
  return {pooled_regions(op, node.input(0), regions.boxes, regions.pictures)};
}

/// Pools each region from its own level of a feature pyramid. `pool(level, regions)` is given empty ones for the
/// others.
template <class Pool>
Term from_own_level(Term regions, const Terms& reaches_level, const Pool& pool) {
  Term result;
  for (size_t level = 0; level <= reaches_level.size(); ++level) {
    Term own = regions;
    if (level > 0) own = either(reaches_level[level - 1].unsqueeze(1), own, own.like(0));
    if (level < reaches_level.size()) own = either(reaches_level[level].unsqueeze(1), own.like(0), own);
    const Term pooled = pool(static_cast<int>(level), own);
    result = level > 0 ? either(reaches_level[level - 1].along_axis(0, 4), pooled, result) : pooled;
  }
  return result;
}

Term area_of(Term sizes) { return sizes.at(1, 0) * sizes.at(1, 1); }

Terms multi_level_roi_align(OnnxNode& node) {
  const std::vector<float> strides = node.reals("featmap_strides");
  if (strides.empty() || std::ssize(strides) >= node.input_count())
    fail("expected an input for each of featmap_strides");
  auto [pictures, boxes] = NumberedRegions(node.input(0));
  const auto [first, second] = Halves(boxes);
  const Term size =
      area_of(second - first).map(ScalarOp::sqrt) / static_cast<double>(node.integer("finest_scale", 56)) + 1e-6;
  Terms reaches_level;
  for (double least = 2; reaches_level.size() + 1 < strides.size(); least *= 2) {
    reaches_level.push_back(combine(ScalarOp::less_equal, size.like(least), size));
  }
  if (const float factor = node.real("roi_scale_factor", -1); factor > 0) {
    boxes = corners_from((first + second) * 0.5, (second - first + 1) * factor - 1);
  }
  RoiAlign op{.height = node.integer("output_height", 7),
              .width = node.integer("output_width", 7),
              .samples = node.integer("sampling_ratio", 2),
              .half_pixel = node.flag("aligned"),
              .takes_maximum = numbered_choice(node, "pool_mode", 0, 0, 1) == 0,
              .compares_samples = true};
  boxes = concat({Halves(boxes).first, maximum(Halves(boxes).first, Halves(boxes).second)}, 1);
  return {from_own_level(boxes, reaches_level, [&, owners = pictures](int level, Term regions) {
    op.scale = 1 / strides[level];
    return pooled_regions(op, node.input(1 + level), regions, owners);
  })};
}

Terms pyramid_roi_align(OnnxNode& node) {
  constexpr int levels = 4;
  const bool is_legacy = node.flag("legacy");
  const Term given = with_rank(node.input(0), 3, "regions").cast(DataType::float32);
  const int64_t batch = given.size(0), count = given.size(1), side = node.integer("pooled_size", 7);
  const Shape image = is_legacy ? Shape{1024, 1024} : node.integers("image_size").value_or(Shape{1024, 1024});
  if (image.size() != 2) fail("expected two numbers for image_size, got {}", image.size());
  require_extents(image, 1, "image's sizes");
  const auto twice = [&](int64_t width, int64_t height) {
    return floats_of(
        {static_cast<float>(width), static_cast<float>(height), static_cast<float>(width), static_cast<float>(height)},
        node.graph());
  };
  Term boxes = ordered_corners(given.reshape({batch * count, given.size(2)}));
  if (is_legacy || node.flag("roi_coords_swap"))
    boxes = boxes.reshape({batch * count, 2, 2}).reversed(2).reshape(boxes.shape());
  if (!is_legacy && node.flag("roi_coords_absolute", true)) boxes = boxes / twice(image[1], image[0]);
  boxes = boxes.map(ScalarOp::clip, 0, 1);

  Term sizes = Halves(boxes).second - Halves(boxes).first;
  if (!is_legacy && node.flag("roi_coords_plusone"))
    sizes = sizes + sizes.like(1) / twice(image[1], image[0]).slice(0, {0, 2});
  const auto scale = static_cast<double>(is_legacy ? 224 : node.integer("fpn_scale", 224));
  double least = scale * scale / static_cast<double>(image[0] * image[1]) / (is_legacy ? 8 : 4);
  Terms reaches_level;
  for (; reaches_level.size() + 1 < levels; least *= 4)
    reaches_level.push_back(less_than(sizes.like(least), area_of(sizes)));

  const int64_t transform = is_legacy ? -1 : numbered_choice(node, "roi_coords_transform", 2, -1, 2);
  const RoiAlign op{.height = side,
                    .width = side,
                    .samples = is_legacy ? 1 : node.integer("sampling_ratio", 0),
                    .half_pixel = transform == 2,
                    .sample_offset = transform > 0 ? 0.5F : 0,
                    .clamps = true};
  if (transform < 0 && (side < 2 || op.samples < 1))
    fail("roi_coords_transform -1 needs a sampling_ratio, and a pooled_size above 1");
  const Term pictures = positions(node.graph(), batch).unsqueeze(1).expand({batch, count}).flat();
  const Term pooled = from_own_level(boxes, reaches_level, [&](int level, Term regions) {
    const Term x = with_rank(node.input(1 + level), 4, "feature maps");
    if (transform >= 0) return pooled_regions(op, x, regions * twice(x.size(3), x.size(2)), pictures);
    // The first and the last sample lie on the region's corners.
    const auto [first, second] = Halves(regions * twice(x.size(3) - 1, x.size(2) - 1));
    return pooled_regions(op, x, concat({first, second + (second - first) / static_cast<double>(side - 1)}, 1),
                          pictures);
  });
  return {pooled.reshape({batch, count, pooled.size(1), side, side})};
}

constexpr Operator as_plugin(std::string_view name, Terms (*import)(OnnxNode&), std::string_view note = {},
                             uint32_t needed = 0) {
  return {name, import, needed, note, Domain::plugin};
}

constexpr std::string_view either_order =
    "Pairs are height and width, or the reverse where only that suits the offsets";

}  // namespace

OperatorFamily plugin_operators() {
  static constexpr Operator operators[] = {
      as_plugin("CropAndResize", crop_and_resize),
      as_plugin("CropAndResizeDynamic", crop_and_resize),
      as_plugin("GatherTopk", gather_top_k),
      as_plugin("grid_sampler", grid_sampler),
      as_plugin("GridPriorsTRT", grid_priors),
      as_plugin("MMCVDeformConv2d", deformable_conv_plugin<false>, either_order),
      as_plugin("MMCVModulatedDeformConv2d", deformable_conv_plugin<true>, either_order),
      as_plugin("MMCVMultiLevelRoiAlign", multi_level_roi_align),
      as_plugin("MMCVMultiScaleDeformableAttention", mmcv_deformable_attention, {}, needs(1, 2)),
      as_plugin("MMCVRoiAlign", mmcv_roi_align),
      as_plugin("ModulatedDeformConv2d", deformable_conv_plugin<true>, either_order),
      as_plugin("MultiscaleDeformableAttnPlugin_TRT", stock_deformable_attention, {}, needs(1, 2)),
      as_plugin("PyramidROIAlign_TRT", pyramid_roi_align),
      as_plugin("ROIAlign_TRT", stock_roi_align),
      as_plugin("TRTInstanceNormalization", instance_norm_plugin),
  };
  return {"TensorRT's and mmdeploy's other plugins", operators};
}

}  // namespace kiln::importing
