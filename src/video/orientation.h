#pragma once

#include <cstddef>
#include <cstdint>

// Orientations are numbered as in EXIF, from 1, which is upright, to 8.
namespace kiln::video {

inline bool swaps_sides(int orientation) { return orientation >= 5; }

/// The nearest one to an MP4 display matrix, which may be null.
int orientation_of_matrix(const uint8_t* matrix);

/// Copies RGB pixels of that stored size and pitch into packed rows, turned upright.
void copy_upright(const uint8_t* stored, int width, int height, size_t pitch, int orientation, uint8_t* target);

}  // namespace kiln::video
