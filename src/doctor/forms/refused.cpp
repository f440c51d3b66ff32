// Forms that the parser's importers and checkers refuse, or that NvInfer.h rules out for a layer.

#include "doctor/forms/repairs.h"

namespace kiln::doctor {
namespace {

bool has_extra_outputs(const ModelIndex& /*model*/, const Node& node) {
  return std::any_of(node.outputs.begin() + 1, node.outputs.end(), [](const auto& name) { return !name.empty(); });
}

bool ends_in_absent_input(const ModelIndex& /*model*/, const Node& node) {
  return !node.inputs.empty() && node.inputs.back().empty();
}

bool has_uneven_pads(const ModelIndex& /*model*/, const Node& node) {
  const std::vector<int64_t> pads = ints_of(node, "pads");
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  return !std::equal(pads.begin(), middle, middle);
}

bool has_unlike_directions(const ModelIndex& /*model*/, const Node& node) {
  const auto differs = [](const auto& list) {
    return !std::equal(list.begin(), list.begin() + std::ssize(list) / 2, list.begin() + std::ssize(list) / 2);
  };
  return std::ranges::any_of(node.attributes, [&](const onnx::Attribute& attribute) {
    return attribute.name.starts_with("activation") && (differs(attribute.strings) || differs(attribute.reals));
  });
}

bool has_too_many_axes(const ModelIndex& model, const Node& node) {
  constexpr size_t most_axes = 8;
  return model.shape(node.outputs[0]).value_or(Shape()).size() > most_axes;
}

bool has_too_large_k(const ModelIndex& model, const Node& node) {
  constexpr int64_t largest_k = 3840;
  const std::vector<int64_t> given = folded_ints(model, node.inputs[1]);
  return (given.size() == 1 ? given[0] : int_of(node, "k", 0)) > largest_k;
}

bool makes_booleans(const ModelIndex& model, const Node& node) {
  return int_of(node, "to", 0) == static_cast<int64_t>(DataType::boolean) &&
         model.type(node.inputs[0]) != DataType::boolean;
}

bool counts_in_computed_floats(const ModelIndex& model, const Node& node) {
  return is_float(model.type(node.outputs[0]).value_or(DataType::int64)) &&
         !std::ranges::all_of(node.inputs, [&](const auto& name) { return model.is_stored(name); });
}

Condition pads_beyond_zeros(bool on_last_axes_only) {
  return [=](const ModelIndex& model, const Node& node) {
    const std::optional<Padding> padding = padding_of(model, node);
    const std::vector<int64_t> axes = padding ? padding->padded_axes() : std::vector<int64_t>();
    if (!padding || axes.empty()) return false;
    return padding->mode != "constant" || padding->value != 0 || axes.size() > 2 ||
           (on_last_axes_only && axes[0] < padding->rank() - 2);
  };
}

bool has_no_axes(const ModelIndex& /*model*/, const Node& node) {
  return node.inputs[1].empty() && node.attribute("axes") == nullptr;
}

bool slices_leading_axes(const ModelIndex& model, const Node& node) {
  const std::optional<Shape> shape = model.shape(node.inputs[0]);
  const int64_t count = size_along(model, node.inputs[1], 0);
  return node.inputs[3].empty() && shape && count >= 0 && count != std::ssize(*shape);
}

bool has_more_updates_than_data(const ModelIndex& model, const Node& node) {
  const int64_t axis = int_of(node, "axis", 0), size = size_along(model, node.inputs[0], axis);
  return string_of(node, "reduction", "none") == "none" && size >= 0 && size_along(model, node.inputs[1], axis) > size;
}

Condition equation_where(bool (*test)(std::string_view equation)) {
  return [=](const ModelIndex&, const Node& node) { return test(string_of(node, "equation", "")); };
}

bool has_capital(std::string_view equation) {
  return std::ranges::any_of(equation, [](char letter) { return letter >= 'A' && letter <= 'Z'; });
}

bool is_beyond_two_plain_operands(std::string_view equation) {
  return equation.find('.') != std::string_view::npos || std::ranges::count(equation, ',') > 1;
}

bool takes_diagonal(std::string_view equation) {
  std::string term;
  for (const char letter : equation.substr(0, equation.find('-'))) {
    if (letter >= 'A' && term.find(letter) != std::string::npos) return true;
    term = letter == ',' ? "" : term + letter;
  }
  return false;
}

Condition is_variable(size_t input) {
  return [=](const ModelIndex& model, const Node& node) {
    const std::string& name = node.inputs[input];
    return !name.empty() && !model.folded(name) && !model.is_opaque(name);
  };
}

/// Whether the shape arithmetic behind input 1 passes through a matrix, as PyTorch's reordering of pads does.
bool computes_shape_in_matrix(const ModelIndex& model, const Node& node) {
  std::set<const Node*> seen;
  for (Names pending = {node.inputs[1]}; !pending.empty();) {
    const Node* source = model.producer(pending.back());
    pending.pop_back();
    if (source == nullptr || is(source, "Shape Size") || !seen.insert(source).second) continue;
    if (is(source, "Reshape") && folded_ints(model, source->inputs[1]).size() > 1) return true;
    pending.insert(pending.end(), source->inputs.begin(), source->inputs.end());
  }
  return false;
}

void fold_second_input(Editor& editor, const Node& node) {
  const std::string constant = editor.constant(editor.model().known_value(node.inputs[1]), node.inputs[1]);
  editor.edit(node).inputs[1] = constant;
}

void copy_constant(Editor& editor, const Node& node) {
  editor.replace(node, {editor.constant(editor.model().known_value(node.outputs[0]))});
}

bool holds_sparse_or_text(const ModelIndex& /*model*/, const Node& node) {
  return !node.attributes.empty() && is_listed(node.attributes[0].name, "sparse_value value_string value_strings");
}

bool pads_output_in_depth(const ModelIndex& /*model*/, const Node& node) {
  const std::vector<int64_t> padding = ints_of(node, "output_padding");
  return padding.size() == 3 && padding[0] != 0;
}

bool reads_stored_int8(const ModelIndex& model, const Node& node) {
  return model.is_stored(node.inputs[0]) && model.type(node.inputs[0]) == DataType::int8;
}

bool collects_iterations(const ModelIndex& /*model*/, const Node& node) {
  return node.outputs.size() + 2 > node.inputs.size();
}

constexpr std::string_view fixed_shapes = "export with fixed shapes";

/// Convolution, pooling, normalization and the other layers of a network.
std::vector<Form> layer_forms() {
  const NodeRepair dropping_outputs{"drop them, if nothing reads them", drop_extra_outputs};
  const NodeRepair dropping_input{"shorten the list of inputs", drop_absent_inputs};
  constexpr std::string_view evaluation_mode = "call model.eval() before exporting";
  // clang-format off
  return {
    {"Attention", since({10, 14}), refused, "of 3 axes", rank_outside(4, 4), {}, "export with opset 22 or lower"},
    {"Attention", since({10, 14}), refused, "with a cache, further outputs, `softcap` or `softmax_precision`",
     [](auto& model, auto& node) {
       return node.inputs[4] + node.inputs[6] != "" || has_extra_outputs(model, node) ||
              float_of(node, "softcap", 0) != 0 || node.attribute("softmax_precision") != nullptr;
     }, {}, "export with opset 22 or lower"},
    {"AveragePool MaxPool", every_release, refused, "with dilations", attribute_not("dilations", "1"), {}, {},
     "This version of TensorRT does not support dilations other than 1."},
    {"AveragePool Conv ConvTranspose LpPool MaxPool", since({10, 0}), refused, "with both `pads` and `auto_pad`",
     both(attribute_in("auto_pad", "SAME_UPPER SAME_LOWER"), has_attribute("pads")),
     erasing("pads", "drop the pads, which `auto_pad` overrides"), {},
     "Pads attribute should not be specified with SAME_LOWER or SAME_UPPER auto padding!"},
    {"BatchNormalization", since({8, 5}), refused, "in training mode", attribute_not("training_mode", "0"), {},
     evaluation_mode,
     "This version of TensorRT does not support training_mode == 1 in BatchNormalization."},
    {"BatchNormalization", every_release, refused, "with a mean for each element (`spatial` 0)",
     [](auto& model, auto& node) { return model.shape(node.inputs[1]).value_or(Shape()).size() > 1; }},
    {"BatchNormalization LayerNormalization MaxPool", every_release, refused, "with outputs after the first",
     has_extra_outputs, dropping_outputs},
    {"Conv ConvTranspose Pad Resize", before({8, 5}), refused, "whose last input is listed and absent",
     ends_in_absent_input, dropping_input},
    {"ConvTranspose", before({7, 1}), refused, "with dilations", attribute_not("dilations", "1")},
    {"ConvTranspose", {{7, 1}, {8, 4}}, refused, "of a volume, with unequal pads",
     both(has_uneven_pads, rank_outside(0, 4)), {}, {},
     "TensorRT does not support asymmetrical padding for 3D deconvolutions!"},
    {"ConvTranspose", before({8, 2}), refused, "of a volume, with `output_padding` in depth", pads_output_in_depth},
    {"DeformConv", since({10, 1}), refused, "with unequal pads", has_uneven_pads},
    {"DeformConv", since({10, 1}), refused, "of a volume", rank_outside(3, 4)},
    {"DequantizeLinear QuantizeLinear", {{8, 0}, {8, 2}}, refused, "with an `axis` and a single scale",
     both(has_attribute("axis"), [](auto& model, auto& node) { return model.folded(node.inputs[1]).count() == 1; }),
     erasing("axis", "drop the axis"), {}, "Quantization axis attribute is not valid with a single quantization scale"},
    {"DequantizeLinear QuantizeLinear", before({10, 0}), refused, "with scales by block",
     attribute_not("block_size", "0"), {}, "quantize by channel"},
    {"Dropout", before({8, 0}), refused, "with a mask as output", both(has_extra_outputs, opset_from(10)),
     dropping_outputs},
    {"Dropout", since({8, 0}), refused, "in training mode",
     [](auto& model, auto& node) { return folded_ints(model, node.inputs[2]) == std::vector<int64_t>{1}; }, {},
     evaluation_mode},
    {"GlobalAveragePool GlobalMaxPool", before({7, 1}), refused, "of a dynamic size", is_dynamic_from_axis(2),
     decomposing(), fixed_shapes},
    {"GridSample", since({8, 5}), refused, "of other than 4 axes", rank_outside(4, 4)},
    {"GroupNormalization", {{8, 6}, {10, 9}}, refused, "of opset 21, with a scale for each channel", opset_from(21),
     decomposing()},
    {"GRU LSTM RNN", every_release, refused, "with other activations in each direction",
     both(attribute_in("direction", "bidirectional"), has_unlike_directions)},
    {"Hardmax", since({9, 2}), refused, "along a dynamic axis", both(is_dynamic_from_axis(0),
     [](auto& model, auto& node) { return size_along(model, node.inputs[0], int_of(node, "axis", -1)) < 0; }),
     decomposing()},
    {"InstanceNormalization", before({7, 2}), refused, "of a dynamic shape", is_dynamic_from_axis(0), decomposing(),
     fixed_shapes,
     "InstanceNormalization does not support dynamic inputs!"},
    {"InstanceNormalization", {{7, 2}, {8, 0}}, refused, "of more than 4 axes", rank_outside(3, 4), decomposing()},
    {"InstanceNormalization", {{8, 0}, {10, 0}}, refused, "of more than 5 axes", rank_outside(3, 5), decomposing()},
    {"LpPool", since({8, 0}), refused, "with `p` above 2", attribute_not("p", "1 2"), decomposing(), {},
     "Only L1 and L2 normalization are supported."},
    {"LpPool", since({9, 3}), refused, "with dilations", attribute_not("dilations", "1")},
    {"LSTM", every_release, refused, "with `input_forget`", attribute_not("input_forget", "0")},
    {"STFT", since({10, 5}), refused, "of a complex signal",
     [](auto& model, auto& node) { return size_along(model, node.inputs[0], 2) == 2; }},
  };
  // clang-format on
}

/// Arithmetic, indexing and the other operators on tensors.
std::vector<Form> tensor_forms() {
  const NodeRepair concatenating{"pad with Concat", pad_by_concat};
  const NodeRepair listing_slice_axes{"list the axes", list_slice_axes};
  const NodeRepair listing_squeezed_axes{"list the axes, if the shape is fixed", list_squeezed_axes};
  constexpr std::string_view use_cat = "pad with torch.cat in the model's code";
  // clang-format off
  return {
    {"Add And Div Equal Greater Less Mul Or Pow Sub Xor", every_release, refused, "with the broadcasting of opset 6",
     both(attribute_not("broadcast", "0"), negated(opset_from(7))), {}, "export with opset 11 or later",
     "Pre-opset 7 broadcasting is unsupported"},
    {"Cast", {{8, 2}, {8, 5}}, refused, "to bool", makes_booleans, {"compare with zero", compare_with_zero},
     "compare with zero in the model's code"},
    {"Constant", every_release, refused, "with a sparse or text value", holds_sparse_or_text},
    {"Constant", before({7, 2}), refused, "as an output of the model",
     [](auto& model, auto& node) { return std::ranges::count(output_names(model.graph()), node.outputs[0]) > 0; },
     {"pass it through an Identity", copy_constant}},
    {"Einsum", since({8, 2}), refused, "with capital letters", equation_where(has_capital), decomposing(), {},
     "Invalid character(s) in Einsum equation"},
    {"Einsum", {{8, 2}, {9, 0}}, refused, "with an ellipsis, or more than two inputs",
     equation_where(is_beyond_two_plain_operands), decomposing()},
    {"Einsum", {{8, 2}, {10, 12}}, refused, "that takes a diagonal", equation_where(takes_diagonal)},
    {"Expand Reshape Transpose Unsqueeze", every_release, refused, "with more than 8 axes", has_too_many_axes},
    {"EyeLike", since({8, 0}), refused, "of a dynamic shape", is_dynamic_from_axis(0), {}, fixed_shapes},
    {"GatherElements", {{8, 0}, {8, 2}}, refused, "of a dynamic shape", is_dynamic_from_axis(0), decomposing(),
     fixed_shapes},
    {"Identity", {{8, 0}, {8, 5}}, refused, "of an int8 constant, such as a zero point", reads_stored_int8,
     {}, "fold constants when exporting", "invalid weights type of Int8"},
    {"Loop", every_release, doubtful, "that collects outputs over a variable number of iterations",
     both(collects_iterations, is_variable(0))},
    {"OneHot", since({8, 5}), refused, "of a variable depth", is_variable(1)},
    {"Pad", before({8, 0}), refused, "other than with zeros on the last two axes", pads_beyond_zeros(true),
     concatenating, use_cat},
    {"Pad", {{8, 0}, {8, 2}}, refused, "other than with zeros on two axes", pads_beyond_zeros(false), concatenating,
     use_cat},
    {"Pad", {{8, 2}, {8, 5}}, refused, "whose pads are computed in a matrix, as PyTorch exports them",
     computes_shape_in_matrix,
     {"fold them into a constant", fold_second_input}, use_cat,
     "IShuffleLayer applied to shape tensor must have 0 or 1 reshape dimensions"},
    {"Pad", {{8, 2}, {10, 0}}, refused, "that wraps around", attribute_in("mode", "wrap"), concatenating, use_cat,
     "Unsupported pad mode"},
    {"Pad", {{8, 5}, {10, 0}}, refused, "with an input of axes", has_input(3),
     {"list the pads of every axis", pad_every_axis}, {},
     "TensorRT does not support dynamic axes for pad!"},
    {"RandomNormal RandomNormalLike RandomUniform RandomUniformLike", every_release, refused,
     "of other than float32 or float16",
     attribute_not("dtype", "1 10")},
    {"RandomNormalLike RandomUniformLike", before({10, 11}), refused, "of a constant",
     [](auto& model, auto& node) { return model.is_stored(node.inputs[0]); }},
    {"Range", before({8, 4}), refused, "of floats that are computed", counts_in_computed_floats,
     {"count in integers, and scale the result", count_in_integers}, {},
     "For range operator with dynamic inputs, this version of TensorRT only supports INT32!"},
    {"ReduceSum", {{8, 0}, {10, 0}}, refused, "with an empty list of axes",
     both(has_empty_axes, negated(reduces_nothing)),
     {"leave the list out", drop_empty_axes}},
    {"Reshape", {{8, 0}, {8, 5}}, refused, "of opset 14 without `allowzero`",
     both(opset_from(14), negated(has_attribute("allowzero"))),
     setting(onnx::int_attribute("allowzero", 0), "write ONNX's default"), {}, "Attribute not found: allowzero"},
    {"ReverseSequence", {{8, 0}, {8, 6}}, refused, "of a dynamic batch", both(is_dynamic_from_axis(0),
     [](auto& model, auto& node) { return size_along(model, node.inputs[0], int_of(node, "batch_axis", 1)) < 0; }), {},
     fixed_shapes},
    {"Scatter ScatterElements", since({8, 2}), refused, "with more updates than data along its axis",
     has_more_updates_than_data, decomposing()},
    {"ScatterND", since({10, 0}), refused, "with a `reduction`", attribute_not("reduction", "none"),
     combining_updates(), sum_otherwise,
     "Attribute reduction is not supported."},
    {"ScatterND", {{10, 0}, {10, 9}}, refused, "with `reduction` \"none\"", attribute_in("reduction", "none"),
     erasing("reduction", "leave the attribute out"), {}, "Attribute reduction is not supported."},
    {"Slice", every_release, refused, "of only some axes, which it does not list", slices_leading_axes,
     listing_slice_axes},
    {"Slice", before({10, 9}), refused, "with steps and no axes", both(has_input(4), negated(has_input(3))),
     listing_slice_axes},
    {"Squeeze", before({8, 0}), refused, "without axes", has_no_axes, listing_squeezed_axes, {},
     "Attribute not found: axes"},
    {"Squeeze", since({8, 0}), refused, "of a dynamic shape, without axes", both(has_no_axes, is_dynamic_from_axis(0)),
     {},
     "name the axis in the model's code, as in squeeze(1)", "Cannot infer squeeze dimensions from a dynamic shape!"},
    {"TopK", every_release, refused, "with K above 3840", has_too_large_k, {},
     "export with a smaller K, such as the number of boxes kept ahead of NMS",
     "Parameter check failed at: addTopK, condition: k > 0 && k <= MAX_TOPK_K"},
    {"Trilu", {{8, 5}, {8, 6}}, refused, "of more than 3 axes", rank_outside(2, 3), decomposing(), {},
     "Trilu input must have 2 or 3 input dimensions!"},
  };
  // clang-format on
}

}  // namespace

std::span<const Form> refused_forms() {
  static const std::vector<Form> forms = [] {
    std::vector<Form> all = layer_forms();
    std::ranges::move(tensor_forms(), std::back_inserter(all));
    return all;
  }();
  return forms;
}

}  // namespace kiln::doctor
