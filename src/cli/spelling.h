#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/spellings.h"
#include "kiln/engine.h"

// How values are written on the command line. Each parser throws Error, saying what it expected.

namespace kiln::cli {

/// "1x3x640x640", with `x`, `X`, `*` or commas, and with or without brackets.
Shape parse_shape(std::string_view text);
/// "1x3x?x?" where sizes vary.
std::string format_shape(const Shape& shape);

std::string parse_device(std::string_view text);
/// "PATTERN=fp16" or "PATTERN=fp32".
void add_layer_precision(const std::string& text, BuildOptions& options);
/// 12 for "12.2".
int parse_cuda_major(const std::string& text);
int cuda_major_of_jetpack(const std::string& text);

/// Class numbers, ranges such as "0-8", and names among `labels`.
std::vector<int> parse_classes(const std::vector<std::string>& items, const std::vector<std::string>& labels);

}  // namespace kiln::cli
