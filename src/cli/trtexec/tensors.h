#pragma once

#include "cli/trtexec/flags.h"
#include "kiln/tensorrt.h"

// Tensors in raw files.
namespace kiln::cli::trtexec {

/// From the --loadInputs of the first --refPair, or else random.
std::vector<Tensor> inference_inputs(const Flags& flags, const Engine& engine, const std::vector<Shape>& shapes);

/// Compares the outputs with each --loadRefOutputs. Throws Error for a loss above --accuracyThreshold.
void check_accuracy(const Flags& flags, const Engine& engine, const std::vector<Shape>& shapes);

/// Each writes what the flags ask for, if anything.
void dump_raw_bindings(const Flags& flags, const Engine& engine, const std::vector<Tensor>& inputs);
void save_debug_tensors(const Flags& flags, const Engine& engine, const std::vector<Tensor>& inputs);

}  // namespace kiln::cli::trtexec
