#include "synthetic/random.h"

#include <cmath>

namespace kiln::synthetic {

// SplitMix64.
uint64_t Random::next() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

int64_t Random::integer(int64_t low, int64_t high) { return low + static_cast<int64_t>(next() % (high - low + 1)); }

double Random::real(double low, double high) {
  return low + (high - low) * static_cast<double>(next() >> 11U) * 0x1p-53;
}

Tensor Random::tensor(DataType type, const Shape& shape, double low, double high) {
  Tensor values(DataType::float64, shape);
  auto* value = values.data<double>();
  const bool is_whole = !is_float(type);
  for (int64_t left = values.count(); left > 0; --left) {
    *value++ = is_whole ? std::floor(real(low, high + 1)) : real(low, high);
  }
  return converted(values, type);
}

Tensor Random::tensor(DataType type, const Shape& shape) {
  if (is_float(type)) return tensor(type, shape, -1, 1);
  if (type == DataType::boolean) return tensor(type, shape, 0, 1);
  if (type == DataType::int8) return tensor(type, shape, INT8_MIN, INT8_MAX);
  if (type == DataType::uint8) return tensor(type, shape, 0, UINT8_MAX);
  const bool is_signed = type == DataType::int16 || type == DataType::int32 || type == DataType::int64;
  return tensor(type, shape, is_signed ? -100 : 0, 100);
}

std::vector<Tensor> random_inputs(const Graph& graph, uint64_t seed) {
  Random random(seed);
  std::vector<Tensor> inputs;
  for (const Port& input : graph.inputs()) {
    inputs.push_back(random.tensor(graph.type(input.value).type, graph.shape(input.value)));
  }
  return inputs;
}

}  // namespace kiln::synthetic
