#pragma once

#include "cli/json.h"
#include "kiln/engine.h"

namespace kiln::cli {

/// The precisions that the layers compute in: "fp16", or "94% int8, 6% fp16".
std::string describe_arithmetic(const std::vector<LayerInfo>& layers);
/// Each one's share.
Json arithmetic_json(const std::vector<LayerInfo>& layers);
/// An engine's precision, with its arithmetic where that differs.
std::string describe_precision(Precision precision, const std::vector<LayerInfo>& layers);

ModelInfo info_of(const Engine& engine, const BuildOptions& options);

/// The device, precision, inputs, outputs and memory.
Json::Members summary_members(const ModelInfo& info);
void print_summary(const ModelInfo& info);

Json::Members layer_members(const LayerInfo& layer);

}  // namespace kiln::cli
