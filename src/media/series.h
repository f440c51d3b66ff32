#pragma once

#include <string_view>

namespace kiln::media {

/// Whether a second picture follows the first, as in MJPEG. The previews, depth maps and gain maps that cameras put
/// behind a photo do not count. `bytes` may be only the start of a stream.
bool starts_a_series(std::string_view bytes);

}  // namespace kiln::media
