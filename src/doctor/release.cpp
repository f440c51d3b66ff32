#include "doctor/release.h"

#include "base/text.h"
#include "kiln/doctor.h"

namespace kiln::doctor {
namespace {

struct NewOperators {
  Release release;
  std::string_view op_types;
};

constexpr NewOperators new_operators[] = {
    {{7, 0},
     "Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Clip Concat "
     "Constant ConstantOfShape Conv ConvTranspose Cos Cosh DepthToSpace DequantizeLinear Div Dropout Elu Equal Erf "
     "Exp Expand Flatten Floor GRU Gather Gemm GlobalAveragePool GlobalMaxPool Greater HardSigmoid Identity "
     "ImageScaler InstanceNormalization LRN LSTM LeakyRelu Less Log LogSoftmax Loop MatMul Max MaxPool Mean Min Mul "
     "Neg Not Or PRelu Pad ParametricSoftplus Pow QuantizeLinear RNN RandomUniform RandomUniformLike Range Reciprocal "
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
     "ReduceSumSquare Relu Reshape Resize ScaledTanh Scan Selu Shape Sigmoid Sin Sinh Size Slice Softmax Softplus "
     "Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK Transpose Unsqueeze "
     "Upsample Where"},
    {{7, 1}, "GlobalLpPool If"},
    {{8, 0},
     "Celu CumSum EyeLike GatherElements GreaterOrEqual LessOrEqual LpNormalization LpPool NonMaxSuppression "
     "ReverseSequence ScatterND"},
    {{8, 2}, "Einsum GatherND IsNaN Round Scatter ScatterElements Sign"},
    {{8, 4}, "HardSwish Shrink Xor"},
    {{8, 5}, "GridSample MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign Trilu"},
    {{8, 6}, "GroupNormalization IsInf LayerNormalization"},
    {{10, 0}, "CastLike Gelu Hardmax Mish"},
    {{10, 1}, "DeformConv"},
    {{10, 13}, "BlackmanWindow HammingWindow HannWindow STFT"},
    {{10, 16}, "Attention RMSNormalization RotaryEmbedding TensorScatter"},
    {{11, 0}, "Swish"},
};

struct Shipment {
  std::string_view jetpacks, tensorrt;
};

constexpr Shipment shipments[] = {
    {"4.4 4.4.1 4.5 4.5.1", "7.1.3"},
    {"4.6", "8.0.1"},
    {"4.6.1 4.6.2 4.6.3 4.6.4 4.6.5 4.6.6", "8.2.1"},
    {"5.0 5.0.1", "8.4.0"},
    {"5.0.2", "8.4.1"},
    {"5.1 5.1.1 5.1.2 5.1.3 5.1.4 5.1.5 5.1.6", "8.5.2"},
    {"6.0", "8.6.2"},
    {"6.1 6.2 6.2.1 6.2.2", "10.3.0"},
    {"7.0 7.1", "10.13.3"},
    {"7.2", "10.16.2"},
};

}  // namespace

Release Release::parse(std::string_view text) {
  std::vector<int> numbers;
  const std::vector<std::string_view> parts = split(text, ".-");
  for (const std::string_view part : parts) {
    const std::optional<int64_t> number = parse_integer(part);
    if (number && *number >= 0 && *number < 1000) numbers.push_back(static_cast<int>(*number));
  }
  const size_t words = text.ends_with("-EA") ? 1 : 0;
  if (numbers.empty() || numbers.size() + words != parts.size() || numbers[0] < 7 || numbers[0] > 11) {
    throw Error(fmt::format("\"{}\" is no TensorRT release that Kiln knows", text),
                "give one from 7.0 to 11, such as 8.2 or 10.3");
  }
  // A release without a patch number is the generally available one, and not its preview.
  return {numbers[0], numbers.size() > 1 ? numbers[1] : 0, numbers.size() > 2 ? numbers[2] : 1};
}

std::string Release::name() const { return is_early_8_4() ? "8.4.0" : fmt::format("{}.{}", major, minor); }

std::optional<int64_t> Release::documented_opset() const {
  if (major < 8) return 11;
  if (*this < Release{8, 4, 1}) return 13;
  if (major < 10) return 17;
  if (*this < Release{10, 4}) return 20;
  return std::nullopt;
}

const std::vector<Release>& distinct_releases() {
  static const std::vector<Release> releases = {{7, 1},  {7, 2},  {8, 0},  {8, 2},  {8, 4, 1}, {8, 5},   {8, 6},
                                                {10, 0}, {10, 1}, {10, 3}, {10, 7}, {10, 13},  {10, 16}, {11, 0}};
  return releases;
}

std::optional<Release> first_release_with(std::string_view op_type) {
  for (const NewOperators& row : new_operators) {
    if (is_listed(op_type, row.op_types)) return row.release;
  }
  return std::nullopt;
}

}  // namespace kiln::doctor

std::string kiln::tensorrt_of_jetpack(std::string_view jetpack) {
  // A bare major version is its oldest release here, so that what passes holds for the whole series.
  std::string name(jetpack);
  if (name.find('.') == std::string::npos) name += name == "4" ? ".4" : ".0";
  if (split(name, ".").size() == 3 && name.ends_with(".0")) name.resize(name.size() - 2);
  for (const doctor::Shipment& shipment : doctor::shipments) {
    if (doctor::is_listed(name, shipment.jetpacks)) return std::string(shipment.tensorrt);
  }
  throw Error(fmt::format("\"{}\" is no JetPack that Kiln knows", jetpack),
              "give one from 4.4 to 7.2, such as 4.6.1, or name its TensorRT release");
}
