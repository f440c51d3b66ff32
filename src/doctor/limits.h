#pragma once

#include "doctor/release.h"

// The rules' tables, as docs/tensorrt-limits.md and docs/troubleshooting.md list them.
namespace kiln::doctor {

struct Limit {
  std::string_view op_types;
  std::string what;
  Releases releases;
  std::string_view code;
  std::string_view repair;  ///< empty where `fix` has none
};

std::vector<Limit> form_limits();
std::vector<Limit> operand_type_limits();
std::vector<Limit> constant_input_limits();

}  // namespace kiln::doctor
