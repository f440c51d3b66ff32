#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kiln/engine.h"
#include "kiln/export.h"

// TensorRT's way of building and running. NvInfer.h, kilnrt.tensorrt and `kiln trtexec` only put their own spelling on
// it. A `release` is TensorRT's major version. An address is the GPU's where the engine runs on one, else the host's.
namespace kiln::trt {

/// The values are those of TensorRT's TensorFormat.
enum class Format { linear, chw2, hwc8, chw4, chw16, chw32, dhwc8, cdhw32, hwc, dla_linear, dla_hwc4, hwc16, dhwc };

/// As trtexec spells it.
KILN_API std::string_view format_name(Format format);
/// The value of TensorRT's DataType for a type that it has, and the other way round.
KILN_API int type_code(DataType type);
KILN_API DataType type_of_code(int code);

struct TensorFacts {
  DataType type = DataType::float32;
  std::optional<Shape> shape;  ///< -1 where a size varies; nothing where the rank is unknown
};

/// One ONNX node.
struct Layer {
  std::string name;
  int type = 0;                              ///< TensorRT 8's LayerType
  std::vector<std::string> inputs, outputs;  ///< an absent input is ""
};

KILN_API int layer_type(std::string_view onnx_operator);

struct ParseFault {
  int node = -1;
  std::string message;
};

struct ModelState;

/// A parsed ONNX file, with the types that the release gives its tensors. Copies share it.
class KILN_API Model {
 public:
  /// External weights lie beside `file`, which need not exist.
  static Model parse(const void* data, std::size_t size, const std::optional<std::filesystem::path>& file, int release);
  static Model load(const std::filesystem::path& file, int release);

  /// The operators that Kiln lacks. Other faults may depend on the shapes, or be repaired, and are left to the build.
  std::vector<ParseFault> faults() const;
  std::int64_t opset() const;
  /// Whether it holds its own INT8 scales.
  bool is_quantized() const;
  std::vector<Layer> layers() const;
  std::vector<std::string> inputs() const;
  std::vector<std::string> outputs() const;
  /// `input_shapes` replace those that the file declares.
  TensorFacts facts(const std::string& tensor, const std::map<std::string, Shape>& input_shapes = {}) const;

  ModelState& state() const { return *state_; }

 private:
  explicit Model(std::shared_ptr<ModelState> state) : state_(std::move(state)) {}
  std::shared_ptr<ModelState> state_;
};

/// An input or output of a network.
struct Port {
  std::string tensor;            ///< its name in the ONNX graph
  std::string name;              ///< in the engine
  std::optional<DataType> type;  ///< where the caller has set it
  std::optional<Shape> shape;    ///< likewise, for an input
  std::uint32_t formats = 1;     ///< a bit for each Format that the caller takes
};

/// An ONNX node that follows the model's own.
struct AddedNode {
  std::string op, name;
  std::vector<std::string> inputs, outputs;
  std::map<std::string, std::variant<std::int64_t, float, Shape, Tensor>> attributes;
};

/// In Network::flags, as TensorRT 9 has it. Release 10 moved it a bit down, and takes both.
constexpr std::uint32_t strongly_typed = 4;

/// A model, and the caller's changes to it. Tensors and layers go by their names in the ONNX graph.
struct Network {
  std::optional<Model> model;  ///< nothing until one is parsed
  std::uint32_t flags = 0;     ///< TensorRT's NetworkDefinitionCreationFlags
  std::vector<Port> inputs, outputs;
  std::vector<AddedNode> added;
  Ranges ranges;
  std::map<std::string, DataType> precisions;  ///< a layer's name goes ahead of a pattern with `*`
};

/// With the model's own inputs and outputs.
KILN_API Network network_of(const Model& model);

using OptimizationProfile = std::map<std::string, ShapeRange>;

struct Calibrator {
  /// The address of each of those inputs, or nothing after the last batch.
  std::function<std::vector<const void*>(const std::vector<std::string>& names)> next_batch;
  std::function<std::string()> read_cache;
  std::function<void(const std::string&)> write_cache;
};

struct ProgressMonitor {
  std::function<void(const std::string& phase, int steps)> phase_start;
  /// False ends the build.
  std::function<bool(const std::string& phase, int step)> step_complete;
  std::function<void(const std::string& phase)> phase_finish;
};

struct Config {
  bool fp16 = false, bf16 = false, int8 = false, dla = false;
  int optimization_level = 3;
  std::vector<OptimizationProfile> profiles;
  OptimizationProfile calibration_profile;
  std::optional<Calibrator> calibrator;
  std::optional<ProgressMonitor> monitor;
  /// For what TensorRT has no setting for. With no device, it is the GPU of this thread's CUDA context, if any.
  BuildOptions options{""};
};

struct IoTensor {
  std::string name;
  DataType type = DataType::float32;
  Shape shape;  ///< as the model has it, whatever the format; -1 where a size varies
  bool is_input = false;
  Format format = Format::linear;
  int vectorized_axis = -1;
  int components = 1;  ///< of a vector
  std::string format_description;
};

struct CudaEngineState;

/// An engine with the inputs and outputs that the release gives it. Copies share it.
class KILN_API CudaEngine {
 public:
  static CudaEngine build(const Network& network, const Config& config);
  static CudaEngine deserialize(const void* data, std::size_t size, int release);
  static CudaEngine load(const std::filesystem::path& file, const std::string& device, int release);

