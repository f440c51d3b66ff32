#pragma once

#include <span>

#include "graph/graph.h"
#include "heads/head_spec.h"

// From frames to a model's inputs. Of a HeadSpec, only the inputs, the preprocessing and the stride count here.
namespace kiln::heads {

/// Where a frame lies in the model's input.
struct Placement {
  Size frame, canvas, resized;
  int left = 0, top = 0;  ///< negative where it is cropped

  /// The canvas in the frame's pixels, as a further input tells it to the model.
  std::pair<double, double> canvas_in_frame(bool rounded) const;
};

Placement place(const HeadSpec& spec, Size frame);

/// From a batch of PlacedFrame to the model's picture.
Graph letterbox_graph(const HeadSpec& spec, int batch, Size canvas);

/// The value of input `index`. Pictures past the last placement fill the canvas; an input of another role gets zeros.
Tensor further_input(const ModelInputs& inputs, size_t index, const Shape& shape,
                     std::span<const Placement> placements);

}  // namespace kiln::heads
