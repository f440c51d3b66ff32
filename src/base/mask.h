#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/detector_types.h"

namespace kiln {

/// From the rising places, counted down each column in turn, at which a mask begins or ends. Two that are equal cancel.
Mask mask_from_edges(std::vector<uint32_t> edges, int width, int height);

int64_t pixel_count(const Mask& mask);

/// The `counts` of COCO's compressed form.
std::string encode_counts(const std::vector<uint32_t>& counts);
/// Throws Error for any other text.
std::vector<uint32_t> decode_counts(std::string_view text);

}  // namespace kiln