  const Engine& engine() const;
  /// The inputs, and then the outputs.
  const std::vector<IoTensor>& tensors() const;
  /// Throws Error, listing the names, for another name.
  std::size_t index_of(std::string_view name) const;

  int profile_count() const;
  ShapeRange profile_shapes(std::size_t input, int profile) const;

  /// Before release 10 each tensor has a binding for each profile, as in "images [profile 1]".
  const std::vector<std::string>& binding_names() const;
  std::size_t tensor_of_binding(int binding) const;

  const CudaEngineState& state() const { return *state_; }

 private:
  explicit CudaEngine(std::shared_ptr<const CudaEngineState> state) : state_(std::move(state)) {}
  std::shared_ptr<const CudaEngineState> state_;
};

struct OutputAllocator {
  /// Gives memory of `bytes` or more, which may be `current`.
  std::function<void*(void* current, std::uint64_t bytes, std::uint64_t alignment, void* stream)> reallocate;
  std::function<void(const Shape&)> notify_shape;
};

struct ExecutionState;

/// A tensor is its place in CudaEngine::tensors(). Every member throws Error for one that it cannot take.
class KILN_API ExecutionContext {
 public:
  explicit ExecutionContext(const CudaEngine& engine);
  ExecutionContext(ExecutionContext&&) noexcept;
  ExecutionContext& operator=(ExecutionContext&&) noexcept;
  ~ExecutionContext();

  int profile() const;
  /// Unsets the shapes that lie outside it.
  void set_profile(int profile);
  /// Throws Error for a binding of another profile.
  std::size_t tensor_of_binding(int binding) const;

  void set_input_shape(std::size_t tensor, const Shape& shape);
  /// The inputs whose shapes are yet to be set.
  std::vector<std::string> unspecified_inputs() const;
  /// -1 where an input's shape is not set, or where the data decides and no inference has run at these shapes.
  Shape shape(std::size_t tensor);
  /// In vectors, for a format that has them.
  Shape strides(std::size_t tensor);
  /// What an output's buffer must hold, in bytes; -1 where an input's shape is not set, or nothing bounds it.
  std::int64_t max_output_size(std::size_t tensor);
  /// The shapes that Kiln's own Context takes for the inputs, with their formats spelt out.
  std::vector<Shape> stored_input_shapes() const;

  void* address(std::size_t tensor) const;
  void set_address(std::size_t tensor, const void* address);
  /// Nothing removes it.
  void set_allocator(std::size_t tensor, std::optional<OutputAllocator> allocator);

  /// Runs on the addresses that were set, and then records `inputs_consumed`, a CUevent or null. It waits for the
  /// stream only where the shape of an output depends on the data.
  void enqueue(void* stream, void* inputs_consumed = nullptr);
  /// Likewise on an address for each binding, of which it reads those of its profile.
  void enqueue_bindings(void* const* bindings, void* stream, void* inputs_consumed = nullptr);
  /// Waits for the results, and repeats an inference that overflows FP16.
  void execute_bindings(void* const* bindings);

  /// Waits for the GPU, and times each layer at the shapes that are set, in a run of its own.
  void report_layer_times(const std::function<void(const std::string& layer, float milliseconds)>& report);
  /// At the shapes that are set, or else at those that the engine was tuned for.
  std::vector<LayerInfo> layers();

 private:
  std::unique_ptr<ExecutionState> state_;
};

/// The inspector's text, as JSON or with a line for each layer. `context` may be null.
KILN_API std::string engine_information(const CudaEngine& engine, ExecutionContext* context, bool as_json);
KILN_API std::string layer_information(const CudaEngine& engine, ExecutionContext* context, int layer, bool as_json);

}  // namespace kiln::trt
