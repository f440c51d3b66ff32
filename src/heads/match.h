#pragma once

#include <optional>

#include "heads/forms.h"

namespace kiln::heads {

/// Finds each of the form's tables among the outputs, and their columns. Of `traits` it takes the task and the counts,
/// and the result's traits have those and the head. Nothing where the shapes cannot hold the form.
std::optional<Match> match_form(const Form& form, const ModelFacts& model, const DetectorTraits& traits);

/// "boxes [B, N, box] and scores [B, N, scores]".
std::string describe_form(const Form& form);

}  // namespace kiln::heads
