#include "doctor/operators.h"

namespace kiln::doctor {
namespace {

constexpr Availability operators[] = {
    {every_release,
     "Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Clip Concat "
     "Constant ConstantOfShape Conv ConvTranspose Cos Cosh DepthToSpace DequantizeLinear Div Dropout Elu Equal Erf "
     "Exp Expand Flatten Floor GRU Gather Gemm GlobalAveragePool GlobalMaxPool Greater HardSigmoid Identity "
     "ImageScaler InstanceNormalization LRN LSTM LeakyRelu Less Log LogSoftmax Loop MatMul Max MaxPool Mean Min Mul "
     "Neg Not Or PRelu Pad ParametricSoftplus Pow QuantizeLinear RNN RandomUniform RandomUniformLike Range Reciprocal "
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
     "ReduceSumSquare Relu Reshape Resize ScaledTanh Scan Selu Shape Sigmoid Sin Sinh Size Slice Softmax Softplus "
     "Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK Transpose Unsqueeze "
     "Upsample Where"},
    {since({7, 1}), "GlobalLpPool If"},
    {since({8, 0}),
     "Celu CumSum EyeLike GatherElements GreaterOrEqual LessOrEqual LpNormalization LpPool NonMaxSuppression "
     "ReverseSequence ScatterND"},
    {since({8, 2}), "Einsum GatherND IsNaN Round Scatter ScatterElements Sign"},
    {since({8, 4}), "HardSwish Shrink Xor"},
    {since({8, 5}),
     "GridSample MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign Trilu"},
    {since({8, 6}), "GroupNormalization IsInf LayerNormalization TRT_FP8DequantizeLinear TRT_FP8QuantizeLinear"},
    {since({9, 1}), "CastLike"},
    {since({9, 2}), "Hardmax"},
    {since({10, 0}), "Gelu Mish TRT_INT4DequantizeLinear TRT_INT4QuantizeLinear"},
    {since({10, 1}), "DeformConv"},
    {since({10, 4}), "BlackmanWindow HammingWindow HannWindow"},
    {since({10, 5}), "STFT"},
    {since({10, 8}), "TRT_FP4DynamicQuantize"},
    {since({10, 12}), "TRT_MXFP8DequantizeLinear TRT_MXFP8DynamicQuantize"},
    {since({10, 14}), "Attention"},
    {since({10, 15}),
     "RMSNormalization RotaryEmbedding TensorScatter TRT_BlockDequantize TRT_BlockQuantize TRT_DynamicQuantize "
     "TRT_QuantizedAttention"},
    {since({10, 16}), "DistCollective"},
    {since({11, 0}), "Swish TRT_Attention TRT_KVCacheUpdate TRT_MoE"},
};

/// The parser looks for plugins from 7.1.
constexpr Availability plugins[] = {
    {since({7, 1}),
     "CustomEmbLayerNormPluginDynamic CustomFCPluginDynamic CustomQKVToContextPluginDynamic "
     "CustomSkipLayerNormPluginDynamic DetectionLayer_TRT FlattenConcat_TRT GenerateDetection_TRT GridAnchor_TRT "
     "GroupNormalizationPlugin InstanceNormalization_TRT MultilevelCropAndResize_TRT MultilevelProposeROI_TRT "
     "PriorBox_TRT ProposalLayer_TRT PyramidROIAlign_TRT RPROI_TRT Region_TRT Reorg_TRT ResizeNearest_TRT"},
    {{{7, 1}, {11, 0}},
     "BatchedNMS_TRT CoordConvAC CropAndResize CustomGeluPluginDynamic NMS_TRT Normalize_TRT Proposal "
     "SpecialSlice_TRT"},
    {since({7, 2}), "GridAnchorRect_TRT"},
    {{{7, 2}, {11, 0}}, "BatchTilePlugin_TRT BatchedNMSDynamic_TRT LReLU_TRT"},
    {since({8, 0}), "CropAndResizeDynamic EfficientNMS_TRT"},
    {{{8, 0}, {11, 0}}, "EfficientNMS_ONNX_TRT NMSDynamic_TRT ProposalDynamic"},
    {{{8, 2}, {8, 4, 1}}, "EfficientNMS_TFTRT_TRT"},
    {since({8, 4, 1}),
     "DecodeBbox3DPlugin DisentangledAttention_TRT EfficientNMS_Explicit_TF_TRT EfficientNMS_Implicit_TF_TRT "
     "MultiscaleDeformableAttnPlugin_TRT PillarScatterPlugin VoxelGeneratorPlugin"},
    {since({8, 5}), "ROIAlign_TRT"},
    {{{8, 5}, {8, 6}}, "GroupNorm LayerNorm SeqLen2Spatial SplitGeLU fMHA_V2 fMHCA"},
    {{{8, 5}, {11, 0}}, "Clip_TRT"},
    {since({8, 6}), "ModulatedDeformConv2d"},
    {since({11, 0}), "TopkLastDim"},
};

constexpr Availability types[] = {
    {every_release, "bool float16 float32 int8 int32 int64"},
    {since({8, 0}), "float64"},
    {since({9, 0}), "bfloat16 float8e4m3fn"},
    {since({10, 0}), "int4"},
    {since({10, 8}), "float4e2m1"},
    {since({10, 12}), "float8e8m0"},
};

}  // namespace

std::span<const Availability> parser_operators() { return operators; }
std::span<const Availability> stock_plugins() { return plugins; }
std::span<const Availability> element_types() { return types; }

std::optional<Releases> find_releases(std::span<const Availability> table, std::string_view name) {
  for (const Availability& row : table) {
    if (is_listed(name, row.names)) return row.releases;
  }
  return std::nullopt;
}

bool is_never_parsed(std::string_view op_type) {
  return is_sequence_operator(op_type) ||
         is_listed(op_type,
                   "AffineGrid Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im "
                   "Compress ConvInteger DFT Det DynamicQuantizeLinear ImageDecoder MatMulInteger MaxRoiPool MaxUnpool "
                   "MelWeightMatrix Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement "
                   "OptionalHasElement QLinearConv QLinearMatMul RegexFullMatch SoftmaxCrossEntropyLoss StringConcat "
                   "StringNormalizer StringSplit TfIdfVectorizer Unique");
}

bool is_sequence_operator(std::string_view op_type) {
  return is_listed(op_type,
                   "ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert "
                   "SequenceLength SequenceMap SplitToSequence");
}

}  // namespace kiln::doctor
