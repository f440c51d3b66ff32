#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "kiln/export.h"

namespace kiln {

/// The values are those of ONNX's TensorProto.DataType.
enum class DataType : std::uint8_t {
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
  float8e4m3fn = 17,
  float8e4m3fnuz = 18,
  float8e5m2 = 19,
  float8e5m2fnuz = 20,
};

/// NumPy's spelling: "float32", "bool". For the types that it lacks, ONNX's: "bfloat16", "float8e4m3fn".
KILN_API std::string_view name_of(DataType type);
KILN_API std::size_t size_of(DataType type);

using Shape = std::vector<std::int64_t>;

/// A dense row-major array in host memory. Copies share their elements.
class KILN_API Tensor {
 public:
  /// No tensor at all: false as a condition.
  Tensor() = default;
  /// Filled with zeros.
  Tensor(DataType type, Shape shape);
  /// Uses `data` without copying it. `owner`, if given, is kept alive with the tensor.
  static Tensor borrow(DataType type, Shape shape, void* data, std::shared_ptr<const void> owner = nullptr);

  explicit operator bool() const { return data_ != nullptr; }
  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  std::int64_t count() const { return count_; }
  std::size_t bytes() const { return static_cast<std::size_t>(count_) * size_of(type_); }

  template <class T = void>
  T* data() {
    return static_cast<T*>(data_);
  }
  template <class T = void>
  const T* data() const {
    return static_cast<const T*>(data_);
  }

  /// The same elements under another shape of equal count.
  Tensor reshaped(Shape shape) const;

 private:
  DataType type_ = DataType::float32;
  Shape shape_;
  std::int64_t count_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace kiln
