// Where a block's tile of a batched matrix product lies. The walk's tracks are the output, A and B. Where there
// are stores, the first counts rows.
#pragma once

// A matrix from the tile's corner on, with the output's rows or columns as its outer axis.
template <class T>
struct Matrix {
  const T* first;
  Offset outer_stride, depth_stride;
  int outer_size, depth_size;

  DEVICE const T* at(int outer, int depth) const { return first + (outer * outer_stride + depth * depth_stride); }
  DEVICE bool holds(int outer, int depth) const { return outer < outer_size && depth < depth_size; }
};

struct ProductTile {
  Matrix<TypeA> a;
  Matrix<TypeB> b;
  Offset output;
  int first_column;

  DEVICE explicit ProductTile(const Args& args) {
    int index = blockIdx.x;
    const int left = split(index, args.column_tiles) * TILE_N;
    const int top = split(index, args.row_tiles) * TILE_M;
    const auto at = matrix(args, index);
    a = {args.a + (at[1] + top * args.a_outer), args.a_outer, args.a_depth, int(args.rows - top), int(args.depth)};
    b = {args.b + (at[2] + left * args.b_outer), args.b_outer, args.b_depth, int(args.columns - left), int(args.depth)};
    output = at[0] + top * args.output_row;
    first_column = left;
  }

  template <int V, class Value>
  DEVICE void store(const Args& args, int row, int column, const Value (&values)[V]) const {
    if (row >= a.outer_size || column >= b.outer_size) return;
#ifdef HAS_STORES
    store_row(args, locate_row(args, output + row), first_column + column, values);
#else
    store_result(args, args.output + (output + row * args.output_row + (first_column + column) * args.output_column),
                 values);
#endif
  }
};
