// Nodes whose form is newer than the opset that a release documents. The opset's number alone stops no parser, so a
// model without such nodes is left as it is. With one, all of the model goes down to the older opset.

#include <numeric>

#include "doctor/rules.h"
#include "edit/emit.h"

namespace kiln::doctor {
namespace {

using onnx::int_attribute;
using onnx::ints_attribute;

/// Rewrites `older`, a copy of `node`, into the form before the change. Throws Error where it has none.
using Lowering = void (*)(Editor& editor, const Node& node, Node& older);

struct FormChange {
  int64_t opset;
  std::string_view op_types;
  std::string_view what;
  bool (*applies)(const ModelIndex& model, const Node& node);
  Lowering lower;
};

/// An attribute that an opset added. Its default, a number or a word, is what the operator did before.
struct NewAttribute {
  int64_t opset;
  std::string_view op_types, name, former;
};

constexpr NewAttribute new_attributes[] = {
    {12, "ArgMax ArgMin", "select_last_index", "0"},
    {12, "GatherND", "batch_dims", "0"},
    {14, "BatchNormalization", "training_mode", "0"},
    {14, "GRU LSTM RNN", "layout", "0"},
    {16, "ScatterND ScatterElements", "reduction", "none"},
    {16, "RoiAlign", "coordinate_transformation_mode", "output_half_pixel"},
    {18, "Resize", "antialias", "0"},
    {18, "Resize", "keep_aspect_ratio_policy", "stretch"},
    {18, "LpPool", "ceil_mode", "0"},
    {19, "Cast CastLike QuantizeLinear", "saturate", "1"},
    {21, "QuantizeLinear DequantizeLinear", "block_size", "0"},
    {21, "QuantizeLinear DequantizeLinear", "output_dtype", "0"},
    {23, "QuantizeLinear", "precision", "0"},
    {24, "Cast CastLike", "round_mode", "up"},
};

/// Operators that older opsets lack.
constexpr std::pair<int64_t, std::string_view> operators_by_opset[] = {
    {12, "Celu Einsum GreaterOrEqual LessOrEqual"},
    {14, "HardSwish Trilu"},
    {15, "Bernoulli CastLike"},
    {16, "GridSample"},
    {17, "BlackmanWindow DFT HammingWindow HannWindow LayerNormalization MelWeightMatrix STFT"},
    {18, "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im GroupNormalization Mish"},
    {19, "DeformConv"},
    {20, "AffineGrid Gelu"},
    {23, "Attention RMSNormalization RotaryEmbedding"},
    {24, "Swish TensorScatter"},
};

constexpr std::string_view other_reductions =
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare";

bool has_second_input(const ModelIndex& /*model*/, const Node& node) { return !node.inputs[1].empty(); }

void input_to_attribute(Editor& editor, const Node& node, Node& older) {
  const std::vector<int64_t> values =
      node.inputs[1].empty() ? std::vector<int64_t>() : editor.model().known_ints(node.inputs[1]);
  older.inputs.resize(1);
  erase_attribute(older, "noop_with_empty_axes");
  if (!values.empty()) older.set(ints_attribute(is(&node, "Split") ? "split" : "axes", values));
  if (values.empty() && int_of(node, "noop_with_empty_axes", 0) != 0) fail("\"{}\" reduces over no axis", node.label());
}

/// Before opset 13, Softmax worked over all the axes from `axis` on.
void lower_softmax(Editor& editor, const Node& node, Node& older) {
  const int64_t axis = int_of(node, "axis", -1);
  const std::optional<Shape> shape = editor.model().shape(node.inputs[0]);
  if (!shape && axis != -1) fail("the rank of \"{}\" is unknown", node.inputs[0]);
  const int64_t last = shape ? std::ssize(*shape) - 1 : -1;
  older.set(int_attribute("axis", last));
  if (axis == -1 || axis == last) return;
  const std::string result =
      emit::along_axis(editor, node.inputs[0], shape->size(), axis,
                       [&](const std::string& rows) { return editor.add(node.op_type, {rows}, older.attributes); });
  older = {.op_type = "Identity", .inputs = {result}, .outputs = node.outputs, .name = node.name};
}

void lower_shape(Editor& editor, const Node& node, Node& older) {
  older.op_type = "Slice";
  older.attributes.clear();
  older.inputs = {editor.add("Shape", node.inputs), emit::ints(editor, {int_of(node, "start", 0)}),
                  emit::ints(editor, {int_of(node, "end", emit::to_the_end)})};
}

void lower_split(Editor& editor, const Node& node, Node& older) {
  erase_attribute(older, "num_outputs");
  const int64_t axis = int_of(node, "axis", 0), size = editor.model().known_size(node.inputs[0], axis),
                count = std::ssize(node.outputs);
  if (size % count == 0) return;
  std::vector<int64_t> sizes(count, ceil_div(size, count));
  sizes.back() = size - (count - 1) * sizes[0];
  if (editor.opset() < 13) return older.set(ints_attribute("split", sizes));
  older.inputs = {node.inputs[0], emit::ints(editor, sizes)};
}

/// A list for some axes, as one for all of them.
template <class T>
std::vector<T> spread(const std::vector<T>& values, const std::vector<int64_t>& axes, std::vector<T> all, size_t rank) {
  if (values.size() != axes.size() * all.size() / rank) fail("a list does not fit its axes");
  for (size_t index = 0; index < values.size(); ++index)
    all[index / axes.size() * rank + checked_axis(axes[index % axes.size()], rank)] = values[index];
  return all;
}

void lower_pad(Editor& editor, const Node& node, Node& older) {
  const ModelIndex& model = editor.model();
  const size_t rank = model.known_shape(node.inputs[0]).size();
  older.inputs[1] = emit::ints(
      editor, spread(model.known_ints(node.inputs[1]), model.known_ints(node.inputs[3]), Shape(2 * rank), rank));
  older.inputs.resize(node.inputs[2].empty() ? 2 : 3);
}

void lower_resize_axes(Editor& editor, const Node& node, Node& older) {
  const ModelIndex& model = editor.model();
  const std::vector<int64_t> axes = ints_of(node, "axes");
  const size_t rank = model.known_shape(node.inputs[0]).size();
  erase_attribute(older, "axes");
  if (node.inputs[3].empty()) {
    const auto scales =
        spread(to_vector<float>(model.known_value(node.inputs[2])), axes, std::vector<float>(rank, 1), rank);
    older.inputs[2] = editor.constant(make_tensor({std::ssize(scales)}, scales));
    return;
  }
  Shape picks(rank), given(axes.size());
  std::iota(picks.begin(), picks.end(), 0);
  std::iota(given.begin(), given.end(), rank);
  const std::string both = emit::concat(editor, {editor.add("Shape", {node.inputs[0]}), node.inputs[3]}, 0);
  older.inputs[3] = emit::gather(editor, both, emit::ints(editor, spread(given, axes, picks, rank)), 0);
}

void fill_resize_inputs(Editor& editor, const Node& /*node*/, Node& older) {
  older.inputs.resize(std::max<size_t>(older.inputs.size(), 3));
  for (const size_t input : {1, 2}) {
    if (older.inputs[input].empty()) older.inputs[input] = editor.constant(Tensor(DataType::float32, {0}));
  }
}

void lower_reshape(Editor& editor, const Node& node, Node& older) {
  erase_attribute(older, "allowzero");
  const Shape shape = int_of(node, "allowzero", 0) != 0 ? editor.model().known_shape(node.outputs[0]) : Shape();
  if (std::count(shape.begin(), shape.end(), 0) > 0) fail("\"{}\" makes an empty tensor", node.label());
}

void lower_quantizer(Editor& editor, const Node& node, Node& older) {
  if (editor.model().known_value(node.inputs[1]).count() != 1) fail("\"{}\" has scales by channel", node.label());
  erase_attribute(older, "axis");
}

void lower_power(Editor& editor, const Node& node, Node& older) {
  const DataType type = editor.model().known_type(node.inputs[0]);
  if (!is_float(type)) fail("\"{}\" raises integers", node.label());
  older.inputs[1] = emit::cast(editor, node.inputs[1], type);
}

void lower_dilations(Editor& /*editor*/, const Node& node, Node& older) {
  if (element_count(ints_of(node, "dilations")) != 1) fail("\"{}\" is dilated", node.label());
  erase_attribute(older, "dilations");
}

void lower_constant(Editor& /*editor*/, const Node& node, Node& older) {
  older.attributes = {onnx::tensor_attribute("value", value_of_constant(node))};
}
void lower_dropout(Editor& /*editor*/, const Node& /*node*/, Node& older) {
  older.inputs.resize(1);
  older.attributes.clear();
}
void lower_grid_sample(Editor& /*editor*/, const Node& node, Node& older) {
  older.set(onnx::string_attribute("mode", "bi" + string_of(node, "mode", "")));
}
void no_older_form(Editor& /*editor*/, const Node& node, Node& /*older*/) {
  fail("\"{}\" has no older form", node.label());
}

bool always(const ModelIndex& /*model*/, const Node& /*node*/) { return true; }
bool has_dilations(const ModelIndex& /*model*/, const Node& node) { return node.attribute("dilations") != nullptr; }
bool has_axes_input(const ModelIndex& model, const Node& node) {
  return has_second_input(model, node) || node.attribute("noop_with_empty_axes") != nullptr;
}
bool has_integers(const ModelIndex& model, const Node& node) {
  return !is_float(model.type(node.outputs[0]).value_or(DataType::float32));
}

/// Newest first. Those with no `what` do not trouble a parser, and matter only once the model is lowered.
constexpr FormChange form_changes[] = {
    {21, "GroupNormalization", "", always, no_older_form},
    {20, "GridSample", "a mode under its new name",
     [](auto&, auto& node) { return is_listed(string_of(node, "mode", ""), "linear cubic"); }, lower_grid_sample},
    {19, "AveragePool", "", has_dilations, lower_dilations},
    {19, "QuantizeLinear DequantizeLinear", "",
     [](auto& model, auto& node) { return model.type(node.inputs[1]) == DataType::float16; }, no_older_form},
    {18, "LpPool", "", has_dilations, lower_dilations},
    {18, other_reductions, "its axes as an input", has_axes_input, input_to_attribute},
    {18, "Split", "num_outputs", [](auto&, auto& node) { return node.attribute("num_outputs") != nullptr; },
     lower_split},
    {18, "Pad", "an input of axes", [](auto&, auto& node) { return !node.inputs[3].empty(); }, lower_pad},
    {18, "Resize", "a list of axes", [](auto&, auto& node) { return node.attribute("axes") != nullptr; },
     lower_resize_axes},
    {16, "RoiAlign", "", [](auto&, auto& node) { return node.attribute("coordinate_transformation_mode") == nullptr; },
     no_older_form},
    {15, "Shape", "a start or an end", [](auto&, auto& node) { return !node.attributes.empty(); }, lower_shape},
    {14, "Reshape", "", [](auto&, auto& node) { return node.attribute("allowzero") != nullptr; }, lower_reshape},
    {14, "Relu", "", has_integers, no_older_form},
    {13, "Squeeze Unsqueeze ReduceSum", "its axes as an input", has_axes_input, input_to_attribute},
    {13, "Split", "its sizes as an input", has_second_input, input_to_attribute},
    {13, "Softmax LogSoftmax Hardmax", "opset 13's meaning of `axis`", always, lower_softmax},
    {13, "Resize", "", always, fill_resize_inputs},
    {13, "QuantizeLinear DequantizeLinear", "", always, lower_quantizer},
    {12, "Constant", "a plain number for a value",
     [](auto&, auto& node) { return node.attribute("value") == nullptr && value_of_constant(node); }, lower_constant},
    {12, "Dropout", "", always, lower_dropout},
    {12, "Pow", "",
     [](auto& model, auto& node) {
       return has_integers(model, node) || model.type(node.inputs[0]) != model.type(node.inputs[1]);
     },
     lower_power},
    {12, "Clip Min Max", "", has_integers, no_older_form},
};

bool applies(const FormChange& change, const ModelIndex& model, const Node& node, int64_t target) {
  const bool is_crossed = target < change.opset && change.opset <= model.opset();
  return is_crossed && is(&node, change.op_types) && (!node.inputs.empty() || is(&node, "Constant")) &&
         change.applies(model, node);
}

/// Nothing where the node stays as it is. Throws Error where the editor's opset cannot say the same.
std::optional<Node> lowered(Editor& editor, const Node& node) {
  const auto is_crossed = [&](int64_t opset, std::string_view op_types) {
    return editor.opset() < opset && opset <= editor.model().opset() && is(&node, op_types);
  };
  std::optional<Node> older;
  for (const auto& [opset, op_types] : operators_by_opset) {
    if (is_crossed(opset, op_types)) fail("the {} node \"{}\" needs opset {}", node.op_type, node.label(), opset);
  }
  for (const NewAttribute& added : new_attributes) {
    if (!is_crossed(added.opset, added.op_types) || node.attribute(added.name) == nullptr) continue;
    if (string_of(node, added.name, std::to_string(int_of(node, added.name, 0))) != added.former)
      fail("\"{}\" sets {}", node.label(), added.name);
    if (!older) older = node;
    erase_attribute(*older, added.name);
  }
  for (const FormChange& change : form_changes) {
    if (!applies(change, editor.model(), node, editor.opset())) continue;
    if (!older) older = node;
    change.lower(editor, node, *older);
  }
  return older;
}

void lower_model(Editor& editor, int64_t opset) {
  editor.set_opset(opset);
  for (const Node* node : editor.model().nodes()) {
    editor.move_to(node);
    if (const std::optional<Node> older = lowered(editor, *node)) editor.edit(*node) = *older;
  }
}

/// How far down the model can go, and why no further.
struct Floor {
  int64_t opset = 0;
  std::string reason;
};

Floor floor_of(const ModelIndex& model, int64_t target) {
  constexpr int64_t beyond_all_changes = 30;
  Floor floor{.opset = target};
  for (; floor.opset < std::min(model.opset(), beyond_all_changes); ++floor.opset) {
    try {
      Editor dry_run(model);
      lower_model(dry_run, floor.opset);
      return floor;
    } catch (const Error& refusal) {
      floor.reason = refusal.what();
    }
  }
  return {model.opset(), floor.reason};
}

/// Whether the older meaning of the node's axis is the same.
bool is_harmless_softmax(const ModelIndex& model, const Node& node) {
  if (!is(&node, "Softmax LogSoftmax Hardmax") || node.attribute("axis") == nullptr) return false;
  const int64_t axis = int_of(node, "axis", 0);
  return axis == -1 || axis + 1 == std::ssize(model.shape(node.inputs[0]).value_or(Shape()));
}

}  // namespace

void find_newer_opset(ReleaseChecker& checker) {
  const ModelIndex& model = checker.model;
  const std::optional<int64_t> target = checker.release ? checker.release->documented_opset() : std::nullopt;
  if (!target || model.opset() <= *target) return;
  const auto floor = std::make_shared<std::optional<Floor>>();
  for (const Node* node : model.nodes()) {
    for (const FormChange& change : form_changes) {
      if (change.what.empty() || !applies(change, model, *node, *target) || is_harmless_softmax(model, *node)) continue;
      // What TensorRT 7 makes of opset 13 is known. Later parsers read some forms that they do not document.
      const bool is_refused =
          checker.is_before({8, 0}) && change.opset >= 13 && !(is(node, "Split") && !checker.is_before({7, 2}));
      Fault& fault = checker
                         .report("newer-opset", is_refused ? Severity::error : Severity::warning, node,
                                 fmt::format("this {} has {}, a form of opset {}, and {} documents opset {}",
                                             node->op_type, change.what, change.opset, checker.tensorrt(), *target))
                         .remedy(fmt::format("export with opset {}", *target))
                         .repaired_by(fmt::format("lower the model's opset below {}", change.opset),
                                      [floor, target, needed = change.opset](Editor& editor) {
                                        if (!*floor) *floor = floor_of(editor.model(), *target);
                                        if ((*floor)->opset >= needed) throw Error((*floor)->reason);
                                        if (editor.opset() != (*floor)->opset) lower_model(editor, (*floor)->opset);
                                      });
      if (is_refused && is(node, "Squeeze Unsqueeze")) fault.tensorrt_logs("Attribute not found: axes");
    }
  }
}

}  // namespace kiln::doctor
