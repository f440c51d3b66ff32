#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::cli::trtexec {

/// One `name:value` of a list.
struct Item {
  std::string name, value;
};

/// A command line in trtexec's grammar. Flags are named without their dashes. Whatever reads a value throws Error,
/// naming the flag, if it is malformed.
class Flags {
 public:
  /// Throws Error for a flag that no trtexec from 7 to 11 has.
  explicit Flags(const std::vector<std::string>& arguments);

  bool has(const std::string& flag) const { return values_.contains(flag); }
  /// Empty where the flag is absent.
  std::string text(const std::string& flag) const;
  double number(const std::string& flag, double fallback, double least, double most) const;
  int integer(const std::string& flag, int fallback, int least, int most) const;
  std::vector<Item> items(const std::string& flag) const;

  /// A sentence for each flag that was given and has no effect in Kiln.
  std::vector<std::string> notes() const;

 private:
  std::map<std::string, std::string> values_;
  std::vector<std::string> notes_;
};

void print_flag_help();

/// Whether `name` is `pattern`, which may have one `*`.
bool matches_name(std::string_view pattern, std::string_view name);

}  // namespace kiln::cli::trtexec
