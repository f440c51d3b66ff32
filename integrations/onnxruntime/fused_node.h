#pragma once

#include <list>
#include <mutex>

#include "common/executor.h"
#include "common/settings.h"
#include "onnxruntime/abi.h"

namespace kiln::ort {

/// A subgraph that Kiln runs, at any shapes and from any number of threads.
class FusedNode : public ComputeInfo {
 public:
  /// Builds an engine now if each input has a fixed shape, or a range in `settings`.
  FusedNode(const Graph* graph, const Node* fused, adapter::Settings settings, std::optional<void*> stream);

 private:
  struct Variant {
    adapter::Engine engine;
    int64_t tuned_elements = 0;  ///< of its inputs; 0 where its range was given
    std::list<adapter::Executor> idle;
  };

  void run(KernelContext* context);
  adapter::Engine build(const std::vector<adapter::ShapeRange>& ranges) const;
  Variant* find_variant(const std::vector<adapter::Shape>& shapes);
  Variant& variant_for(const std::vector<adapter::Shape>& shapes);

  std::string model_;
  std::vector<std::string> input_names_;
  adapter::Settings settings_;
  std::optional<void*> stream_;

  std::mutex building_;  ///< held through a build, while other shapes go on running
  std::mutex mutex_;     ///< guards the list and each one's idle executors
  std::list<Variant> variants_;
};

}  // namespace kiln::ort
