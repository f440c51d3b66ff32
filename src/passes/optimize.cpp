#include "passes/optimize.h"

#include "ops/linear_input.h"
#include "passes/rules.h"

namespace kiln {

Graph optimize(const Graph& graph, const OptimizeOptions& options) {
  // A linear layer's ranges are those of the tensor that the file gives it.
  const auto fold_before_conv = [&](Rewriter& rewriter, const Node& node) {
    const bool keeps_input = options.keep_quantization && is_linear_input(rewriter.graph().value(node.inputs[0]));
    return keeps_input ? Replacement() : rules::fold_affine_before_conv(rewriter, node);
  };
  std::vector<Rule> all = {
      {"drop idle moves", rules::drop_idle_moves},
      {"join moves", rules::join_moves},
      {"slice a Concat's parts", rules::slice_concat_parts},
      {"simplify Concat", rules::simplify_concat},
      {"gather by Slice", rules::gather_by_slice},
      {"keep indices narrow", rules::keep_indices_narrow},
      {"resample by moves", rules::resample_by_moves},
      {"shrink constants", rules::shrink_constants},
      {"recognize a gated activation", rules::recognize_gated_activation},
      {"recognize normalization", rules::recognize_normalization},
      {"recognize SoftmaxMean", rules::recognize_softmax_mean},
      {"simplify a scalar operand", rules::simplify_scalar_operand},
      {"simplify a selection", rules::simplify_select},
      {"recognize attention", rules::recognize_attention},
      {"recognize deformable attention", rules::recognize_deformable_attention},
      {"patches as a pointwise Conv", rules::patches_as_pointwise_conv},
      {"ConvTranspose as Conv", rules::conv_transpose_as_conv},
      {"MatMul as Conv", rules::matmul_as_conv},
      {"fold an affine map after a convolution", rules::fold_affine_after_conv},
      {"fold an affine map before a convolution", fold_before_conv},
      {"merge parallel convolutions", rules::merge_parallel_convs},
      {"fold padding", rules::fold_padding},
      {"fold space to depth", rules::fold_space_to_depth},
      {"simplify Pool", rules::simplify_pool},
  };
  if (!options.keep_quantization) all.push_back({"decompose quantization", rules::decompose_quantization});
  // This one looks for a MatMul, which the others turn into a Conv.
  const Rule first{"gather before linear layers", rules::gather_before_linear_layers};
  return rewrite(rewrite_once(graph, {&first, 1}), all);
}

}  // namespace kiln
