/* A custom operator, example.Distances: the distance from each row of a [M, D] to each row of b [N, D], as [M, N].
 * With the attribute squared = 1 it leaves out the square root.
 *
 *   cc -O2 -shared -fPIC -I KILN/include distances.c -lm -o libdistances.so
 *   nvcc -O2 -shared -Xcompiler -fPIC -I KILN/include -DWITH_CUDA distances.c distances.cu -o libdistances.so
 */
#include <kiln/custom_operator.h>
#include <math.h>
#include <string.h>

static int is_squared(const kiln_call* call) {
  for (size_t i = 0; i < call->attribute_count; ++i) {
    const kiln_attribute* attribute = &call->attributes[i];
    if (strcmp(attribute->name, "squared") == 0 && attribute->integers != NULL && attribute->count == 1) {
      return attribute->integers[0] != 0;
    }
  }
  return 0;
}

static const char* infer(kiln_call* call) {
  if (call->input_count != 2 || call->output_count != 1) return "it takes two inputs and gives one output";
  const kiln_operand *a = &call->inputs[0], *b = &call->inputs[1];
  if (a->type != KILN_TYPE_FLOAT32 || b->type != KILN_TYPE_FLOAT32) return "it takes floats";
  if (a->rank != 2 || b->rank != 2 || a->shape[1] != b->shape[1]) return "it takes two tables with rows of one length";
  call->outputs[0] = (kiln_operand){.type = KILN_TYPE_FLOAT32, .rank = 2, .shape = {a->shape[0], b->shape[0]}};
  return NULL;
}

static const char* run_cpu(const kiln_call* call) {
  const float *a = call->inputs[0].data, *b = call->inputs[1].data;
  float* result = call->outputs[0].data;
  const int64_t rows = call->outputs[0].shape[0], columns = call->outputs[0].shape[1], depth = call->inputs[0].shape[1];
  const int squared = is_squared(call);
  for (int64_t i = 0; i < rows * columns; ++i) {
    float sum = 0;
    for (int64_t d = 0; d < depth; ++d) {
      const float difference = a[i / columns * depth + d] - b[i % columns * depth + d];
      sum += difference * difference;
    }
    result[i] = squared ? sum : sqrtf(sum);
  }
  return NULL;
}

#ifdef WITH_CUDA
const char* launch_distances(const kiln_call* call, int squared);
static const char* run_cuda(const kiln_call* call) { return launch_distances(call, is_squared(call)); }
#endif

const kiln_operator* kiln_plugin_operator(size_t index) {
  static const kiln_operator distances = {
      .size = sizeof(kiln_operator),
      .domain = "example",
      .name = "Distances",
      .infer = infer,
      .run_cpu = run_cpu,
#ifdef WITH_CUDA
      .run_cuda = run_cuda,
#endif
  };
  return index == 0 ? &distances : NULL;
}
