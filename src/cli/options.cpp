#include "cli/options.h"

#include "base/error.h"
#include "base/text.h"

namespace kiln::cli {

Option& Options::add(const std::string& spelling, std::string help, Take take) {
  const size_t space = spelling.find(' ');
  return options_.emplace_back(Option{.names = spelling.substr(0, space),
                                      .value_name = space == std::string::npos ? "" : spelling.substr(space + 1),
                                      .help = std::move(help),
                                      .take = std::move(take),
                                      .group = group_});
}

Option& Options::add(const std::string& spelling, std::string help, std::string& target) {
  return add(spelling, std::move(help), [&target](const std::string& value) { target = value; });
}

Option& Options::add(const std::string& spelling, std::string help, std::filesystem::path& target) {
  return add(spelling, std::move(help), [&target](const std::string& value) { target = parse_path(value); });
}

Option& Options::add(const std::string& spelling, std::string help, std::vector<std::string>& target) {
  return add(spelling, std::move(help), [&target](const std::string& value) { target.push_back(value); }).repeatable();
}

Option& Options::add_list(const std::string& spelling, std::string help, std::vector<std::string>& target) {
  const auto take = [&target](const std::string& value) {
    for (const std::string& item : parse_list(value)) target.push_back(item);
  };
  return add(spelling, std::move(help), take).repeatable();
}

Option& Options::add_flag(const std::string& spelling, std::string help, bool& target) {
  return add(spelling, std::move(help), [&target](const std::string&) { target = true; });
}

std::vector<std::string> parse_list(const std::string& text) {
  const std::vector<std::string_view> items = split(text, ",");
  if (items.empty()) fail("the list is empty");
  return {items.begin(), items.end()};
}

std::filesystem::path parse_path(const std::string& text) {
  if (text.empty()) fail("the path is empty");
  return text;
}

}  // namespace kiln::cli
