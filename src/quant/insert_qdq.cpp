#include "quant/insert_qdq.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/log.h"
#include "edit/editor.h"
#include "edit/raise_opset.h"
#include "quant/lower.h"
#include "quant/range_table.h"

namespace kiln {
namespace {

constexpr int64_t oldest_opset = 11;
constexpr int64_t per_filter_opset = 13;

/// Gives the result of a Concat, pooling or Resize the widest range of what it reads, unless it has its own.
Ranges carried_forward(const onnx::Graph& graph, Ranges ranges) {
  std::erase_if(ranges,
                [](const auto& entry) { return !std::isnormal(entry.second / int8_limit) || entry.second < 0; });
  for (const onnx::Node& node : graph.nodes) {
    if (!edit::is(&node, "Concat MaxPool AveragePool Resize Split Slice Reshape Transpose Identity") ||
        node.inputs.empty())
      continue;
    const std::span data(node.inputs.data(), node.op_type == "Concat" ? node.inputs.size() : 1);
    if (!std::all_of(data.begin(), data.end(), [&](const std::string& name) { return ranges.contains(name); }))
      continue;
    float widest = 0;
    for (const std::string& name : data) widest = std::max(widest, ranges[name]);
    for (const std::string& name : node.outputs) ranges.try_emplace(name, widest);
  }
  return ranges;
}

/// An all-zero filter gets the scale 1, since TensorRT refuses 0.
Tensor filter_scales(const Tensor& weights) {
  const int64_t count = weights.shape()[0];
  const int64_t size = weights.count() / count;
  std::vector<float> scales(count);
  for (int64_t k = 0; k < count; ++k) {
    for (const float weight : elements<float>(weights).subspan(k * size, size)) {
      scales[k] = std::max(scales[k], std::abs(weight) / int8_limit);
    }
    if (!std::isnormal(scales[k])) scales[k] = 1;
  }
  return make_tensor({count}, scales);
}

class PairInserter {
 public:
  PairInserter(edit::Editor& editor, const Ranges& ranges)
      : editor_(editor), model_(editor.model()), ranges_(carried_forward(model_.graph(), ranges)) {}

  /// Returns the number of convolutions that got pairs.
  int run() {
    int count = 0;
    for (const onnx::Node& node : model_.graph().nodes) {
      editor_.move_to(&node);
      if (is_quantizable(node)) {
        onnx::Ports& inputs = editor_.edit(node).inputs;
        inputs[0] = paired(inputs[0], make_tensor<float>({}, {ranges_[inputs[0]] / int8_limit}));
        inputs[1] = paired(inputs[1], filter_scales(model_.stored(inputs[1])));
        ++count;
      } else if (edit::is(&node, "Add")) {
        // A residual that is INT8 already lets the addition fuse with the convolution.
        for (std::string& input : editor_.edit(node).inputs) input = pairs_.contains(input) ? pairs_[input] : input;
      }
    }
    return count;
  }

 private:
  bool is_quantizable(const onnx::Node& node) const {
    const Tensor weights = model_.stored(node.inputs[1]);
    return edit::is(&node, "Conv") && !node.outputs.empty() && ranges_.contains(node.inputs[0]) && weights &&
           weights.type() == DataType::float32 && weights.shape().size() > 2 && weights.count() > 0;
  }

  /// The name of `tensor` after its Quantize and Dequantize.
  std::string paired(const std::string& tensor, const Tensor& scale) {
    if (const auto found = pairs_.find(tensor); found != pairs_.end()) return found->second;
    onnx::Node node{.inputs = {tensor, editor_.constant(scale, tensor + "/scale"),
                               editor_.constant(Tensor(DataType::int8, scale.shape()), tensor + "/zero_point")}};
    if (!scale.shape().empty()) node.set(onnx::int_attribute("axis", 0));
    for (const char* type : {"QuantizeLinear", "DequantizeLinear"}) {
      node.op_type = type;
      node.inputs[0] = editor_.add_named(fmt::format("{}/{}", tensor, type), node);
    }
    return pairs_[tensor] = node.inputs[0];
  }

  edit::Editor& editor_;
  const edit::ModelIndex& model_;
  Ranges ranges_;
  std::map<std::string, std::string> pairs_;
};

}  // namespace

void insert_qdq(onnx::Model& model, const Ranges& ranges) {
  if (is_quantized(model)) throw Error("the model is quantized already", "give the float model with the ranges");
  if (model.opset() < oldest_opset) {
    throw Error(fmt::format("Q/DQ nodes cannot be added to a model of opset {}", model.opset()),
                fmt::format("export it with opset {} or later", oldest_opset));
  }
  report_matches(ranges, model.graph);
  const edit::ModelIndex index(model.opset() < per_filter_opset ? edit::raised_to_opset_13(model) : model, {});
  edit::Editor editor(index);
  const int count = PairInserter(editor, ranges).run();
  if (count == 0) {
    throw Error("no convolution has both float32 weights and a range for its input",
                "use the FP32 export, and ranges that were made for it");
  }
  model = editor.result();
  log_note("{} convolutions have Q/DQ nodes", count);
}

}  // namespace kiln
