#ifndef KILN_NV_ONNX_PARSER_H
#define KILN_NV_ONNX_PARSER_H

// Programs rely on getting these from here.
#include <string>
#include <vector>

#include "NvInfer.h"

namespace nvonnxparser {

enum class ErrorCode : int32_t {
  kSUCCESS,
  kINTERNAL_ERROR,
  kMEM_ALLOC_FAILED,
  kMODEL_DESERIALIZE_FAILED,
  kINVALID_VALUE,
  kINVALID_GRAPH,
  kINVALID_NODE,
  kUNSUPPORTED_GRAPH,
  kUNSUPPORTED_NODE
};
enum class OnnxParserFlag : int32_t { kNATIVE_INSTANCENORM };
using OnnxParserFlags = uint32_t;

/// Its parser owns it.
class IParserError {
 public:
  virtual ErrorCode code() const noexcept = 0;
  virtual const char* desc() const noexcept = 0;
  /// Its place in the graph, or -1.
  virtual int32_t node() const noexcept = 0;
  virtual const char* nodeName() const noexcept = 0;
  // TensorRT tells the place in its own source.
  const char* file() const noexcept { return ""; }
  const char* func() const noexcept { return ""; }
  int32_t line() const noexcept { return 0; }

 protected:
  virtual ~IParserError() = default;
};

class IParser : public nvinfer1::detail::Owned {
 public:
  /// External weights lie beside `modelPath`.
  virtual bool parse(const void* model, std::size_t size, const char* modelPath = nullptr) noexcept = 0;
  virtual bool parseFromFile(const char* onnxModelFile, int verbosity) noexcept = 0;
  virtual int32_t getNbErrors() const noexcept = 0;
  virtual const IParserError* getError(int32_t index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;

  // These have no effect.
  void setFlags(OnnxParserFlags /*flags*/) noexcept {}
  OnnxParserFlags getFlags() const noexcept { return 1; }
  void setFlag(OnnxParserFlag /*flag*/) noexcept {}
  void clearFlag(OnnxParserFlag /*flag*/) noexcept {}
};

TENSORRTAPI IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) noexcept;

}  // namespace nvonnxparser

#endif
