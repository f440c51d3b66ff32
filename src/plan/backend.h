#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "kiln/engine_types.h"
#include "plan/plan.h"

namespace kiln {

struct Node;

/// How a backend wants its plans made.
struct PlanTraits {
  /// Keep activations between convolutions in `half_type`.
  bool half = false;
  /// In bytes: pad the channels of a convolution's input so that each pixel starts on a multiple.
  int pixel_alignment = 1;
  /// Merge convolutions that read one view, up to this many channels in all.
  int64_t merge_siblings_below = 0;
  /// Apply a 1x1 convolution's weights for upsampled channels before the upsampling: a quarter of their arithmetic, for
  /// one more step.
  bool splits_upsampling = false;
  /// If not 0, stores can have coarse operands (see Store), and only pictures of that many elements are split.
  int64_t coarse_operands_from = 0;
  /// Under `half`, the nodes that compute and keep their results in float32 all the same.
  std::function<bool(const Node&)> needs_float32;
  /// Likewise, but for those nodes alone: their readers may round the results to float16.
  std::function<bool(const Node&)> computes_in_float32;
  DataType half_type = DataType::float16;  ///< or bfloat16
  /// Without `half`: convolutions may round their operands to float16, but every buffer keeps its type.
  bool half_operands = false;
};

/// A plan made ready for a device: kernels chosen, weights packed, memory laid out. Immutable.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual const std::vector<TensorType>& input_types() const = 0;
  virtual const std::vector<TensorType>& output_types() const = 0;
  virtual const std::vector<LayerInfo>& layers() const = 0;
  virtual MemoryInfo memory() const = 0;
  /// The ONNX nodes that a layer stands for, where the backend can overflow.
  virtual std::vector<std::string> nodes_of(size_t /*layer*/) const { return {}; }
};

using ExecutablePtr = std::shared_ptr<const Executable>;

/// Thrown by a Runner whose layers made values too large for a narrowed buffer, so that its outputs are wrong.
struct Overflow : Error {
  /// `inference` says which one it was.
  Overflow(std::string_view inference, ExecutablePtr faulty, std::vector<size_t> overflowed)
      : Error(fmt::format("layer \"{}\" passed FP16's range in {}", faulty->layers().at(overflowed.at(0)).name,
                          inference)),
        executable(std::move(faulty)),
        layers(std::move(overflowed)) {}

  ExecutablePtr executable;
  std::vector<size_t> layers;  ///< rising
};

/// One context's working memory. Runs any executable of the backend that made it, one call at a time, and keeps
/// none alive for long. Whatever waits for results may throw Overflow.
class Runner {
 public:
  virtual ~Runner() = default;
  /// On dense buffers in the device's memory, queued on `stream` where the device has streams.
  virtual void enqueue(const ExecutablePtr& executable, std::span<const void* const> inputs,
                       std::span<void* const> outputs, void* stream) = 0;
  /// Waits for what is queued on `stream`.
  virtual void wait(void* /*stream*/) {}
  /// Throws, once, for a fault that queued work has met. `inference` names that work in the message.
  virtual void check(std::string_view /*inference*/) {}
  /// On tensors in host memory, which have the executable's types.
  virtual std::vector<Tensor> run(const ExecutablePtr& executable, Tensors inputs) = 0;
  /// The milliseconds of each of `runs` inferences, with the inputs already on the device.
  virtual std::vector<double> time(const ExecutablePtr& executable, Tensors inputs, int runs) = 0;
  /// The median milliseconds of each layer.
  virtual std::vector<double> profile(const ExecutablePtr& executable, Tensors inputs, int runs) = 0;
};

struct BackendOptions {
  bool half = false;     ///< arithmetic may be FP16
  bool dynamic = false;  ///< plans for other shapes will follow, and should need no new kernels
  int threads = 0;
  bool bfloat16 = false;  ///< arithmetic may be BF16
};

struct CompileOptions {
  /// At 0 nothing is timed: a layer takes the choice made for it at the nearest shape, or else the cost model's.
  int effort = 0;
  ProgressCallback progress;
  bool fuses = true;  ///< whether steps may share a kernel
};

/// One engine's use of one device. Holds what its executables share: packed weights, kernels and the tuner's choices.
/// Every member may be called from any thread.
class Backend {
 public:
  virtual ~Backend() = default;
  /// "cpu" or "cuda:N".
  virtual std::string device() const = 0;
  virtual PlanTraits traits() const = 0;
  virtual ExecutablePtr compile(const Plan& plan, const CompileOptions& options) = 0;
  virtual std::unique_ptr<Runner> make_runner() = 0;

  /// The shared state, and those of `executables` that can be kept as plain data.
  virtual std::string save(std::span<const ExecutablePtr> executables) const = 0;
  /// Takes back what save() gave, and returns the executables in it; the others must be compiled again, which the
  /// shared state makes quick. Throws Error, saying why, where the data does not fit this machine or this release.
  virtual std::vector<ExecutablePtr> restore(const Blob& saved) = 0;
  /// Why what was restored runs much slower than new plans would, or else nothing.
  virtual std::string drawback() const { return ""; }
  /// A precision that was not asked for and is much faster on this device, or else `automatic`.
  virtual Precision faster_precision() const { return Precision::automatic; }
};

}  // namespace kiln
