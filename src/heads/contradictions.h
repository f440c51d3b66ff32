#pragma once

#include <string>

#include "heads/forms.h"

namespace kiln::heads {

/// Why a model cannot have a head whose shapes it fits, as the end of a sentence; empty where nothing speaks against
/// it. Such a head would find no objects, or nonsense. `traits` are the user's. It may run the model once.
std::string contradiction_of(const Match& match, const DetectorTraits& traits);

}  // namespace kiln::heads
