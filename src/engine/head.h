#pragma once

#include "graph/graph.h"
#include "heads/head_spec.h"
#include "heads/model_facts.h"
#include "kiln/engine.h"
#include "plan/backend.h"

namespace kiln {

/// In the metadata of an engine whose INT8 scales are made up, so that it serves only for timing.
constexpr const char* timing_only_key = "kiln.timing_only";

/// Throws Error where the engine takes no pictures.
heads::ModelFacts facts_of(const Engine& engine);

/// The head by which a Detector, or with the task `classify` a Classifier, serves the engine. Throws Error where none
/// can.
heads::HeadSpec recognise_for_frames(const Engine& engine, const DetectorTraits& given);

/// One inference in FP32, to answer a doubt about a model that is no engine yet.
std::vector<Tensor> run_on_cpu(const onnx::Model& model, const std::map<std::string, Shape>& shapes, Tensors inputs,
                               int threads);

/// A graph of heads/, which needs no passes and no tuning.
ExecutablePtr compile_head_graph(const Graph& graph, Backend& backend);

/// Makes an engine that is about to be saved serve a Detector by itself. Gives its backend the kernels ahead of and
/// behind the model, and returns the metadata that describes its head. Does nothing for a model that has none.
heads::Metadata prepare_head(const Engine& engine);

}  // namespace kiln
