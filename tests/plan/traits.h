#pragma once

#include "plan/backend.h"

namespace kiln::test {

inline const PlanTraits cpu_traits{.merge_siblings_below = 1024, .splits_upsampling = true};
inline const PlanTraits gpu_traits{.half = true, .pixel_alignment = 16, .merge_siblings_below = 1024};
inline const PlanTraits coarse_traits{.half = true,
                                      .pixel_alignment = 16,
                                      .merge_siblings_below = 1024,
                                      .splits_upsampling = true,
                                      .coarse_operands_from = 1};

}  // namespace kiln::test
