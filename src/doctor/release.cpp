#include "doctor/release.h"

#include "base/text.h"
#include "kiln/doctor.h"

namespace kiln::doctor {
namespace {

struct Shipment {
  std::string_view jetpacks, tensorrt;
};

constexpr Shipment shipments[] = {
    {"4.4 4.4.1 4.5 4.5.1", "7.1.3"},
    {"4.6", "8.0.1"},
    {"4.6.1 4.6.2 4.6.3 4.6.4 4.6.5 4.6.6", "8.2.1"},
    {"5.0 5.0.1", "8.4.0"},
    {"5.0.2", "8.4.1"},
    {"5.1 5.1.1 5.1.2 5.1.3 5.1.4 5.1.5 5.1.6", "8.5.2"},
    {"6.0", "8.6.2"},
    {"6.1 6.2 6.2.1 6.2.2", "10.3.0"},
    {"7.0 7.1", "10.13.3"},
    {"7.2", "10.16.2"},
};

}  // namespace

Release Release::parse(std::string_view text) {
  std::vector<int> numbers;
  const std::vector<std::string_view> parts = split(text, ".-");
  for (const std::string_view part : parts) {
    const std::optional<int64_t> number = parse_integer(part);
    if (number && *number >= 0 && *number < 1000) numbers.push_back(static_cast<int>(*number));
  }
  const size_t words = text.ends_with("-EA") ? 1 : 0;
  if (numbers.empty() || numbers.size() + words != parts.size() || numbers[0] < 7 || numbers[0] > 11) {
    throw Error(fmt::format("\"{}\" is no TensorRT release that Kiln knows", text),
                "give one from 7.0 to 11, such as 8.2 or 10.3");
  }
  // A release without a patch number is the generally available one, and not its preview.
  return {numbers[0], numbers.size() > 1 ? numbers[1] : 0, numbers.size() > 2 ? numbers[2] : 1};
}

std::string Release::name() const { return is_early_8_4() ? "8.4.0" : fmt::format("{}.{}", major, minor); }

const std::vector<Release>& known_releases() {
  static const std::vector<Release> releases = [] {
    std::vector<Release> all = {{7, 0, 1}, {7, 1, 1}, {7, 2, 1}, {8, 0, 1}, {8, 2, 1},
                                {8, 4, 0}, {8, 4, 1}, {8, 5, 1}, {8, 6, 1}};
    for (const auto& [major, last_minor] : {std::pair{9, 3}, {10, 16}, {11, 1}}) {
      for (int minor = 0; minor <= last_minor; ++minor) all.push_back({major, minor, 1});
    }
    return all;
  }();
  return releases;
}

bool is_newer_than_rules(Release release) { return Release{release.major, release.minor} > known_releases().back(); }

std::string Releases::text() const {
  if (!has_end()) return first == oldest ? "all" : "from " + first.name();
  const std::string last = std::prev(std::ranges::lower_bound(known_releases(), end))->name();
  return first.name() == last ? last : fmt::format("{} to {}", first.name(), last);
}

}  // namespace kiln::doctor

std::string kiln::covered_tensorrt_releases() {
  return fmt::format("{} to {}", doctor::known_releases().front().name(), doctor::known_releases().back().name());
}

std::string kiln::tensorrt_of_jetpack(std::string_view jetpack) {
  // A bare major version is its oldest release here, so that what passes holds for the whole series.
  std::string name(jetpack);
  if (name.find('.') == std::string::npos) name += name == "4" ? ".4" : ".0";
  if (split(name, ".").size() == 3 && name.ends_with(".0")) name.resize(name.size() - 2);
  for (const doctor::Shipment& shipment : doctor::shipments) {
    if (doctor::is_listed(name, shipment.jetpacks)) return std::string(shipment.tensorrt);
  }
  throw Error(fmt::format("\"{}\" is no JetPack that Kiln knows", jetpack),
              "give one from 4.4 to 7.2, such as 4.6.1, or name its TensorRT release");
}
