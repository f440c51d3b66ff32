#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln::cli {

/// A JSON value for output: `Json::object({{"name", name}, {"shape", shape}}).text()`. It keeps nlohmann's header,
/// which is slow to compile, in one file.
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  /// null.
  Json();
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(bool value);
  /// Infinity and NaN, which JSON lacks, become null.
  Json(double value);
  /// With no more digits than a float has.
  Json(float value);
  Json(int64_t value);
  template <std::integral Integer>
  Json(Integer value) : Json(static_cast<int64_t>(value)) {}
  template <class Item>
  Json(const std::vector<Item>& items) : Json(array(std::vector<Json>(items.begin(), items.end()))) {}

  static Json array(const std::vector<Json>& items);
  static Json object(const Members& members);
  static Json rounded(double value, int decimals);

  /// On one line. Invalid UTF-8 becomes U+FFFD.
  std::string text() const;

 private:
  struct Value;
  std::shared_ptr<Value> value_;
};

}  // namespace kiln::cli
