#pragma once

#include <memory>
#include <vector>

#include "engine/engine_file.h"
#include "engine/planner.h"
#include "kiln/engine.h"

namespace kiln {

struct Engine::State : Planner {
  using Planner::Planner;

  bool saves_model = true;
  std::filesystem::path source;  ///< the file that it was built from, where save() must not replace that

  PartitionPtr opt_partition() { return first_partition(opt_shapes(recipe().inputs)); }
  Summary summary();
};

struct EngineAccess {
  static Engine wrap(std::shared_ptr<Engine::State> state) { return Engine(std::move(state)); }
  static Engine::State& state_of(const Engine& engine) { return *engine.state_; }
};

}  // namespace kiln
