#include "synthetic/networks.h"

#include <cmath>
#include <utility>

#include "ops/attention.h"
#include "synthetic/yolo_blocks.h"

namespace kiln::synthetic {
namespace {

using Values = Net::Values;

constexpr int64_t coco_classes = 80;

ValueId halved(Net& net, ValueId x, int64_t filters) { return net.layer(x, filters, 3, 2); }

ValueId anchor_heads(Net& net, Values levels, bool assigns) {
  for (ValueId& x : levels) x = anchor_decode(net, net.conv(x, anchors * (coco_classes + 5)), assigns);
  return net.cat(levels);
}

ValueId yolov5s(Net& net, ValueId x) {
  x = c3(net, halved(net, net.layer(x, 32, 6, 2), 64), 64);
  const ValueId p3 = c3(net, halved(net, x, 128), 128, 2), p4 = c3(net, halved(net, p3, 256), 256, 3);
  const ValueId p5 = net.layer(sppf(net, c3(net, halved(net, p4, 512), 512)), 256);
  const auto neck = [&](const Values& parts, int64_t channels) { return c3(net, net.cat(parts), channels, 1, false); };
  const ValueId middle = net.layer(neck({net.upsample(p5), p4}, 256), 128), o3 = neck({net.upsample(middle), p3}, 128);
  const ValueId o4 = neck({halved(net, o3, 128), middle}, 256);
  return anchor_heads(net, {o3, o4, neck({halved(net, o4, 256), p5}, 512)}, false);
}

ValueId spp_csp(Net& net, ValueId x, int64_t channels) {
  Values parts{net.layer(net.layer(net.layer(x, channels), channels, 3), channels)};
  for (const int64_t side : {5, 9, 13}) parts.push_back(net.pool(parts[0], square_window(side)));
  const ValueId y = net.layer(net.layer(net.cat(parts), channels), channels, 3);
  return net.layer(net.cat({y, net.layer(x, channels)}), channels);
}

/// In the backbone, where `inner` equals `entry`, only every other 3x3 layer's result is joined.
ValueId elan(Net& net, ValueId x, int64_t entry, int64_t inner, int64_t channels) {
  Values parts{net.layer(x, entry), net.layer(x, entry)};
  ValueId y = parts[0];
  for (int i = 0; i < 4; ++i) {
    y = net.layer(y, inner, 3);
    if (inner != entry || i % 2 == 1) parts.insert(parts.begin(), y);
  }
  return net.layer(net.cat(parts), channels);
}

ValueId yolov7(Net& net, ValueId x) {
  const auto down = [&](ValueId y, int64_t half, Values parts = {}) {
    parts.insert(parts.begin(),
                 {halved(net, net.layer(y, half), half), net.layer(net.pool(y, square_window(2, 2)), half)});
    return net.cat(parts);
  };
  const auto up = [&](ValueId lateral, ValueId y, int64_t channels) {
    const ValueId both = net.cat({net.layer(lateral, channels), net.upsample(net.layer(y, channels))});
    return elan(net, both, channels, channels / 2, channels);
  };
  x = halved(net, net.layer(halved(net, net.layer(x, 32, 3), 64), 64, 3), 128);
  const ValueId p3 = elan(net, down(elan(net, x, 64, 64, 256), 128), 128, 128, 512);
  const ValueId p4 = elan(net, down(p3, 256), 256, 256, 1024);
  const ValueId p5 = spp_csp(net, elan(net, down(p4, 512), 256, 256, 1024), 512);
  const ValueId middle = up(p4, p5, 256), o3 = up(p3, middle, 128);
  const ValueId o4 = elan(net, down(o3, 128, {middle}), 256, 128, 256);
  const ValueId o5 = elan(net, down(o4, 256, {p5}), 512, 256, 512);
  return anchor_heads(net, {net.layer(o3, 256, 3), net.layer(o4, 512, 3), net.layer(o5, 1024, 3)}, true);
}

ValueId yolor_p6(Net& net, ValueId x) {
  const auto phase = [&](int64_t row, int64_t column) {
    return net.slice(net.slice(x, 2, {row, net.shape(x)[2] / 2, 2}), 3, {column, net.shape(x)[3] / 2, 2});
  };
  const auto neck = [&](const Values& parts, int64_t channels) {
    ValueId y = net.layer(net.cat(parts), channels);
    const ValueId side = net.layer(y, channels);
    for (int i = 0; i < 3; ++i) y = bottleneck(net, y, channels, 1, false);
    return net.layer(net.cat({y, side}), channels);
  };
  Values stages{net.layer(net.cat({phase(0, 0), phase(1, 0), phase(0, 1), phase(1, 1)}), 64, 3)};
  for (const auto& [channels, repeats] : {std::pair{128, 3}, {256, 7}, {384, 7}, {512, 3}, {640, 3}})
    stages.push_back(c3(net, halved(net, stages.back(), channels), channels, repeats));
  Values levels{spp_csp(net, stages.back(), 320)};
  for (const int64_t channels : {256, 192, 128}) {
    stages.pop_back();
    levels.insert(levels.begin(),
                  neck({net.layer(stages.back(), channels), net.upsample(net.layer(levels[0], channels))}, channels));
  }
  for (size_t i = 1; i < levels.size(); ++i)
    levels[i] = neck({halved(net, levels[i - 1], net.channels(levels[i])), levels[i]}, net.channels(levels[i]));
  for (ValueId& level : levels) level = net.layer(level, 2 * net.channels(level), 3);
  return anchor_heads(net, levels, true);
}

/// `separable` takes a depthwise and a 1x1 layer for each 3x3 layer of the scores.
ValueId distribution_heads(Net& net, Values levels, bool separable) {
  const auto towards_scores = [&](ValueId x) {
    if (!separable) return net.layer(x, coco_classes, 3);
    return net.layer(net.silu(net.conv(x, net.channels(x), 3, 1, net.channels(x))), coco_classes);
  };
  for (ValueId& x : levels) {
    x = net.cat({net.conv(net.layer(net.layer(x, 64, 3), 64, 3), 4 * bins),
                 net.conv(towards_scores(towards_scores(x)), coco_classes)});
  }
  return distribution_decode(net, levels);
}

ValueId yolov8n(Net& net, ValueId x) {
  x = c2f(net, halved(net, halved(net, x, 16), 32), 32);
  const ValueId p3 = c2f(net, halved(net, x, 64), 64, 2), p4 = c2f(net, halved(net, p3, 128), 128, 2);
  const ValueId p5 = sppf(net, c2f(net, halved(net, p4, 256), 256));
  const auto neck = [&](const Values& parts, int64_t channels) { return c2f(net, net.cat(parts), channels, 1, false); };
  const ValueId middle = neck({net.upsample(p5), p4}, 128), o3 = neck({net.upsample(middle), p3}, 64);
  const ValueId o4 = neck({halved(net, o3, 64), middle}, 128);
  return distribution_heads(net, {o3, o4, neck({halved(net, o4, 128), p5}, 256)}, false);
}

ValueId c2psa(Net& net, ValueId x) {
  constexpr int64_t half = 128, heads = 2, depth = 32, width = half / heads;
  const ValueId both = net.layer(x, 2 * half);
  ValueId y = net.slice(both, 1, {half, half});
  const Shape s = net.shape(y);
  const ValueId all = net.reshape(net.conv(y, 2 * half), {s[0], heads, 2 * depth + width, s[2] * s[3]});
  const auto turned = [&](ValueId z) { return net.transpose(z, {0, 1, 3, 2}); };
  const ValueId values = net.slice(all, 2, {2 * depth, width});
  const ValueId attended =
      net.graph.add(Attention{1 / std::sqrt(float{depth})},
                    {turned(net.slice(all, 2, {0, depth})), turned(net.slice(all, 2, {depth, depth})), turned(values)});
  const ValueId positions = net.conv(net.reshape(values, s), half, 3, 1, half);
  y = net.add(y, net.conv(net.add(net.reshape(turned(attended), s), positions), half));
  y = net.add(y, net.conv(net.layer(y, 2 * half), half));
  return net.layer(net.cat({net.slice(both, 1, {0, half}), y}), 2 * half);
}

ValueId yolo11n(Net& net, ValueId x) {
  const auto shallow = [&](ValueId y, int64_t channels, int64_t half) {
    return split_block(net, y, channels, half, 1, [&](ValueId z) { return bottleneck(net, z, half / 2, 3); });
  };
  const auto deep = [&](ValueId y, int64_t channels) {
    return split_block(net, y, channels, channels / 2, 1,
                       [&](ValueId z) { return c3(net, z, channels / 2, 2, true, 3); });
  };
  x = shallow(halved(net, halved(net, x, 16), 32), 64, 16);
  const ValueId p3 = shallow(halved(net, x, 64), 128, 32), p4 = deep(halved(net, p3, 128), 128);
  const ValueId p5 = c2psa(net, sppf(net, deep(halved(net, p4, 256), 256)));
  const ValueId middle = shallow(net.cat({net.upsample(p5), p4}), 128, 64);
  const ValueId o3 = shallow(net.cat({net.upsample(middle), p3}), 64, 32);
  const ValueId o4 = shallow(net.cat({halved(net, o3, 64), middle}), 128, 64);
  return distribution_heads(net, {o3, o4, deep(net.cat({halved(net, o4, 128), p5}), 256)}, true);
}

template <bool int8>
ValueId resnet50(Net& net, ValueId x) {
  constexpr double scale = 1.0 / 64;
  const auto stored = [&](ValueId y) { return int8 ? net.quantize(y, scale) : y; };
  const auto loaded = [&](ValueId y) { return int8 ? net.dequantize(y, scale) : y; };
  const auto conv = [&](ValueId y, int64_t filters, int64_t kernel, int64_t stride = 1) {
    return int8 ? net.int8_conv(y, filters, square_window(kernel, stride)) : net.conv(y, filters, kernel, stride);
  };
  x = net.pool(stored(net.relu(conv(stored(x), 64, 7, 2))), square_window(3, 2));
  for (const auto& [inner, repeats] : {std::pair<int64_t, int>{64, 3}, {128, 4}, {256, 6}, {512, 3}}) {
    for (int i = 0; i < repeats; ++i) {
      const int64_t stride = i == 0 && inner > 64 ? 2 : 1;
      const ValueId shortcut = loaded(i == 0 ? stored(conv(x, 4 * inner, 1, stride)) : x);
      const ValueId y = stored(net.relu(conv(stored(net.relu(conv(x, inner, 1))), inner, 3, stride)));
      x = stored(net.relu(net.add(conv(y, 4 * inner, 1), shortcut)));
    }
  }
  const ValueId means = build::reduce(net.graph, Reduce::Kind::mean, loaded(x), {2, 3});
  return net.linear(net.reshape(means, {net.shape(x)[0], net.channels(x)}), 1000);
}

}  // namespace

Graph Network::graph(int64_t batch, int64_t picture_side) const {
  Net net;
  net.gain = gain;
  return net.finish({wire(net, net.input({batch, 3, picture_side, picture_side}))});
}

std::span<const Network> networks() {
  static constexpr Network all[] = {{"yolo11n", 640, 1.4, yolo11n},           {"yolov8n", 640, 1.4, yolov8n},
                                    {"yolov5s", 640, 1.3, yolov5s},           {"yolov7", 640, 1.4, yolov7},
                                    {"yolor-p6", 1280, 1.3, yolor_p6},        {"resnet50", 224, 1, resnet50<false>},
                                    {"resnet50-int8", 224, 1, resnet50<true>}};
  return all;
}

}  // namespace kiln::synthetic
