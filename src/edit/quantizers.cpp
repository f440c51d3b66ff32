#include "edit/quantizers.h"

namespace kiln::edit {
namespace {

Quantizer follow(const ModelIndex& model, const Node& quantize) {
  Quantizer quantizer{.quantize = &quantize, .integers = {quantize.outputs[0]}};
  std::set<const Node*> seen;
  for (size_t next = 0; next < quantizer.integers.size(); ++next) {
    const std::string name = quantizer.integers[next];
    quantizer.is_closed &= !model.is_output(name);
    for (const Node* reader : model.readers(name)) {
      if (is(reader, "Shape Size") || !seen.insert(reader).second) continue;
      if (is(reader, "DequantizeLinear") && reader->inputs[0] == name) {
        quantizer.dequantizes.push_back(reader);
      } else if (moves_values(reader) && reader->inputs[0] == name) {
        const size_t count = is(reader, "Split") ? reader->outputs.size() : 1;
        for (size_t i = 0; i < count; ++i) quantizer.integers.push_back(reader->outputs[i]);
        quantizer.is_direct = false;
      } else {
        quantizer.is_closed = false;
      }
    }
  }
  return quantizer;
}

}  // namespace

std::vector<const Node*> Quantizer::nodes() const {
  std::vector<const Node*> all = dequantizes;
  if (quantize != nullptr) all.push_back(quantize);
  return all;
}

std::vector<Quantizer> quantizers_of(const ModelIndex& model) {
  std::vector<Quantizer> quantizers;
  std::set<const Node*> paired;
  for (const Node* node : model.nodes()) {
    if (node->inputs.size() < 2) continue;
    if (is(node, "QuantizeLinear")) {
      const Quantizer& found = quantizers.emplace_back(follow(model, *node));
      paired.insert(found.dequantizes.begin(), found.dequantizes.end());
    } else if (is(node, "DequantizeLinear") && !paired.contains(node)) {
      quantizers.push_back({.dequantizes = {node}});
    }
  }
  return quantizers;
}

void require_matched(const ModelIndex& model, const Quantizer& quantizer) {
  if (!quantizer.is_closed) fail("more than DequantizeLinear reads its integers");
  const Tensor scale = model.known_value(quantizer.first().inputs[1]);
  for (const Node* node : quantizer.dequantizes) {
    const Tensor other = model.known_value(node->inputs[1]);
    if (!are_identical(scale.reshaped({scale.count()}), other.reshaped({other.count()})) ||
        zero_points_of(model, *node) != zero_points_of(model, quantizer.first())) {
      fail("\"{}\" undoes it with another scale or zero point", node->label());
    }
  }
}

std::vector<double> zero_points_of(const ModelIndex& model, const Node& node, size_t scale_input) {
  const size_t count = model.known_value(node.inputs[scale_input]).count();
  const std::string name = node.inputs[scale_input + 1];
  std::vector<double> points = name.empty() ? std::vector<double>(1) : to_vector<double>(model.known_value(name));
  if (points.size() == 1) points.resize(count, points[0]);
  if (points.size() != count) fail("it has {} scales and {} zero points", count, points.size());
  return points;
}

Channels channels_of(const ModelIndex& model, const Node& node) {
  const int64_t entries = model.known_value(node.inputs[1]).count();
  if (entries == 1) return {};
  if (int_of(node, "block_size", 0) != 0) fail("its scales are by block");
  return Channels::of(model.known_shape(node.inputs[0]), int_of(node, "axis", 1), entries);
}

void remove_quantizer(Editor& editor, const Quantizer& quantizer) {
  require_matched(editor.model(), quantizer);
  if (quantizer.quantize == nullptr) fail("its input is already integers");
  for (const Node* node : quantizer.nodes()) editor.replace(*node, {node->inputs[0]});
  for (const std::string& name : quantizer.integers) editor.forget(name);
}

}  // namespace kiln::edit
