#pragma once

// The innermost loops, compiled once for each instruction set. Their arguments are plain data: see simd/vec.h.

#include <cstdint>

#include "cpu/kernels/winograd_forms.h"
#include "ops/scalar.h"

namespace kiln::cpu {

/// Kernels may read a vector past the end of an array in working memory, but never past a plan's buffer.
constexpr int64_t max_lanes = 16;
constexpr int64_t step_bytes = 4;
constexpr float no_least = -__builtin_inff();

/// How int8 factors are laid out so that their products are exact.
enum class Int8Form : uint8_t {
  words,           ///< both are widened to int16
  unsigned_bytes,  ///< the input is shifted by 128
  signed_bytes,
};

struct Finishing;

/// Rows of input times a panel of weights. The depth goes in steps of four bytes: a float, two words, two bfloat16 or
/// four bytes.
struct Product {
  const void* input = nullptr;
  const int32_t* rows = nullptr;  ///< where each row starts, in bytes
  int row_count = 0;
  const int32_t* taps = nullptr;  ///< where each run of `steps` starts within a row, in bytes
  int tap_count = 1;
  int steps = 0;
  const void* weights = nullptr;  ///< [tap][step][vectors]
  int vectors = 0;                ///< the panel's width
  const void* start = nullptr;    ///< what the sums start from: float, or int32 for int8. Null for 0
  int64_t start_pitch = 0;        ///< elements from one row's to the next
  const float* scale = nullptr;   ///< for int8: each column's exact sum is scaled, and then biased
  const float* bias = nullptr;
  float* sums = nullptr;
  int64_t pitch = 0;                   ///< floats from one row of sums to the next
  float least = no_least;              ///< the sums are stored as no less
  const char* ahead = nullptr;         ///< memory to bring into the cache meanwhile
  int ahead_step = 0;                  ///< bytes of it for each step of each tile
  Finishing* finishing = nullptr;      ///< if set, each tile leaves its sums in the first rows, and is finished at once
  int filters = 0;                     ///< for dot products
  const float* row_terms = nullptr;    ///< for paired products: see BalancedRows
  const char* next_weights = nullptr;  ///< for paired products: a panel of this one's size to bring into the cache
};
using Multiply = void (*)(const Product&);

constexpr int max_panel_vectors = 4;

/// The most rows of a register tile, by the panel's vectors; 0 where the registers are too few.
struct TileRows {
  int by_vectors[max_panel_vectors + 1];

  int widest() const { return by_vectors[max_panel_vectors] > 0 ? max_panel_vectors : 2; }
};

/// A function of a byte whose values are int8, in both of the forms that kernels want.
struct ByteTable {
  int8_t bytes[256];
  float floats[256];
};

/// `x * scale + shift`, with a scale and a shift for each channel. Null for none.
struct Affine {
  const float* scale = nullptr;
  const float* shift = nullptr;
};

/// The post-ops that most epilogues consist of, in their order. Each may be absent.
struct PostOps {
  ScalarFunction activation;    ///< `cast` for none
  bool activates_late = false;  ///< after the residual. Then no byte is involved
  Affine before_table;          ///< then rounded, saturated and looked up
  const ByteTable* table = nullptr;
  float table_zero = 0;  ///< the entry that 0 takes
  Affine affine;
  const float* residual_scale = nullptr;  ///< for each channel; null for no residual
  DataType residual_type = DataType::float32;
  bool relu = false;
  DataType type = DataType::float32;  ///< or bfloat16; or int8, which is rounded, shifted by `zero` and saturated
  float zero = 0;
};

/// Pixels to take through the post-ops. Pointers are at the first channel taken; their pitches count bytes.
struct FinishBlock {
  const float* sums = nullptr;
  int64_t sums_pitch = 0;  ///< floats
  const char* residual = nullptr;
  int64_t residual_pitch = 0;
  char* target = nullptr;
  int64_t target_pitch = 0;
  int64_t pixels = 0;
  int64_t first_channel = 0;  ///< its place in the post-ops' arrays
  int64_t channels = 0;
};
using Finish = void (*)(const PostOps&, const FinishBlock&);

/// Lets a tile's stores wait for memory while the next tile multiplies. The block moves on from tile to tile.
struct Finishing {
  Finish finish = nullptr;
  const PostOps* post_ops = nullptr;
  FinishBlock block;
};

constexpr int sliding_tile = 8;  ///< output pixels

/// The input of one output row of a depthwise filter, for one panel of channels. Pitches count elements.
struct SlidingRow {
  const void* input = nullptr;  ///< the first pixel of the first row that is no padding
  int64_t row_pitch = 0, pixel_pitch = 0;
  int64_t height = 0, width = 0, channels = 0;
  const float* weights = nullptr;  ///< [height][filter's width][channels in whole vectors]
  const float* bias = nullptr;
  float* sums = nullptr;  ///< [sliding_tile][pitch]
  int64_t pitch = 0;
  float least = no_least;  ///< the sums are stored as no less
};
/// Sums up the tile whose first window starts at pixel `left`, which may be padding.
using Slide = void (*)(const SlidingRow&, int64_t left);

/// Rows and columns of float32, float16, bfloat16 or one-byte elements. Strides count elements.
struct Matrix {
  void* data = nullptr;
  DataType type = DataType::float32;
  int64_t row_stride = 0, column_stride = 1;
};

struct Extent {
  int64_t rows = 0, columns = 0;
};

/// A scalar function on arrays that are padded to whole vectors. Bytes and booleans are held as floats.
using VectorFunction = void (*)(const ScalarFunction&, const float* const* operands, float* result, int64_t count);

/// Either one line, or as many interleaved lines as a vector has lanes. Worked on in place; a line that is reduced
/// leaves its result in its first element.
struct Lines {
  enum class Work : uint8_t { sum, mean, max, min, product, softmax, log_softmax, softmax_mean, normalize };

