#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "cuda/tactics/conv_chain.h"

// How a chain is cut up for kernels/conv_chain.cuh. Arrays of two are for y and x.
namespace kiln::cuda {

/// What one tile needs of each layer and tensor, and where a team has it.
struct ChainLayout {
  /// Pixels, counted from the tile's first.
  struct Region {
    std::array<int, 2> begin{1 << 20, 1 << 20}, end{-(1 << 20), -(1 << 20)};

    int size(int axis) const { return end[axis] - begin[axis]; }
    void include(const Region& other);
  };
  /// A tensor has a plane for each `row_bytes` of a pixel. A plane has a phase for each remainder of its readers'
  /// strides, in which each pixel has a slot, `pitch` to a row of the picture.
  struct Planes {
    Region region;
    int pitch = 0, rows = 0, phase_slots = 0, spare_slot = 0, plane_bytes = 0, at = 0;
    bool is_boxed = false;  ///< whether TMA loads it
  };
  struct Layer {
    Region region;
    int pitch = 0;

    int positions() const { return (region.size(0) - 1) * pitch + region.size(1); }
  };

  /// With `ahead`, an input has memory of its own, and is loaded for the next tile once its last reader is done.
  ChainLayout(const ConvChain& chain, std::array<int, 2> tile_size, bool ahead);

  /// Where a team has that pixel of a unit of the tensor at `index`, before the swizzle.
  int address(const ConvChain::Tensor& tensor, int index, int unit, std::array<int, 2> pixel) const;

  std::array<int, 2> tile;
  bool loads_ahead;
  std::array<int64_t, 2> tiles{};
  std::vector<Layer> layers;
  std::vector<Planes> tensors;
  int team_bytes = 0;
  int underread = 0, overread = 0;  ///< bytes around a team's that products of unused positions may read

 private:
  void find_regions(const ConvChain& chain, std::array<std::optional<int>, 2> borders);
  void size_planes(const ConvChain& chain, std::optional<int> shared_pitch);
  void place_planes(const ConvChain& chain);
};

/// A block's warps, how they share out each layer, and its shared memory.
struct ChainConfig {
  struct Layer {
    int columns = 0, pieces = 1, m_tiles = 1;  ///< see kernels/chain_layer.cuh
    int weights_at = 0, table_at = 0;
  };

  int teams = 1, team_threads = 128;
  std::vector<Layer> layers;
  int teams_at = 0, staging_at = 0, warp_staging_bytes = 0, barriers_at = 0, shared_bytes = 0;
  double cost = 0;

  std::string name(const ChainLayout& layout) const;
};

/// Nothing where it does not fit the GPU.
std::optional<ChainConfig> fit_chain(const ConvChain& chain, const ChainLayout& layout, int teams, int team_threads);

}  // namespace kiln::cuda
