#include "base/tensor.h"

#include <cstdlib>
#include <utility>

namespace kiln {
namespace {

constexpr size_t cache_line = 64;

}  // namespace

std::string_view name_of(DataType type) {
  static constexpr std::string_view names[] = {
      "",      "float32", "uint8",    "int8",         "uint16",         "int16",      "int32",
      "int64", "",        "bool",     "float16",      "float64",        "uint32",     "uint64",
      "",      "",        "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"};
  const auto code = static_cast<size_t>(type);
  return code < std::size(names) ? names[code] : "";
}

size_t size_of(DataType type) {
  return visit_type(type, [](auto zero) { return sizeof(zero); });
}

Tensor::Tensor(DataType type, Shape shape) : type_(type), shape_(std::move(shape)), count_(element_count(shape_)) {
  // calloc leaves large blocks untouched until they are used.
  size_t room = bytes() + cache_line;
  void* block = std::calloc(room, 1);
  if (block == nullptr) fail("there is not enough memory for a tensor of {}", to_string(type_of(*this)));
  owner_ = std::shared_ptr<void>(block, std::free);
  data_ = std::align(cache_line, bytes(), block, room);
}

Tensor Tensor::borrow(DataType type, Shape shape, void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.count_ = element_count(shape);
  if (tensor.count_ == 0) return {type, std::move(shape)};
  if (data == nullptr) fail("a tensor of shape {} was given no data", to_string(shape));
  tensor.type_ = type;
  tensor.shape_ = std::move(shape);
  tensor.data_ = data;
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != count_) fail("cannot reshape {} to {}", to_string(shape_), to_string(shape));
  Tensor tensor = *this;
  tensor.shape_ = std::move(shape);
  return tensor;
}

std::string to_string(const TensorType& type) {
  return fmt::format("{} {}", name_of(type.type), to_string(type.shape));
}

Tensor converted(const Tensor& tensor, DataType type) {
  if (tensor.type() == type) return tensor;
  const auto is_through_float32 = [](DataType narrow, DataType other) {
    return is_narrow_float(narrow) && other != DataType::float32;
  };
  if (is_through_float32(type, tensor.type()) || is_through_float32(tensor.type(), type)) {
    return converted(converted(tensor, DataType::float32), type);
  }
  Tensor result(type, tensor.shape());
  visit_type(tensor.type(), [&]<class From>(From) {
    visit_type(type, [&]<class To>(To) {
      if constexpr (std::is_same_v<From, float> || std::is_same_v<To, float> ||
                    !(std::is_class_v<From> || std::is_class_v<To>)) {
        const From* from = tensor.data<From>();
        std::transform(from, from + tensor.count(), result.data<To>(), converted_value<To, From>);
      }
    });
  });
  return result;
}

}  // namespace kiln
