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
  /// The value of each time that the flag is given.
  std::vector<std::string> every(const std::string& flag) const;
  /// For each `--leader=N`, in the order of N, the flags among `members` that come after it and ahead of the next.
  /// Without a leader, all the flags are one group.
  std::vector<Flags> groups(const std::string& leader, std::string_view members) const;

  /// A sentence for each flag that was given and has no effect in Kiln.
  std::vector<std::string> notes() const;

 private:
  std::map<std::string, std::string> values_;
  std::vector<Item> given_;  ///< in their order
  std::vector<std::string> notes_;
};

void print_flag_help();

/// Whether `name` is `pattern`, which may have one `*`.
bool matches_name(std::string_view pattern, std::string_view name);

/// A list's values by tensor. A name goes ahead of a pattern. `kind` is "input" or "output", for messages.
std::map<std::string, std::string> values_by_tensor(const Flags& flags, const std::string& flag,
                                                    const std::vector<std::string>& tensors, std::string_view kind);

}  // namespace kiln::cli::trtexec
