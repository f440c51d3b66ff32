#ifndef KILN_NV_INFER_RUNTIME_BASE_H
#define KILN_NV_INFER_RUNTIME_BASE_H

// Kiln's stand-in for TensorRT's headers, in C++11. docs/from-tensorrt.md says what it has.
//
// It has the calls of every release at once. One library serves them all, so no class changes its layout with
// NV_TENSORRT_MAJOR: shapes cross as Dims64, and inline members convert them. What a program overrides is not noexcept
// here, so that it may be either, as TensorRT 7 and 8 differ in that.

#include <cstddef>
#include <cstdint>

#include "NvInferVersion.h"

// Programs rely on getting the CUDA runtime from here.
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#else
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
#endif

#define TENSORRTAPI __attribute__((visibility("default")))
#define TRT_DEPRECATED
#define TRT_DEPRECATED_API TENSORRTAPI
#ifndef TRTNOEXCEPT
#define TRTNOEXCEPT
#endif

namespace nvinfer1 {

using char_t = char;
using AsciiChar = char;

enum class DataType : int32_t { kFLOAT, kHALF, kINT8, kINT32, kBOOL, kUINT8, kFP8, kBF16, kINT64, kINT4, kFP4, kE8M0 };

enum class TensorFormat : int32_t {
  kLINEAR,
  kCHW2,
  kHWC8,
  kCHW4,
  kCHW16,
  kCHW32,
  kDHWC8,
  kCDHW32,
  kHWC,
  kDLA_LINEAR,
  kDLA_HWC4,
  kHWC16,
  kDHWC,
  kNCHW = kLINEAR,
  kNC2HW2 = kCHW2,
  kNHWC8 = kHWC8
};
using TensorFormats = uint32_t;

enum class TensorIOMode : int32_t { kNONE, kINPUT, kOUTPUT };
enum class TensorLocation : int32_t { kDEVICE, kHOST };

class Dims32 {
 public:
  static constexpr int32_t MAX_DIMS = 8;
  int32_t nbDims;  ///< -1 after a failure
  int32_t d[MAX_DIMS];
};

class Dims64 {
 public:
  static constexpr int32_t MAX_DIMS = 8;
  int32_t nbDims;
  int64_t d[MAX_DIMS];
};

#if NV_TENSORRT_MAJOR >= 10
using Dims = Dims64;
#elif NV_TENSORRT_MAJOR == 7
enum class DimensionType : int32_t { kSPATIAL, kCHANNEL, kINDEX, kSEQUENCE };

class Dims {
 public:
  static constexpr int32_t MAX_DIMS = 8;
  int32_t nbDims;
  int32_t d[MAX_DIMS];
  DimensionType type[MAX_DIMS];  ///< has no effect
};
#else
using Dims = Dims32;
#endif

namespace detail {

template <class To, class From>
To converted(const From& from) noexcept {
  To to{};
  to.nbDims = from.nbDims;
  for (int32_t axis = 0; axis < from.nbDims && axis < To::MAX_DIMS; ++axis) {
    to.d[axis] = static_cast<decltype(+to.d[0])>(from.d[axis]);
  }
  return to;
}

using Size = decltype(+Dims().d[0]);

/// A program ends an object with `delete` from TensorRT 8 on, and with destroy() up to 9.
class Owned {
 public:
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  virtual ~Owned() = default;
  void destroy() const noexcept { delete this; }

 protected:
  Owned() = default;
};

}  // namespace detail

class Dims2 : public Dims {
 public:
  Dims2() : Dims2(0, 0) {}
  Dims2(detail::Size d0, detail::Size d1) : Dims(detail::converted<Dims>(Dims64{2, {d0, d1}})) {}
};

class DimsHW : public Dims2 {
 public:
  using Dims2::Dims2;
  detail::Size& h() { return d[0]; }
  detail::Size h() const { return d[0]; }
  detail::Size& w() { return d[1]; }
  detail::Size w() const { return d[1]; }
};

class Dims3 : public Dims {
 public:
  Dims3() : Dims3(0, 0, 0) {}
  Dims3(detail::Size d0, detail::Size d1, detail::Size d2) : Dims(detail::converted<Dims>(Dims64{3, {d0, d1, d2}})) {}
};

class Dims4 : public Dims {
 public:
  Dims4() : Dims4(0, 0, 0, 0) {}
  Dims4(detail::Size d0, detail::Size d1, detail::Size d2, detail::Size d3)
      : Dims(detail::converted<Dims>(Dims64{4, {d0, d1, d2, d3}})) {}
};

#if NV_TENSORRT_MAJOR == 7
using DimsCHW = Dims3;
using DimsNCHW = Dims4;
#endif

// Only for the helpers of TensorRT's samples, which many programs hold a copy of. No call takes these.
namespace plugin {}
enum class WeightsRole : int32_t { kKERNEL, kBIAS, kSHIFT, kSCALE, kCONSTANT, kANY };
enum class RuntimePlatform : int32_t { kSAME_AS_BUILD, kWINDOWS_AMD64 };
enum class TempfileControlFlag : int32_t { kALLOW_IN_MEMORY_FILES, kALLOW_TEMPORARY_FILES };
using TempfileControlFlags = uint32_t;
class IRefitter;

class Weights {
 public:
  DataType type;
  const void* values;
  int64_t count;
};

/// How many values an enumeration has.
template <class Enum>
constexpr int32_t EnumMax() noexcept = delete;

class ILogger {
 public:
  enum class Severity : int32_t { kINTERNAL_ERROR, kERROR, kWARNING, kINFO, kVERBOSE };

  virtual void log(Severity severity, const AsciiChar* msg) = 0;
  virtual ~ILogger() = default;
};

}  // namespace nvinfer1

static inline int32_t getInferLibVersion() noexcept { return NV_TENSORRT_VERSION; }
static inline int32_t getInferLibMajorVersion() noexcept { return NV_TENSORRT_MAJOR; }
static inline int32_t getInferLibMinorVersion() noexcept { return NV_TENSORRT_MINOR; }
static inline int32_t getInferLibPatchVersion() noexcept { return NV_TENSORRT_PATCH; }
static inline int32_t getInferLibBuildVersion() noexcept { return NV_TENSORRT_BUILD; }

#endif
