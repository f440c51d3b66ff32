#pragma once

#include <string>
#include <string_view>

namespace kiln::video {

enum class SourceKind { file, pipe, camera, network };

/// Whether it starts with a scheme and "://".
bool is_address(std::string_view source);
/// A path that does not exist is a file.
SourceKind kind_of_source(const std::string& source);

/// An address with "***" for its password, and for any parameter that is named like one. Other text stays as it is.
std::string without_password(std::string_view source);

/// The address as FFmpeg must be given it: people type a password's "/", "?" and "#" as they are. Throws Error where it
/// is not clear where the password ends.
std::string with_escaped_password(std::string_view address);

}  // namespace kiln::video
