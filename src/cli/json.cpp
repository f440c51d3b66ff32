#include "cli/json.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/escape.h"
#include "base/text.h"

namespace kiln::cli {

struct Json::Value {
  nlohmann::ordered_json json;
};

Json::Json() : value_(std::make_shared<Value>()) {}
Json::Json(std::string_view text) : Json() { value_->json = text; }
Json::Json(bool value) : Json() { value_->json = value; }
Json::Json(double value) : Json() { value_->json = value; }
Json::Json(float value) : Json(parse_number(fmt::format("{}", value)).value_or(NAN)) {}
Json::Json(int64_t value) : Json() { value_->json = value; }

Json Json::array(const std::vector<Json>& items) {
  Json result;
  result.value_->json = nlohmann::ordered_json::array();
  for (const Json& item : items) result.value_->json.push_back(item.value_->json);
  return result;
}

Json Json::object(const Members& members) {
  Json result;
  result.value_->json = nlohmann::ordered_json::object();
  for (const auto& [key, member] : members) result.value_->json[key] = member.value_->json;
  return result;
}

Json Json::rounded(double value, int decimals) {
  const double unit = std::pow(10.0, decimals);
  return std::round(value * unit) / unit;
}

std::string Json::text() const {
  const auto dump = [&](bool ascii) {
    return value_->json.dump(-1, ' ', ascii, nlohmann::ordered_json::error_handler_t::replace);
  };
  // JSON allows some characters that would drive a terminal.
  std::string text = dump(false);
  return escaped(text) == text ? text : dump(true);
}

}  // namespace kiln::cli
