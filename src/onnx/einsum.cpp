#include "onnx/einsum.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"

namespace kiln::onnx {
namespace {

constexpr std::string_view ellipsis = "...";
/// Labels for the axes of an ellipsis, which sort ahead of the letters.
constexpr std::string_view ellipsis_labels = "0123456789:;<=>?";

bool holds(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

std::string labels_of(std::string_view given, int64_t ellipsis_rank) {
  std::string labels(given);
  const size_t place = labels.find(ellipsis);
  if (place != std::string::npos) labels.erase(place, ellipsis.size());
  for (const unsigned char label : labels) {
    if (std::isalpha(label) == 0) fail("the term \"{}\" is not made of letters and one ellipsis", given);
  }
  if (place == std::string::npos) return labels;
  const int64_t count = std::clamp<int64_t>(ellipsis_rank, 0, std::ssize(ellipsis_labels));
  return labels.insert(place, ellipsis_labels.substr(ellipsis_labels.size() - count));
}

/// With no arrow, the result has the ellipsis and then, in order, the letters that occur once.
std::string implied_result(std::string all) {
  std::sort(all.begin(), all.end());
  std::string result;
  for (const char label : all) {
    const bool stays = holds(ellipsis_labels, label) || all.find(label) == all.rfind(label);
    if (stays && !holds(result, label)) result += label;
  }
  return result;
}

}  // namespace

EinsumEquation parse_einsum(std::string_view equation, const std::vector<int64_t>& ranks) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string_view rest = std::string_view(text).substr(0, arrow);
  if (std::count(rest.begin(), rest.end(), ',') + 1 != std::ssize(ranks)) {
    fail("the equation \"{}\" does not have {} operands", equation, ranks.size());
  }
  EinsumEquation parsed;
  std::string all;
  for (const int64_t rank : ranks) {
    const std::string_view term = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(term.size() + 1, rest.size()));
    all += parsed.operands.emplace_back(labels_of(term, rank + std::ssize(ellipsis) - std::ssize(term)));
    if (std::ssize(parsed.operands.back()) != rank) fail("\"{}\" does not suit an operand with {} axes", term, rank);
  }
  const auto in_use = [&](char label) { return holds(all, label); };
  const int64_t ellipsis_rank = std::count_if(ellipsis_labels.begin(), ellipsis_labels.end(), in_use);
  parsed.result = arrow == std::string::npos ? implied_result(all) : labels_of(text.substr(arrow + 2), ellipsis_rank);
  for (const char label : parsed.result) {
    if (!in_use(label) || std::ranges::count(parsed.result, label) > 1)
      fail("the result cannot have the label {}", label);
  }
  return parsed;
}

}  // namespace kiln::onnx
