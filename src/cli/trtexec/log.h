#pragma once

#include <string_view>

namespace kiln::cli::trtexec {

// Lines in trtexec's form, with a time and a level. The text is escaped.

void log_info(std::string_view text);
void log_warning(std::string_view text);
void log_error(std::string_view text);

/// Sends the library's messages the same way.
void forward_library_log(bool verbose);

}  // namespace kiln::cli::trtexec
