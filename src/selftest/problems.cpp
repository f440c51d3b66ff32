#include "selftest/problems.h"

#include <cstring>
#include <utility>

#include "ops/assertion.h"
#include "ops/attention.h"
#include "ops/cumulative.h"
#include "ops/detection_nms.h"
#include "ops/gather.h"
#include "ops/heads/decode.h"
#include "ops/heads/kept_rows.h"
#include "ops/heads/letterbox.h"
#include "ops/non_zero.h"
#include "ops/resample.h"
#include "ops/roi_align.h"
#include "ops/scatter.h"
#include "synthetic/fp8_layer.h"
#include "synthetic/yolo_blocks.h"

namespace kiln::selftest {
namespace {

using synthetic::Net;
using synthetic::square_window;
using Values = Net::Values;

/// From `-limit` to `limit`, so that many are equal.
ValueId whole_numbers(Net& net, const Shape& shape, int limit, DataType type = DataType::float32) {
  const ValueId numbers = build::with_scalar(net.graph, ScalarOp::fmod, net.input(shape, DataType::int64), limit + 1);
  return build::cast(net.graph, numbers, type);
}

Values stem_and_blocks(Net& net) {
  const ValueId stem = net.layer(net.layer(net.input({2, 3, 75, 92}), 16, 3, 2), 32, 3, 2);
  const ValueId y = net.layer(net.pool(synthetic::c2f(net, stem, 32), square_window(2, 2)), 48, 3);
  return {synthetic::anchor_decode(net, net.conv(y, 63), false)};
}

Values deep_layers(Net& net) {
  const ValueId x = net.layer(net.input({2, 8, 19, 21}), 136);
  return {net.conv(synthetic::sppf(net, net.layer(net.add(x, net.layer(x, 136, 3)), 128, 3, 2)), 21)};
}

Values upsampled_layers(Net& net) {
  const ValueId fine = net.layer(net.input({2, 8, 18, 22}), 32), coarse = net.layer(fine, 64, 3, 2);
  return {net.conv(synthetic::sppf(net, net.layer(net.cat({net.upsample(coarse), fine}), 32)), 8)};
}

Values separable_layers(Net& net) {
  const ValueId x = net.layer(net.input({2, 8, 23, 29}), 48);
  const ValueId y = net.layer(net.relu(net.conv(x, 48, 3, 1, 48)), 32);
  const ValueId gate = net.sigmoid(net.conv(net.layer(build::reduce(net.graph, Reduce::Kind::mean, y, {2, 3}), 8), 32));
  return {net.conv(net.conv(net.conv(net.mul(y, gate), 32, 7, 1, 32), 32, 3, 2, 4), 8)};
}

Values int8_layers(Net& net) {
  const auto layer = [&](ValueId x, int64_t filters, const Window& window, int64_t groups = 1) {
    return net.quantize(net.int8_conv(x, filters, window, groups, 11), 1.0 / 32);
  };
  ValueId x = layer(net.input({2, 3, 61, 76}, DataType::int8), 32, square_window(3, 2));
  x = layer(net.pool(layer(x, 80, square_window(3)), square_window(2, 2)), 32, square_window(3), 4);
  x = layer(layer(x, 32, square_window(3), 32), 144, square_window(1));
  return {net.int8_conv(x, 19, square_window(3, 2))};
}

Values fp8_layer(Net& net) { return {synthetic::fp8_conv(net, net.input({1, 128, 9, 11}), 104, square_window(3))}; }

Values transformer_layer(Net& net) {
  const ValueId stream = net.linear(net.input({2, 150, 16}), 128);
  const ValueId x = net.linear(net.graph.add(Normalize{{2}, 1e-5F}, {stream}), 64);
  const auto heads = [&] { return net.transpose(net.reshape(net.linear(x, 64), {2, 150, 2, 32}), {0, 2, 1, 3}); };
  const ValueId attended = net.graph.add(Attention{0.5F}, {heads(), heads(), heads()});
  const ValueId keys = net.transpose(net.slice(net.linear(x, 200), 1, {0, 136}), {0, 2, 1});
  const ValueId scores = build::matmul(net.graph, net.linear(x, 200), keys);
  return {net.linear(attended, 8), net.linear(net.relu(scores), 8)};
}

Values sampling(Net& net) {
  const ValueId x = net.conv(net.input({2, 8, 11, 9}), 16);
  const ValueId weights = net.input({2, 2, 13, 3}), points = net.input({2, 2, 13, 3, 2});
  return {net.conv(net.pool(net.resize(x, 17, 20, true), square_window(3, 2), Pool::Kind::average), 8),
          net.graph.add(GridSample{}, {x, net.input({2, 4, 3, 2})}),
          net.graph.add(RoiAlign{3, 2, 0, 0.5F},
                        {x, whole_numbers(net, {9, 4}, 20), whole_numbers(net, {9}, 1, DataType::int64)}),
          net.graph.add(DeformableAttention{false, true}, {weights, net.reshape(x, {2, 2, 8, 11, 9}), points})};
}

Values rows_and_indices(Net& net) {
  const ValueId x = net.input({7, 300, 45});
  const auto indices = [&](const Shape& shape) { return whole_numbers(net, shape, 6, DataType::int64); };
  return {
      net.graph.add(Softmax{1}, {x}),
      net.graph.add(ArgExtreme{2}, {x}),
      net.graph.add(Cumulative{2}, {x}),
      net.graph.add_multi(TopK{1, 10}, {x})[1],
      net.graph.add_multi(TopK{1, 300}, {net.input({1, 8400})})[1],
      net.graph.add_multi(NonZero{}, {net.input({1500}, DataType::boolean)})[0],
      net.graph.add(Assertion{"a number is too large"}, {net.apply(ScalarOp::less, {net.input({}), net.scalar(2)})}),
      net.sigmoid(net.transpose(x, {0, 2, 1})),
      net.graph.add(Gather{0}, {x, indices({3})}),
      net.graph.add(ScatterND{}, {x, indices({200, 2}), net.input({200, 45})})};
}

/// All rows are kept and every score passes, since the operators leave what is dropped unset.
Values detections(Net& net) {
  const auto probabilities = [&](const Shape& shape) {
    return net.mul(net.add(whole_numbers(net, shape, 9), net.scalar(16)), net.scalar(1.0 / 32));
  };
  const Values decoded =
      net.graph.add_multi(Decode{.centred = true}, {probabilities({2, 301, 5}), whole_numbers(net, {2, 301, 4}, 40)});
  return net.graph.add_multi(KeptRows{}, net.graph.add_multi(DetectionNms{20, 200, false, 0.1F, 0.5F}, decoded));
}

/// So many scores that those above the threshold are listed first.
Values rotated_boxes(Net& net) {
  const ValueId boxes = net.add(whole_numbers(net, {1, 900, 1, 5}, 20), net.scalar(21));
  const ValueId scores = whole_numbers(net, {1, 900, 80}, 9);
  DetectionNms op{30, 100, false, 8.5F, 0.45F};
  const ValueId first = net.graph.add_multi(op, {boxes, scores})[DetectionNms::rows];
  op.rotation = DetectionNms::Rotation::iou;
  return {first, net.graph.add_multi(op, {boxes, scores})[DetectionNms::rows]};
}

}  // namespace

Tensor placed_frame(const uint8_t* pixels) {
  const PlacedFrame frame{.pixels = pixels,
                          .pitch = int64_t{3} * frame_width,
                          .across = PlacedAxis::of(frame_width, 60, 2),
                          .down = PlacedAxis::of(frame_height, 40, 4),
                          .pixel_bytes = 3,
                          .color_at = {0, 1, 2}};
  Tensor bytes(DataType::uint8, placed_frames_type(1).shape);
  std::memcpy(bytes.data(), &frame, sizeof frame);
  return bytes;
}

std::vector<Problem> problems(const uint8_t* pixels) {
  std::vector<Problem> all;
  for (const auto& [name, wire] : {std::pair{"stem and blocks", &stem_and_blocks},
                                   {"deep layers", deep_layers},
                                   {"upsampled layers", upsampled_layers},
                                   {"separable layers", separable_layers},
                                   {"INT8 layers", int8_layers},
                                   {"FP8 layer", fp8_layer},
                                   {"transformer layer", transformer_layer},
                                   {"sampling", sampling},
                                   {"rows and indices", rows_and_indices},
                                   {"detections", detections},
                                   {"rotated boxes", rotated_boxes}}) {
    Net net;
    all.push_back({name, net.finish(wire(net))});
  }
  Net net;
  const Values inputs{net.graph.add_constant(placed_frame(pixels)), net.input({3, Letterbox::level_count})};
  all.push_back({"letterbox", net.finish({net.graph.add(Letterbox{.width = 64, .height = 48}, inputs)})});
  return all;
}

}  // namespace kiln::selftest
