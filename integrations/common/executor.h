#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "common/memory.h"

namespace kiln::adapter {

/// A tensor's bytes, in order. A span of an output that has no data is not wanted.
using Pieces = std::vector<Span>;
/// Says where an output goes, once its shape is known.
using PlaceOutput = std::function<Pieces(size_t index, const Port& output)>;

struct RunOptions {
  std::optional<void*> stream;  ///< for GPU work; by default the executor's own
  bool places_late = false;  ///< asks for the outputs' places only once the inference has succeeded, at a copy's cost
};

struct ComputeTimes {
  std::chrono::steady_clock::time_point start, end;
};

/// Runs an engine on tensors that lie anywhere, for one thread at a time. A tensor is used in place if it is whole,
/// aligned and on the engine's device; else it is copied.
class Executor {
 public:
  explicit Executor(Engine engine);

  /// Throws, naming the input, for a shape that the engine does not take.
  void set_shapes(const std::vector<Shape>& shapes);
  /// At the shapes that are set.
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  bool depends_on_data() const { return depends_on_data_; }

  /// Each input's pieces must add up to its bytes. Returns when the outputs are in place.
  ComputeTimes run(const std::vector<Pieces>& inputs, const PlaceOutput& place, const RunOptions& options = {});

 private:
  void describe_ports();
  void copy(const Span& to, const Span& from);
  void finish_copies();
  const void* gather(size_t index, const Pieces& pieces, int gpu);
  void scatter(Span whole, const Pieces& pieces);
  ComputeTimes run_on_device(const std::vector<const void*>& sources, const PlaceOutput& place, bool places_late);
  ComputeTimes run_on_host_memory(const std::vector<const void*>& sources, const PlaceOutput& place);

  Engine engine_;
  std::shared_ptr<kiln_context> context_;
  std::shared_ptr<void> own_stream_;
  std::vector<Port> inputs_, outputs_;
  bool depends_on_data_ = false;
  std::vector<Scratch> input_copies_, output_copies_;
  void* stream_ = nullptr;  ///< of the current run
  int copying_ = no_gpu;    ///< the GPU that has copies queued
};

}  // namespace kiln::adapter
