#pragma once

#include "ops/import/node.h"
#include "ops/window.h"

// The attributes that convolutions and pools share.
namespace kiln::importing {

enum class AutoPad { none, valid, same_upper, same_lower };

/// Throws Error unless every value lies between `least` and the limit on a window's extent.
void require_extents(const Shape& values, int64_t least, std::string_view role);

AutoPad read_auto_pad(OnnxNode& node);
/// With the pads as stated, whatever auto_pad says.
Window read_stated_window(OnnxNode& node, Term x, const Shape& kernel);
/// With auto_pad worked out for a filter that slides over `x`.
Window read_window(OnnxNode& node, Term x, const Shape& kernel);
/// Divides `total` between the two ends of `axis`.
void share_padding(Window& window, size_t axis, int64_t total, bool more_at_end);
/// How many positions the filter spans along `axis`.
int64_t reach_of(const Window& window, size_t axis);

/// The window over rows of height 1 that does what a window over one axis does. The fast kernels are two-dimensional.
Window over_rows(Window window);

}  // namespace kiln::importing
