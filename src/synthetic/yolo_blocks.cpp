#include "synthetic/yolo_blocks.h"

#include "ops/conv.h"
#include "ops/slice_assignment.h"

namespace kiln::synthetic {

ValueId bottleneck(Net& net, ValueId x, int64_t inner, int64_t first_kernel, bool shortcut) {
  const ValueId y = net.layer(net.layer(x, inner, first_kernel), net.channels(x), 3);
  return shortcut ? net.add(x, y) : y;
}

ValueId c3(Net& net, ValueId x, int64_t channels, int repeats, bool shortcut, int64_t first_kernel) {
  ValueId y = net.layer(x, channels / 2);
  for (int i = 0; i < repeats; ++i) y = bottleneck(net, y, channels / 2, first_kernel, shortcut);
  return net.layer(net.cat({y, net.layer(x, channels / 2)}), channels);
}

ValueId split_block(Net& net, ValueId x, int64_t channels, int64_t half, int repeats,
                    const std::function<ValueId(ValueId)>& inner) {
  const ValueId both = net.layer(x, 2 * half);
  Net::Values parts{net.slice(both, 1, {0, half}), net.slice(both, 1, {half, half})};
  for (int i = 0; i < repeats; ++i) parts.push_back(inner(parts.back()));
  return net.layer(net.cat(parts), channels);
}

ValueId c2f(Net& net, ValueId x, int64_t channels, int repeats, bool shortcut) {
  return split_block(net, x, channels, channels / 2, repeats,
                     [&](ValueId y) { return bottleneck(net, y, channels / 2, 3, shortcut); });
}

ValueId sppf(Net& net, ValueId x) {
  Net::Values parts = {net.layer(x, net.channels(x) / 2)};
  while (parts.size() < 4) parts.push_back(net.pool(parts.back(), square_window(5)));
  return net.layer(net.cat(parts), net.channels(x));
}

ValueId anchor_decode(Net& net, ValueId x, bool assigns) {
  const Shape& s = net.shape(x);
  const int64_t columns = s[1] / anchors;
  ValueId y = net.sigmoid(net.transpose(net.reshape(x, {s[0], anchors, columns, s[2], s[3]}), {0, 1, 3, 4, 2}));
  const Shape pairs = {1, anchors, s[2], s[3], 2};
  const auto expanded = [&](const Shape& shape) { return build::expand(net.graph, net.constant(shape, 1, 40), pairs); };
  const auto assign = [&](int64_t start, ValueId pair) {
    if (assigns) y = assign_slice(net.graph, y, {{0, 0, 0, 0, start}, Shape(5, 1), net.shape(pair)}, pair);
    return pair;
  };
  const ValueId offsets = net.mul(net.slice(y, 4, {0, 2}), net.scalar(2));
  const ValueId centres = assign(0, net.mul(net.add(offsets, expanded({s[2], s[3], 2})), net.scalar(8)));
  const ValueId roots = net.mul(net.slice(y, 4, {2, 2}), net.scalar(2));
  const ValueId squares = net.apply(ScalarOp::pow, {roots, net.scalar(2)});
  const ValueId sizes = assign(2, net.mul(squares, expanded({anchors, 1, 1, 2})));
  if (!assigns) y = net.cat({centres, sizes, net.slice(y, 4, {4, columns - 4})}, 4);
  return net.reshape(y, {s[0], anchors * s[2] * s[3], columns});
}

ValueId distribution_decode(Net& net, const Net::Values& levels) {
  const int64_t classes = net.channels(levels.at(0)) - 4 * bins;
  Net::Values flat;
  for (const ValueId x : levels) {
    const Shape& s = net.shape(x);
    flat.push_back(net.reshape(x, {s[0], s[1], s[2] * s[3]}));
  }
  const ValueId all = net.cat(flat, 2);
  const int64_t batch = net.shape(all)[0];
  const int64_t cells = net.shape(all)[2];
  const ValueId logits =
      net.transpose(net.reshape(net.slice(all, 1, {0, 4 * bins}), {batch, 4, bins, cells}), {0, 3, 1, 2});
  const ValueId shares = net.transpose(net.graph.add(Softmax{3}, {logits}), {0, 3, 2, 1});
  const ValueId means =
      net.graph.add(Conv{square_window(1)}, {shares, net.constant({1, bins, 1, 1}, 0, bins), net.constant({1}, 0, 0)});
  const ValueId distances = net.reshape(means, {batch, 4, cells});
  const ValueId centres = net.constant({1, 2, cells}, 0, 20);
  const ValueId low = net.sub(centres, net.slice(distances, 1, {0, 2}));
  const ValueId high = net.add(centres, net.slice(distances, 1, {2, 2}));
  const ValueId boxes = net.cat({net.apply(ScalarOp::div, {net.add(low, high), net.scalar(2)}), net.sub(high, low)});
  return net.cat(
      {net.mul(boxes, net.constant({1, cells}, 8, 32)), net.sigmoid(net.slice(all, 1, {4 * bins, classes}))});
}

}  // namespace kiln::synthetic
