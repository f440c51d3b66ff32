#pragma once

#include "tensorrt/nvinfer/boundary.h"

namespace kiln::nvinfer {

/// `owner` is only for getEngine(): the context keeps what it needs alive.
IExecutionContext* make_context(ILogger& logger, const ICudaEngine& owner, const trt::CudaEngine& engine);
trt::ExecutionContext& inner_context(const IExecutionContext& context);

}  // namespace kiln::nvinfer
