#pragma once

#include "edit/editor.h"
#include "edit/values.h"

namespace kiln::edit {

using Numbers = std::vector<double>;

/// The largest magnitude of a symmetric INT8 value.
constexpr double int8_steps = 127;

/// A QuantizeLinear node and the DequantizeLinear nodes that undo it, or a DequantizeLinear node alone.
struct Quantizer {
  const Node* quantize = nullptr;
  std::vector<const Node*> dequantizes;
  Names integers;         ///< the tensors between them: nodes that only move values may come in between
  bool is_closed = true;  ///< whether nothing else reads the integers
  bool is_direct = true;  ///< whether no node comes in between

  const Node& first() const { return quantize != nullptr ? *quantize : *dequantizes[0]; }
  std::vector<const Node*> nodes() const;
};

std::vector<Quantizer> quantizers_of(const ModelIndex& model);

/// Throws Error unless the quantizer is closed, and its nodes have one constant scale and zero point.
void require_matched(const ModelIndex& model, const Quantizer& quantizer);

/// One for each entry of the scale that is input `scale_input`, whose zero point follows it.
std::vector<double> zero_points_of(const ModelIndex& model, const Node& node, size_t scale_input = 1);
/// How the scale of a QuantizeLinear or DequantizeLinear node lies over its input.
Channels channels_of(const ModelIndex& model, const Node& node);

/// Leaves the tensor in floating point.
void remove_quantizer(Editor& editor, const Quantizer& quantizer);

}  // namespace kiln::edit
