// Otherwise GCC keeps each integer sum in two registers, and spills.
#if !defined(__clang__)
#pragma GCC optimize("no-tree-coalesce-vars")
#endif

#include "cpu/kernels/tile.h"
#include "cpu/kernels/word_numbers.h"

namespace kiln::cpu::KILN_ISA {
namespace {

struct Int8Arithmetic {
  using Vector = Ints;
  static KILN_INLINE Ints input(const char* at, int /*vector*/) { return load_as<int32_t>(at) + Ints{}; }
  static KILN_INLINE Ints accumulate(Ints input, Ints weights, Ints sum) { return dot(input, weights, sum); }
  static KILN_INLINE Floats result(const Product& product, Ints sum, int column) {
    return fma(to_floats(sum), load(product.scale + column), load(product.bias + column));
  }
};

struct WholeArithmetic : Int8Arithmetic {
  static KILN_INLINE Ints result(const Product& /*product*/, Ints sum, int /*column*/) { return sum; }
};

#if defined(__ARM_FEATURE_MATMUL_INT8)
/// Arm's i8mm multiplies two rows by two columns, over two steps. The weights are laid out as for dot products.
struct Int8Tile {
  static constexpr TileRows most_rows = {{0, 8, 8, 6, 4}};

  template <int Rows, int Vectors>
  static KILN_INLINE const char* run(const Product& product, int first_row, const char* ahead) {
    constexpr int pairs = (Rows + 1) / 2;
    const char* rows[Rows];
    find_rows(product, first_row, rows);
    Ints squares[pairs][Vectors][2] = {};
    const auto* weights = static_cast<const Ints*>(product.weights);
    const auto take = [&](int64_t at, auto steps) KILN_LAMBDA {
      using Factors = std::conditional_t<decltype(steps)::value == 2, uint64_t, uint32_t>;
      int8x16_t inputs[pairs];
      unroll<pairs>([&](int p) KILN_LAMBDA {
        const auto row = [&](int r) KILN_LAMBDA { return vcreate_s8(load_as<Factors>(rows[least(r, Rows - 1)] + at)); };
        inputs[p] = vcombine_s8(row(2 * p), row(2 * p + 1));
      });
      unroll<Vectors>([&](int v) KILN_LAMBDA {
        const Ints second = steps == 2 ? weights[Vectors + v] : Ints{};
        const int8x16_t left = vreinterpretq_s8_s32(vzip1q_s32(weights[v], second));
        const int8x16_t right = vreinterpretq_s8_s32(vzip2q_s32(weights[v], second));
        unroll<pairs>([&](int p) KILN_LAMBDA {
          squares[p][v][0] = vmmlaq_s32(squares[p][v][0], inputs[p], left);
          squares[p][v][1] = vmmlaq_s32(squares[p][v][1], inputs[p], right);
        });
      });
      weights += steps * Vectors;
    };
    for (int tap = 0; tap < product.tap_count; ++tap) {
      int64_t at = product.taps[tap];
      for (int left = product.steps / 2; left > 0; --left, at += 2 * step_bytes) {
        __builtin_prefetch(ahead += 2 * int64_t{product.ahead_step}, 0, 2);
        take(at, Index<2>{});
      }
      if (product.steps % 2 != 0) take(at, Index<1>{});
    }

    store_tile<Rows, Vectors>(product, first_row, [&](int r, int v) KILN_LAMBDA {
      const int64x2_t left = vreinterpretq_s64_s32(squares[r / 2][v][0]);
      const int64x2_t right = vreinterpretq_s64_s32(squares[r / 2][v][1]);
      Ints sum = vreinterpretq_s32_s64(r % 2 == 0 ? vzip1q_s64(left, right) : vzip2q_s64(left, right));
      if (product.start != nullptr) sum += start_of<Ints>(product, first_row + r, v);
      return Int8Arithmetic::result(product, sum, v * lanes);
    });
    return ahead;
  }
};
#else
using Int8Tile = PlainTile<Int8Arithmetic>;
#endif

constexpr int64_t element_bytes = int8_form == Int8Form::words ? 2 : 1;

template <class T, int Count>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops a dependent attribute from an alias
  typedef T Type __attribute__((vector_size(Count * sizeof(T))));
};

template <int Count>
struct Chunk {
  using Bytes = typename VectorOf<int8_t, Count>::Type;
  using Words = typename VectorOf<int16_t, Count>::Type;

  static KILN_INLINE void prepare(const int8_t* from, char* to) {
    auto bytes = load_as<Bytes>(from);
    if constexpr (int8_form == Int8Form::words) {
      const auto words = __builtin_convertvector(bytes, Words);
      __builtin_memcpy(to, &words, sizeof words);
    } else {
      if constexpr (int8_form == Int8Form::unsigned_bytes) bytes ^= INT8_MIN;
      __builtin_memcpy(to, &bytes, sizeof bytes);
    }
  }
};

/// Uses the widest chunk that fits a row. The last chunk of a row overlaps the one before.
template <int Count>
void prepare_in_chunks(const Matrix& from, const Matrix& to, Extent extent) {
  if constexpr (Count > 1) {
    if (extent.columns < Count || from.column_stride != 1) return prepare_in_chunks<Count / 2>(from, to, extent);
  }
  const auto* source = static_cast<const int8_t*>(from.data);
  auto* target = static_cast<char*>(to.data);
  const int64_t column_stride = Count > 1 ? 1 : from.column_stride;
  const int64_t source_pitch = from.row_stride;
  const int64_t target_pitch = to.row_stride * element_bytes;
  const int64_t last = extent.columns - Count;
  for (int64_t row = 0; row < extent.rows; ++row, source += source_pitch, target += target_pitch) {
    for (int64_t column = 0; column < last; column += Count) {
      Chunk<Count>::prepare(source + column * column_stride, target + column * element_bytes);
    }
    Chunk<Count>::prepare(source + last * column_stride, target + last * element_bytes);
  }
}

void prepare(const Matrix& from, const Matrix& to, Extent extent) {
  const bool is_one_run =
      from.column_stride == 1 && from.row_stride == extent.columns && to.row_stride == extent.columns;
  prepare_in_chunks<sizeof(Ints) / element_bytes>(from, to,
                                                  is_one_run ? Extent{1, extent.rows * extent.columns} : extent);
}

#if defined(KILN_PORTABLE)
constexpr bool multiplies_any_words = false;  // its products must fit a word
#else
constexpr bool multiplies_any_words = int8_form == Int8Form::words;
#endif

template <bool Exists>
constexpr decltype(Int8Kernels::winograd) winograd_finder() {
  if constexpr (Exists)
    return [](int form) { return find_transforms<WordNumbers>(form, multiply<PlainTile<WholeArithmetic>>); };
  return nullptr;
}

}  // namespace

extern const Int8Kernels int8_kernels = {.form = int8_form,
                                         .multiply = multiply<Int8Tile>,
                                         .prepare = prepare,
                                         .winograd = winograd_finder<multiplies_any_words>()};

}  // namespace kiln::cpu::KILN_ISA
