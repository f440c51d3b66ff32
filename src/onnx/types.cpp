#include "onnx/types.h"

#include "onnx/wire.h"

namespace kiln::onnx {

std::optional<DataType> find_data_type(int64_t code) {
  const auto type = static_cast<DataType>(code);
  return static_cast<int64_t>(type) == code && !name_of(type).empty() ? std::optional(type) : std::nullopt;
}

std::string type_name(int64_t code) {
  constexpr int64_t string_code = 8;
  constexpr int64_t first_exotic_code = 14;
  static constexpr std::string_view exotic[] = {
      "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
      "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2"};
  if (const std::optional<DataType> type = find_data_type(code)) return std::string(name_of(*type));
  if (code == string_code) return "string";
  const bool is_named = code >= first_exotic_code && code - first_exotic_code < std::ssize(exotic);
  return is_named ? std::string(exotic[code - first_exotic_code]) : fmt::format("number {}", code);
}

int32_t type_code(const NamedTensor& tensor) {
  return tensor.value ? static_cast<int32_t>(tensor.value.type()) : tensor.foreign_type;
}

Shape shape_of(const NamedTensor& tensor) {
  if (tensor.value) return tensor.value.shape();
  Shape shape;
  for (Fields fields(tensor.unknown); fields.next();) {
    fields.number() == TensorField::sizes ? fields.append_to(shape) : fields.skip();
  }
  return shape;
}

}  // namespace kiln::onnx
