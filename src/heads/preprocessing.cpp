#include "heads/preprocessing.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "heads/exporters.h"

namespace kiln::heads {
namespace {

constexpr int yolo_grey = 114;
constexpr int detr_short_side = 800, detr_long_side = 1333;

// Training scales a first layer so that its results have about unit variance, so its filters' norm tells the spread of
// its input. Of the public models that were measured, those that take levels up to 255 have norms below 0.04, and
// those that take normalised pictures 0.3 to 2.4. Most that take fractions have 8 to 19, but some have less.
constexpr float least_norm_for_fractions = 6, most_norm_for_bytes = 0.1F;

[[noreturn]] void ask_for_levels(std::string_view reason) {
  throw Error(fmt::format("cannot tell how the model's pictures are prepared: {}", reason),
              "give --mean imagenet for ImageNet's means and deviations, --scale 1/255 for values from 0 to 1, or "
              "--scale 1 for 0 to 255; and check --color and --resize");
}

std::optional<Levels> levels_by_graph(const GraphEvidence& graph) {
  if (graph.divides_by_255) return Levels::bytes;
  const bool has_learnt_nothing = graph.is_known && !graph.has_convolutions;
  if (graph.normalises || has_learnt_nothing || graph.first_filter_norm >= least_norm_for_fractions)
    return Levels::fractions;
  return std::nullopt;
}

/// Nearly every convolutional classifier of ImageNet that has PyTorch's layout takes that data set's means.
bool is_imagenet_classifier(const ModelFacts& model, const DetectorTraits& traits) {
  return traits.class_count == 1000 && model.inputs.channels == 3 && !model.inputs.channels_last &&
         !model.graph.embeds_patches && !model.graph.normalises &&
         model.graph.first_filter_norm > most_norm_for_bytes &&
         model.graph.first_filter_norm < least_norm_for_fractions;
}

/// What the form's entry in the table does not say.
UsualPreprocessing usual_for(const Form& form, const ModelFacts& model, DetectorTraits& traits, bool head_was_named) {
  const GraphEvidence& graph = model.graph;
  const Size size = model.inputs.size;
  UsualPreprocessing usual = form.preprocessing;
  const auto usually_resize_to = [&](int side) {
    if (!traits.resize_to && traits.resize.value_or(usual.resize) == usual.resize) traits.resize_to = side;
  };
  if (form.head == Head::boxes_scores && !head_was_named) usual.levels = Levels::by_graph;
  if (form.head == Head::yolo_nas && size == Size{640, 640}) usually_resize_to(636);
  // Of the DETRs with a sigmoid, RT-DETR and D-FINE alone sample grids without group normalization.
  if (form.head == Head::detr_sigmoid && !graph.has_group_norm && (graph.samples_grids || !graph.has_convolutions)) {
    usual = {ResizeMode::stretch, Levels::by_backbone, usual.interpolation};
  }
  if (form.head == Head::classifier && model.mentions("task", "classify")) {
    usual.levels = Levels::fractions;
  } else if (form.head == Head::classifier) {
    if (traits.class_count == 1000) usually_resize_to(static_cast<int>(std::min(size.width, size.height) / 0.875));
    if (is_imagenet_classifier(model, traits)) usual.levels = Levels::imagenet;
  }
  return usual;
}

Levels settled(Levels levels, const ModelFacts& model) {
  const GraphEvidence& graph = model.graph;
  if (levels == Levels::fractions || levels == Levels::bytes) return levels;
  if (graph.normalises) return levels_by_graph(graph).value();
  if (levels == Levels::imagenet) return levels;
  if (!graph.is_known)
    ask_for_levels("such models take several kinds of levels, and the engine holds no graph to tell by");
  if (levels == Levels::by_backbone) return graph.embeds_patches ? Levels::imagenet : Levels::fractions;
  if (const std::optional<Levels> shown = levels_by_graph(graph)) return *shown;
  ask_for_levels("such models take several kinds of levels, and its graph does not show which");
}

DetectorTraits filled_in(DetectorTraits traits, const UsualPreprocessing& usual) {
  if (!traits.color) traits.color = usual.color;
  if (!traits.resize) traits.resize = usual.resize;
  if (!traits.interpolation) traits.interpolation = usual.interpolation;
  if (!traits.pad_value) traits.pad_value = yolo_grey;
  if (usual.levels == Levels::imagenet) set_trait(traits, "mean", "imagenet");
  if (traits.mean.empty()) traits.mean.push_back(0);
  if (traits.scale.empty()) traits.scale.push_back(usual.levels == Levels::bytes ? 1 : 1.0 / UINT8_MAX);
  return traits;
}

bool has_levels(const DetectorTraits& traits) { return !traits.mean.empty() || !traits.scale.empty(); }

void require_unscaled_levels(const DetectorTraits& traits) {
  const auto all_are = [](const auto& values, double wanted) {
    return std::ranges::all_of(values, [&](double value) { return value == wanted; });
  };
  if (all_are(traits.scale, 1) && all_are(traits.mean, 0)) return;
  throw Error("the engine's input was set to uint8, which cannot hold the scaled levels that its model takes",
              "build it with the model's own input type, or give --scale 1 if the model takes 0 to 255");
}

}  // namespace

DetectorTraits with_preprocessing(DetectorTraits traits, const Form& form, const ModelFacts& model,
                                  bool head_was_named) {
  UsualPreprocessing usual = usual_for(form, model, traits, head_was_named);
  const bool takes_bytes = model.inputs.type == DataType::uint8;
  const bool is_cast = takes_bytes && model.metadata.contains(cast_input_key);
  if (takes_bytes && !is_cast) usual.levels = Levels::bytes;
  if (!has_levels(traits)) {
    usual.levels = settled(usual.levels, model);
  } else if (usual.levels != Levels::bytes) {
    usual.levels = Levels::fractions;
  }
  traits = filled_in(std::move(traits), usual);
  if (is_cast) require_unscaled_levels(traits);
  return traits;
}

DetectorTraits with_plain_preprocessing(DetectorTraits traits, DataType input_type) {
  const bool takes_bytes = input_type == DataType::uint8;
  if (!takes_bytes && !has_levels(traits)) ask_for_levels("it is no known detector or classifier");
  return filled_in(std::move(traits), {ResizeMode::stretch, takes_bytes ? Levels::bytes : Levels::fractions});
}

void require_input_range(const Ranges& ranges, const HeadSpec& spec) {
  constexpr double slack = 8;
  const std::string& input = spec.inputs.ports[spec.inputs.picture].name;
  const auto range = ranges.find(input);
  if (range == ranges.end()) return;
  const double mean = spec.traits.mean.front();
  const double largest = std::max(std::abs(mean), std::abs(UINT8_MAX - mean)) * std::abs(spec.traits.scale.front());
  if (range->second <= largest * slack && range->second >= largest / slack) return;
  throw Error(
      fmt::format("the INT8 range of the input \"{}\" is {:.4g}, but the preprocessing gives values up to {:.4g}",
                  input, range->second, largest),
      "check --scale and --mean, or calibrate again");
}

std::map<std::string, ShapeRange> shapes_for_preprocessing(const onnx::Model& model, const Metadata& metadata,
                                                           const std::vector<TensorInfo>& usual_inputs) {
  if (!ModelInputs::has_picture(usual_inputs)) return {};
  const ModelInputs usual = ModelInputs::of(usual_inputs);
  const auto has_open_sides = [&](size_t port, size_t axes_after) {
    const auto declared = std::ranges::find(model.graph.inputs, usual.ports[port].name, &onnx::ValueInfo::name);
    const Shape shape = onnx::declared_shape(*declared).value_or(Shape(4, 1));
    return shape[shape.size() - axes_after - 1] < 0 && shape[shape.size() - axes_after - 2] < 0;
  };
  if (!has_open_sides(usual.picture, usual.channels_last ? 1 : 0)) return {};
  const auto ranges_of = [&](Size least, Size typical, Size most) {
    std::map<std::string, ShapeRange> ranges;
    for (size_t port = 0; port < usual.ports.size(); ++port) {
      const bool is_mask = usual.roles[port] == InputRole::pixel_mask && has_open_sides(port, 0);
      const auto at = [&](Size size) {
        return is_mask ? Shape{usual.batch, size.height, size.width} : usual.shapes(usual.batch, size)[port];
      };
      if (is_mask || port == usual.picture) ranges[usual.ports[port].name] = {at(least), at(typical), at(most)};
    }
    return ranges;
  };

  DetectorTraits traits = with_stored_traits({}, metadata, given_prefix);
  if (!traits.resize) traits = with_stored_traits(traits, metadata, found_prefix);
  const auto has_output = [&](const char* wanted) {
    return std::ranges::count(model.graph.outputs, wanted, &onnx::ValueInfo::name) > 0;
  };
  if (!traits.resize && has_output("logits") && has_output("pred_boxes")) {
    const GraphEvidence graph = GraphEvidence::of(model);
    if (graph.has_convolutions && (graph.has_group_norm || !graph.samples_grids))
      traits.resize = ResizeMode::short_side;
  }
  // Smaller pictures are padded or stretched: some heads need as many cells as they give boxes.
  constexpr int least_side = 128;
  if (traits.resize == ResizeMode::letterbox_stride) {
    const Size least{std::min(least_side, usual.size.width), std::min(least_side, usual.size.height)};
    return ranges_of(least, usual.size, usual.size);
  }
  if (traits.resize != ResizeMode::short_side) return {};
  const int side = traits.resize_to.value_or(detr_short_side), least = std::min(least_side, side);
  const auto longest = static_cast<int>(std::clamp<int64_t>(
      parse_integer(entry_of(metadata, longest_side_key)).value_or(int64_t{side} * detr_long_side / detr_short_side),
      side, std::max(side, max_picture_side)));
  return ranges_of({least, least}, {side, side}, {longest, longest});
}

}  // namespace kiln::heads
