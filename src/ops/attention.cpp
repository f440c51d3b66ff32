#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/reduce.h"
#include "ops/resample.h"
#include "ops/strided.h"
#include "ops/support.h"

namespace kiln {
namespace {

/// Where the row at `index` starts, in a tensor that may broadcast to it.
const float* row_of(const Tensor& tensor, const Shape& index) {
  const Shape strides = broadcast_strides(tensor.shape(), tensor.shape().size());
  return tensor.data<float>() + std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

Tensor one_picture_for_each_head(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  return tensor.reshaped({shape[0] * shape[1], shape[2], shape[3], shape[4]});
}

}  // namespace

std::string Attention::describe() const { return fmt::format("scale {}{}", scale, zeroes_nan ? " zeroes NaN" : ""); }

std::vector<TensorType> Attention::infer(TensorTypes inputs) const {
  require_input_count(inputs, std::clamp<size_t>(inputs.size(), 3, 4));
  const int rank = inputs[0].rank();
  Shape leading;
  for (const TensorType& input : inputs) {
    require_type(input, DataType::float32);
    if (input.rank() != rank || rank < 2 || rank > most_rank) fail("attention cannot take {}", to_string(input));
    leading = broadcast_shapes(leading, {input.shape.begin(), input.shape.end() - 2});
  }
  const Shape &q = inputs[0].shape, &k = inputs[1].shape, &v = inputs[2].shape;
  const Shape scores = joined(leading, {q[rank - 2], k[rank - 2]});
  if (q.back() != k.back() || k[rank - 2] != v[rank - 2] ||
      (inputs.size() > 3 && broadcast_shapes(scores, inputs[3].shape) != scores)) {
    fail("attention cannot take the queries {}, keys {} and values {}", to_string(q), to_string(k), to_string(v));
  }
  return {{DataType::float32, with_size(scores, rank - 1, v.back())}};
}

int64_t Attention::flops(TensorTypes inputs) const {
  const Shape result = infer(inputs)[0].shape, &keys = inputs[1].shape;
  return 2 * count_between(result, 0, inputs[0].rank() - 1) * keys[keys.size() - 2] * (keys.back() + result.back());
}

void Attention::eval(Tensors inputs, std::span<Tensor> outputs) const {
  if (outputs[0].count() == 0) return;
  const Shape& result = outputs[0].shape();
  const int64_t keys = inputs[1].shape()[result.size() - 2], depth = inputs[1].shape().back(), width = result.back();
  const Shape rows(result.begin(), result.end() - 1);
  Shape index(rows.size());
  float* output = outputs[0].data<float>();
  std::vector<float> scores(keys);
  do {
    const Shape head(index.begin(), index.end() - 1);
    const float *query = row_of(inputs[0], index), *key = row_of(inputs[1], head), *value = row_of(inputs[2], head);
    const float* bias = inputs.size() > 3 ? row_of(inputs[3], index) : nullptr;
    float top = -INFINITY;
    for (int64_t s = 0; s < keys; ++s) {
      scores[s] = scale * std::inner_product(query, query + depth, key + s * depth, 0.F);
      if (bias != nullptr) scores[s] += bias[inputs[3].shape().back() > 1 ? s : 0];
      top = std::max(top, scores[s]);
    }
    double total = 0;
    for (float& score : scores) total += score = std::exp(score - top);
    for (int64_t s = 0; s < keys && !(zeroes_nan && std::isnan(total)); ++s) {
      const auto share = static_cast<float>(scores[s] / total);
      for (int64_t e = 0; e < width; ++e) output[e] += share * value[s * width + e];
    }
    output += width;
  } while (next_index(index, rows));
}

std::string DeformableAttention::describe() const {
  return fmt::format("{}{}", align_corners ? "aligned " : "", softmax ? "softmax" : "");
}

std::vector<TensorType> DeformableAttention::infer(TensorTypes inputs) const {
  require_input_count(inputs, std::max<size_t>(inputs.size() | 1, 3));
  const Shape& weights = inputs[0].shape;
  int64_t points = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    require_type(inputs[i], DataType::float32);
    const Shape& shape = inputs[i].shape;
    if (shape.size() != (i == 0 ? 4 : 5)) fail("deformable attention cannot take {}", to_string(inputs[i]));
    if (i % 2 == 1)
      require_shape(inputs[i], {weights[0], weights[1], inputs[1].shape[2], shape[3], shape[4]}, "values");
    if (i % 2 == 1 || i == 0) continue;
    require_shape(inputs[i], {weights[0], weights[1], weights[2], shape[3], 2}, "points");
    points += shape[3];
  }
  require_shape(inputs[0], with_size(weights, 3, points), "weights");
  return {{DataType::float32, with_size(weights, 3, inputs[1].shape[2])}};
}

int64_t DeformableAttention::flops(TensorTypes inputs) const { return 2 * 4 * inputs[0].count() * inputs[1].shape[2]; }

void DeformableAttention::eval(Tensors inputs, std::span<Tensor> outputs) const {
  const Tensor weights = softmax ? Op(Softmax{3}).eval(inputs.first(1))[0] : inputs[0];
  const int64_t queries = weights.shape()[2], all_points = weights.shape()[3], channels = outputs[0].shape()[3];
  int64_t first = 0;
  for (size_t i = 1; i < inputs.size(); i += 2) {
    const std::vector level{one_picture_for_each_head(inputs[i]), one_picture_for_each_head(inputs[i + 1])};
    const Tensor samples = Op(GridSample{.align_corners = align_corners}).eval(level)[0];
    const int64_t points = samples.shape()[3];
    for (int64_t at = 0; at < samples.count(); ++at) {
      const int64_t row = at / (points * queries * channels) * queries + at / points % queries;
      outputs[0].data<float>()[row * channels + at / (points * queries) % channels] +=
          weights.data<float>()[row * all_points + first + at % points] * samples.data<float>()[at];
    }
    first += points;
  }
}

}  // namespace kiln
