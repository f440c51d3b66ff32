#include "triton/abi.h"

#include <algorithm>
#include <memory>
#include <stdexcept>

namespace kiln::triton {

void check(Error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<Error, decltype(&TRITONSERVER_ErrorDelete)> owner(error, TRITONSERVER_ErrorDelete);
  throw std::runtime_error(TRITONSERVER_ErrorMessage(error));
}

void log_failure(Error* error) noexcept {
  if (error == nullptr) return;
  log(LogLevel::error, TRITONSERVER_ErrorMessage(error));
  TRITONSERVER_ErrorDelete(error);
}

void log(LogLevel level, const char* message) noexcept {
  if (Error* error = TRITONSERVER_LogMessage(level, "kiln", 0, message)) TRITONSERVER_ErrorDelete(error);
}

std::string type_name(const std::string& kiln_type) {
  constexpr std::string_view floats = "float";
  if (kiln_type == "bfloat16") return "BF16";
  if (kiln_type.starts_with("float8")) throw std::runtime_error("Triton has no type for tensors of " + kiln_type);
  std::string name = kiln_type.starts_with(floats) ? "fp" + kiln_type.substr(floats.size()) : kiln_type;
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return name;
}

}  // namespace kiln::triton
