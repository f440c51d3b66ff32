#pragma once

#include "cli/trtexec/timing.h"
#include "kiln/tensorrt.h"

// Each prints and exports what the flags ask for, if anything.

namespace kiln::cli::trtexec {

void report_layers(const Flags& flags, const trt::CudaEngine& engine);
void report_profiles(const Flags& flags, const trt::CudaEngine& engine);
void report_times(const Flags& flags, const std::vector<Query>& queries);
void report_outputs(const Flags& flags, const Engine& engine, const std::vector<Tensor>& inputs);
void report_profile(const Flags& flags, const Engine& engine, const std::vector<Shape>& shapes, int most_runs);

}  // namespace kiln::cli::trtexec
