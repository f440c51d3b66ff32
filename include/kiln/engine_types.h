#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/tensor.h"

// The options and descriptions that "kiln/engine.h" takes and gives: plain data, with no code behind it.
namespace kiln {

/// `automatic` is INT8 for a quantized model, else FP16 on a GPU and FP32 on a CPU. A CPU takes `bf16`, or on Arm
/// `fp16`, if it has the instructions.
enum class Precision { automatic, fp32, fp16, int8, bf16 };

/// The shapes that an input may take, and the one to tune for.
struct ShapeRange {
  Shape min, opt, max;
};

/// Told the stage and how far it has come. An exception thrown here ends the work.
using ProgressCallback = std::function<void(std::string_view stage, std::int64_t done, std::int64_t total)>;

/// The largest magnitude that INT8 must represent, by ONNX tensor name. "kiln/ranges.h" reads and writes them.
using Ranges = std::map<std::string, float>;

/// Gives the inputs of one sample, or nothing after the last. Called once for each `index`, from 0 upward.
using InputSource = std::function<std::vector<Tensor>(std::int64_t index)>;

/// `mse` gives each channel a scale, clipped for the least squared error; the others give each tensor one.
enum class CalibrationMethod { mse, entropy, min_max, percentile };

/// Where a float model's INT8 scales come from. Setting `ranges` or `calibration` makes Precision::automatic INT8.
struct Int8Options {
  Ranges ranges;            ///< used as given, and ahead of what calibration finds
  InputSource calibration;  ///< samples of batch 1 are stacked for a model that needs more
  CalibrationMethod method = CalibrationMethod::mse;
  double percentile = 99.999;
  /// Patterns, with `*` and `?`, of the ONNX nodes whose layers stay in floating point.
  std::vector<std::string> float_layers;
  /// Above 0, layers return to floating point until the outputs' relative error on calibration samples is within it.
  double max_error = 0;
};

/// Decode and non-maximum suppression to append to a bare YOLO head.
struct NmsOptions {
  std::string head = "auto";  ///< "auto", "yolov5", "yolov8" or "yolox"
  float score_threshold = 0.25F;
  float iou_threshold = 0.45F;
  int max_detections = 300;
  bool class_agnostic = false;
};

/// EfficientNMS_TRT, BatchedNMS_TRT or its dynamic twin, or ONNX's own operators with the plugins' four outputs.
enum class NmsForm { efficient, batched, standard };

struct BuildOptions {
  std::string device = "auto";  ///< "auto", "cpu", "cuda" or "cuda:N"
  std::string target;           ///< "sm_87" builds for that GPU without needing one
  int cuda_major = 0;           ///< the CUDA version to compile for; 0: the newest that the driver can load
  Precision precision = Precision::automatic;
  std::map<std::string, ShapeRange> shapes;  ///< by input name, or "" for the only input; min and max may be empty
  std::vector<std::string> outputs;          ///< the tensors to keep; empty for the model's own outputs
  std::optional<NmsOptions> nms;
  Int8Options int8;
  /// Patterns, with `*` and `?`, of the ONNX nodes that compute and keep their results in FP32 at any precision.
  std::vector<std::string> fp32_layers;
  bool strict = false;                          ///< refuse a faulty model, even where the repair is certain
  bool recipe = true;                           ///< false leaves the ONNX out of a saved fixed-shape CUDA engine
  int effort = 1;                               ///< 0 times nothing, 3 times the most candidates
  int threads = 0;                              ///< 0: as many as the process may use
  std::map<std::string, std::string> metadata;  ///< stored in the engine, over the model's own
  ProgressCallback progress;
};

struct LoadOptions {
  std::string device = "auto";  ///< "auto" is the engine's own device if this machine has it, else the CPU
  int threads = 0;
  bool rebuild = true;        ///< whether to build anew from the recipe when no stored plan fits
  bool ignore_plans = false;  ///< build from the recipe, and run none of the code that the file holds
  ProgressCallback progress;
};

struct TensorInfo {
  std::string name;
  DataType type = DataType::float32;
  Shape shape;       ///< -1 where the size varies
  ShapeRange range;  ///< inputs only
};

struct LayerInfo {
  std::string name;
  std::string op;
  std::string precision;           ///< "fp32", "fp16", "bf16", "fp8" or "int8"
  std::string tactic;              ///< "reference" where the plain evaluator runs the layer
  std::int64_t flops = 0;          ///< twice the multiply-adds of the plain algorithm
  std::int64_t bytes = 0;          ///< read and written, each element once
  std::vector<std::string> notes;  ///< why it was not fused with a neighbour, or has no kernel
};

struct MemoryInfo {
  std::int64_t weights = 0;    ///< shared by all contexts
  std::int64_t arena = 0;      ///< for each context
  std::int64_t peak_live = 0;  ///< the largest set of tensors alive at once: the least that an arena could take
};

/// What a file says of itself. For an ONNX model only `inputs` and `metadata` are known.
struct ModelInfo {
  bool is_engine = false;
  std::vector<TensorInfo> inputs, outputs;
  std::map<std::string, std::string> metadata;
  std::string device;  ///< "cpu" or "cuda:N"
  std::string target;  ///< "sm_87" for an engine built with BuildOptions::target
  Precision precision = Precision::automatic;
  std::vector<LayerInfo> layers;
  MemoryInfo memory;
};

}  // namespace kiln
