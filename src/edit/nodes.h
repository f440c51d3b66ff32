#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/model.h"

/// Queries on a node as the file has it.
namespace kiln::edit {

using Node = onnx::Node;
using Names = std::vector<std::string>;

/// Whether `word` is in a list of words with a space between each two.
bool is_listed(std::string_view word, std::string_view words);
/// Whether there is a node, and it is one of the standard operators in such a list.
bool is(const Node* node, std::string_view op_types);
/// Whether the node's first output holds only elements of its first input.
bool moves_values(const Node* node);

// A number may also be a list or a tensor of one element, as exporters write them for plugins.
int64_t int_of(const Node& node, std::string_view attribute, int64_t fallback);
float float_of(const Node& node, std::string_view attribute, float fallback);
std::string string_of(const Node& node, std::string_view attribute, std::string_view fallback);
std::vector<int64_t> ints_of(const Node& node, std::string_view attribute);
void erase_attribute(Node& node, std::string_view attribute);

/// Null for another node, or a value that is sparse or text.
Tensor value_of_constant(const Node& node);

/// Counts a negative axis from the end. Throws Error for one out of range.
int64_t checked_axis(int64_t axis, size_t rank);

/// Visits `graph`, then its subgraphs at any depth.
void for_each_graph(const onnx::Graph& graph, const std::function<void(const onnx::Graph&)>& visit);
void edit_each_graph(onnx::Graph& graph, const std::function<void(onnx::Graph&)>& visit);

std::vector<const onnx::Graph*> subgraphs_of(const Node& node);
/// Of an If. Null where the node lacks it.
const onnx::Graph* branch_of(const Node& node, bool condition);

/// The tensors that `graph` itself defines: its inputs, initializers and nodes' outputs.
std::set<std::string> own_names(const onnx::Graph& graph);
Names output_names(const onnx::Graph& graph);

/// Empty where the model has no such entry.
std::string metadata_of(const onnx::Model& model, std::string_view key);

}  // namespace kiln::edit
