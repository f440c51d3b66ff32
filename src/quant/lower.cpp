#include "quant/lower.h"

#include <algorithm>
#include <set>

#include "ops/quantize.h"
#include "quant/lowerings.h"

namespace kiln {
namespace {

template <class Test>
bool any_node(const onnx::Model& model, const Test& test) {
  const auto any_in = [&](const std::vector<onnx::Node>& nodes) {
    return std::any_of(nodes.begin(), nodes.end(), test);
  };
  return any_in(model.graph.nodes) ||
         std::any_of(model.functions.begin(), model.functions.end(),
                     [&](const onnx::Function& function) { return any_in(function.nodes); });
}

/// Whether the node casts to a wanted type, or holds a constant of one.
bool names_type(const onnx::Node& node, bool (*is_wanted)(DataType)) {
  return std::ranges::any_of(node.attributes, [&](const onnx::Attribute& attribute) {
    if (!attribute.tensors.empty()) return is_wanted(attribute.tensors[0].value.type());
    const bool is_type = (attribute.name == "to" || attribute.name == "output_dtype") && !attribute.integers.empty();
    return is_type && is_wanted(static_cast<DataType>(attribute.integers[0]));
  });
}

bool matches(std::string_view text, std::string_view pattern) {
  // On a mismatch the latest star takes one more character; earlier stars never need to.
  size_t at = 0;
  size_t next = 0;
  size_t star = std::string_view::npos;
  size_t star_end = 0;
  while (at < text.size()) {
    if (next < pattern.size() && pattern[next] == '*') {
      star = next++;
      star_end = at;
    } else if (next < pattern.size() && (pattern[next] == '?' || pattern[next] == text[at])) {
      ++next;
      ++at;
    } else if (star != std::string_view::npos) {
      next = star + 1;
      at = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', next) == std::string_view::npos;
}

}  // namespace

Graph lower_to_int8(const Graph& graph, const RangeTable& ranges, const LayerFilter& allowed, PictureInput picture) {
  return ranges.empty() ? lower_quantizers(graph, allowed, picture) : lower_with_ranges(graph, ranges, allowed);
}

bool has_quantizers(const Graph& graph) {
  // A Dequantize right behind an input, or a Quantize ahead of an output, only gives the model an integer interface.
  return std::any_of(graph.nodes().begin(), graph.nodes().end(), [&](const Node& node) {
    return node.op.as<Dequantize>() != nullptr && graph.producer(node.inputs[0]) != nullptr;
  });
}

bool is_quantized(const onnx::Model& model) {
  std::set<std::string_view> float8;
  for (const onnx::NamedTensor& tensor : model.graph.initializers) {
    if (is_float8(tensor.value.type())) float8.insert(tensor.name);
  }
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    if (is_float8(static_cast<DataType>(input.element_type))) float8.insert(input.name);
  }
  return has_integer_sums(model) || any_node(model, [&](const onnx::Node& node) {
           const std::string& type = node.op_type;
           const bool reads_float8 =
               std::ranges::any_of(node.inputs, [&](auto& name) { return float8.contains(name); });
           if (type.starts_with("TRT_FP8") || reads_float8 || names_type(node, is_float8)) {
             if (!type.ends_with("DequantizeLinear")) float8.insert(node.outputs.begin(), node.outputs.end());
             return false;
           }
           return type.ends_with("uantizeLinear") || type.starts_with("QLinear") || type == "QGemm";
         });
}

bool has_bfloat16(const onnx::Model& model) {
  const auto is_bfloat16 = [](DataType type) { return type == DataType::bfloat16; };
  const onnx::Graph& graph = model.graph;
  return std::ranges::any_of(graph.initializers, [&](auto& tensor) { return is_bfloat16(tensor.value.type()); }) ||
         std::ranges::any_of(graph.inputs,
                             [&](auto& input) { return is_bfloat16(static_cast<DataType>(input.element_type)); }) ||
         any_node(model, [&](const onnx::Node& node) { return names_type(node, is_bfloat16); });
}

bool has_integer_sums(const onnx::Model& model) {
  return any_node(
      model, [](const onnx::Node& node) { return node.op_type == "ConvInteger" || node.op_type == "MatMulInteger"; });
}

std::string layer_name(const Node& node) { return node.sources.empty() ? std::string() : node.sources[0]; }

bool matches_layer(const Node& node, std::string_view pattern) {
  return std::any_of(node.sources.begin(), node.sources.end(),
                     [&](const std::string& source) { return matches(source, pattern); });
}

LayerFilter all_layers_but(std::vector<std::string> patterns) {
  return [patterns = std::move(patterns)](const Node& conv) {
    return std::none_of(patterns.begin(), patterns.end(),
                        [&](const std::string& pattern) { return matches_layer(conv, pattern); });
  };
}

}  // namespace kiln
