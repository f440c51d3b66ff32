#include "ops/import/bounded/size.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"

namespace kiln::importing::bounded {
namespace {

/// These two keep the work for a node constant, however long the chain of sizes before it.
constexpr size_t most_multiples = 32, most_ceilings = 8;

int64_t exact_sum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) fail("a size overflows");
  return a;
}

int64_t exact_product(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) fail("a size overflows");
  return a;
}

Term int64_scalar(Graph& graph, int64_t value) { return constant(graph, make_tensor<int64_t>({}, {value})); }

}  // namespace

Size Size::atom(std::string key, Term scalar, double least, double most) {
  constexpr double exact_in_doubles = 1e15;
  if (least == most && std::abs(least) < exact_in_doubles) return static_cast<int64_t>(least);
  if (scalar.constant()) return to_vector<int64_t>(scalar.constant())[0];
  constexpr double widest = 0x1p63;
  if (least < -widest || most > widest) {  // it may have wrapped around
    least = -widest;
    most = widest;
  }
  Size size;
  size.multiples_[std::move(key)] = {1, scalar, least, most};
  return size;
}

std::optional<int64_t> Size::known() const { return multiples_.empty() ? std::optional(constant_) : std::nullopt; }

double Size::least() const {
  auto sum = static_cast<double>(constant_);
  for (const auto& [key, each] : multiples_) {
    sum += static_cast<double>(each.factor) * (each.factor > 0 ? each.least : each.most);
  }
  return sum;
}

double Size::most() const {
  auto sum = static_cast<double>(constant_);
  for (const auto& [key, each] : multiples_) {
    sum += static_cast<double>(each.factor) * (each.factor > 0 ? each.most : each.least);
  }
  return sum;
}

const Size::Multiple* Size::sole_atom() const {
  const bool is_sole = constant_ == 0 && multiples_.size() == 1 && multiples_.begin()->second.factor == 1;
  return is_sole ? &multiples_.begin()->second : nullptr;
}

bool Size::is_at_most(const Size& other) const {
  if (known() && other.known()) return constant_ <= other.constant_;
  if (most() <= other.least() || (other - *this).least() >= 0) return true;
  return sole_atom() != nullptr && std::ranges::count(sole_atom()->ceilings, other.text()) > 0;
}

std::string Size::text() const {
  std::string text = std::to_string(constant_);
  for (const auto& [key, each] : multiples_) text += fmt::format("+{}*{}", each.factor, key);
  return text;
}

Term Size::term(Graph& graph) const {
  Term sum = constant_ != 0 || multiples_.empty() ? int64_scalar(graph, constant_) : Term();
  for (const auto& [key, each] : multiples_) {
    Term part = each.atom.cast(DataType::int64);
    if (each.factor != 1) part = part * int64_scalar(graph, each.factor);
    sum = sum ? sum + part : part;
  }
  return sum;
}

Term Size::covers(Graph& graph, int64_t count) const {
  const Term places = positions(graph, count);
  const Multiple* only = multiples_.size() == 1 ? &multiples_.begin()->second : nullptr;
  if (only == nullptr || only->factor < 0 || constant_ > 0 || constant_ < INT32_MIN / 2) {
    return less_than(places, term(graph));
  }
  // The arithmetic moves into the constant, so the comparison reads the atom itself.
  const Term rows = (places - int64_scalar(graph, constant_)) / int64_scalar(graph, only->factor);
  return less_than(rows.cast(only->atom.type()), only->atom);
}

Size Size::combined(ScalarOp op, const Size& a, const Size& b, double least, double most) {
  Graph& graph = (a.known() ? b : a).graph();
  std::string first = a.text(), second = b.text();
  if (op != ScalarOp::div && op != ScalarOp::less && second < first) std::swap(first, second);
  return atom(digest_of(fmt::format("{} {} {}", name_of(op), first, second)).hex(),
              combine(op, a.term(graph), b.term(graph)).cast(DataType::int64), least, most);
}

Size Size::scaled(int64_t factor) const {
  if (factor == 0) return 0;
  Size result = *this;
  result.constant_ = exact_product(constant_, factor);
  for (auto& [key, each] : result.multiples_) each.factor = exact_product(each.factor, factor);
  return result;
}

