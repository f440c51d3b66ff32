#pragma once

#include <span>
#include <string_view>

#include "kiln/finding.h"

namespace kiln::doctor {

/// A message of TensorRT, or of a program around it, whose cause is known.
struct KnownMessage {
  /// Alternatives between '|', of any case. In one alternative, "..." stands for any text.
  std::string_view patterns;
  std::string_view code, cause;
  std::string_view remedy;  ///< {} stands for the options that name the release
  Severity severity = Severity::error;
};

/// The first that matches a line explains it.
std::span<const KnownMessage> known_messages();
/// These name only the kind of failure, so they count where the log has no known error. The first is the most telling.
std::span<const KnownMessage> general_messages();

}  // namespace kiln::doctor
