#include "tensorrt/nvinfer/parser.h"

nvonnxparser::IParser* nvonnxparser::createParser(nvinfer1::INetworkDefinition& network,
                                                  nvinfer1::ILogger& logger) noexcept {
  return nvinfer1::detail::createKilnParser(network, logger);
}