Size operator+(Size a, const Size& b) {
  a.constant_ = exact_sum(a.constant_, b.constant_);
  for (const auto& [key, each] : b.multiples_) {
    const auto [entry, is_new] = a.multiples_.try_emplace(key, each);
    if (!is_new) entry->second.factor = exact_sum(entry->second.factor, each.factor);
    if (entry->second.factor == 0) a.multiples_.erase(entry);
  }
  if (a.multiples_.size() <= most_multiples) return a;
  return Size::atom(digest_of(a.text()).hex(), a.term(a.graph()), a.least(), a.most());
}

Size operator*(const Size& a, const Size& b) {
  if (a.known() || b.known()) return a.known() ? b.scaled(a.constant_) : a.scaled(b.constant_);
  const auto [least, most] =
      std::minmax({a.least() * b.least(), a.least() * b.most(), a.most() * b.least(), a.most() * b.most()});
  return Size::combined(ScalarOp::mul, a, b, least, most);
}

Size operator/(const Size& a, const Size& b) {
  const int64_t divisor = b.known().value_or(0);
  if (b.known() && divisor <= 0) return divisor == 0 ? Size(0) : a.scaled(-1) / b.scaled(-1);
  const auto divides = [&](const auto& entry) { return entry.second.factor % divisor == 0; };
  if (b.known() && (a.known() || a.constant_ % divisor == 0) && std::ranges::all_of(a.multiples_, divides)) {
    Size quotient = a;
    quotient.constant_ /= divisor;
    for (auto& [key, each] : quotient.multiples_) each.factor /= divisor;
    return quotient;
  }
  const double reach = std::floor(std::max(-a.least(), a.most()) / std::max(b.least(), 1.0));
  return Size::combined(ScalarOp::div, a, b, a.least() >= 0 && b.least() >= 0 ? 0 : -reach, reach);
}

Size smaller(const Size& a, const Size& b) {
  if (a.is_at_most(b)) return a;
  if (b.is_at_most(a)) return b;
  Size result = Size::combined(ScalarOp::min, a, b, std::min(a.least(), b.least()), std::min(a.most(), b.most()));
  if (result.known()) return result;
  std::vector<std::string>& ceilings = result.multiples_.begin()->second.ceilings;
  ceilings = {a.text(), b.text()};
  for (const Size::Multiple* each : {a.sole_atom(), b.sole_atom()}) {
    if (each != nullptr) ceilings.insert(ceilings.end(), each->ceilings.begin(), each->ceilings.end());
  }
  ceilings.resize(std::min(ceilings.size(), most_ceilings));
  return result;
}

Size larger(const Size& a, const Size& b) {
  if (a.is_at_most(b)) return b;
  if (b.is_at_most(a)) return a;
  return Size::combined(ScalarOp::max, a, b, std::max(a.least(), b.least()), std::max(a.most(), b.most()));
}

Size is_below(const Size& a, const Size& b) {
  if (b.is_at_most(a)) return 0;
  if ((a.known() && b.known()) || a.most() < b.least() || (b - a).least() > 0) return 1;
  return Size::combined(ScalarOp::less, a, b, 0, 1);
}

Size is_equal(const Size& a, const Size& b) {
  if (a == b) return 1;
  if (is_below(a, b) == 1 || is_below(b, a) == 1) return 0;
  return Size::combined(ScalarOp::equal, a, b, 0, 1);
}

Size chosen(const Size& condition, const Size& if_true, const Size& if_false) {
  if (condition.known() || if_true == if_false) return condition == 0 ? if_false : if_true;
  Graph& graph = condition.graph();
  return Size::atom(digest_of(fmt::format("{} ? {} : {}", condition.text(), if_true.text(), if_false.text())).hex(),
                    either(condition.term(graph).cast(DataType::boolean), if_true.term(graph), if_false.term(graph)),
                    std::min(if_true.least(), if_false.least()), std::max(if_true.most(), if_false.most()));
}

Size product(const Sizes& sizes, size_t first, size_t last) {
  // The constants come last, so that `n * 4 * m` and `m * n * 4` have the same atom.
  Size varying = 1, fixed = 1;
  for (size_t i = first; i < std::min(last, sizes.size()); ++i) {
    Size& part = sizes[i].known() ? fixed : varying;
    part = part * sizes[i];
  }
  return varying * fixed;
}

}  // namespace kiln::importing::bounded
