#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doctor/names.h"

/// What each TensorRT release knows, as read from NVIDIA's public sources.
namespace kiln::doctor {

struct Release {
  int major = 0, minor = 0, patch = 0;

  /// "8.2", "8.2.1.8" or "11". Throws Error for anything else, and for a release outside 7 to 11.
  static Release parse(std::string_view text);
  /// "8.2"; "8.4.0" for that early release, which differs from the rest of 8.4.
  std::string name() const;
  bool is_early_8_4() const { return *this == Release{8, 4, 0}; }
  /// The newest opset that it documents; nothing where that is unknown.
  std::optional<int64_t> documented_opset() const;

  auto operator<=>(const Release&) const = default;
};

constexpr Release first_with_functions{10, 0};
constexpr Release first_with_dynamic_nms{7, 2};

/// Those at which some rule changes, oldest first.
const std::vector<Release>& distinct_releases();

/// The first release whose parser takes the standard operator, if any does.
std::optional<Release> first_release_with(std::string_view op_type);

}  // namespace kiln::doctor
