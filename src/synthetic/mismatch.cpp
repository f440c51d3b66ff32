#include "synthetic/mismatch.h"

#include <cmath>
#include <functional>
#include <vector>

namespace kiln::synthetic {
namespace {

double mean_magnitude(const std::vector<double>& values) {
  double total = 0;
  for (const double value : values) total += std::isfinite(value) ? std::abs(value) : 0;
  return total / static_cast<double>(values.size());
}

template <class T, class Agree>
std::string first_mismatch(const std::vector<T>& actual, const std::vector<T>& expected, Agree agree) {
  size_t wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (!agree(actual[i], expected[i]) && wrong++ == 0) first = i;
  }
  if (wrong == 0) return "";
  return fmt::format("{} of {} elements differ; element {} is {}, expected {}", wrong, actual.size(), first,
                     actual[first], expected[first]);
}

}  // namespace

std::string mismatch(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (type_of(actual) != type_of(expected)) {
    return to_string(type_of(actual)) + ", expected " + to_string(type_of(expected));
  }
  if (!is_float(expected.type())) {
    return first_mismatch(to_vector<int64_t>(actual), to_vector<int64_t>(expected), std::equal_to());
  }
  const std::vector<double> wanted = to_vector<double>(expected);
  const double mean = mean_magnitude(wanted);
  return first_mismatch(to_vector<double>(actual), wanted, [&](double got, double want) {
    if (!std::isfinite(want)) return got == want || (std::isnan(got) && std::isnan(want));
    return std::abs(got - want) <= tolerance * (std::abs(want) + mean);
  });
}

}  // namespace kiln::synthetic
