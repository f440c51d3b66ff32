#pragma once

#include <optional>

#include "pipeline/source.h"

namespace kiln::pipeline {

/// Opens a source, and decodes its frames into its queue until it ends or is stopped. With a `gpu`, by NVDEC where that
/// can. A failure becomes the source's end.
void read_source(Source& source, const PipelineOptions& options, std::optional<int> gpu) noexcept;

}  // namespace kiln::pipeline
