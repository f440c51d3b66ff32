// Forms that the parser takes, but reads otherwise than ONNX defines them: mostly, it never looks at an attribute.

#include "doctor/forms/repairs.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

bool has_negative_index(const ModelIndex& model, const Node& node) {
  const Tensor indices = model.folded(node.inputs[1]);
  return indices && extremes_of(indices).least < 0;
}

bool slices_shape(const ModelIndex& model, const Node& node) {
  const std::optional<Shape> shape = model.shape(node.inputs[0]);
  const bool keeps_end = node.attribute("end") == nullptr || (shape && int_of(node, "end", 0) >= std::ssize(*shape));
  return int_of(node, "start", 0) != 0 || !keeps_end;
}

int64_t split_size(const ModelIndex& model, const Node& node) {
  return size_along(model, node.inputs[0], int_of(node, "axis", 0));
}

bool splits_unevenly(const ModelIndex& model, const Node& node) {
  return split_size(model, node) > 0 && split_size(model, node) % std::ssize(node.outputs) != 0;
}

}  // namespace

std::span<const Form> miscomputed_forms() {
  // clang-format off
  static const std::vector<Form> forms = {
    {"ArgMax ArgMin", before({8, 0}), miscomputed, "with `select_last_index`", attribute_not("select_last_index", "0"),
     {"search the reversed axis", reverse_arg_extreme}},
    {"BatchNormalization", before({8, 5}), miscomputed, "in training mode", attribute_not("training_mode", "0"),
     {}, "call model.eval() before exporting"},
    {"Cast CastLike QuantizeLinear", since({9, 0}), doubtful, "with `saturate` off, which it ignores",
     attribute_in("saturate", "0")},
    {"Gather", before({8, 2}), miscomputed, "with negative indices", has_negative_index,
     {"count them from the start", make_indices_positive}, "index from the start in the model's code"},
    {"GridSample", since({8, 5}), miscomputed, "with `mode` \"linear\", which it reads as \"nearest\"",
     attribute_in("mode", "linear"),
     erasing("mode", "leave the mode out, since linear is the default")},
    {"GRU LSTM RNN", every_release, miscomputed, "with the batch first (`layout` 1)", attribute_not("layout", "0"),
     {"transpose around it", put_time_first}},
    {"LpPool", {{8, 0}, {10, 0}}, miscomputed, "with `ceil_mode`", attribute_not("ceil_mode", "0")},
    {"LpPool", {{8, 0}, {9, 3}}, miscomputed, "with dilations", attribute_not("dilations", "1")},
    {"MeanVarianceNormalization", since({8, 5}), miscomputed, "with `epsilon`", has_attribute("epsilon")},
    {"NonMaxSuppression", {{8, 0}, {8, 5}}, {"padded-nms", Severity::warning, "{} runs {} {}"},
     "as a plugin, whose limit counts for all classes together and whose spare rows repeat the last box", always,
     {}, "drop repeated rows in your program, or export without NMS and run `kiln fix --nms efficient`"},
    {"Pad", before({8, 5}), miscomputed, "with an input of axes", has_input(3),
     {"list the pads of every axis", pad_every_axis}},
    {"RandomNormal RandomNormalLike RandomUniform RandomUniformLike", every_release, doubtful,
     "with a `seed`, which it ignores", has_attribute("seed"), {}, "make the random numbers an input"},
    {reductions, before({10, 0}), miscomputed, "with `noop_with_empty_axes` and no axes", reduces_nothing,
    {"remove it", pass_input_on}},
    {"Reshape", before({8, 0}), miscomputed, "with `allowzero` and a size of 0", both(attribute_not("allowzero", "0"),
     [](auto& model, auto& node) { return std::ranges::count(folded_ints(model, node.inputs[1]), 0) > 0; })},
    {"RoiAlign", since({8, 5}), miscomputed, "without `sampling_ratio`, for which it assumes 1",
     negated(has_attribute("sampling_ratio")),
     setting(onnx::int_attribute("sampling_ratio", 0), "write ONNX's default")},
    {"ScatterND", {{8, 0}, {10, 0}}, miscomputed, "with a `reduction`", attribute_not("reduction", "none"),
     combining_updates(), sum_otherwise},
    {"ScatterElements", {{8, 2}, {10, 0}}, miscomputed, "with a `reduction`", attribute_not("reduction", "none"),
     combining_updates(), sum_otherwise},
    {"Shape", before({10, 0}), miscomputed, "with `start` or `end`", slices_shape,
     {"slice the whole shape", slice_whole_shape}},
    {"SpaceToDepth", every_release, miscomputed, "with `mode` \"CRD\"", attribute_not("mode", "DCR")},
    {"Split", before({10, 0}), miscomputed, "into unequal parts by `num_outputs`",
     both(has_attribute("num_outputs"), splits_unevenly),
     {"list the sizes", list_split_sizes}},
    {"Split", before({10, 0}), doubtful, "by `num_outputs` along a dynamic axis, unless the parts are equal",
     both(has_attribute("num_outputs"), [](auto& model, auto& node) { return split_size(model, node) < 0; })},
    {"TopK", before({8, 5}), miscomputed, "with `largest` off", attribute_in("largest", "0"),
     {"take the largest of the negated values", negate_top_k}},
    {"Trilu", since({8, 5}), miscomputed, "without `upper`, for which it assumes 0", negated(has_attribute("upper")),
     setting(onnx::int_attribute("upper", 1), "write ONNX's default")},
  };
  // clang-format on
  return forms;
}

}  // namespace kiln::doctor
