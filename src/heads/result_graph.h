#pragma once

#include "graph/graph.h"
#include "heads/head_spec.h"

namespace kiln::heads {

/// What a result graph depends on, beside the head and the options.
struct ResultShapes {
  std::vector<TensorType> outputs;  ///< the model's
  int batch = 1;
  Size canvas;
  int64_t mask_capacity = 1 << 16;  ///< edges for each picture

  bool operator==(const ResultShapes&) const = default;
};

/// From the model's outputs, and then the batch of PlacedFrame, to the outputs of KeptRows and, for a segmenter, of
/// Masks. The extra columns are key points. Throws Error where the shapes are not those of the head.
Graph result_graph(const HeadSpec& spec, const DetectorOptions& options, const ResultShapes& shapes);

}  // namespace kiln::heads
