#ifndef KILN_C_API_H
#define KILN_C_API_H

/* Kiln for C99, and for languages that call C. docs/c-api.md shows its use.
 *
 * A function that can fail returns an error, which the caller frees, or NULL for success.
 * Each struct starts with its size, so that later releases can add members: start from its _INIT value. */

#include <stddef.h>
#include <stdint.h>

#include "kiln/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-nullptr) */

typedef struct kiln_error kiln_error;
/** A built model. Any thread may use it. */
typedef struct kiln_engine kiln_engine;
/** The working memory for one inference at a time. Keeps its engine alive. */
typedef struct kiln_context kiln_context;
/** Finds objects in frames, for one thread at a time. Keeps its engine alive. */
typedef struct kiln_detector kiln_detector;
/** An ONNX model that was read, and not built. */
typedef struct kiln_model kiln_model;

KILN_API const char* kiln_version(void);
/** As many as the affinity and the cgroup allow. */
KILN_API int32_t kiln_default_threads(void);

enum { KILN_LOG_DEBUG, KILN_LOG_NOTE, KILN_LOG_WARNING };
/** Receives the whole process's messages, one call at a time. NULL restores the default, which prints warnings. */
KILN_API void kiln_set_log_callback(void (*callback)(void* user, int32_t level, const char* message), void* user);

KILN_API const char* kiln_error_message(const kiln_error* error);
/** What to do about it; may be empty. */
KILN_API const char* kiln_error_hint(const kiln_error* error);

/* Each takes NULL too. */
KILN_API void kiln_error_free(kiln_error* error);
KILN_API void kiln_engine_free(kiln_engine* engine);
KILN_API void kiln_context_free(kiln_context* context);
KILN_API void kiln_detector_free(kiln_detector* detector);
KILN_API void kiln_model_free(kiln_model* model);

/** In a range's largest shape: any size. An engine that has one is tuned for its `opt` shapes alone. */
#define KILN_UNBOUNDED INT32_MAX

/** The shapes that an input may take. Any two of them may be NULL, and are then filled as by `kiln build`. */
typedef struct kiln_shape_range {
  const char* name; /**< "" for the only input */
  size_t rank;
  const int64_t *min, *opt, *max;
} kiln_shape_range;

typedef struct kiln_engine_options {
  size_t size;
  const char* device;    /**< "auto", "cpu", "cuda" or "cuda:N" */
  const char* precision; /**< for an ONNX file: "auto", "fp32", "fp16", "bf16" or "int8" */
  int32_t threads;       /**< 0: as many as the process may use */
  int32_t rebuild;       /**< whether to build anew from the recipe when no stored plan fits */
  /* The rest are for an ONNX file, and are those of `kiln build`. */
  const kiln_shape_range* shapes;
  size_t shape_count;
  const char* ranges; /**< the path of a calibration cache or a range file, or NULL */
  const char* const* fp32_layers;
  size_t fp32_layer_count;
  int64_t effort;
} kiln_engine_options;
#define KILN_ENGINE_OPTIONS_INIT {sizeof(kiln_engine_options), "auto", "auto", 0, 1, NULL, 0, NULL, NULL, 0, 1}

/** Fails for options with which no model could be built, such as a device that this machine lacks. */
KILN_API kiln_error* kiln_engine_options_check(const kiln_engine_options* options);

/** Loads a shared library of custom operators, as "kiln/custom_operator.h" describes it, for the whole process. */
KILN_API kiln_error* kiln_load_plugin(const char* path);

/** Loads an engine file, or builds an ONNX file and caches the engine. `options` may be NULL. */
KILN_API kiln_error* kiln_engine_open(const char* path, const kiln_engine_options* options, kiln_engine** engine);
/** The same, for a file's content. */
KILN_API kiln_error* kiln_engine_open_memory(const void* data, size_t bytes, const kiln_engine_options* options,
                                             kiln_engine** engine);
/** Loads an engine from memory, which it copies. */
KILN_API kiln_error* kiln_engine_load(const void* data, size_t bytes, const kiln_engine_options* options,
                                      kiln_engine** engine);
KILN_API kiln_error* kiln_engine_save(const kiln_engine* engine, const char* path);

/** "cpu" or "cuda:N". */
KILN_API const char* kiln_engine_device(const kiln_engine* engine);
KILN_API size_t kiln_engine_input_count(const kiln_engine* engine);
KILN_API size_t kiln_engine_output_count(const kiln_engine* engine);

