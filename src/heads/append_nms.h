#pragma once

#include "heads/model_facts.h"
#include "heads/nms_nodes.h"

namespace kiln::heads {

/// For a model that is no engine yet. Without `run`, the reference evaluator answers a probe.
ModelFacts facts_of(const edit::ModelIndex& model, const Metadata& metadata = {}, ModelFacts::Run run = nullptr);

/// Ends a head that needs NMS in it. The outputs become a count, boxes, scores and classes, and then each kept box's
/// key points, angle, or mask coefficients and the prototypes. The metadata gets what they no longer show of the head.
/// Throws Error as recognise() does.
void append_nms(edit::Editor& editor, const NmsOptions& options, NmsTarget target);

/// The same with Kiln's own node, for a build at `shapes`. `metadata` goes over the model's.
void append_nms(onnx::Model& model, const std::map<std::string, Shape>& shapes, const NmsOptions& options,
                const Metadata& metadata, const ModelFacts::Run& run);

}  // namespace kiln::heads
