#include "heads/model_inputs.h"

#include <algorithm>

#include "base/tensor.h"
#include "base/text.h"

namespace kiln::heads {
namespace {

constexpr const char* other_inputs_remedy = "`kiln run` takes inputs of any kind";

bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

bool takes_pictures(const TensorInfo& port, size_t rank) {
  const Shape& shape = port.range.opt;
  const auto is_side = [](int64_t size) { return size >= 1 && size <= max_picture_side; };
  if (shape.size() != rank || !std::ranges::all_of(shape, is_side)) return false;
  if (!is_float(port.type) && port.type != DataType::uint8) return false;
  return rank == 3 ? shape[0] == 3 : is_channel_count(shape[1]) || is_channel_count(shape[3]);
}

InputRole role_of(const TensorInfo& port) {
  const std::string name = lower_case(port.name);
  const Shape& shape = port.range.opt;
  if (name == "pixel_mask" && shape.size() == 3) return InputRole::pixel_mask;
  if (shape.size() != 2 || shape[1] != 2) return InputRole::unknown;
  if (name.starts_with("scale_factor")) return InputRole::scale_factor;
  if (name.starts_with("im_shape")) return InputRole::input_size;
  return name.find("orig") != std::string::npos ? InputRole::frame_size : InputRole::unknown;
}

int first_size(const Shape& shape) { return static_cast<int>(std::clamp<int64_t>(shape.front(), 1, INT32_MAX)); }

}  // namespace

bool ModelInputs::has_picture(const std::vector<TensorInfo>& ports) {
  return std::ranges::any_of(ports,
                             [](const TensorInfo& port) { return takes_pictures(port, 4) || takes_pictures(port, 3); });
}

ModelInputs ModelInputs::of(std::vector<TensorInfo> ports) {
  for (TensorInfo& port : ports) {
    if (port.range.opt.empty()) port.range = {port.shape, port.shape, port.shape};
  }
  auto found = std::ranges::find_if(ports, [](const TensorInfo& port) { return takes_pictures(port, 4); });
  if (found == ports.end())
    found = std::ranges::find_if(ports, [](const auto& port) { return takes_pictures(port, 3); });
  if (found == ports.end()) {
    std::vector<std::string> parts;
    for (const TensorInfo& port : ports) {
      parts.push_back(fmt::format("\"{}\" is {}", port.name, to_string(TensorType{port.type, port.range.opt})));
    }
    throw Error(
        fmt::format("no input takes pictures of one or three channels in NCHW or NHWC order: {}", joined(parts, ", ")),
        other_inputs_remedy);
  }
  const ShapeRange& range = found->range;
  ModelInputs inputs{.ports = ports, .picture = static_cast<size_t>(found - ports.begin()), .type = found->type};
  inputs.has_batch_axis = range.opt.size() == 4;
  inputs.channels_last = inputs.has_batch_axis && !is_channel_count(range.opt[1]);
  inputs.channels = static_cast<int>(range.opt[inputs.channels_last ? 3 : range.opt.size() - 3]);
  const auto size_in = [&](const Shape& shape) {
    const size_t height_axis = shape.size() - (inputs.channels_last ? 3 : 2);
    const auto side = [&](size_t axis) {
      return static_cast<int>(std::clamp<int64_t>(shape[axis], 1, max_picture_side));
    };
    return Size{side(height_axis + 1), side(height_axis)};
  };
  std::tie(inputs.min_size, inputs.size, inputs.max_size) =
      std::tuple(size_in(range.min), size_in(range.opt), size_in(range.max));
  if (inputs.has_batch_axis) {
    std::tie(inputs.min_batch, inputs.batch, inputs.max_batch) =
        std::tuple(first_size(range.min), first_size(range.opt), first_size(range.max));
  }
  for (const TensorInfo& port : ports) {
    const InputRole role = inputs.roles.emplace_back(&port == &*found ? InputRole::picture : role_of(port));
    if (role == InputRole::unknown || role == InputRole::picture) continue;
    inputs.max_batch = std::min(inputs.max_batch, first_size(port.range.max));
  }
  return inputs;
}

bool ModelInputs::has(InputRole role) const { return std::ranges::count(roles, role) > 0; }

void ModelInputs::require_known_roles() const {
  for (size_t i = 0; i < ports.size(); ++i) {
    if (roles[i] != InputRole::unknown) continue;
    throw Error(fmt::format("Kiln cannot tell what to give the input \"{}\"; beside the picture it fills "
                            "orig_target_sizes, scale_factor, im_shape and pixel_mask",
                            ports[i].name),
                other_inputs_remedy);
  }
  if (max_batch < min_batch) {
    throw Error(fmt::format("the model takes {} pictures at once, but their sizes for {}", min_batch, max_batch),
                "give every input the same batch with --shape");
  }
}

std::vector<Shape> ModelInputs::shapes(int pictures, Size canvas) const {
  std::vector<Shape> all;
  for (size_t i = 0; i < ports.size(); ++i) {
    const ShapeRange& range = ports[i].range;
    Shape& shape = all.emplace_back(range.opt);
    if (roles[i] == InputRole::picture) {
      shape =
          channels_last ? Shape{canvas.height, canvas.width, channels} : Shape{channels, canvas.height, canvas.width};
      if (has_batch_axis) shape.insert(shape.begin(), pictures);
    } else if (roles[i] != InputRole::unknown) {
      shape[0] = pictures;
    }
    if (roles[i] == InputRole::pixel_mask) {
      shape[1] = std::clamp<int64_t>(canvas.height, range.min[1], range.max[1]);
      shape[2] = std::clamp<int64_t>(canvas.width, range.min[2], range.max[2]);
    }
  }
  return all;
}

}  // namespace kiln::heads
