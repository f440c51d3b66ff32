#pragma once

#include "doctor/names.h"
#include "edit/editor.h"

/// Newer operators, decomposed into older ones. What a decomposition adds may itself need one.
namespace kiln::doctor {

/// Returns what stands for the node's first output. Throws Error for a form that it cannot decompose.
using Decomposition = std::string (*)(Editor& editor, const Node& node);
/// By operator; one outside the standard is "domain.Operator".
using Decompositions = std::map<std::string, Decomposition>;

const Decompositions& all_decompositions();
/// Null where there is none.
Decomposition decomposition_of(const Node& node);

Decompositions arithmetic_decompositions();
Decompositions layer_decompositions();
Decompositions indexing_decompositions();

std::string decompose_einsum(Editor& editor, const Node& node);
std::string decompose_grid_sample(Editor& editor, const Node& node);

}  // namespace kiln::doctor
