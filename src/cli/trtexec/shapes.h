#pragma once

#include "cli/trtexec/flags.h"
#include "kiln/tensorrt.h"

namespace kiln::cli::trtexec {

/// One for each --profile, or else one.
std::vector<trt::OptimizationProfile> build_profiles(const Flags& flags, const trt::Model& model);

/// The shapes to run at, as Kiln's own Context takes them.
std::vector<Shape> inference_shapes(const Flags& flags, const trt::CudaEngine& engine);

}  // namespace kiln::cli::trtexec
