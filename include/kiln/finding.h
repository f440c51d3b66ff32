#pragma once

#include <string>
#include <string_view>

#include "kiln/export.h"

namespace kiln {

enum class Severity { note, warning, error };

/// "note", "warning" or "error".
KILN_API std::string_view name_of(Severity severity);

struct Finding {
  std::string code;  ///< the kind of fault, such as "bad-scale"; docs/troubleshooting.md lists them
  Severity severity = Severity::error;
  std::string node;  ///< empty for the file as a whole
  std::string message;
  std::string tensorrt_message;  ///< what TensorRT would print; empty where it says nothing, or its words are unknown
  std::string remedy;
  bool repairable = false;  ///< whether fix() repairs it under the same options
};

}  // namespace kiln
