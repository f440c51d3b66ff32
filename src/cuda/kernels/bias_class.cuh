// Which row of a convolution's table has a pixel's biases. Included ahead of each tile_epilogue.cuh.

// Padding is read as 0 rather than as the zero point, so the bias depends on how many taps lie outside on each side.
template <int KERNEL, int STRIDE, int DILATION, int PAD, int BEFORE, int AFTER>
DEVICE int border_class(int position, int size) {
  const int start = position * STRIDE - PAD, excess = start + (KERNEL - 1) * DILATION - (size - 1);
  const auto taps = [](int distance) { return (max(distance, 0) + DILATION - 1) / DILATION; };
  return min(taps(-start), BEFORE - 1) * AFTER + min(taps(excess), AFTER - 1);
}

DEVICE int bias_class_of(const Args& args, const Position& position) {
  const int row = border_class<KERNEL_Y, STRIDE_Y, DILATION_Y, PAD_Y, BEFORE_Y, AFTER_Y>(position.y, args.in_height);
  const int column = border_class<KERNEL_X, STRIDE_X, DILATION_X, PAD_X, BEFORE_X, AFTER_X>(position.x, args.in_width);
  return BIAS_CLASSES > 1 ? row * BEFORE_X * AFTER_X + column : 0;
}
