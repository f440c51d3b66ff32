#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cli/options.h"

namespace kiln::cli {

constexpr int exit_failure = 1;  ///< a bad file or a failed check
constexpr int exit_usage = 2;

/// One of the commands of `kiln`. Its members hold the values of its options.
class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Options& options) = 0;
  /// Returns the exit status. An Error or a UsageError is printed by the caller.
  virtual int run() = 0;
};

struct CommandEntry {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;  ///< for --help: what follows "kiln NAME"
  std::function<std::unique_ptr<Command>()> make;
};

std::vector<CommandEntry>& all_commands();

/// Adds a command, from its own file: `const Registered<RunCommand> run_command("run", "Run a model", {"a.onnx"});`
template <class Type>
struct Registered {
  Registered(const char* name, const char* summary, std::initializer_list<const char*> examples = {}) noexcept {
    all_commands().push_back(
        {name, summary, {examples.begin(), examples.end()}, [] { return std::make_unique<Type>(); }});
  }
};

}  // namespace kiln::cli
