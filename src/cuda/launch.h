#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/hash.h"
#include "kiln/tensor.h"

namespace kiln::cuda {

/// A place in device memory. The values of Space are stored in engine files.
struct Address {
  enum class Space : uint8_t {
    arena = 0,
    input = 1,
    output = 2,
    constant = 3,
    status = 4,     ///< where kernels report faults to the host
    buffer = 5,     ///< a plan's buffer, until memory is laid out
    workspace = 6,  ///< likewise, memory that the launches of one step share
  };

  Space space = Space::arena;
  int32_t index = 0;
  int64_t offset = 0;  ///< bytes

  Address plus(int64_t bytes) const { return {space, index, offset + bytes}; }
};

/// The status starts with a 32-bit word: 1 for an index out of range, or `bad_size_status`. A byte for each layer
/// follows, for FP16 overflow; the layers past the last share it.
constexpr int64_t first_overflow_flag = 4, overflow_flags = 4092;
constexpr char bad_size_status = 2;

constexpr size_t tensor_map_bytes = 128;

/// How TMA, on sm_90, sees a tensor. Axes run from the innermost out.
struct TensorMap {
  Address base;
  int32_t element_bytes = 2;
  int32_t swizzle_bytes = 128;
  Shape sizes;
  Shape strides;  ///< bytes, of every axis but the innermost
  Shape box;      ///< a size for each axis; for im2col, channels and pixels
  Shape steps;
  Shape lower_corner, upper_corner;  ///< im2col only: how far the filter's origin goes past the picture
};

/// Data that a launch reads and that never changes. Made only if it is needed and the engine does not have it yet.
struct Constant {
  Digest key;
  int64_t bytes = 0;
  std::function<Blob()> make;
  bool only_numbers = false;  ///< any other bytes would be as safe and as fast, so timing need not make it
};

/// One kernel launch, as plain data. Every kernel is called `kernel` and takes one struct.
struct Launch {
  template <class Value>
  struct Patch {
    int32_t at = 0;  ///< the place in `arguments` that is filled in once addresses are known
    Value value;
  };

  Digest kernel;  ///< names the source
  std::array<int32_t, 3> grid{1, 1, 1};
  int32_t threads = 0;
  int32_t shared_bytes = 0;
  /// Asks for the most shared memory, so that its neighbours in the graph fit beside it, at the first-level cache's
  /// cost.
  bool makes_room = true;
  /// For persistent blocks, which share out `tiles` along one axis of the grid however many they are.
  struct Persistence {
    int32_t axis = -1, blocks_per_sm = 0, tiles = 0;
  } persistence;
  std::string arguments;
  std::vector<Patch<Address>> pointers;
  std::vector<Patch<TensorMap>> tensor_maps;

  /// Gives a GPU with that many multiprocessors as many persistent blocks as it can hold at once.
  void size_grid(int multiprocessors) {
    const auto [axis, blocks_per_sm, tiles] = persistence;
    if (axis < 0) return;
    grid[axis] = 1;
    grid[axis] = std::clamp(multiprocessors * blocks_per_sm / (grid[0] * grid[1] * grid[2]), 1, tiles);
  }

  template <class Visit>
  void for_each_address(Visit&& visit) {
    for (auto& pointer : pointers) visit(pointer.value);
    for (auto& map : tensor_maps) visit(map.value.base);
  }
};

/// A launch as a tactic gives it: its constant addresses index `constants`.
struct LaunchSpec {
  Launch launch;
  std::string source;
  std::vector<Constant> constants;
  int64_t workspace_bytes = 0;
  int32_t direction_at = -1;  ///< the place of args.backward, if the kernel has one

  /// `launch`, going through its tiles from the last if the kernel can.
  Launch heading(bool backward) const {
    Launch result = launch;
    if (direction_at >= 0) result.arguments[direction_at] = backward ? 1 : 0;
    return result;
  }
};

}  // namespace kiln::cuda
