#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/in_place.h"

namespace kiln {

constexpr int64_t arena_alignment = 256;

struct ArenaOptions {
  /// For devices that run independent steps side by side: spends up to a fifth more memory on keeping them apart.
  bool concurrent = false;
  std::vector<Overwrite> overwrites;
};

/// The scratch buffers' places in one block of memory. But for overwrites, a step's results never share memory with
/// what it reads.
struct Arena {
  std::vector<int64_t> offsets;  ///< bytes, by buffer; -1 for one that is not scratch, or that nothing touches
  int64_t bytes = 0;
  int64_t peak_live = 0;  ///< the most bytes alive at once when the steps run in order, alignment included
  /// If concurrent: the earlier steps that each step must follow, for their data or their memory. Rising, and without
  /// those that another in the list already follows.
  std::vector<std::vector<int>> follows;
};

Arena lay_out_arena(const Plan& plan, const ArenaOptions& options = {});
/// For a backend that runs several steps as one launch: `launches` take the steps' place.
Arena lay_out_arena(std::span<const Buffer> buffers, std::span<const Access> launches,
                    const ArenaOptions& options = {});

}  // namespace kiln
