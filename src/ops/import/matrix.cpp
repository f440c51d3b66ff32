#include "ops/import/matrix.h"

#include "ops/import/activation.h"
#include "ops/import/attention.h"
#include "ops/import/einsum.h"
#include "ops/import/table.h"

namespace kiln::importing {
namespace {

Terms matrix_product(OnnxNode& node) { return {matmul(node.input(0), node.input(1))}; }

Terms gemm(OnnxNode& node) {
  const Term product = transposed_product(node, node.input(0), node.input(1));
  const float alpha = node.real("alpha", 1);
  const float beta = node.real("beta", 1);
  const bool scales_integers = !is_float(product.type()) && (alpha != 1 || beta != 1);
  const DataType type = scales_integers ? DataType::float64 : product.type();
  Term y = product.cast(type) * alpha;
  if (const Term bias = node.optional_input(2); bias && beta != 0) y = y + bias.cast(type) * beta;
  return {y.cast(product.type())};
}

Terms fused_gemm(OnnxNode& node) {
  const std::vector<float> alpha = node.reals("activation_alpha");
  const std::vector<float> beta = node.reals("activation_beta");
  std::span<const float> alphas = alpha;
  std::span<const float> betas = beta;
  return {NamedActivation(node.text("activation"), alphas, betas)(gemm(node)[0])};
}

Terms fused_product(OnnxNode& node) {
  const auto operand = [&](int index, std::string_view has_rows_first) {
    const Term x = node.input(index);
    return node.flag(has_rows_first) && x.rank() > 2 ? x.move_axis(0, x.rank() - 2) : x;
  };
  return {transposed_product(node, operand(0, "transBatchA"), operand(1, "transBatchB")) * node.real("alpha", 1)};
}

Terms contraction(OnnxNode& node) { return {einsum(node.text("equation"), node.inputs())}; }

}  // namespace

Term transposed_product(OnnxNode& node, Term a, Term b) {
  if (node.flag("transA") && a.rank() > 1) a = a.transposed();
  if (node.flag("transB") && b.rank() > 1) b = b.transposed();
  return matmul(a, b);
}

OperatorFamily matrix_operators() {
  static constexpr Operator operators[] = {
      {"Attention", attention},
      {"Einsum", contraction},
      {"Gemm", gemm},
      {"MatMul", matrix_product},
      {"RotaryEmbedding", rotary_embedding},
      {"Attention", projected_attention, 0, "`do_rotary`, a mask of four axes and a shared cache are refused",
       Domain::onnx_runtime},
      from_onnx_runtime("FusedGemm", fused_gemm),
      from_onnx_runtime("FusedMatMul", fused_product),
      {"MultiHeadAttention", multi_head_attention, 0, "A cache that the past and the present share is refused",
       Domain::onnx_runtime},
  };
  return {"Matrices and attention", operators};
}

}  // namespace kiln::importing
