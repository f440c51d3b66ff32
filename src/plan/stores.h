#pragma once

#include <optional>
#include <vector>

#include "plan/plan.h"

// Between stores and plain formulas, in which a heavy step's result is an operand like any other.
namespace kiln {

/// The last two axes of a store's views.
constexpr int store_block_axis = 3;
constexpr int store_channel_axis = 4;

/// Of each block.
inline int64_t taken_channels(const Store& store) { return store.formula.destination.shape[store_channel_axis]; }
inline int64_t filter_count(const ConvStep& conv) { return conv.weights.shape()[0]; }

/// Stands for a heavy step's result, as a dense [N, H, W, K].
constexpr BufferId sum_buffer = -2;

/// `result` is its result_shape().
Formula as_formula(const Store& store, const Shape& result);
/// Nothing unless the formula takes, at each position, one element of the result, and treats all pixels alike.
std::optional<std::vector<Store>> as_stores(const Formula& formula, const Shape& result);

}  // namespace kiln
