// Forms of newer opsets that a release misreads, and that only an older opset can avoid. The opset's number alone stops
// no parser, so a model without such nodes is left as it is. With one, all of the model goes down.

#include "doctor/forms/repairs.h"
#include "doctor/operators.h"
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
    {15, "Bernoulli CastLike Optional OptionalGetElement OptionalHasElement"},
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

/// Applies a repair that edits the node in place.
template <void (*repair)(Editor&, const Node&)>
void through(Editor& editor, const Node& node, Node& older) {
  editor.edit(node) = older;
  repair(editor, node);
  older = editor.edit(node);
}

void lower_shape(Editor& editor, const Node& node, Node& older) {
  older.op_type = "Slice";
  older.attributes.clear();
  older.inputs = {editor.add("Shape", node.inputs), emit::ints(editor, {int_of(node, "start", 0)}),
                  emit::ints(editor, {int_of(node, "end", emit::to_the_end)})};
}

/// Older opsets split evenly where no sizes are given.
void lower_split(Editor& editor, const Node& node, Node& older) {
  erase_attribute(older, "num_outputs");
  if (editor.model().known_size(node.inputs[0], int_of(node, "axis", 0)) % std::ssize(node.outputs) != 0)
    through<list_split_sizes>(editor, node, older);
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

bool has_dilations(const ModelIndex& /*model*/, const Node& node) { return node.attribute("dilations") != nullptr; }
bool has_axes_input(const ModelIndex& model, const Node& node) {
  return has_second_input(model, node) || node.attribute("noop_with_empty_axes") != nullptr;
}
bool has_integers(const ModelIndex& model, const Node& node) {
  return !is_float(model.type(node.outputs[0]).value_or(DataType::float32));
}

/// Newest first.
constexpr FormChange form_changes[] = {
    {21, "GroupNormalization", always, no_older_form},
    {20, "GridSample", [](auto&, auto& node) { return is_listed(string_of(node, "mode", ""), "linear cubic"); },
     lower_grid_sample},
    {19, "AveragePool", has_dilations, lower_dilations},
    {19, "QuantizeLinear DequantizeLinear",
     [](auto& model, auto& node) { return model.type(node.inputs[1]) == DataType::float16; }, no_older_form},
    {18, "LpPool", has_dilations, lower_dilations},
    {18, other_reductions, has_axes_input, input_to_attribute},
    {18, "Split", [](auto&, auto& node) { return node.attribute("num_outputs") != nullptr; }, lower_split},
    {18, "Pad", [](auto&, auto& node) { return !node.inputs[3].empty(); }, through<pad_every_axis>},
    {18, "Resize", [](auto&, auto& node) { return node.attribute("axes") != nullptr; }, through<resize_every_axis>},
    {16, "RoiAlign", [](auto&, auto& node) { return node.attribute("coordinate_transformation_mode") == nullptr; },
     no_older_form},
    {15, "Shape", [](auto&, auto& node) { return !node.attributes.empty(); }, lower_shape},
    {14, "Reshape", [](auto&, auto& node) { return node.attribute("allowzero") != nullptr; }, lower_reshape},
    {14, "Relu", has_integers, no_older_form},
    {13, "Squeeze Unsqueeze ReduceSum", has_axes_input, input_to_attribute},
    {13, "Split", has_second_input, input_to_attribute},
    {13, "Softmax LogSoftmax Hardmax", always, lower_softmax},
    {13, "Resize", always, fill_resize_inputs},
    {13, "QuantizeLinear DequantizeLinear", always, lower_quantizer},
    {12, "Constant", [](auto&, auto& node) { return node.attribute("value") == nullptr && value_of_constant(node); },
     lower_constant},
    {12, "Dropout", always, lower_dropout},
    {12, "Pow",
     [](auto& model, auto& node) {
       return has_integers(model, node) || model.type(node.inputs[0]) != model.type(node.inputs[1]);
     },
     lower_power},
    {12, "Clip Min Max", has_integers, no_older_form},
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
  const bool is_parsed = find_releases(parser_operators(), node.op_type).has_value();
  if (editor.model().opset() > newest_documented_opset && !is_parsed && onnx::is_standard_domain(node.domain))
    fail("the {} node \"{}\" may need opset {}", node.op_type, node.label(), editor.model().opset());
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

/// To `target`, or as near to it as the model can go, provided that this is below `needed`.
NodeRepair lowering(int64_t needed, int64_t target, std::string_view action) {
  return {action, [=](Editor& editor, const Node&) {
            if (editor.opset() < needed) return;
            // A second lowering in one round would start from the original nodes again.
            if (editor.opset() != editor.model().opset()) fail("another change of the opset comes first");
            for (int64_t opset = target;; ++opset) {
              try {
                Editor dry_run(editor.model());
                lower_model(dry_run, opset);
              } catch (const Error&) {
                if (opset + 1 < needed) continue;
                throw;
              }
              return lower_model(editor, opset);
            }
          }};
}

/// Whether the older meaning of the node's axis is another.
bool has_new_axis(const ModelIndex& model, const Node& node) {
  const int64_t axis = int_of(node, "axis", 1), rank = std::ssize(model.shape(node.inputs[0]).value_or(Shape()));
  return node.attribute("axis") == nullptr ? rank != 2 : axis != -1 && axis + 1 != rank;
}

}  // namespace

std::span<const Form> opset_forms() {
  constexpr Outcome unread{"newer-opset", Severity::error, refused.sentence};
  constexpr Outcome misread{"newer-opset", Severity::error, miscomputed.sentence};
  constexpr std::string_view opset_11 = "export with opset 11";
  static const NodeRepair below_13 = lowering(13, 11, "lower the model's opset below 13");
  // clang-format off
  static const std::vector<Form> forms = {
    {"Constant", before({8, 0}), unread, "with a plain number for a value", both(opset_from(12),
     [](auto&, auto& node) { return node.attribute("value") == nullptr && value_of_constant(node); }),
     lowering(12, 11, "lower the model's opset to 11"), opset_11, "Attribute not found: value"},
    {"Squeeze Unsqueeze", before({8, 0}), unread, "with its axes as an input", both(opset_from(13), has_input(1)),
     below_13, opset_11, "Attribute not found: axes"},
    {"ReduceSum Split", before({8, 0}), misread, "with its axes or sizes as an input",
     both(opset_from(13), has_input(1)), below_13, opset_11},
    {"LogSoftmax Softmax", before({8, 0}), misread, "with opset 13's meaning of `axis`",
     both(opset_from(13), has_new_axis), below_13, opset_11},
    {other_reductions, before({10, 0}), misread, "with its axes as an input",
    both(opset_from(18), has_input(1)),
     lowering(18, 17, "lower the model's opset to 17"), "export with opset 17 or lower"},
    {"GridSample", since({8, 5}), misread, "with `mode` \"cubic\", which it reads as \"nearest\"",
     both(opset_from(20), attribute_in("mode", "cubic")),
     lowering(20, 19, "lower the model's opset to 19"), "export with opset 19 or lower"},
  };
  // clang-format on
  return forms;
}

}  // namespace kiln::doctor
