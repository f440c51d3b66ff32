#include "cpu/kernels/entries.h"
#include "cpu/kernels/strided.h"

namespace kiln::cpu::KILN_ISA {
namespace {

template <class T>
struct Typed {
  T* data;
  int64_t row_stride, column_stride;

  KILN_INLINE T* at(int64_t row, int64_t column) const { return data + row * row_stride + column * column_stride; }
  KILN_INLINE Typed transposed() const { return {data, column_stride, row_stride}; }
};

/// Stores what `read(row, column, count)` gives into a target with column stride 1.
template <class To, class Read>
KILN_INLINE void fill_rows(Typed<To> to, Extent extent, const Read& read) {
  const int64_t whole = extent.columns / lanes * lanes;
  const int rest = static_cast<int>(extent.columns - whole);
  for (int64_t row = 0; row < extent.rows; ++row) {
    To* target = to.at(row, 0);
    for (int64_t column = 0; column < whole; column += lanes) store(target + column, read(row, column, lanes), lanes);
    if (rest > 0) store(target + whole, read(row, whole, rest), rest);
  }
}

/// For a source with row stride 1 and a target with column stride 1.
template <class From, class To>
__attribute__((noinline)) void copy_squares(Typed<From> from, Typed<To> to, Extent extent) {
  for (int64_t row = 0; row < extent.rows; row += lanes) {
    const int rows = lanes_for(extent.rows - row);
    for (int64_t column = 0; column < extent.columns; column += lanes) {
      const int columns = lanes_for(extent.columns - column);
      Floats square[lanes];
      unroll<lanes>([&](int i)
                        KILN_LAMBDA { square[i] = i < columns ? load(from.at(row, column + i), rows) : Floats{}; });
      transpose(square);
      unroll<lanes>([&](int i) KILN_LAMBDA {
        if (i < rows) store(to.at(row + i, column), square[i], columns);
      });
    }
  }
}

template <class From, class To>
void copy_scattered(Typed<From> from, Typed<To> to, Extent extent) {
  if (extent.columns < lanes && extent.rows > extent.columns) {
    return copy_scattered(from.transposed(), to.transposed(), {extent.columns, extent.rows});
  }
  for (int64_t row = 0; row < extent.rows; ++row) {
    if constexpr (sizeof(From) == sizeof(To)) {
#pragma GCC unroll 4
      for (int64_t column = 0; column < extent.columns; ++column) *to.at(row, column) = *from.at(row, column);
    } else {
      for (int64_t column = 0; column < extent.columns; column += lanes) {
        const int count = lanes_for(extent.columns - column);
        store_strided(to.at(row, column), to.column_stride,
                      load_strided(from.at(row, column), from.column_stride, count), count);
      }
    }
  }
}

template <class From, class To>
void copy_typed(const Matrix& source, const Matrix& target, Extent extent) {
  Typed<From> from{static_cast<From*>(source.data), source.row_stride, source.column_stride};
  Typed<To> to{static_cast<To*>(target.data), target.row_stride, target.column_stride};
  const auto is_one_run = [&](const auto& side) { return side.row_stride == side.column_stride * extent.columns; };
  if (is_one_run(from) && is_one_run(to)) {
    extent = {1, extent.rows * extent.columns};
  } else if (extent.columns == 1 || (to.column_stride != 1 && to.row_stride == 1 && extent.rows > 1)) {
    from = from.transposed();
    to = to.transposed();
    extent = {extent.columns, extent.rows};
  }

  if (to.column_stride == 1 && from.column_stride == 1) {
    fill_rows(to, extent, [&](int64_t row, int64_t column, int count) KILN_LAMBDA {
      return load(from.at(row, 0) + column, count);
    });
  } else if (to.column_stride == 1 && from.column_stride == 0) {
    fill_rows(to, extent, [&](int64_t row, int64_t, int) KILN_LAMBDA { return splat(load(from.at(row, 0), 1)[0]); });
  } else if (to.column_stride == 1 && from.row_stride == 1 && least(extent.rows, extent.columns) > lanes / 4) {
    copy_squares(from, to, extent);
  } else {
    copy_scattered(from, to, extent);
  }
}

template <class Other>
void copy_with_floats(const Matrix& from, const Matrix& to, Extent extent) {
  if (to.type == DataType::float32) return copy_typed<Other, float>(from, to, extent);
  copy_typed<float, Other>(from, to, extent);
}

}  // namespace

void copy_matrix(const Matrix& from, const Matrix& to, Extent extent) {
  switch (to.type == DataType::float32 ? from.type : to.type) {
    case DataType::float32:
      return copy_with_floats<float>(from, to, extent);
    case DataType::float16:
      return copy_with_floats<HalfBits>(from, to, extent);
    case DataType::bfloat16:
      return copy_with_floats<BFloatBits>(from, to, extent);
    case DataType::int8:
      return copy_with_floats<int8_t>(from, to, extent);
    default:
      return copy_with_floats<uint8_t>(from, to, extent);
  }
}

}  // namespace kiln::cpu::KILN_ISA
