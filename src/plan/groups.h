#pragma once

#include <span>
#include <vector>

#include "plan/dependencies.h"

// Which steps may legally run as one. Whether they do is up to a backend's tactics and its autotuner.
namespace kiln {

/// Steps that run together, in the place of the first.
struct Group {
  std::vector<int> steps;  ///< rising
  Access access;           ///< without the results that only its own steps read

  /// Whether `written`, a result of one of its steps, must reach memory.
  bool stores(const View& written) const;
};

/// One for each step.
std::vector<Group> single_groups(const Plan& plan);

/// Two groups, by their places in a list, and the group of both.
struct GroupMerge {
  int first = 0, second = 0;
  Group group;
};

/// Joins each group with the last one whose results it reads, and with the last one since that has the same input.
/// Any of the merges that share no group may be made together.
std::vector<GroupMerge> legal_merges(const Plan& plan, std::span<const Group> groups);

/// Joins groups of convolutions and poolings that follow each other, from `first` to `second`, where each but the last
/// feeds a later one. A run may be one group long. It may also start with a reduction and end with a map, as
/// squeeze-and-excite does. Any of the runs that share no group may be made together.
std::vector<GroupMerge> convolution_runs(const Plan& plan, std::span<const Group> groups, size_t most_steps);

}  // namespace kiln
