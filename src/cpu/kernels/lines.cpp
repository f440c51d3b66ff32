#include "cpu/kernels/entries.h"
#include "cpu/simd/math.h"

namespace kiln::cpu::KILN_ISA {
namespace {

constexpr auto plus = [](Floats a, Floats b) KILN_LAMBDA { return a + b; };
constexpr auto times = [](Floats a, Floats b) KILN_LAMBDA { return a * b; };
constexpr auto larger = [](Floats a, Floats b) KILN_LAMBDA { return strict_max(a, b); };
constexpr auto smaller = [](Floats a, Floats b) KILN_LAMBDA { return strict_min(a, b); };
constexpr auto itself = [](Floats x, int64_t /*at*/) KILN_LAMBDA { return x; };

KILN_INLINE int64_t float_count(const Lines& lines) { return lines.interleaved ? lines.length * lanes : lines.length; }

/// Combines `term(x, position in the data)` along each line. Every lane of the result has its own line's value.
template <class Combine, class Term>
KILN_INLINE Floats fold(const Lines& lines, float identity, const Combine& combine, const Term& term) {
  constexpr int64_t batch = 128 * lanes;  // summing in two levels keeps the rounding error of long lines small
  const int64_t count = float_count(lines);
  const int64_t whole = count / lanes * lanes;
  Floats total = splat(identity);
  for (int64_t begin = 0; begin < whole; begin += batch) {
    Floats part = splat(identity);
    for (int64_t at = begin; at < least(begin + batch, whole); at += lanes) {
      part = combine(part, term(load(lines.data + at), at));
    }
    total = combine(total, part);
  }
  if (lines.interleaved) return total;
  if (whole < count) {
    const Floats last = term(load(lines.data + whole), whole);
    total = combine(total, lane_numbers() < lanes_for(count - whole) ? last : splat(identity));
  }
  return across_lanes(total, combine);
}

template <class Change>
KILN_INLINE void change_each(const Lines& lines, const Change& change) {
  const int64_t count = float_count(lines);
  for (int64_t at = 0; at < count; at += lanes) store(lines.data + at, change(load(lines.data + at)));
}

Floats sum_of(const Lines& lines) { return fold(lines, 0, plus, itself); }
Floats max_of(const Lines& lines) { return fold(lines, -infinity, larger, itself); }
Floats mean_of(const Lines& lines) { return sum_of(lines) / static_cast<float>(lines.length); }

/// Replaces each x with exp(x - max), and returns the sums of those.
Floats exponentiate(const Lines& lines) {
  const Floats top = max_of(lines);
  change_each(lines, [&](Floats x) KILN_LAMBDA { return exp(x - top); });
  return sum_of(lines);
}

void softmax(const Lines& lines) {
  const Floats scale = 1 / exponentiate(lines);
  change_each(lines, [&](Floats x) KILN_LAMBDA { return x * scale; });
}

void log_softmax(const Lines& lines) {
  const Floats top = max_of(lines);
  Floats logs = fold(lines, 0, plus, [&](Floats x, int64_t) KILN_LAMBDA { return exp(x - top); });
  for (int i = 0; i < lanes; ++i) logs[i] = __builtin_logf(logs[i]);
  change_each(lines, [&](Floats x) KILN_LAMBDA { return x - top - logs; });
}

Floats softmax_mean(const Lines& lines) {
  const Floats total = exponentiate(lines);
  const auto weighted = [&](Floats x, int64_t at) KILN_LAMBDA {
    return x * (lines.interleaved ? splat(lines.values[at / lanes]) : load(lines.values + at));
  };
  return fold(lines, 0, plus, weighted) / total;
}

void normalize(const Lines& lines) {
  const Floats mean = mean_of(lines);
  const Floats squares = fold(lines, 0, plus, [&](Floats x, int64_t) KILN_LAMBDA { return (x - mean) * (x - mean); });
  const Floats scale = 1 / sqrt(squares / static_cast<float>(lines.length) + lines.epsilon);
  change_each(lines, [&](Floats x) KILN_LAMBDA { return (x - mean) * scale; });
}

}  // namespace

void advance_softmax(const SoftmaxBlock& given) {
  const SoftmaxBlock block = given;
  // A NaN need not reach the top, since its own exponential spoils the total.
  Floats top = splat(*block.top);
  const auto scaled = [&](int64_t at) KILN_LAMBDA {
    return fma(load(block.scores + at), splat(block.scale), block.bias != nullptr ? load(block.bias + at) : Floats{});
  };
  const auto keep = [&](int64_t at, Floats x) KILN_LAMBDA {
    store(block.scores + at, x);
    top = max(top, x);
  };
  int64_t end = 0;
  for (; end + lanes <= block.keys; end += lanes) keep(end, scaled(end));
  if (end < block.keys) keep(end, lane_numbers() < lanes_for(block.keys - end) ? scaled(end) : splat(-infinity));
  top = across_lanes(top, larger);

  const Floats base = top == -infinity ? Floats{} : top;  // keys that are not masked may follow
  Floats total = {};
  for (int64_t at = 0; at < block.keys; at += lanes) {
    const Floats weight = exp(load(block.scores + at) - base);
    store(block.scores + at, weight);
    total += weight;
  }
  const Floats factor = exp(*block.top - base);
  change_each({.data = block.sums, .length = block.width}, [&](Floats x) KILN_LAMBDA { return x * factor; });
  *block.total = *block.total * factor[0] + across_lanes(total, plus)[0];
  *block.top = top[0];
}

void work_on_lines(const Lines& lines) {
  switch (lines.work) {
    case Lines::Work::sum:
      return store(lines.data, sum_of(lines));
    case Lines::Work::mean:
      return store(lines.data, mean_of(lines));
    case Lines::Work::max:
      return store(lines.data, max_of(lines));
    case Lines::Work::min:
      return store(lines.data, fold(lines, infinity, smaller, itself));
    case Lines::Work::product:
      return store(lines.data, fold(lines, 1, times, itself));
    case Lines::Work::softmax:
      return softmax(lines);
    case Lines::Work::log_softmax:
      return log_softmax(lines);
    case Lines::Work::softmax_mean:
      return store(lines.data, softmax_mean(lines));
    case Lines::Work::normalize:
      return normalize(lines);
  }
}

}  // namespace kiln::cpu::KILN_ISA
