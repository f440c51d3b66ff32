#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kiln/engine_types.h"
#include "kiln/export.h"
#include "kiln/tensor.h"

namespace kiln {

/// Reads an engine or an ONNX file without building, loading or needing a device. An ONNX model's inputs get the
/// shapes, and its metadata the entries, that a build with `options` would give them.
KILN_API ModelInfo read_model_info(const std::filesystem::path& model, const BuildOptions& options = {});

class Context;

/// A built model. Copies share it, and every member may be called from any thread.
class KILN_API Engine {
 public:
  /// Builds from an ONNX file, or anew from an engine file's recipe.
  static Engine build(const std::filesystem::path& model, const BuildOptions& options = {});
  static Engine build(const void* model, std::size_t size, const BuildOptions& options = {});
  static Engine load(const std::filesystem::path& file, const LoadOptions& options = {});
  static Engine load(const void* data, std::size_t size, const LoadOptions& options = {});
  /// Loads an engine file under `load`, or builds an ONNX file under `build`, telling them apart by content.
  /// What it builds is cached on disk, by content and options.
  static Engine open(const std::filesystem::path& model, const BuildOptions& build = {}, const LoadOptions& load = {});
  static Engine open(const void* model, std::size_t size, const BuildOptions& build = {}, const LoadOptions& load = {});

  /// Replaces `file` whole or not at all.
  void save(const std::filesystem::path& file) const;
  std::vector<std::byte> serialize() const;

  /// "cpu" or "cuda:N".
  std::string device() const;
  Precision precision() const;
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  const std::map<std::string, std::string>& metadata() const;
  /// A range for each tensor that was calibrated or given one; none for a model that holds its own scales.
  Ranges ranges() const;
  /// At the shapes that the engine was tuned for.
  std::vector<LayerInfo> layers() const;
  MemoryInfo memory() const;

  struct State;

 private:
  friend class Context;
  friend struct EngineAccess;
  explicit Engine(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

/// The working memory for one inference at a time. Contexts of one engine run at once and share its weights.
class KILN_API Context {
 public:
  explicit Context(const Engine& engine);
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Runs on tensors in host memory, given in the order of Engine::inputs().
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);

  /// Chooses the input shapes for enqueue(), time() and profile(), and plans for them now. Returns the output shapes.
  /// A new context has the shapes that the engine was tuned for. A size that depends on data is -1.
  std::vector<Shape> prepare(const std::vector<Shape>& input_shapes);
  /// The largest shape of each output at the prepared shapes: what its buffer for enqueue() must hold. A size that has
  /// no bound is -1, and only run() takes a model that has one.
  std::vector<Shape> output_bounds();
  /// The shapes that the last enqueue() or execute() gave, once its stream has ended. Each output is dense at its
  /// shape.
  std::vector<Shape> output_shapes();

  /// Runs on dense buffers in the engine's device memory, which may differ from call to call. A GPU engine queues the
  /// work on `stream`, a CUstream or cudaStream_t, and returns; a CPU engine, or one that runs in stages, returns when
  /// it is done.
  void enqueue(const std::vector<const void*>& inputs, const std::vector<void*>& outputs, void* stream = nullptr);
  /// Like enqueue(), but waits for the stream. As run() does, it repeats an inference that overflows FP16.
  void execute(const std::vector<const void*>& inputs, const std::vector<void*>& outputs, void* stream = nullptr);
  /// Throws if queued work that has ended met an index out of range, or overflowed. Unchecked, that fails the next
  /// inference.
  void check();

  /// The milliseconds of each of `runs` inferences, one at a time, on random input that is already on the device.
  std::vector<double> time(int runs);
  /// The median milliseconds of each layer over `runs` inferences, in the order of layers().
  std::vector<double> profile(int runs);
  /// At the prepared shapes.
  std::vector<LayerInfo> layers();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln
