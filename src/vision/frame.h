#pragma once

#include <cstdint>
#include <vector>

#include "heads/feed.h"
#include "ops/heads/placed_frame.h"
#include "plan/queue.h"

namespace kiln::vision {

/// Throws Error unless the frame's size, pitch and format agree, and one that is said to be on the GPU is there.
void check_frame(const Frame& frame, const Queue& queue);

/// The bytes of a row, which for NV12 are those of a chroma row.
int64_t packed_pitch(const Frame& frame);

/// The same frame, with nothing left to its defaults, so that a part of it can be taken.
Frame spelled_out(Frame frame);
/// For NV12, `left` and `top` must be even.
Frame cropped(const Frame& frame, int left, int top, heads::Size size);

/// A frame in GPU memory as one in `storage`.
Frame downloaded(const Frame& frame, Queue& queue, std::vector<uint8_t>& storage);

PlacedFrame placed(const Frame& frame, const heads::Placement& placement);

/// A model's inputs for one frame in host memory, by the reference evaluator.
std::vector<Tensor> model_inputs_for(const heads::HeadSpec& spec, const Frame& frame);

}  // namespace kiln::vision
