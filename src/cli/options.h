#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "kiln/error.h"

namespace kiln::cli {

/// The command line is wrong, whatever the files hold.
class UsageError : public Error {
 public:
  using Error::Error;
};

struct Option {
  std::string names;       ///< "-o,--output", or "MODEL" for a positional argument
  std::string value_name;  ///< "FILE"; empty for a flag or a positional argument
  std::string help;
  std::function<void(const std::string&)> take;  ///< called with each value; an Error from it is a usage error
  std::string group;
  bool is_required = false;
  bool is_repeatable = false;
  std::vector<std::string> needed;    ///< it does nothing without one of these options
  std::vector<std::string> excluded;  ///< or beside one of these

  Option& required() {
    is_required = true;
    return *this;
  }
  Option& needs(std::vector<std::string> one_of) {
    needed = std::move(one_of);
    return *this;
  }
  Option& excludes(std::vector<std::string> others) {
    excluded = std::move(others);
    return *this;
  }
  Option& repeatable() {
    is_repeatable = true;
    return *this;
  }
};

/// What a command accepts. It keeps the argument parser, which is slow to compile, out of the commands' files.
class Options {
 public:
  using Take = std::function<void(const std::string&)>;

  /// `spelling` is "-o,--output FILE" for an option with a value, and "MODEL" for a positional argument.
  Option& add(const std::string& spelling, std::string help, Take take);
  Option& add(const std::string& spelling, std::string help, std::string& target);
  Option& add(const std::string& spelling, std::string help, std::filesystem::path& target);
  /// Repeatable, a value each time.
  Option& add(const std::string& spelling, std::string help, std::vector<std::string>& target);
  /// Repeatable, and each value is cut at its commas.
  Option& add_list(const std::string& spelling, std::string help, std::vector<std::string>& target);
  Option& add_flag(const std::string& spelling, std::string help, bool& target);

  /// The heading under which the help lists the options that follow.
  void begin_group(std::string heading) { group_ = std::move(heading); }
  /// For a command with a grammar of its own: `target` gets every argument as it was typed.
  void take_all(std::vector<std::string>& target) { unparsed_ = &target; }

  bool verbose = false;  ///< every command's --verbose

  const std::deque<Option>& list() const { return options_; }
  std::vector<std::string>* unparsed() const { return unparsed_; }

 private:
  std::deque<Option> options_;
  std::string group_ = "Options";
  std::vector<std::string>* unparsed_ = nullptr;
};

/// The items between commas. Throws Error where there are none.
std::vector<std::string> parse_list(const std::string& text);
/// Throws Error for an empty one.
std::filesystem::path parse_path(const std::string& text);

}  // namespace kiln::cli
