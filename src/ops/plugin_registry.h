#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "kiln/custom_operator.h"

// The custom operators that this process has loaded. Every function may be called from any thread.
namespace kiln {

/// Lasts as long as the process.
struct CustomOperator {
  kiln_operator functions;
  std::string name;  ///< after its domain and a dot, if it has one
  std::filesystem::path library;
};

/// Throws Error for a file that is no plugin, or that has an operator of another's name; it then registers none.
std::vector<const CustomOperator*> register_plugin(const std::filesystem::path& library);
std::vector<const CustomOperator*> custom_operators();
/// Null where there is none.
const CustomOperator* find_custom_operator(const std::string& domain, const std::string& name);

/// What to do about an operator that no plugin has given.
constexpr std::string_view plugin_remedy =
    "load its plugin with --plugins LIBRARY, or load_plugin() in the APIs (docs/plugins.md)";

}  // namespace kiln
