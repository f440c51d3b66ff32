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

KILN_API const char* kiln_version(void);

KILN_API const char* kiln_error_message(const kiln_error* error);
/** What to do about it; may be empty. */
KILN_API const char* kiln_error_hint(const kiln_error* error);

/* Each takes NULL too. */
KILN_API void kiln_error_free(kiln_error* error);
KILN_API void kiln_engine_free(kiln_engine* engine);
KILN_API void kiln_context_free(kiln_context* context);
KILN_API void kiln_detector_free(kiln_detector* detector);

typedef struct kiln_engine_options {
  size_t size;
  const char* device;    /**< "auto", "cpu", "cuda" or "cuda:N" */
  const char* precision; /**< for an ONNX file: "auto", "fp32", "fp16" or "int8" */
  int32_t threads;       /**< 0: as many as the process may use */
  int32_t rebuild;       /**< whether to build anew from the recipe when no stored plan fits */
} kiln_engine_options;
#define KILN_ENGINE_OPTIONS_INIT {sizeof(kiln_engine_options), "auto", "auto", 0, 1}

/** Loads an engine file, or builds an ONNX file and caches the engine. `options` may be NULL. */
KILN_API kiln_error* kiln_engine_open(const char* path, const kiln_engine_options* options, kiln_engine** engine);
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
  const int64_t* shape; /**< -1 where the size varies */
  size_t bytes;         /**< 0 where a size varies */
} kiln_tensor_info;
#define KILN_TENSOR_INFO_INIT {sizeof(kiln_tensor_info), NULL, NULL, 0, NULL, 0}

KILN_API kiln_error* kiln_engine_input(const kiln_engine* engine, size_t index, kiln_tensor_info* info);
KILN_API kiln_error* kiln_engine_output(const kiln_engine* engine, size_t index, kiln_tensor_info* info);

/** A new context has the shapes that the engine was tuned for. */
KILN_API kiln_error* kiln_context_create(const kiln_engine* engine, kiln_context** context);
/** `shapes[i]` has the `ranks[i]` sizes of input i. After an error the context keeps the shapes that it had. */
KILN_API kiln_error* kiln_context_set_shapes(kiln_context* context, const int64_t* const* shapes, const size_t* ranks);
KILN_API kiln_error* kiln_context_input(const kiln_context* context, size_t index, kiln_tensor_info* info);
KILN_API kiln_error* kiln_context_output(const kiln_context* context, size_t index, kiln_tensor_info* info);
/** Runs on host memory: one dense buffer for each input and output, of the bytes that the context tells. */
KILN_API kiln_error* kiln_context_run(kiln_context* context, const void* const* inputs, void* const* outputs);
/** Runs on the memory of the engine's device. A GPU engine queues the work on `stream`, a CUstream, and returns. */
KILN_API kiln_error* kiln_context_enqueue(kiln_context* context, const void* const* inputs, void* const* outputs,
                                          void* stream);
/** Once the stream has ended: fails if queued work met an index out of range or overflowed FP16. After an overflow the
 * engine is wider, so the inference should be repeated. */
KILN_API kiln_error* kiln_context_check(kiln_context* context);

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
