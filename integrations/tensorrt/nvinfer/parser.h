#pragma once

#include "NvOnnxParser.h"

namespace nvinfer1::detail {

/// The parser lies with the network that it fills, and libnvonnxparser only leads here.
TENSORRTAPI nvonnxparser::IParser* createKilnParser(INetworkDefinition& network, ILogger& logger) noexcept;

}  // namespace nvinfer1::detail
