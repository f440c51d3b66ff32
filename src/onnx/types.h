#pragma once

#include <optional>
#include <string>

#include "onnx/model.h"

// Element types by their TensorProto.DataType code, those that Kiln lacks included.
namespace kiln::onnx {

/// Nothing for a type that Kiln lacks, and for 0, which is no type.
std::optional<DataType> find_data_type(int64_t code);
inline bool is_lacking_type(int64_t code) { return code != 0 && !find_data_type(code); }
/// "float32", "int4"; "number 99" for a code that is newer than Kiln.
std::string type_name(int64_t code);

int32_t type_code(const NamedTensor& tensor);
Shape shape_of(const NamedTensor& tensor);

}  // namespace kiln::onnx