/** Its pointers are valid as long as the engine, or until the context's shapes are set again. */
typedef struct kiln_tensor_info {
  size_t size;
  const char* name;
  const char* type; /**< as NumPy spells it: "float32", "uint8" */
  size_t rank;
  const int64_t* shape;                             /**< -1 where the size varies */
  size_t bytes;                                     /**< 0 where a size varies */
  const int64_t *min_shape, *opt_shape, *max_shape; /**< of an input; else NULL */
} kiln_tensor_info;
#define KILN_TENSOR_INFO_INIT {sizeof(kiln_tensor_info), NULL, NULL, 0, NULL, 0, NULL, NULL, NULL}

KILN_API kiln_error* kiln_engine_input(const kiln_engine* engine, size_t index, kiln_tensor_info* info);
KILN_API kiln_error* kiln_engine_output(const kiln_engine* engine, size_t index, kiln_tensor_info* info);

/** A new context has the shapes that the engine was tuned for. */
KILN_API kiln_error* kiln_context_create(const kiln_engine* engine, kiln_context** context);
/** `shapes[i]` has the `ranks[i]` sizes of input i. After an error the context keeps the shapes that it had. */
KILN_API kiln_error* kiln_context_set_shapes(kiln_context* context, const int64_t* const* shapes, const size_t* ranks);
KILN_API kiln_error* kiln_context_input(const kiln_context* context, size_t index, kiln_tensor_info* info);
KILN_API kiln_error* kiln_context_output(const kiln_context* context, size_t index, kiln_tensor_info* info);
/** The output at its largest, which its buffer must hold. It differs only where a size depends on the data. */
KILN_API kiln_error* kiln_context_output_bound(const kiln_context* context, size_t index, kiln_tensor_info* info);
/** The output as the last inference gave it, once its stream has ended. It is dense at that shape. */
KILN_API kiln_error* kiln_context_output_result(kiln_context* context, size_t index, kiln_tensor_info* info);
/** Runs on host memory: one dense buffer for each input and output, of the bytes that the context tells. */
KILN_API kiln_error* kiln_context_run(kiln_context* context, const void* const* inputs, void* const* outputs);
/** Runs on the memory of the engine's device. A GPU engine queues the work on `stream`, a CUstream, and returns. */
KILN_API kiln_error* kiln_context_enqueue(kiln_context* context, const void* const* inputs, void* const* outputs,
                                          void* stream);
/** Once the stream has ended: fails if queued work met an index out of range or overflowed FP16. After an overflow the
 * engine is wider, so the inference should be repeated. */
KILN_API kiln_error* kiln_context_check(kiln_context* context);
/** Like kiln_context_enqueue, but waits for the stream, and repeats an inference that overflows FP16. */
KILN_API kiln_error* kiln_context_execute(kiln_context* context, const void* const* inputs, void* const* outputs,
                                          void* stream);

/** Sets 1 if, at the shapes that are set, an output's shape depends on the data, or the model runs in stages. */
KILN_API kiln_error* kiln_context_depends_on_data(kiln_context* context, int32_t* depends);
/** Gives host memory of `output->bytes` for an output, or NULL to drop it. */
typedef void* (*kiln_allocator)(void* user, size_t index, const kiln_tensor_info* output);
/** Like kiln_context_run, for any model: it asks for each output's memory once its shape is known. */
KILN_API kiln_error* kiln_context_run_allocating(kiln_context* context, const void* const* inputs,
                                                 kiln_allocator allocate, void* user);

KILN_API kiln_error* kiln_model_open(const char* path, kiln_model** model);
/** Copies the memory. */
KILN_API kiln_error* kiln_model_load(const void* data, size_t bytes, kiln_model** model);
KILN_API size_t kiln_model_input_count(const kiln_model* model);
/** `shape` is as the model declares it, and `opt_shape` is the one that a build takes by default. */
KILN_API kiln_error* kiln_model_input(kiln_model* model, size_t index, kiln_tensor_info* info);
KILN_API size_t kiln_model_node_count(const kiln_model* model);
/** For a host that runs the other nodes itself: finds the subgraphs that Kiln runs well. Each can be replaced by one
 * node without making a cycle. Both lists get an entry for each node, in the file's order: its subgraph from 0 on, or
 * -1; and why it is left out. That is empty where only another node is at fault, and valid until the next call. */
KILN_API kiln_error* kiln_model_partition(kiln_model* model, const kiln_engine_options* options, int32_t* subgraphs,
                                          const char** reasons);

/* GPU memory and streams, for a caller that does not link CUDA. They belong to the GPU's primary context. */

