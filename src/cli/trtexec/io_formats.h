#pragma once

#include "cli/trtexec/flags.h"
#include "kiln/tensorrt.h"

namespace kiln::cli::trtexec {

/// As in "fp16".
std::string type_spelling(DataType type);
/// Throws Error, listing the types, for any other text.
DataType parse_type(std::string_view text);

/// Sets the types and formats that --inputIOFormats and --outputIOFormats give.
void set_io_formats(const Flags& flags, trt::Network& network);

}  // namespace kiln::cli::trtexec
