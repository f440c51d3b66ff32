#pragma once

#include <optional>
#include <span>

#include "doctor/release.h"

// The operators, stock plugins and element types that each release has.
namespace kiln::doctor {

/// The newest that any release documents.
constexpr int64_t newest_documented_opset = 24;

struct Availability {
  Releases releases;
  std::string_view names;  ///< with a space between each two
};

std::span<const Availability> parser_operators();
std::span<const Availability> stock_plugins();
/// By onnx::type_name(). uint8 has rules of its own.
std::span<const Availability> element_types();

/// The releases that have `name`, if any does.
std::optional<Releases> find_releases(std::span<const Availability> table, std::string_view name);

/// Whether it is an operator of the ONNX standard that no release takes.
bool is_never_parsed(std::string_view op_type);
bool is_sequence_operator(std::string_view op_type);

}  // namespace kiln::doctor
