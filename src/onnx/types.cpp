#include "onnx/types.h"

#include "onnx/wire.h"

namespace kiln::onnx {

std::optional<DataType> find_data_type(int64_t code) {
  const auto type = static_cast<DataType>(code);
  return static_cast<int64_t>(type) == code && !name_of(type).empty() ? std::optional(type) : std::nullopt;
}

std::string type_name(int64_t code) {
  static constexpr std::pair<int64_t, std::string_view> lacking[] = {
      {8, "string"},      {14, "complex64"},  {15, "complex128"}, {21, "uint4"}, {22, "int4"},
      {23, "float4e2m1"}, {24, "float8e8m0"}, {25, "uint2"},      {26, "int2"}};
  if (const std::optional<DataType> type = find_data_type(code)) return std::string(name_of(*type));
  for (const auto& [known, name] : lacking) {
    if (known == code) return std::string(name);
  }
  return fmt::format("number {}", code);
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
