#include "support/detectors.h"

#include "support/net.h"
#include "synthetic/yolo_blocks.h"

namespace kiln::test {
namespace {

using synthetic::anchors;

constexpr int64_t classes = 6;
constexpr int64_t columns = classes + 5;

ValueId distribution_head(Net& net, ValueId x) {
  return net.cat({net.conv(net.layer(x, 16, 3), 4 * synthetic::bins), net.conv(net.layer(x, 24, 3), classes)});
}

}  // namespace

Graph small_yolov5(const Shape& input) {
  Net net;
  const ValueId p2 = c3(net, net.layer(net.layer(net.input(input), 8, 6, 2), 16, 3, 2), 16);
  const ValueId p3 = net.layer(sppf(net, c3(net, net.layer(p2, 32, 3, 2), 32)), 16);
  const ValueId fine = c3(net, net.cat({net.upsample(p3), p2}), 16);
  const ValueId coarse = c3(net, net.cat({net.layer(fine, 16, 3, 2), p3}), 32);
  return net.finish({net.cat({anchor_decode(net, net.conv(fine, anchors * columns), false),
                              anchor_decode(net, net.conv(coarse, anchors * columns), false)})});
}

Graph small_yolor(const Shape& input) {
  Net net;
  const ValueId x = net.input(input);
  const auto phase = [&](int64_t row, int64_t column) {
    return net.slice(net.slice(x, 2, {row, input[2] / 2, 2}), 3, {column, input[3] / 2, 2});
  };
  const ValueId stem =
      net.layer(net.layer(net.cat({phase(0, 0), phase(1, 0), phase(0, 1), phase(1, 1)}), 16, 3), 16, 3, 2);
  const ValueId side = net.layer(stem, 8);
  const ValueId trunk = net.layer(stem, 8);
  const ValueId p2 = net.layer(net.cat({net.layer(trunk, 8, 3), trunk, side}), 16);
  const ValueId y = net.cat({net.layer(p2, 8, 3, 2), net.layer(net.pool(p2, square_window(2, 2)), 8)});
  const ValueId p3 = net.layer(
      net.cat({y, net.pool(y, square_window(5)), net.pool(y, square_window(9)), net.pool(y, square_window(13))}), 16);
  const auto head = [&](ValueId level) {
    const auto implicit = [&](ValueId like, double low) {
      return build::expand(net.graph, net.constant({1, net.channels(like), 1, 1}, low, low + 0.4), net.shape(like));
    };
    const ValueId raw = net.conv(net.add(level, implicit(level, -0.2)), anchors * columns);
    return anchor_decode(net, net.mul(raw, implicit(raw, 0.8)), true);
  };
  const ValueId fine = net.layer(net.cat({net.layer(p2, 8), net.upsample(net.layer(p3, 8))}), 16, 3);
  return net.finish({net.cat({head(fine), head(p3)})});
}

Graph small_yolov8(const Shape& input) {
  Net net;
  const ValueId p2 = c2f(net, net.layer(net.layer(net.input(input), 16, 3, 2), 16, 3, 2), 16);
  const ValueId p3 = sppf(net, c2f(net, net.layer(p2, 32, 3, 2), 32));
  const ValueId fine = c2f(net, net.cat({net.upsample(p3), p2}), 16);
  const ValueId coarse = c2f(net, net.cat({net.layer(fine, 16, 3, 2), p3}), 32);
  return net.finish({distribution_decode(net, {distribution_head(net, fine), distribution_head(net, coarse)})});
}

Graph small_int8_detector(const Shape& input) {
  constexpr double scale = 1.0 / 32;
  Net net;
  const auto activation = [&](ValueId x, int64_t filters, int64_t kernel, int64_t stride = 1) {
    return net.relu(net.int8_conv(x, filters, square_window(kernel, stride)));
  };
  const auto layer = [&](ValueId x, int64_t filters, int64_t kernel, int64_t stride = 1) {
    return net.quantize(activation(x, filters, kernel, stride), scale);
  };
  const ValueId stem = layer(net.input(input, DataType::int8), 32, 3, 2);
  const ValueId y = layer(stem, 16, 1);
  const ValueId sum = net.quantize(net.add(net.dequantize(y, scale), activation(layer(y, 16, 1), 16, 3)), scale);
  const ValueId p2 = layer(net.cat({sum, layer(stem, 16, 1)}), 32, 1);
  const ValueId down = layer(p2, 16, 3, 2);
  const ValueId p3 = activation(net.cat({down, net.pool(down, square_window(5))}), 16, 1);
  const ValueId fine = net.cat({net.upsample(net.quantize(p3, scale)), p2});
  return net.finish({net.int8_conv(fine, 19, square_window(1)),
                     net.int8_conv(net.quantize(p3, 2 * scale, -128), 19, square_window(3), 1, -128)});
}

}  // namespace kiln::test
