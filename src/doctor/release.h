#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "doctor/names.h"

namespace kiln::doctor {

/// A release of TensorRT.
struct Release {
  int major = 0, minor = 0, patch = 0;

  /// "8.2", "8.2.1.8" or "11". Throws Error for anything else, and for a release outside 7 to 11.
  static Release parse(std::string_view text);
  /// "8.2"; "8.4.0" for that early release, which differs from the rest of 8.4.
  std::string name() const;
  bool is_early_8_4() const { return *this == Release{8, 4, 0}; }

  auto operator<=>(const Release&) const = default;
};

constexpr Release first_with_functions{9, 0};
constexpr Release first_with_dynamic_nms{7, 2};
constexpr Release first_with_int64{9, 0};

/// Those that the rules cover, oldest first.
const std::vector<Release>& known_releases();
/// Whether it is newer than all of those.
bool is_newer_than_rules(Release release);

/// From `first` up to, but without, `end`.
struct Releases {
  static constexpr Release oldest{7, 0}, never{99, 0};
  Release first = oldest, end = never;

  bool contains(Release release) const { return first <= release && release < end; }
  bool has_end() const { return end != never; }
  /// "8.0 to 8.4", "from 10.0" or "all".
  std::string text() const;
};

constexpr Releases every_release;
constexpr Releases since(Release first) { return {first}; }
constexpr Releases before(Release end) { return {Releases::oldest, end}; }

}  // namespace kiln::doctor
