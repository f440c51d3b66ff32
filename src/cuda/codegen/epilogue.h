#pragma once

#include <optional>
#include <span>

#include "cuda/codegen/kernel_builder.h"

// The code for a heavy step's stores. Its result is [N, H, W, K]: pixels and their channels, whatever they stand for.
namespace kiln::cuda {

using Stores = std::span<const Store>;

/// How the lanes of a warp should share the results, so that its stores are coalesced.
enum class StorePattern {
  packs,     ///< a lane takes up to 8 neighbouring channels, starting on a multiple of their number
  channels,  ///< one element at a time, and neighbouring lanes take neighbouring channels
  pixels,    ///< one element at a time, and neighbouring lanes take neighbouring pixels
};

/// Whether its last axis can be moved in aligned packs of 8.
bool takes_packs(const View& view);
StorePattern store_pattern(Stores stores, int64_t channels);

/// A block's size, if the stores lay each block out whole and the same block of the next pixel right behind it, as a
/// detector's head does; else 0.
int64_t run_length(Stores stores, int64_t channels);

/// Results of one store, which fused steps take while they are in registers.
struct Forwarded {
  size_t store = 0;
  int64_t first_channel = 0, channels = 0;  ///< among all K
  bool is_stored = true;                    ///< whether something else needs the store's results in memory
};

/// The views that a kernel has in shared memory.
struct OnChip {
  /// A tensor of a chain, with a swizzled row for each pixel.
  struct Planes {
    View view;
    int at = 0, row_bytes = 0, plane_bytes = 0;  ///< `at` is the row of slot 0
    int first_byte = 0;                          ///< of the view among a pixel's
    bool is_padded = false;                      ///< whether pixels outside the picture must be zeros
  };

  std::vector<Planes> kept;
  /// Operands that are constants by channel, and rows of the table of biases. set_vectors(place, first) names the
  /// first of those rows, at channel 0.
  std::vector<View> vectors;
  bool halves_sums = false;    ///< whether that table is halved, with the sums: see takes_halved_sum()
  std::vector<View> unstored;  ///< destinations that nothing needs in global memory
};

/// Adds the constant STORE_PATTERN, and:
///
///   Place locate(args, n, y, x)                      where a pixel's elements lie
///   Operands<V> fetch<V>(args, place, channel)       loads what store() needs of other tensors
///   store<V>(args, place, channel, sums, operands, range, wanted = true)
///
/// `sums` are V results from `channel` on. V is 1, or under StorePattern::packs also 2, 4 or 8. Channels past the last
/// are ignored. A second template argument, below SCOPES, confines fetch() and store() to one set of like stores;
/// takes<scope>(channel) tells whether that has the channel. `range` is a RangeCheck, which the kernel must report.
///
/// store() returns a pack of Kept: the `forwarded` results. With `in_runs`, for stores that have a run_length(), it
/// returns every result and stores none. A channel is then {block, place in it}, and run_start(args, place, block)
/// tells where a block goes. set_slot(place, tensors, slot, inside) completes a place for the views `on_chip`.
void add_stores(Stores stores, int64_t channels, KernelBuilder& kernel, const std::optional<Forwarded>& forwarded = {},
                bool in_runs = false, const OnChip& on_chip = {});

/// Adds `args.batch`, `args.out_height` and `args.out_width`, of an operator that has stores.
void add_result_shape(const OpStep& step, KernelBuilder& kernel);
/// The same functions and kernels/row_stores.cuh, for an operator whose number of channels may depend on the inputs'
/// shapes. V may be above 1 where stores_packs().
void add_stores(const OpStep& step, KernelBuilder& kernel);
bool stores_packs(const OpStep& step);

}  // namespace kiln::cuda
