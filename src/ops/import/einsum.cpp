#include "ops/import/einsum.h"

#include <string>

#include "onnx/einsum.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

bool holds(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

/// A tensor with a label for each axis.
struct Labelled {
  Term term;
  std::string labels;

  int axis(char label) const { return static_cast<int>(labels.find(label)); }
  Shape sizes(std::string_view wanted) const {
    Shape result;
    for (const char label : wanted) result.push_back(term.size(axis(label)));
    return result;
  }
  Term ordered(std::string_view order) const {
    std::vector<int> axes;
    for (const char label : order) axes.push_back(axis(label));
    return term.transpose(axes);
  }
};

/// Takes the diagonal wherever a label repeats.
Labelled without_repeats(Labelled x) {
  for (const char label : std::string(x.labels)) {
    while (x.labels.find(label) != x.labels.rfind(label)) {
      const int last = x.term.rank() - 1;
      const auto second = static_cast<int>(x.labels.rfind(label));
      const Term square = x.term.move_axis(second, last).move_axis(x.axis(label), last);
      const int64_t size = square.size(last);
      if (square.size(last - 1) != size) fail("the axes labelled {} differ in size", label);
      const Term flat = square.reshape(joined({square.shape().begin(), square.shape().end() - 2}, {size * size}));
      x.term = flat.slice(last - 1, {0, size, size + 1});
      x.labels.erase(second, 1).erase(x.axis(label), 1).push_back(label);
    }
  }
  return x;
}

/// Sums over the labels that `needed` lacks.
Labelled keeping(Labelled x, std::string_view needed) {
  std::vector<int> axes;
  std::string kept;
  for (const char label : x.labels) {
    if (holds(needed, label)) {
      kept += label;
    } else {
      axes.push_back(x.axis(label));
    }
  }
  return {x.term.reduce(Reduce::Kind::sum, axes).reshape(x.sizes(kept)), kept};
}

Labelled contract(Labelled a, Labelled b, const std::string& needed) {
  a = keeping(a, needed + b.labels);
  b = keeping(b, needed + a.labels);
  std::string batch;
  std::string summed;
  std::string rows;
  std::string columns;
  for (const char label : a.labels) (!holds(b.labels, label) ? rows : holds(needed, label) ? batch : summed) += label;
  for (const char label : b.labels) {
    if (!holds(a.labels, label)) columns += label;
  }
  const Shape depth = broadcast_shapes(a.sizes(summed), b.sizes(summed));
  const auto matrices = [&](const Labelled& x, const std::string& own) {
    const Term full = x.ordered(batch + own + summed).expand(joined(x.sizes(batch + own), depth));
    return full.reshape(joined(x.sizes(batch), {element_count(x.sizes(own)), element_count(depth)}));
  };
  const Term product = matmul(matrices(a, rows), matrices(b, columns).transposed());
  const Shape shape = joined(broadcast_shapes(a.sizes(batch), b.sizes(batch)), joined(a.sizes(rows), b.sizes(columns)));
  return {product.reshape(shape), batch + rows + columns};
}

}  // namespace

Term einsum(std::string_view equation, const Terms& operands) {
  std::vector<int64_t> ranks;
  for (const Term& operand : operands) ranks.push_back(operand.rank());
  const auto [labels, result] = onnx::parse_einsum(equation, ranks);
  std::vector<Labelled> labelled;
  for (size_t i = 0; i < operands.size(); ++i) labelled.push_back(without_repeats({operands[i], labels[i]}));
  Labelled product = labelled[0];
  for (size_t i = 1; i < labelled.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < labelled.size(); ++later) needed += labelled[later].labels;
    product = contract(product, labelled[i], needed);
  }
  return keeping(product, result).ordered(result);
}

}  // namespace kiln::importing
