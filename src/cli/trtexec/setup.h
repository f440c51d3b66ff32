#pragma once

#include "cli/trtexec/flags.h"
#include "kiln/engine.h"

namespace kiln::cli::trtexec {

/// Throws Error unless the files to be written can be, and replace no input.
void check_files(const Flags& flags);

/// Loads the engine, or builds and saves it.
Engine set_up_engine(const Flags& flags);

/// The shapes to run at, in the order of the engine's inputs.
std::vector<Shape> inference_shapes(const Flags& flags, const Engine& engine);

/// From --loadInputs, or else random.
std::vector<Tensor> inference_inputs(const Flags& flags, const Engine& engine, const std::vector<Shape>& shapes);

}  // namespace kiln::cli::trtexec
