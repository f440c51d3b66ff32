#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "base/half.h"
#include "base/narrow_floats.h"
#include "base/shape.h"
#include "kiln/tensor.h"

namespace kiln {

struct TensorType {
  DataType type = DataType::float32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t count() const { return element_count(shape); }
  int64_t bytes() const { return count() * static_cast<int64_t>(size_of(type)); }
  bool operator==(const TensorType&) const = default;
};

inline TensorType type_of(const Tensor& tensor) { return {tensor.type(), tensor.shape()}; }
/// "float32 1x3x640x640".
std::string to_string(const TensorType& type);

/// The floating-point types that only store numbers: Kiln computes with them as float32.
constexpr bool is_narrow_float(DataType type) {
  return type == DataType::float16 || type == DataType::bfloat16 || is_float8(type);
}

constexpr bool is_float(DataType type) {
  return type == DataType::float32 || type == DataType::float64 || is_narrow_float(type);
}

/// Calls `visit` with a zero of the C++ type that stores `type`.
template <class Visit>
constexpr decltype(auto) visit_type(DataType type, Visit&& visit) {
  // clang-format off
  switch (type) {
    case DataType::float32: return visit(float{});
    case DataType::float16: return visit(Half{});
    case DataType::float64: return visit(double{});
    case DataType::bfloat16: return visit(BFloat16{});
    case DataType::float8e4m3fn: return visit(Float8<DataType::float8e4m3fn>{});
    case DataType::float8e4m3fnuz: return visit(Float8<DataType::float8e4m3fnuz>{});
    case DataType::float8e5m2: return visit(Float8<DataType::float8e5m2>{});
    case DataType::float8e5m2fnuz: return visit(Float8<DataType::float8e5m2fnuz>{});
    case DataType::int8: return visit(int8_t{});
    case DataType::int16: return visit(int16_t{});
    case DataType::int32: return visit(int32_t{});
    case DataType::int64: return visit(int64_t{});
    case DataType::uint8: return visit(uint8_t{});
    case DataType::uint16: return visit(uint16_t{});
    case DataType::uint32: return visit(uint32_t{});
    case DataType::uint64: return visit(uint64_t{});
    case DataType::boolean: return visit(bool{});
  }
  // clang-format on
  fail("there is no data type {}", static_cast<int>(type));
}

template <class T>
constexpr DataType data_type_of() {
  for (int code = 1;; ++code) {
    const auto type = static_cast<DataType>(code);
    const bool is_string_or_complex = code == 8 || code == 14 || code == 15;
    if (!is_string_or_complex && visit_type(type, [](auto zero) { return std::is_same_v<decltype(zero), T>; }))
      return type;
  }
}

template <class T>
std::span<const T> elements(const Tensor& tensor) {
  KILN_ASSERT(tensor.type() == data_type_of<T>());
  return {tensor.data<T>(), static_cast<size_t>(tensor.count())};
}

template <class T>
std::span<T> mutable_elements(Tensor& tensor) {
  KILN_ASSERT(tensor.type() == data_type_of<T>());
  return {tensor.data<T>(), static_cast<size_t>(tensor.count())};
}

template <class T>
Tensor make_tensor(const Shape& shape, const std::vector<T>& values) {
  Tensor tensor(data_type_of<T>(), shape);
  KILN_ASSERT(tensor.count() == static_cast<int64_t>(values.size()));
  std::copy(values.begin(), values.end(), tensor.data<T>());
  return tensor;
}

/// As a C cast converts, except that floats saturate into integers and NaN becomes 0.
template <class To, class From>
To converted_value(From value) {
  if constexpr (std::is_class_v<From>) {
    return converted_value<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// Each element as converted_value() gives it. Shares `tensor` if it has `type`.
Tensor converted(const Tensor& tensor, DataType type);

/// Every element, converted.
template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  const Tensor same = converted(tensor, data_type_of<T>());
  return {same.data<T>(), same.data<T>() + same.count()};
}

}  // namespace kiln
