#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/hash.h"
#include "engine/device.h"
#include "engine/engine_file.h"
#include "engine/lru.h"
#include "engine/recipe.h"
#include "ops/import.h"
#include "plan/backend.h"

namespace kiln {

/// A model at given shapes: all of it, or where it runs in stages, up to the first shape that depends on data.
struct Partition {
  ExecutablePtr executable;
  Graph graph;  ///< evaluated where there is no executable, since planning it would take longer
  std::vector<std::string> inputs, outputs;
  std::vector<ImportedOutput> model_outputs;
  std::optional<Remainder> remainder;
  std::string why_staged;
  std::optional<Digest> key;  ///< names a partition that is likely to be reached again
  int widenings = 0;          ///< how often the engine had been widened when it was planned

  /// Whether the executable's last output is the table of sizes that BoundedImport describes.
  bool gives_sizes() const { return !remainder && executable->output_types().size() > model_outputs.size(); }
  /// Whether one executable gives the outputs, at shapes that are known ahead.
  bool has_fixed_outputs() const;
};

using PartitionPtr = std::shared_ptr<const Partition>;

/// Of a first partition. All later partitions count as one layer, the last.
std::vector<LayerInfo> layers_of(const Partition& partition);

/// Makes an engine's plans as they are needed, and keeps a bounded number. But for tune() and restore(), which come
/// first, every member may be called from any thread.
class Planner {
 public:
  Planner(Recipe recipe, const Device& device, int threads);

  /// Plans at the profile's opt, min and max.
  void tune(const ProgressCallback& progress);
  /// Takes back what save() gave. Throws Error where the plans do not fit.
  void restore(const Blob& plans, const Summary& summary);
  std::string save();

  /// Throws Error for shapes that are outside the profile, or that the model cannot take.
  PartitionPtr first_partition(const Shapes& shapes);
  /// Null unless it is for tuned shapes, and has been made.
  PartitionPtr tuned_partition(const Shapes& shapes);
  /// The partition for the remainder of `last`, whose outputs are among `known`. It runs on host_backend().
  PartitionPtr next_partition(const Partition& last, const NamedTensors& known);

  /// The graph that is planned for an imported one.
  Graph lowered(const Graph& imported) const;
  PlanTraits traits();

  /// Makes later plans compute in FP32 what overflowed in `partition`. Throws Error, naming the layer, where no new
  /// plan can be made.
  void widen(const Overflow& overflow, const Partition& partition);
  /// False for a partition from before the last widen().
  bool is_current(const Partition& partition) const { return partition.widenings == widenings_; }
  /// The recipe's, and those that widen() has added.
  std::vector<std::string> fp32_layers();

  const Recipe& recipe() const { return recipe_; }
  const Device& device() const { return device_; }
  int threads() const { return options_.threads; }
  Precision precision() const;
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  /// Empty unless the model has more than one partition.
  const std::vector<std::string>& first_partition_outputs() const { return first_partition_outputs_; }
  /// For each output, its axes whose sizes depend on the data.
  const Shapes& data_axes() const { return data_axes_; }
  Backend& backend() { return *backend_; }
  Backend& host_backend();

 private:
  std::shared_ptr<const onnx::Model> model();
  PartitionPtr plan_first_partition(const Shapes& shapes, const CompileOptions& options);
  void avoid_overflow();
  Overflow pinpointed(const Overflow& overflow, const Shapes& shapes, Tensors inputs) const;
  ExecutablePtr restored_for(const Shapes& shapes) const;

  Recipe recipe_;
  Device device_;
  BackendOptions options_;
  std::unique_ptr<Backend> backend_;
  std::vector<TensorInfo> outputs_;
  std::vector<std::string> first_partition_outputs_;
  Shapes data_axes_;
  std::vector<ExecutablePtr> restored_;
  bool is_restored_ = false;

  std::atomic<int> widenings_ = 0;
  std::mutex mutex_;  ///< guards the four members below
  std::vector<std::string> widened_;
  std::shared_ptr<const onnx::Model> model_;
  std::unique_ptr<Backend> host_backend_;
  std::map<Shapes, PartitionPtr>
      tuned_;  ///< has a key for each of the tuned shapes, whose partitions are never dropped

  Lru<Shapes, Partition> recent_;
  Lru<Digest, Partition> recent_later_;
};

}  // namespace kiln
