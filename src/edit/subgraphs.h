#pragma once

#include "edit/editor.h"

namespace kiln::edit {

/// Gives each tensor of a subgraph a name that no other graph of the model uses. Returns whether any name changed.
bool make_subgraph_names_unique(onnx::Graph& graph);

/// Adds the nodes of `subgraph`, reading `inputs`, at the editor's place, and returns what stands for its outputs.
/// With `is_copy` they get new names, so that one subgraph can be added several times.
Names inline_subgraph(Editor& editor, onnx::Graph subgraph, const Names& inputs, bool is_copy);

/// The nodes in the subgraphs of `node`, at any depth.
std::vector<const Node*> nodes_inside(const Node& node);

}  // namespace kiln::edit
