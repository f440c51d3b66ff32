#pragma once

#include "ops/import/node.h"

// A sequence exists only during import: its items are ordinary values of the graph.
namespace kiln::importing {

struct Sequence {
  std::vector<Binding> items;
  int64_t placeholder = 0;  ///< the value of the term that stands for it
};

/// Whether the operator's inputs may be sequences.
bool takes_sequences(std::string_view op_type);
/// A sequence of the node's results.
Term sequence_of(OnnxNode& node, const Terms& items);
/// The items of ConcatFromSequence, of which there is at least one.
Terms items_to_join(OnnxNode& node);
/// Cuts `length` into parts of `size`, and a shorter last one.
Shape equal_parts(int64_t length, int64_t size);

}  // namespace kiln::importing
