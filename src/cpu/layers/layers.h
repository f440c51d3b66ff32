#pragma once

#include "cpu/matrix_stack.h"

// The layers other than convolutions. Each gives null for a step that it does not take.
namespace kiln::cpu {

LayerPtr make_map(const Plan& plan, const MapStep& step, const Machine& machine);
/// Pool, Resample and GridSample.
LayerPtr make_blend(const Plan& plan, const OpStep& step, const Machine& machine);
/// Reduce, Softmax, SoftmaxMean and Normalize.
LayerPtr make_lines(const Plan& plan, const OpStep& step, const Machine& machine);
/// Normalize, where it has stores.
LayerPtr make_normalize(const Plan& plan, const OpStep& step, const Machine& machine);
LayerPtr make_matmul(const Plan& plan, const OpStep& step, const Machine& machine);
LayerPtr make_attention(const Plan& plan, const OpStep& step, const Machine& machine);
LayerPtr make_deformable_attention(const Plan& plan, const OpStep& step, const Machine& machine);
/// Gather, GatherElements and GatherND.
LayerPtr make_gather(const Plan& plan, const OpStep& step, const Machine& machine);
/// TopK and ArgExtreme.
LayerPtr make_ranking(const Plan& plan, const OpStep& step, const Machine& machine);
LayerPtr make_plugin_layer(const Plan& plan, const OpStep& step, const Machine& machine);

/// The elements that are worth handing to another thread.
constexpr int64_t task_elements = 8192;

}  // namespace kiln::cpu
