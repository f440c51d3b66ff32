#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <new>

#include "cli/command.h"
#include "cli/terminal.h"

namespace kiln::cli {

std::vector<CommandEntry>& all_commands() {
  static std::vector<CommandEntry> commands;
  return commands;
}

namespace {

void print_overview() {
  print_line("Kiln builds fast inference engines from ONNX models, and runs them.\n");
  print_line("Usage: kiln COMMAND [ARGUMENT...]\n\nCommands:");
  std::vector<CommandEntry> commands = all_commands();
  std::sort(commands.begin(), commands.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  for (const CommandEntry& command : commands) print_line(fmt::format("  {:<9} {}", command.name, command.summary));
  print_line("\n`kiln COMMAND --help` gives a command's options and examples, and `kiln --version` gives the version.");
}

void add_to_parser(CLI::App& parser, const Option& option) {
  const auto take_each = [&option](const CLI::results_t& values) {
    try {
      for (const std::string& value : values) option.take(value);
    } catch (const Error& error) {
      throw UsageError(option.names.substr(option.names.rfind(',') + 1) + ": " + error.what(), error.hint());
    }
    return true;
  };
  const bool is_positional = !option.names.starts_with('-');
  CLI::Option* added = parser.add_option(option.names, take_each, option.help);
  added->required(option.is_required)->group(option.group)->type_name(option.value_name);
  if (is_positional) {
    if (option.is_repeatable) added->expected(1, -1)->allow_extra_args();
  } else if (option.value_name.empty()) {
    added->expected(0)->disable_flag_override();
  }
  added->multi_option_policy(option.is_repeatable ? CLI::MultiOptionPolicy::TakeAll : CLI::MultiOptionPolicy::TakeLast);
}

void refuse_idle_options(const CLI::App& parser, const Options& options) {
  const auto is_given = [&](const std::string& name) { return parser.count(name) > 0; };
  for (const Option& option : options.list()) {
    const std::string name = option.names.substr(option.names.rfind(',') + 1);
    if (!is_given(name)) continue;
    if (!option.needed.empty() && std::none_of(option.needed.begin(), option.needed.end(), is_given)) {
      throw UsageError(fmt::format("{} would have no effect here without {}", name, joined(option.needed, " or ")),
                       "add that, or leave it out");
    }
    for (const std::string& other : option.excluded) {
      if (is_given(other)) throw UsageError(fmt::format("{} cannot go with {}", name, other), "leave one out");
    }
  }
}

/// False where the user asked for help, and got it.
bool parse(const CommandEntry& entry, const Options& options, std::vector<std::string> arguments) {
  CLI::App parser(entry.summary, "kiln " + entry.name);
  parser.get_formatter()->column_width(32);
  for (const Option& option : options.list()) add_to_parser(parser, option);
  std::reverse(arguments.begin(), arguments.end());  // the order that CLI11 takes
  try {
    parser.parse(arguments);
    refuse_idle_options(parser, options);
    return true;
  } catch (const CLI::CallForHelp&) {
    const std::string help = parser.help();
    print_line(help.substr(0, help.find_last_not_of('\n') + 1) + "\n\nExamples:");
    for (const std::string& example : entry.examples) print_line(fmt::format("  kiln {} {}", entry.name, example));
    return false;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what(), fmt::format("see `kiln {} --help`", entry.name));
  }
}

int run_command(const std::string& name, const std::vector<std::string>& arguments) {
  const auto& commands = all_commands();
  const auto entry = std::find_if(commands.begin(), commands.end(), [&](const auto& one) { return one.name == name; });
  if (entry == commands.end()) throw UsageError(fmt::format("there is no command \"{}\"", name), "see `kiln --help`");

  const std::unique_ptr<Command> command = entry->make();
  Options options;
  options.add_flag("-v,--verbose", "Log more to standard error", options.verbose);
  command->declare(options);
  if (options.unparsed() != nullptr) {
    *options.unparsed() = arguments;
  } else if (!parse(*entry, options, arguments)) {
    return 0;
  }
  print_log_messages(options.verbose);
  return command->run();
}

int run_program(const std::filesystem::path& program, const std::vector<std::string>& arguments) {
  if (program.filename() == "kiln-trtexec") return run_command("trtexec", arguments);
  if (arguments.empty()) throw UsageError("no command was given", "see `kiln --help`");
  const std::string& first = arguments.front();
  if (first == "--version") {
    print_line("kiln " KILN_VERSION);
    return 0;
  }
  if (first == "help" && arguments.size() > 1) return run_command(arguments[1], {"--help"});
  if (first == "help" || first == "--help" || first == "-h") {
    print_overview();
    return 0;
  }
  return run_command(first, {arguments.begin() + 1, arguments.end()});
}

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) {
  using namespace kiln::cli;
  try {
    return run_program(argv[0], {argv + 1, argv + argc});
  } catch (const UsageError& error) {
    print_error(error);
    return exit_usage;
  } catch (const kiln::Error& error) {
    print_error(error);
  } catch (const std::bad_alloc&) {
    print_error(kiln::Error("out of memory", "try a smaller batch or input"));
  } catch (const std::filesystem::filesystem_error& error) {
    print_error(kiln::Error(fmt::format("{}: {}", error.path1().string(), error.code().message())));
  } catch (const std::exception& error) {
    print_error(kiln::Error(error.what()));
  }
  return exit_failure;
}
