#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/device.h"
#include "ops/import.h"

namespace kiln {

/// The metadata that names an engine's custom operators, a line for each: its name, " from ", and its library's.
inline const std::string custom_operators_key = "kiln.custom_operators";

/// Writes or removes that entry.
void list_custom_operators(const onnx::Model& model, std::map<std::string, std::string>& metadata);
/// Throws Error, naming them, unless the operators that the entry lists are loaded.
void require_custom_operators(const std::map<std::string, std::string>& metadata);
/// Throws Error where an operator cannot run on the device, or the outputs are no longer those that were `stored`.
void check_custom_operators(const Imported& imported, const Device& device, const std::vector<TensorInfo>& stored);

}  // namespace kiln
