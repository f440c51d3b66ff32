// LayerNorm as exporters write it before opset 17. In FP16 its squares overflow, and the result collapses to zeros.

#include "doctor/rules.h"
#include "edit/emit.h"
#include "edit/raise_opset.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

constexpr int64_t opset_with_layer_norm = 17;
constexpr Release first_with_layer_norm{8, 6};

/// (x - mean) / sqrt(variance + epsilon).
struct LayerNorm {
  std::string x;
  std::vector<int64_t> axes;
  float epsilon = 0;
  const Node* division = nullptr;
};

/// The node that gives `name`, looking through the Cast that some exporters put ahead of Pow.
const Node* source_of(const ModelIndex& model, const std::string& name) {
  const Node* node = model.producer(name);
  return is(node, "Cast") && model.type(node->inputs[0]) == model.type(name) ? model.producer(node->inputs[0]) : node;
}

/// Empty unless the node is a ReduceMean that keeps fixed axes.
std::vector<int64_t> mean_axes(const ModelIndex& model, const Node* node) {
  if (!is(node, "ReduceMean") || int_of(*node, "keepdims", 1) == 0) return {};
  const Tensor axes = model.folded(node->inputs[1]);
  return axes ? to_vector<int64_t>(axes) : ints_of(*node, "axes");
}

std::optional<double> scalar_of(const ModelIndex& model, const std::string& name) {
  const Tensor value = model.folded(name);
  return value.count() == 1 ? std::optional(to_vector<double>(value)[0]) : std::nullopt;
}

std::optional<LayerNorm> match_layer_norm(const ModelIndex& model, const Node& division) {
  const Node *centred = source_of(model, division.inputs[0]), *root = model.producer(division.inputs[1]);
  if (!is(centred, "Sub") || !is(root, "Sqrt")) return std::nullopt;
  const Node *mean = model.producer(centred->inputs[1]), *sum = model.producer(root->inputs[0]);
  const std::vector<int64_t> axes = mean_axes(model, mean);
  if (axes.empty() || mean->inputs[0] != centred->inputs[0] || !is(sum, "Add")) return std::nullopt;
  const size_t side = is(model.producer(sum->inputs[0]), "ReduceMean") ? 0 : 1;
  const Node* variance = model.producer(sum->inputs[side]);
  const std::optional<double> epsilon = scalar_of(model, sum->inputs[1 - side]);
  if (mean_axes(model, variance) != axes || !epsilon) return std::nullopt;
  const Node* square = model.producer(variance->inputs[0]);
  const bool squares = is(square, "Pow") ? scalar_of(model, square->inputs[1]) == 2
                                         : is(square, "Mul") && square->inputs[0] == square->inputs[1];
  // Code that writes x - mean twice gets two nodes.
  const Node* squared = squares ? source_of(model, square->inputs[0]) : nullptr;
  if (!is(squared, "Sub") || squared->inputs != centred->inputs) return std::nullopt;
  return LayerNorm{centred->inputs[0], axes, static_cast<float>(*epsilon), &division};
}

/// If only an `op_type` with a constant of `shape` reads the result of `last`, moves `last` on to it and returns the
/// constant.
std::string take_parameter(const ModelIndex& model, const Node*& last, std::string_view op_type, const Shape& shape) {
  const std::string& result = last->outputs[0];
  const std::vector<const Node*>& readers = model.readers(result);
  if (readers.size() != 1 || model.is_output(result) || !is(readers[0], op_type)) return "";
  const std::string& other = readers[0]->inputs[readers[0]->inputs[0] == result ? 1 : 0];
  const Tensor value = model.folded(other);
  if (!value || value.shape() != shape) return "";
  last = readers[0];
  return other;
}

void fuse(Editor& editor, const LayerNorm& norm) {
  const ModelIndex& model = editor.model();
  const DataType type = model.known_type(norm.x);
  const size_t rank = model.known_shape(norm.x).size();
  std::set<int64_t> axes;
  for (const int64_t axis : norm.axes) axes.insert(checked_axis(axis, rank));
  const bool are_last = *axes.begin() + std::ssize(axes) == static_cast<int64_t>(rank);
  if (!are_last && axes.size() > 1) fail("its axes are not the last ones");
  Shape shape;
  for (const int64_t axis : axes) shape.push_back(model.known_size(norm.x, axis));
  raise_opset(editor, opset_with_layer_norm);

  const Node* last = norm.division;
  std::string scale = are_last ? take_parameter(model, last, "Mul", shape) : "";
  std::string bias = are_last ? take_parameter(model, last, "Add", shape) : "";
  editor.move_to(last);
  if (scale.empty()) scale = editor.constant(filled(type, shape, 1));
  if (bias.empty()) bias = editor.constant(Tensor(type, shape));
  const Attributes attributes = {onnx::int_attribute("axis", -std::ssize(axes)),
                                 onnx::float_attribute("epsilon", norm.epsilon)};
  editor.replace(*last, {emit::along_axis(editor, norm.x, rank, *axes.rbegin(), [&](const std::string& rows) {
    return editor.add("LayerNormalization", {rows, scale, bias}, attributes);
  })});
}

}  // namespace

void find_decomposed_layer_norms(ReleaseChecker& checker) {
  if (!checker.release) return;
  for (const Node* node : checker.model.nodes()) {
    const std::optional<LayerNorm> norm = is(node, "Div") ? match_layer_norm(checker.model, *node) : std::nullopt;
    // From 11, a layer runs in the type that the file gives it.
    if (!norm || (!checker.is_before({11, 0}) && checker.model.type(norm->x) != DataType::float16)) continue;
    Fault& fault = checker
                       .report("decomposed-layer-norm", Severity::warning, node,
                               "this Div ends a LayerNorm of separate nodes; in FP16 its squares can overflow, and the "
                               "result collapses")
                       .tensorrt_logs("Detected layernorm nodes in FP16");
    if (checker.is_before(first_with_layer_norm)) {
      fault.remedy(
          "keep its ReduceMean, Pow, Add, Sqrt and Div in FP32 (trtexec: --precisionConstraints=obey "
          "--layerPrecisions)");
    } else {
      fault.remedy("export with opset 17 or later")
          .repaired_by("make it one LayerNormalization node", [norm](Editor& editor) { fuse(editor, *norm); });
    }
  }
}

}  // namespace kiln::doctor
