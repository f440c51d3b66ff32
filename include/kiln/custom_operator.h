#ifndef KILN_CUSTOM_OPERATOR_H
#define KILN_CUSTOM_OPERATOR_H

/* What a plugin, a shared library of custom operators, gives to Kiln. It links nothing of Kiln's.
 * docs/plugins.md shows its use. Structs start with their size, so that later releases can add members. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The values are those of ONNX's TensorProto.DataType. A model's narrower floats are given as float32. */
enum {
  KILN_TYPE_FLOAT32 = 1,
  KILN_TYPE_UINT8 = 2,
  KILN_TYPE_INT8 = 3,
  KILN_TYPE_UINT16 = 4,
  KILN_TYPE_INT16 = 5,
  KILN_TYPE_INT32 = 6,
  KILN_TYPE_INT64 = 7,
  KILN_TYPE_BOOL = 9,
  KILN_TYPE_FLOAT64 = 11,
  KILN_TYPE_UINT32 = 12,
  KILN_TYPE_UINT64 = 13
};

#define KILN_MAX_RANK 16

/** Dense and row-major. */
typedef struct kiln_operand {
  void* data;   /**< NULL while shapes are inferred; else a multiple of 16 on a GPU */
  int32_t type; /**< 0 for an input that the node leaves out */
  int32_t rank;
  int64_t shape[KILN_MAX_RANK];
} kiln_operand;

/** An attribute of the ONNX node. Numbers are given both ways, and a single value is a list of one. */
typedef struct kiln_attribute {
  const char* name;
  size_t count;
  const int64_t* integers;  /**< NULL for texts */
  const float* reals;       /**< NULL for texts */
  const char* const* texts; /**< NULL for numbers */
} kiln_attribute;

/** Valid during one call. */
typedef struct kiln_call {
  size_t size;
  const kiln_operand* inputs;
  size_t input_count;
  kiln_operand* outputs;
  size_t output_count;
  const kiln_attribute* attributes;
  size_t attribute_count;
  void* workspace; /**< scratch memory on the device that runs the call */
  size_t workspace_bytes;
  void* stream; /**< for run_cuda: a CUstream or cudaStream_t of the current context */
} kiln_call;

/** Each function returns NULL, or an error's text, which must stay valid until the thread's next call. Several threads
 * may call at once. The outputs must depend on nothing but the inputs and the attributes. */
typedef struct kiln_operator {
  size_t size;
  const char* domain; /**< NULL for any, as with TensorRT's plugins */
  const char* name;
  /** Checks the inputs, and sets each output's type, rank and shape, and `workspace_bytes` if it needs any. */
  const char* (*infer)(kiln_call* call);
  /** Writes every element of the outputs. Either of the two may be NULL. */
  const char* (*run_cpu)(const kiln_call* call);
  /** Queues its work on `call->stream`, and need not wait for it. */
  const char* (*run_cuda)(const kiln_call* call);
} kiln_operator;

/** The plugin defines this: its operators by index, and NULL after the last. */
__attribute__((visibility("default"))) const kiln_operator* kiln_plugin_operator(size_t index);

#ifdef __cplusplus
}
#endif

#endif