/** 0 without a driver. */
KILN_API int32_t kiln_gpu_count(void);
KILN_API kiln_error* kiln_gpu_allocate(int32_t gpu, size_t bytes, void** memory);
KILN_API void kiln_gpu_free(int32_t gpu, void* memory);
/** Its work waits for what is on the default stream, which is NULL. */
KILN_API kiln_error* kiln_gpu_stream_create(int32_t gpu, void** stream);
KILN_API void kiln_gpu_stream_free(int32_t gpu, void* stream);
KILN_API kiln_error* kiln_gpu_stream_wait(int32_t gpu, void* stream);
enum { KILN_HOST_TO_GPU, KILN_GPU_TO_HOST, KILN_GPU_TO_GPU };
/** Queues the copy on `stream`. */
KILN_API kiln_error* kiln_gpu_copy(int32_t gpu, void* to, const void* from, size_t bytes, int32_t direction,
                                   void* stream);

typedef struct kiln_detector_options {
  size_t size;
  const char* head; /**< as `kiln detect --head` spells it; NULL to recognise it */
  float confidence;
  float iou;
  int32_t max_detections;
  int32_t class_agnostic;
  const char* task; /**< as `kiln detect --task` spells it; NULL to recognise it */
  int32_t tile;     /**< above 0, a larger frame is also searched in overlapping squares of this side */
  int32_t multi_label;
} kiln_detector_options;
#define KILN_DETECTOR_OPTIONS_INIT {sizeof(kiln_detector_options), NULL, 0.25F, 0.45F, 300, 0, NULL, 0, 0}

/** Eight bits a sample. */
enum { KILN_PIXELS_RGB, KILN_PIXELS_BGR, KILN_PIXELS_NV12, KILN_PIXELS_GREY, KILN_PIXELS_RGBA, KILN_PIXELS_BGRA };
/** How NV12 codes its colours. Automatic is BT.709 from 1280 pixels wide or 577 high on, else BT.601. */
enum { KILN_MATRIX_AUTOMATIC, KILN_MATRIX_BT601, KILN_MATRIX_BT709, KILN_MATRIX_BT2020 };
/** Whether NV12's luma spans 16 to 235, or 0 to 255. */
enum { KILN_RANGE_LIMITED, KILN_RANGE_FULL };

typedef struct kiln_frame {
  size_t size;
  const void* data;
  const void* chroma; /**< NV12's second plane; NULL where it follows the first */
  size_t pitch;       /**< bytes from one row to the next; 0 where rows are packed */
  int32_t width, height;
  int32_t format;
  int32_t on_gpu; /**< whether the planes are in the memory of the engine's GPU */
  int32_t matrix, range;
} kiln_frame;
#define KILN_FRAME_INIT \
  {sizeof(kiln_frame), NULL, NULL, 0, 0, 0, KILN_PIXELS_RGB, 0, KILN_MATRIX_AUTOMATIC, KILN_RANGE_LIMITED}

typedef struct kiln_keypoint {
  float x, y;
  float score; /**< how likely it is to be visible */
} kiln_keypoint;

/** The width lies along (cos angle, sin angle), with y downward. The angle is in radians. */
typedef struct kiln_rotated_box {
  float x, y, width, height, angle;
} kiln_rotated_box;

/** The pointers after the corners are NULL unless the model gives such results, and are valid until the next call. */
typedef struct kiln_detection {
  size_t size;
  const char* label; /**< valid as long as the detector */
  int32_t class_index;
  float score;
  float x1, y1, x2, y2; /**< in the frame's pixels */
  const kiln_rotated_box* rotated;
  const kiln_keypoint* keypoints;
  size_t keypoint_count;
  /** COCO's run-length code, at the frame's size: down each column, a run outside the object, one inside, and so on. */
  const uint32_t* mask_runs;
  size_t mask_run_count;
} kiln_detection;
#define KILN_DETECTION_INIT {sizeof(kiln_detection), NULL, 0, 0, 0, 0, 0, 0, NULL, NULL, 0, NULL, 0}

/** `options` may be NULL. */
KILN_API kiln_error* kiln_detector_create(const kiln_engine* engine, const kiln_detector_options* options,
                                          kiln_detector** detector);
/** The detector keeps the results until its next call. Frames on the GPU are read after the work on `stream`. */
KILN_API kiln_error* kiln_detector_detect(kiln_detector* detector, const kiln_frame* frames, size_t count,
                                          void* stream);
/** The number of objects in a frame of the last call; 0 where there is no such frame. */
KILN_API size_t kiln_detector_count(const kiln_detector* detector, size_t frame);
/** The best object has the index 0. */
KILN_API kiln_error* kiln_detector_result(const kiln_detector* detector, size_t frame, size_t index,
                                          kiln_detection* detection);
/** Writes that object's mask as a byte for each pixel of its frame, row after row: 1 inside it, else 0. */
KILN_API kiln_error* kiln_detector_mask(const kiln_detector* detector, size_t frame, size_t index, uint8_t* pixels,
                                        size_t bytes);

/* NOLINTEND(modernize-use-nullptr) */

#ifdef __cplusplus
}
#endif

#endif
