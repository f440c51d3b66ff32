#include "doctor/compare.h"

#include <cstring>
#include <limits>

#include "base/log.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

using Inputs = std::vector<onnx::ValueInfo>;

/// In the original's types: floats from 0 to 1, any bytes, and wider integers that are 0 or 1.
NamedTensors random_inputs(const Inputs& inputs, const Shapes& shapes) {
  NamedTensors tensors;
  for (const onnx::ValueInfo& input : inputs) {
    const DataType type = onnx::declared_type(input);
    const double end = is_float(type) ? 1 : type == DataType::uint8 ? 256 : 2;
    const Tensor noise =
        uniform_noise(shapes.contains(input.name) ? shapes.at(input.name) : Shape(), end, tensors.size());
    tensors[input.name] = converted(is_float(type) ? noise : converted(noise, DataType::int32), type);
  }
  return tensors;
}

/// One of `count` equal parts along the first axis.
Tensor part_of(const Tensor& whole, int64_t index, int64_t count) {
  if (count == 1) return whole;
  Shape shape = whole.shape();
  if (shape.empty() || shape[0] % count != 0) fail("a batch is not along the first axis");
  shape[0] /= count;
  Tensor part(whole.type(), shape);
  std::memcpy(part.data(), whole.data<char>() + index * part.bytes(), part.bytes());
  return part;
}

/// The inputs that the original takes in one piece, and how many such pieces the whole batch holds.
struct Pieces {
  Shapes shapes;
  int64_t count = 1;
};

Pieces pieces_of(const onnx::Model& model, const ShapeInference& first, const ShapeInference& inference) {
  Pieces pieces{inference.shapes};
  for (const auto& [name, shape] : first.shapes) {
    if (shape.size() < 2 || shape[0] == 0 || inference.shapes.at(name)[0] == shape[0]) continue;
    return {with_batch(model, inference.shapes, shape[0]), 2};
  }
  return pieces;
}

Comparison compare_at(const onnx::Model& original, const onnx::Model& fixed, const Names& outputs,
                      const Pieces& pieces) {
  Comparison result{.shapes = pieces.shapes};
  for (const auto& [name, shape] : with_batch(fixed, pieces.shapes, -1)) {
    if (!shape.empty() && shape[0] < 0) result.shapes[name][0] *= pieces.count;
  }
  const NamedTensors inputs = random_inputs(onnx::required_inputs(original.graph), result.shapes);
  std::vector<std::vector<Tensor>> expected;
  for (int64_t piece = 0; piece < pieces.count; ++piece) {
    NamedTensors part = inputs;
    for (auto& [name, value] : part) {
      if (pieces.shapes.contains(name) && value.shape() != pieces.shapes.at(name))
        value = part_of(value, piece, pieces.count);
    }
    expected.push_back(with_context("the original cannot run", [&] { return evaluate(original, part, outputs); }));
  }
  NamedTensors retyped = inputs;
  for (const onnx::ValueInfo& input : onnx::required_inputs(fixed.graph))
    retyped[input.name] = converted(inputs.at(input.name), onnx::declared_type(input));
  const std::vector<Tensor> got =
      with_context("the repaired model cannot run", [&] { return evaluate(fixed, retyped, outputs); });
  for (size_t output = 0; output < outputs.size(); ++output) {
    for (int64_t piece = 0; piece < pieces.count; ++piece) {
      const Tensor &right = expected[piece][output], ours = part_of(got[output], piece, pieces.count);
      const double difference =
          ours.shape() == right.shape() ? largest_difference(ours, right) : std::numeric_limits<double>::infinity();
      if (difference <= result.largest_difference && !result.output.empty()) continue;
      result.largest_difference = difference;
      result.output = outputs[output];
    }
  }
  return result;
}

}  // namespace

std::vector<Comparison> compare(const onnx::Model& original, const ModelIndex& fixed, const Names& outputs,
                                bool by_picture) {
  std::vector<Comparison> comparisons;
  try {
    for (const ShapeInference& inference : fixed.inferences()) {
      if (!comparisons.empty() && inference.shapes == fixed.inference().shapes) break;
      const Pieces pieces =
          by_picture ? pieces_of(fixed.proto(), fixed.inference(), inference) : Pieces{inference.shapes};
      comparisons.push_back(compare_at(original, fixed.proto(), outputs, pieces));
    }
  } catch (const Error& error) {
    log_note("the files were not compared{}, since {}", comparisons.empty() ? "" : " at a second shape", error.what());
  }
  return comparisons;
}

}  // namespace kiln::doctor
