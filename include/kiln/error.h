#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "kiln/export.h"

namespace kiln {

/// A fault in what Kiln was given, or in the machine. Kiln's own bugs throw std::logic_error.
class KILN_API Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, std::string hint = {})
      : std::runtime_error(message), hint_(std::move(hint)) {}

  /// What to do about it; may be empty.
  const std::string& hint() const noexcept { return hint_; }

 private:
  std::string hint_;
};

/// Queued work passed FP16's range, and its outputs are wrong. The engine has widened that layer to FP32, so every
/// inference since the last check should be run again.
class KILN_API OverflowError : public Error {
 public:
  using Error::Error;
};

}  // namespace kiln
