#pragma once

#include "tensorrt/nvinfer/boundary.h"

namespace kiln::nvinfer {

ICudaEngine* make_engine(ILogger& logger, const trt::CudaEngine& engine);

}  // namespace kiln::nvinfer
