#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "kiln/export.h"

namespace kiln {

/// Loads a shared library of custom operators, as "kiln/custom_operator.h" describes it, for the rest of the process.
/// That runs its code. Returns its operators' names. Loading it again changes nothing.
KILN_API std::vector<std::string> load_plugin(const std::filesystem::path& library);

/// The names of the TensorRT plugins that are built in, and of the custom operators that were loaded.
KILN_API std::vector<std::string> plugin_operators();

}  // namespace kiln
