#pragma once

#include "cli/trtexec/flags.h"
#include "kiln/tensorrt.h"

namespace kiln::cli::trtexec {

/// Throws Error unless the files to be written can be, and replace no input.
void check_files(const Flags& flags);

/// Loads the engine, or builds and saves it.
trt::CudaEngine set_up_engine(const Flags& flags);

}  // namespace kiln::cli::trtexec
