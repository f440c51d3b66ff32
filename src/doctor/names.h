#pragma once

#include "edit/nodes.h"

// The doctor is written in the editor's terms.
namespace kiln::doctor {

using namespace edit;
using edit::Node;  // not the graph's

}  // namespace kiln::doctor
