#pragma once

#include <memory>

#include "plan/queue.h"

namespace kiln {

/// Throws Error, saying what is missing, where that GPU cannot be used.
std::unique_ptr<Queue> make_cuda_queue(int ordinal);

}  // namespace kiln
