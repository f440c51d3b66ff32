#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "cpu/executable.h"

namespace kiln::cpu {

/// The choices that timing has made: by a convolution's family, and then by its number of pixels.
using TimedChoices = std::map<std::string, std::map<int64_t, Choice>>;

/// Chooses how to run convolutions. Any thread may call it.
class Tuner {
 public:
  Tuner(const Machine& machine, WeightStore& store) : machine_(machine), store_(store) {}

  /// Gives each of the blueprint's convolutions its choice. Their packed weights last as long as the layers returned.
  std::vector<LayerPtr> choose(Blueprint& blueprint, const CompileOptions& options);

  TimedChoices timed() const;
  void restore(TimedChoices timed);

 private:
  std::optional<Choice> nearest(const ConvProblem& problem) const;
  void remember(const ConvProblem& problem, const Choice& choice);

  Machine machine_;
  WeightStore& store_;
  mutable std::mutex mutex_;
  TimedChoices timed_;
};

/// Changes with every release, and whenever a saved plan or a Choice comes to mean something else.
std::string kernel_version();

}  // namespace kiln::cpu
