#include "ops/import/convolution.h"
#include "ops/import/matrix.h"
#include "ops/import/table.h"
#include "ops/quantize.h"
#include "ops/support.h"

// An operator on integers is decomposed into its float operator between Dequantize and Quantize, which is the form that
// INT8 lowering looks for.
namespace kiln::importing {
namespace {

/// A scale and a zero point of one shape: a scalar, or a vector.
struct Coding {
  Term scale, zero;

  /// `given_zero` may be absent.
  Coding(Term given_scale, Term given_zero, DataType type)
      : scale(given_scale.cast(DataType::float32)), zero(given_zero ? given_zero : given_scale.like(0).cast(type)) {
    const int64_t count = std::max(scale.count(), zero.count());
    const Shape shape = count == 1 ? Shape() : Shape{count};
    for (Term* term : {&scale, &zero}) *term = term->count() == 1 ? term->reshape({}).expand(shape) : term->flat();
  }

  Term quantize(Term x, int axis = 0) const {
    return x.cast(DataType::float32).apply(Quantize{scale.rank() == 0 ? 0 : axis}, {scale, zero});
  }
  Term dequantize(Term q, int axis = 0) const {
    return q.apply(Dequantize{scale.rank() == 0 ? 0 : axis}, {scale, zero});
  }
};

/// The real values of input `index`, whose scale and zero point follow it.
Term dequantized(OnnxNode& node, int index, int axis = 0) {
  const Term q = node.input(index);
  return Coding(node.input(index + 1), node.optional_input(index + 2), q.type()).dequantize(q, axis);
}

/// Quantizes by input `index` and the zero point that follows it. Where that is absent, the type is input `like`'s.
Terms requantized(OnnxNode& node, Term y, int index, int like = 0) {
  return {Coding(node.input(index), node.optional_input(index + 1), node.input(like).type()).quantize(y)};
}

/// With no axis stated, ONNX says 1, but TensorRT and the files made for it mean 0.
int coding_axis(OnnxNode& node) {
  const Term x = node.input(0);
  const int64_t count = node.input(1).count();
  node.ignore({"axis"});
  if (count == 1) return 0;
  return node.axis(x, x.rank() > 1 && x.size(1) == count ? 1 : 0);
}

/// QuantizedInput `index`, which has an entry for each block along the axis, with one for each element.
Term unblocked(OnnxNode& node, int index) {
  const Term x = node.input(0);
  const Term blocks = node.optional_input(index);
  if (!blocks) return node.input(1).like(0).cast(DataType::float32);
  const int axis = node.axis(x, 1);
  const Term owners = positions(node.graph(), x.size(axis)) / static_cast<double>(node.integer("block_size"));
  return blocks.cast(DataType::float32).gather(axis, owners);
}

DataType stated_type(OnnxNode& node, DataType fallback) {
  const int64_t code = node.integer("output_dtype", 0);
  return code == 0 ? fallback : onnx::data_type_from_code(code);
}

/// The scale or the zero point as floats that broadcast against the first input.
Term spread(OnnxNode& node, int index) {
  if (node.integer("block_size", 0) > 0) return unblocked(node, index);
  const int axis = coding_axis(node);
  if (!node.optional_input(index)) return node.input(1).like(0).cast(DataType::float32);
  const Term x = node.input(0);
  const Term given = node.input(index).cast(DataType::float32);
  if (given.count() == 1) return given.reshape({});
  require_shape(given.flat().tensor_type(), {x.size(axis)}, index == 1 ? "scales" : "zero points");
  return given.along_axis(axis, x.rank());
}

/// Adds the zero point, or takes it away. That of FP8 is nearly always 0.
Term with_zero(OnnxNode& node, ScalarOp op, Term levels) {
  const Term zero = spread(node, 2);
  return equal_to(zero, zero.like(0)).is_all(true) ? levels : combine(op, levels, zero);
}

Terms quantize_to(OnnxNode& node, DataType type) {
  node.ignore({"precision"});
  const bool saturates = node.flag("saturate", true);
  if (!is_float8(type) && node.integer("block_size", 0) <= 0) {
    return {Coding(node.input(1), node.optional_input(2), type).quantize(node.input(0), coding_axis(node))};
  }
  const Term levels = node.input(0).cast(DataType::float32) / spread(node, 1);
  return node.converted_result(with_zero(node, ScalarOp::add, is_float8(type) ? levels : levels.map(ScalarOp::round)),
                               type, saturates);
}

Terms quantize_linear(OnnxNode& node) {
  return quantize_to(node, stated_type(node, node.optional_input(2) ? node.declared_type(2) : DataType::uint8));
}

Terms dequantize_linear(OnnxNode& node) {
  const Term y = !is_float8(node.declared_type(0)) && node.integer("block_size", 0) <= 0
                     ? dequantized(node, 0, coding_axis(node))
                     : with_zero(node, ScalarOp::sub, node.input(0).cast(DataType::float32)) * spread(node, 1);
  const DataType type = stated_type(node, node.declared_type(1));
  if (type != node.declared_type(1)) return node.converted_result(y, type);
  node.gives(type);
  return {y};
}

Terms tensorrt_quantize(OnnxNode& node) { return quantize_to(node, DataType::float8e4m3fn); }

Terms tensorrt_dequantize(OnnxNode& node) {
  if (is_float8(node.declared_type(0))) return dequantize_linear(node);
  throw Error(fmt::format("its input is {}, and not FP8", name_of(node.declared_type(0))),
              "export with a TRT_FP8QuantizeLinear ahead of it, or with weights of the type float8e4m3fn");
}

Terms dynamic_quantize(OnnxNode& node) {
  constexpr float top = 255;
  const Term x = node.input();
  const auto extreme = [&](Reduce::Kind kind) { return x.reduce(kind, axes_between(0, x.rank())).reshape({}); };
  const Term low = minimum(extreme(Reduce::Kind::min), x.like(0));
  const Term high = maximum(extreme(Reduce::Kind::max), x.like(0));
  const Term scale = either(equal_to(low, high), x.like(1), (high - low) / top);
  const Term zero = (low / scale).map(ScalarOp::neg).map(ScalarOp::round).cast(DataType::uint8);
  return {Coding(scale, zero, DataType::uint8).quantize(x), scale, zero};
}

/// QuantizedInput `index` less its zero point, as floats.
Term centred(OnnxNode& node, int index, int axis) {
  const Term q = node.input(index);
  return Coding(q.like(1), node.optional_input(index + 2), q.type()).dequantize(q, std::max(axis, 0));
}

/// Winograd's rounding can leave an integer sum slightly off.
Term whole(Term sums) { return sums.map(ScalarOp::round).cast(DataType::int32); }

Terms conv_integer(OnnxNode& node) { return {whole(convolution(node, centred(node, 0, 1), centred(node, 1, 0), {}))}; }

Terms matmul_integer(OnnxNode& node) {
  return {whole(matmul(centred(node, 0, node.input(0).rank() - 2), centred(node, 1, node.input(1).rank() - 1)))};
}

// The inputs of an operator with two quantized operands.
enum QuantizedInput {
  first_scale = 1,
  second = 3,
  second_scale,
  result_scale = 6,
  conv_bias = 8,
  gemm_bias = 6,
  gemm_scale
};

/// An int32 bias is in units of the product of the operands' scales.
Term real_bias(OnnxNode& node, int index) {
  const Term bias = node.optional_input(index);
  if (!bias) return {};
  return bias.cast(DataType::float32) * (node.input(first_scale).flat() * node.input(second_scale).flat());
}

Terms linear_conv(OnnxNode& node) {
  const Term y = convolution(node, dequantized(node, 0, 1), dequantized(node, second), real_bias(node, conv_bias));
  return requantized(node, y, result_scale);
}

Terms linear_matmul(OnnxNode& node) {
  const Term a = dequantized(node, 0, std::max(node.input(0).rank() - 2, 0));
  return requantized(node, matmul(a, dequantized(node, second, node.input(second).rank() - 1)), result_scale);
}

Terms linear_gemm(OnnxNode& node) {
  Term y = transposed_product(node, dequantized(node, 0), dequantized(node, second, node.flag("transB") ? 0 : 1));
  if (const Term bias = real_bias(node, gemm_bias)) y = y + bias;
  y = y * node.real("alpha", 1);
  return node.optional_input(gemm_scale) ? requantized(node, y, gemm_scale) : Terms{y};
}

template <ScalarOp op>
Terms linear_binary(OnnxNode& node) {
  return requantized(node, combine(op, dequantized(node, 0), dequantized(node, second)), result_scale);
}

Terms linear_concat(OnnxNode& node) {
  constexpr int first_part = 2;
  Terms parts;
  for (int index = first_part; index < node.input_count(); index += 3) parts.push_back(dequantized(node, index));
  return requantized(node, concat(parts, node.axis(node.input(first_part), std::nullopt)), 0, first_part);
}

/// QLinearSigmoid is Sigmoid with a quantized input and output, and so on.
Terms linear_unary(OnnxNode& node) {
  constexpr std::string_view prefix = "QLinear";
  const bool channels_last = node.flag("channels_last");
  const Term x = dequantized(node, 0);
  const Operator* plain = find_operator({.op_type = node.op_type().substr(prefix.size())});
  OnnxNode inner =
      node.with_input(channels_last ? x.move_axis(x.rank() - 1, 1) : x, node.integer("opset", node.opset()));
  const Term y = plain->import(inner)[0];
  return requantized(node, channels_last ? y.move_axis(1, y.rank() - 1) : y, 3);
}

constexpr std::string_view float_sums = "Sums are exact up to 2^24, and have float32 precision beyond";

}  // namespace

OperatorFamily quantized_operators() {
  static constexpr Operator operators[] = {
      {"ConvInteger", conv_integer, 0, float_sums},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize},
      {"MatMulInteger", matmul_integer, 0, float_sums},
      {"QLinearConv", linear_conv},
      {"QLinearMatMul", linear_matmul},
      {"QuantizeLinear", quantize_linear},
      {.name = "TRT_FP8DequantizeLinear", .import = tensorrt_dequantize, .domain = Domain::plugin},
      {.name = "TRT_FP8QuantizeLinear", .import = tensorrt_quantize, .domain = Domain::plugin},
      from_onnx_runtime("DequantizeLinear", dequantize_linear),
      from_onnx_runtime("QGemm", linear_gemm),
      from_onnx_runtime("QLinearAdd", linear_binary<ScalarOp::add>),
      from_onnx_runtime("QLinearAveragePool", linear_unary),
      from_onnx_runtime("QLinearConcat", linear_concat),
      from_onnx_runtime("QLinearGlobalAveragePool", linear_unary),
      from_onnx_runtime("QLinearLeakyRelu", linear_unary),
      from_onnx_runtime("QLinearMul", linear_binary<ScalarOp::mul>),
      from_onnx_runtime("QLinearSigmoid", linear_unary),
      from_onnx_runtime("QLinearSoftmax", linear_unary),
      from_onnx_runtime("QuantizeLinear", quantize_linear),
  };
  return {"Quantization", operators};
}

}  // namespace kiln::importing
