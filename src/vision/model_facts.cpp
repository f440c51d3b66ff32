#include "vision/model_facts.h"

#include <algorithm>

#include "base/tensor.h"
#include "base/text.h"
#include "vision/labels.h"

namespace kiln::vision {

void ModelFacts::probe_open_sizes() {
  std::vector<Tensor> results;
  for (size_t index = 0; index < outputs.size(); ++index) {
    Shape& shape = outputs[index].shape;
    if (std::count(shape.begin(), shape.end(), -1) < 2) continue;
    if (results.empty()) results = probe();
    shape = results.at(index).shape();
    if (shape.size() >= 2) shape[shape.size() - 2] = -1;
  }
}

size_t ModelFacts::table_output() const {
  for (const size_t rank : {3, 2}) {
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index].shape.size() == rank && is_float(outputs[index].type)) return index;
    }
  }
  throw Error(fmt::format("none of the outputs is a table of boxes: {}", describe_outputs()),
              "export the model with the decoding of its head, as YOLOv7's --grid does");
}

bool ModelFacts::ends_in_nms_plugin() const {
  if (outputs.size() != 4) return false;
  const Shape& count = outputs[0].shape;
  const Shape& boxes = outputs[1].shape;
  if (boxes.size() != 3 || boxes[2] != 4) return false;
  const Shape per_box{boxes[0], boxes[1]};
  const bool is_count = count == Shape{boxes[0]} || count == Shape{boxes[0], 1};
  return is_count && outputs[2].shape == per_box && outputs[3].shape == per_box;
}

int64_t ModelFacts::mask_count() const {
  constexpr int mask_stride = 4;
  for (const TensorInfo& output : outputs) {
    const Shape& shape = output.shape;
    if (shape.size() == 4 && shape[2] * mask_stride == input.height && shape[3] * mask_stride == input.width) {
      return shape[1];
    }
  }
  return 0;
}

std::string ModelFacts::describe_outputs() const {
  std::vector<std::string> parts;
  parts.reserve(outputs.size());
  for (const TensorInfo& output : outputs) parts.push_back(output.name + " " + to_string(output.shape));
  return joined(parts, ", ");
}

std::vector<std::string> exported_names(const Metadata& metadata, const std::vector<std::string>& given) {
  const std::string_view text = entry_of(metadata, "names");
  try {
    if (!text.empty()) return parse_name_list(text);
  } catch (const Error& error) {
    if (!given.empty()) return {};
    throw Error(fmt::format("the class names in the model's metadata cannot be read: {}", error.what()),
                "give them with --labels");
  }
  return {};
}

}  // namespace kiln::vision