  Work work = Work::sum;
  float* data = nullptr;
  int64_t length = 0;
  bool interleaved = false;
  const float* values = nullptr;  ///< for softmax_mean: one line
  float epsilon = 0;              ///< for normalize
};

/// One query's scores for a block of keys, in a softmax that goes on from block to block.
struct SoftmaxBlock {
  float* scores = nullptr;  ///< become exp(scale * score + bias - top), and 0 up to the end of their last vector
  int64_t keys = 0;
  float scale = 1;
  const float* bias = nullptr;
  float *top = nullptr, *total = nullptr;  ///< the largest score so far, and the sum of the exponentials
  float* sums = nullptr;                   ///< of the values so far, which are rescaled to the new top
  int64_t width = 0;
};

/// A pixel as the weighted sum, or the maximum, of some others. Offsets and strides count elements.
struct Blend {
  DataType type = DataType::float32;         ///< or bfloat16, or a byte
  DataType target_type = DataType::float32;  ///< likewise, and a byte only if it is the source's
  const void* source = nullptr;
  int64_t source_stride = 1;
  const int64_t* offsets = nullptr;
  const float* weights = nullptr;  ///< null for the maximum
  int64_t taps = 0;
  void* target = nullptr;
  int64_t target_stride = 1;
  int64_t channels = 0;
  int64_t pixels = 1;  ///< further ones have the same taps, so many steps on
  int64_t source_step = 0, target_step = 0;
};

/// A tile of channels-last pixels, and the same tile as Winograd's products see it. Strides count four bytes.
struct WinogradTile {
  void* pixels = nullptr;                    ///< floats, or on the way in bfloat16 or int8
  const int64_t* offsets = nullptr;          ///< on the way in: where each pixel is, in bytes, row by row
  int64_t row_stride = 0, pixel_stride = 0;  ///< on the way out
  float* products = nullptr;
  int64_t product_stride = 0;
  int64_t channels = 0;            ///< a vector's worth or more
  const float* bias = nullptr;     ///< for the way out
  const int32_t* start = nullptr;  ///< for int8, as in a Product
  const float* scale = nullptr;
};

using Transform = void (*)(const WinogradTile&);

struct WinogradKernels {
  Transform transform_input;
  Multiply multiply;
  Transform transform_output;
};

struct Kernels {
  int lanes;
  TileRows tile_rows;
  Multiply multiply;
  /// Each column has its own input: a step is a whole panel's worth of floats, and there is one for each tap.
  Multiply multiply_depthwise;
  /// For fewer filters than lanes: the vectors lie along the depth, which fills them, and the weights are
  /// [filter][tap][step]. The sums are one vector wide.
  Multiply multiply_dots;
  /// Null for a filter that has no such kernel.
  Slide (*slide)(int64_t width, int64_t stride);
  /// Null for an activation that has no such kernel.
  Finish (*finish)(const PostOps&);
  /// Null for a function that has no vector form. `cast` goes to int32 and back.
  VectorFunction (*vector_function)(ScalarOp op);
  /// One side is float32. A float that goes to a byte is whole and in range.
  void (*copy)(const Matrix& from, const Matrix& to, Extent extent);
  void (*work_on_lines)(const Lines&);
  void (*advance_softmax)(const SoftmaxBlock&);
  void (*blend)(const Blend&);
  WinogradKernels (*winograd)(int form);
};

struct Int8Kernels {
  Int8Form form;
  Multiply multiply;
  /// Puts int8 elements into the form. `to` has column stride 1, and its row stride counts the form's elements.
  void (*prepare)(const Matrix& from, const Matrix& to, Extent extent);
  /// Null unless whole words are multiplied. Takes the forms that have whole points.
  WinogradKernels (*winograd)(int form);
};

/// For activations in bfloat16. The members are as in Kernels.
struct BFloatKernels {
  Multiply multiply;
  Slide (*slide)(int64_t width, int64_t stride);
  /// Where the residual or the result is bfloat16, and neither is a byte.
  Finish (*finish)(const PostOps&);
  Transform (*winograd_input)(int form);
};

/// The filters, and the steps, that products in halves take at once.
constexpr int half_lanes = 8;

struct HalfKernels {
  /// As for floats, but the weights are halves. The panel's width and the steps are multiples of half_lanes.
  Multiply multiply;
};

/// Rows to make ready for paired products: see paired.cpp. Pitches count floats.
struct BalancedRows {
  const float* from = nullptr;
  int64_t from_pitch = 0;
  float* to = nullptr;  ///< takes whole vectors, and may be `from`
  int64_t to_pitch = 0;
  int64_t rows = 0, depth = 0;
  const float* factors = nullptr;  ///< for each place of the depth
  float* terms = nullptr;          ///< two for each row, and room for whole vectors of rows
};

/// The factor of every so many steps is negative, so that the products of inputs that are all positive cancel.
constexpr int64_t negative_factor_period = 6;
/// The steps that follow a panel of paired weights, and hold each column's two terms.
constexpr int64_t paired_extra_steps = 2;

struct PairedKernels {
  TileRows tile_rows;
  void (*balance_rows)(const BalancedRows&);
  /// Takes a panel as for plain products, in place. `factors` are those of the rows.
  void (*balance_weights)(float* panel, int64_t depth, int64_t width, const float* factors);
  /// Adds to each step's factor its sizes in the panel's first `count` columns, relative to each column's largest.
  void (*add_to_factors)(const float* panel, int64_t depth, int64_t width, int64_t count, float* factors);
  /// Takes one tap, at offset 0.
  Multiply multiply;
};

/// An AMX tile register holds 16 rows of 16 steps.
constexpr int tile_side = 16;

/// Rows of memory to bring into the cache.
struct Ahead {
  const char* start = nullptr;
  int64_t pitch = 0, rows = 0, bytes = 0;
};

/// One or two tiles of evenly spaced rows, times a panel of weights that is one or two tiles wide.
struct TileProduct {
  const char* input = nullptr;
  int64_t input_pitch = 0;  ///< bytes
  int row_tiles = 0, column_tiles = 0;
  const int32_t* offsets = nullptr;  ///< where each tile's share of the depth starts within a row, in bytes
  int depth_tiles = 0;
  int steps = 0;                  ///< of each of those, as configured
  const char* weights = nullptr;  ///< as in a Product
  const float* bias = nullptr;    ///< what sums of bfloat16 start from. Those of bytes stay whole numbers
  float* sums = nullptr;
  int64_t pitch = 0;
  Ahead ahead[3];
};

/// Sums of bytes that become floats in their place. The arrays are as in a Product.
struct IntegerSums {
  float* sums = nullptr;
  int64_t pitch = 0, rows = 0, columns = 0;
  const int32_t* start = nullptr;
  const float* scale = nullptr;
  const float* bias = nullptr;
};

struct TileKernels {
  /// Shapes this thread's tile registers, until release().
  void (*configure)(int steps);
  void (*multiply_int8)(const TileProduct&);  ///< of signed bytes
  void (*scale_sums)(const IntegerSums&);
  void (*multiply_bfloat16)(const TileProduct&);
  void (*release)();
};

}  // namespace kiln::cpu
