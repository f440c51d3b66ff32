// Matrices behind three leading axes.
#pragma once

#include "walk.cuh"

struct StackIndex {
  int at[3];

  DEVICE StackIndex(const Args& args, int index) {
    at[2] = split(index, args.stack_inner);
    at[1] = split(index, args.stack_middle);
    at[0] = index;
  }

  // Where the stores see that row of the matrix.
  DEVICE Position position(const Args& args, int row) const {
    return {at[0] * args.stack_middle + at[1], at[2], row, row < args.out_width};
  }
  template <class T>
  DEVICE T* in(const Strided<T, 5>& stack, int row, int column) const {
    return stack.at(at[0], at[1], at[2], row, column);
  }
};
