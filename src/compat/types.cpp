#include "compat/types.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/tensor.h"
#include "edit/nodes.h"

namespace kiln::trt {
namespace {

constexpr DataType types_by_code[] = {DataType::float32,      DataType::float16,  DataType::int8,
                                      DataType::int32,        DataType::boolean,  DataType::uint8,
                                      DataType::float8e4m3fn, DataType::bfloat16, DataType::int64};

constexpr int plugin_layer = 22;

constexpr std::pair<int, std::string_view> operators_by_layer_type[] = {
    {0, "Conv"},
    {2,
     "Relu LeakyRelu Sigmoid Tanh Elu Selu Celu Softsign Softplus Clip HardSigmoid HardSwish Mish Gelu "
     "ThresholdedRelu"},
    {3, "MaxPool AveragePool LpPool"},
    {4, "LRN"},
    {5, "BatchNormalization"},
    {6, "Softmax LogSoftmax Hardmax"},
    {7, "ConvTranspose"},
    {8, "Concat"},
    {9, "Add Sub Mul Div Pow Max Min Sum Mean Mod And Or Xor Equal Greater Less GreaterOrEqual LessOrEqual"},
    {11,
     "Exp Log Sqrt Reciprocal Abs Neg Sin Cos Tan Sinh Cosh Asin Acos Atan Asinh Acosh Atanh Ceil Floor Erf Not Sign "
     "Round IsInf IsNaN"},
    {13, "Reshape Transpose Flatten Squeeze Unsqueeze DepthToSpace SpaceToDepth"},
    {14,
     "ReduceMax ReduceMin ReduceMean ReduceSum ReduceProd ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp "
     "ReduceSumSquare GlobalAveragePool GlobalMaxPool GlobalLpPool"},
    {15, "TopK ArgMax ArgMin"},
    {16, "Gather GatherElements GatherND"},
    {17, "MatMul Gemm"},
    {19, "Constant"},
    {21, "Identity Dropout"},
    {23, "Slice Split Pad Expand Tile"},
    {24, "Shape Size"},
    {25, "PRelu"},
    {26, "Resize Upsample"},
    {30, "Loop Scan CumSum RNN GRU LSTM"},
    {31, "Where Trilu"},
    {32, "Range ConstantOfShape RandomNormal RandomNormalLike RandomUniform RandomUniformLike"},
    {33, "QuantizeLinear"},
    {34, "DequantizeLinear"},
    {37, "If"},
    {38, "ScatterND ScatterElements Scatter"},
    {39, "Einsum"},
    {41, "OneHot"},
    {42, "NonZero"},
    {43, "GridSample"},
    {44, "NonMaxSuppression"},
    {45, "ReverseSequence"},
    {46, "LayerNormalization InstanceNormalization GroupNormalization RMSNormalization"},
    {47, "Cast CastLike"},
};

}  // namespace

int type_code(DataType type) {
  const auto* const found = std::ranges::find(types_by_code, type);
  if (found == std::end(types_by_code)) fail("TensorRT has no type {}", name_of(type));
  return static_cast<int>(found - types_by_code);
}

DataType type_of_code(int code) {
  if (code < 0 || code >= std::ssize(types_by_code)) fail("Kiln lacks TensorRT's DataType {}", code);
  return types_by_code[code];
}

DataType type_in_release(DataType type, int release) {
  const bool is_wide_integer = type == DataType::int64 || type == DataType::uint64 || type == DataType::uint32;
  if (is_wide_integer) return release >= 9 ? DataType::int64 : DataType::int32;
  if (std::ranges::count(types_by_code, type) > 0) return type;
  return is_float(type) ? DataType::float32 : DataType::int32;
}

int layer_type(std::string_view onnx_operator) {
  for (const auto& [type, operators] : operators_by_layer_type) {
    if (edit::is_listed(onnx_operator, operators)) return type;
  }
  return plugin_layer;
}

}  // namespace kiln::trt
