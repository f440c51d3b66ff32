#pragma once

#include <vector>

#include "heads/head_spec.h"
#include "heads/model_facts.h"

namespace kiln::heads {

/// The one head that the evidence allows, with `given` ahead of all that is stored or found.
/// Throws Error, offering every head that could fit, where there are several or none; and asks for the levels where
/// nothing settles those.
HeadSpec recognise(const ModelFacts& model, const DetectorTraits& given = {});

/// The same without preprocessing or labels, for work that feeds no frames.
HeadSpec recognise_layout(const ModelFacts& model, const DetectorTraits& given = {});

/// The layout of each head that the outputs could be.
std::vector<HeadSpec> fitting_layouts(const ModelFacts& model);

/// The entries from which recognise() gets the same head again, in any release and without the graph.
Metadata head_to_metadata(const HeadSpec& spec);

}  // namespace kiln::heads
