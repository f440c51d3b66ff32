#include "plan/layer_info.h"

#include <algorithm>

#include "plan/views.h"

namespace kiln {
namespace {

std::string name_from(const std::vector<std::string>& sources) {
  constexpr size_t most_listed = 3;
  if (sources.size() > most_listed) return fmt::format("{} + {} more", sources[0], sources.size() - 1);
  std::string name;
  for (const std::string& source : sources) name += (name.empty() ? "" : " + ") + source;
  return name;
}

int64_t bytes_moved(const Plan& plan, const Access& access) {
  int64_t bytes = 0;
  std::vector<View> seen;
  for (const std::vector<View>* views : {&access.reads, &access.writes}) {
    for (const View& view : *views) {
      if (std::find(seen.begin(), seen.end(), view) != seen.end()) continue;
      seen.push_back(view);
      bytes += distinct_count(view) * static_cast<int64_t>(size_of(plan.type(view)));
    }
  }
  return bytes;
}

}  // namespace

std::vector<TensorType> operand_types(const Plan& plan, const OpStep& step) {
  std::vector<TensorType> types;
  types.reserve(step.inputs.size());
  for (const View& input : step.inputs) types.push_back({computed_type(plan.type(input)), input.shape});
  return types;
}

Shape result_shape(const ConvStep& conv) {
  const Shape& input = conv.input.shape;
  return {input[0], conv.window.output_size(0, input[1]), conv.window.output_size(1, input[2]),
          conv.weights.shape()[0]};
}

Shape with_four_axes(Shape shape) {
  constexpr int rank = 4;
  while (shape.size() < rank) shape.insert(shape.begin(), 1);
  const auto kept = shape.end() - (rank - 1);
  return {element_count({shape.begin(), kept}), kept[0], kept[1], kept[2]};
}

Shape operator_shape(const OpStep& step) {
  std::vector<TensorType> types;
  for (const View& input : step.inputs) types.push_back({DataType::float32, input.shape});
  return step.op.infer(types)[0].shape;
}

Shape result_shape(const OpStep& step) { return with_four_axes(operator_shape(step)); }

Shape result_shape(const Step& step) {
  const auto* conv = std::get_if<ConvStep>(&step.work);
  return conv != nullptr ? result_shape(*conv) : result_shape(std::get<OpStep>(step.work));
}

LayerInfo layer_info(const Plan& plan, const Step& step) {
  LayerInfo info{.name = name_from(step.sources), .bytes = bytes_moved(plan, {reads(step), writes(step)})};
  if (const auto* conv = std::get_if<ConvStep>(&step.work)) {
    const Shape result = result_shape(*conv);
    info.op = "Conv";
    info.flops = 2 * result[0] * result[1] * result[2] * conv->weights.count();
    info.bytes += conv->weights.count() * static_cast<int64_t>(size_of(plan.type(conv->input)));
  } else if (const auto* map = std::get_if<MapStep>(&step.work)) {
    info.op = map->formula.code.size() == 1 ? "Copy" : "Elementwise";
  } else {
    const auto& other = std::get<OpStep>(step.work);
    info.op = other.op.name();
    info.flops = other.op.flops(operand_types(plan, other));
  }
  if (info.name.empty()) info.name = info.op;
  if (!step.note.empty()) info.notes = {step.note};
  return info;
}

LayerInfo layer_info(const Plan& plan, const Group& group) {
  LayerInfo info{.bytes = bytes_moved(plan, group.access)};
  for (const int index : group.steps) {
    const Step& step = plan.steps[index];
    const LayerInfo part = layer_info(plan, step);
    info.name += (info.name.empty() ? "" : " then ") + part.name;
    if (info.op.empty() || part.op == "Conv") info.op = part.op;
    info.notes.insert(info.notes.end(), part.notes.begin(), part.notes.end());
    info.flops += part.flops;
    info.bytes += part.bytes - bytes_moved(plan, {reads(step), writes(step)});  // its weights
  }
  return info;
}

}  // namespace kiln
