#pragma once

#include <span>
#include <vector>

#include "cpu/conv/conv_layer.h"
#include "plan/groups.h"

namespace kiln::cpu {

/// The plan's steps in their order, where convolutions that are better run as a chain make one group. `convs` has each
/// step's layer, or null for one that is no convolution. A result of under `least_bytes` is left to memory.
std::vector<Group> find_chains(const Plan& plan, std::span<const ConvLayerPtr> convs, int64_t least_bytes);

/// Takes a band of rows through all of a chain's convolutions, so that the results in between stay in the cache.
LayerPtr make_chain(const Plan& plan, const Group& chain, std::span<const ConvLayerPtr> convs, const Machine& machine);

}  // namespace kiln::cpu
