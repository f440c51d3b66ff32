// The KeptRows operator. Neighbouring threads write neighbouring values, since the table may lie across PCIe.
#include "walk.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  begin_kernel();
  const int picture = blockIdx.y, count = *kept_count(args).at(picture);
  if (thread_number() == 0) *counts(args).at(picture) = count;
  for (int item = thread_number(); item < count * args.columns; item += gridDim.x * THREADS) {
    int row = item;
    const int column = split(row, args.columns);
    float value = 0.f;
    if (column >= FIRST_EXTRA) {
      value = widen(*extras(args).at(picture, *kept_rows(args).at(picture, row), column - FIRST_EXTRA));
    } else if (column == LABEL) {
      value = *kept_classes(args).at(picture, row);
    } else if (column == SCORE) {
      value = *kept_scores(args).at(picture, row);
    } else if (column < args.box_values) {
      value = *kept_boxes(args).at(picture, row, column);
    }
    *table(args).at(picture, row, column) = value;
  }
}
