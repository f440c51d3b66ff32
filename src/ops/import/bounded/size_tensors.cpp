#include "ops/import/bounded/size_tensors.h"

#include <algorithm>
#include <limits>

#include "ops/elementwise.h"
#include "ops/gather.h"

namespace kiln::importing::bounded {
namespace {

constexpr int64_t most_size_elements = 64;

bool may_hold_sizes(const TensorType& tensor) {
  const DataType type = tensor.type;
  return tensor.count() <= most_size_elements &&
         (type == DataType::int32 || type == DataType::int64 || type == DataType::boolean);
}

std::pair<double, double> range_of(DataType type) {
  if (type == DataType::boolean) return {0, 1};
  return type == DataType::int32 ? std::pair<double, double>(INT32_MIN, INT32_MAX) : std::pair(-0x1p63, 0x1p63);
}

/// Numbers a tensor's elements from `first` on, to see where an operator moves them.
Tensor numbered(const Shape& shape, int64_t first) {
  Tensor numbers(DataType::int64, shape);
  for (int64_t& number : mutable_elements<int64_t>(numbers)) number = first++;
  return numbers;
}

std::optional<Size> applied(ScalarOp op, DataType result, const Sizes& x) {
  const bool is_logic = result == DataType::boolean;
  // clang-format off
  switch (op) {
    case ScalarOp::cast: return is_logic && (x[0].least() < 0 || x[0].most() > 1) ? 1 - is_equal(x[0], 0) : x[0];
    case ScalarOp::neg: return 0 - x[0];
    case ScalarOp::abs: return larger(x[0], 0 - x[0]);
    case ScalarOp::relu: return larger(x[0], 0);
    case ScalarOp::logical_not: return is_logic ? std::optional(1 - x[0]) : std::nullopt;
    case ScalarOp::add: return x[0] + x[1];
    case ScalarOp::sub: return x[0] - x[1];
    case ScalarOp::mul: return x[0] * x[1];
    case ScalarOp::div: return x[0] / x[1];
    case ScalarOp::min: return smaller(x[0], x[1]);
    case ScalarOp::max: return larger(x[0], x[1]);
    case ScalarOp::equal: return is_equal(x[0], x[1]);
    case ScalarOp::less: return is_below(x[0], x[1]);
    case ScalarOp::less_equal: return 1 - is_below(x[1], x[0]);
    case ScalarOp::bit_and: return is_logic ? std::optional(smaller(x[0], x[1])) : std::nullopt;
    case ScalarOp::bit_or: return is_logic ? std::optional(larger(x[0], x[1])) : std::nullopt;
    case ScalarOp::select: return chosen(x[0], x[1], x[2]);
    default: return std::nullopt;
  }
  // clang-format on
}

Size reduced_to_one(Reduce::Kind kind, const Sizes& all) {
  if (kind == Reduce::Kind::product) return product(all);
  Size total = all[0];
  for (const Size& each : std::span(all).subspan(1)) {
    total = kind == Reduce::Kind::max   ? larger(total, each)
            : kind == Reduce::Kind::min ? smaller(total, each)
                                        : total + each;
  }
  return kind == Reduce::Kind::mean ? total / std::ssize(all) : total;
}

}  // namespace

Sizes SizeTensors::elements(Term tensor) {
  if (tensor.extents() != nullptr) fail("the length of a list of sizes depends on the data");
  if (tensor.constant()) return as_sizes(to_vector<int64_t>(tensor.constant()));
  if (!may_hold_sizes(tensor.tensor_type())) fail("a size is computed as {}", to_string(tensor.tensor_type()));
  Sizes& known = elements_[tensor.id()];
  const auto [least, most] = range_of(tensor.type());
  for (int64_t i = std::ssize(known); i < tensor.count(); ++i) {
    const Term element = tensor.flat().at(0, i);
    known.push_back(Size::atom(fmt::format("{}[{}]", tensor.id(), i),
                               tensor.type() == DataType::boolean ? element.cast(DataType::int32) : element, least,
                               most));
  }
  return known;
}

Term SizeTensors::make(const Sizes& elements, const Shape& shape) {
  // A chain of selections is one map, where a concatenation is a copy for each part.
  Shape fixed;
  for (const Size& each : elements) fixed.push_back(each.known().value_or(0));
  Term tensor = constant(graph_, make_tensor({std::ssize(fixed)}, fixed));
  const Term places = positions(graph_, std::ssize(fixed));
  for (size_t i = 0; i < elements.size(); ++i) {
    if (elements[i].known()) continue;
    tensor = either(equal_to(places, places.like(static_cast<double>(i))), elements[i].term(graph_), tensor);
  }
  tensor = tensor.reshape(shape);
  elements_[tensor.id()] = elements;
  return tensor;
}

Sizes SizeTensors::moved(const Node& node, size_t data_inputs) {
  Sizes all, results;
  std::vector<Tensor> inputs;
  for (const ValueId id : node.inputs) {
    const bool is_data = inputs.size() < data_inputs;
    inputs.push_back(is_data ? numbered(graph_.shape(id), std::ssize(all)) : graph_.constant(id));
    if (is_data) std::ranges::copy(elements({graph_, id}), std::back_inserter(all));
  }
  for (const int64_t number : to_vector<int64_t>(node.op.eval(inputs)[0])) results.push_back(all[number]);
  return results;
}

std::optional<Sizes> SizeTensors::computed(const Node& node, ScalarOp op) {
  const TensorType& result = graph_.type(node.outputs[0]);
  std::vector<Sizes> operands(result.count());
  for (const ValueId id : node.inputs) {
    const Sizes spread = moved({Expand{result.shape}, {id}}, 1);
    for (size_t i = 0; i < spread.size(); ++i) operands[i].push_back(spread[i]);
  }
  const auto [least, most] = range_of(result.type);
  Sizes results;
  for (const Sizes& each : operands) {
    const std::optional<Size> size = applied(op, result.type, each);
    if (!size || size->least() < least || size->most() > most) return std::nullopt;
    results.push_back(*size);
  }
  return results;
}

std::optional<Sizes> SizeTensors::results_of(const Node& node) {
  const auto is_small = [&](ValueId id) { return may_hold_sizes(graph_.type(id)); };
  if (!std::ranges::all_of(node.inputs, is_small) || !is_small(node.outputs[0])) return std::nullopt;
  const Op& op = node.op;
  if (op.as<Reshape>() || op.as<Transpose>() || op.as<Slice>() || op.as<Expand>() || op.as<Concat>()) {
    return moved(node, node.inputs.size());
  }
  if (op.as<Gather>() && graph_.constant(node.inputs[1])) return moved(node, 1);
  if (const auto* elementwise = op.as<Elementwise>()) return computed(node, elementwise->function.op);
  const auto* reduce = op.as<Reduce>();
  const TensorType& input = graph_.type(node.inputs[0]);
  if (reduce == nullptr || graph_.type(node.outputs[0]).count() != 1 || input.count() == 0) return std::nullopt;
  const Size total = reduced_to_one(reduce->kind, elements({graph_, node.inputs[0]}));
  const auto [least, most] = range_of(input.type);
  return total.least() < least || total.most() > most ? std::nullopt : std::optional(Sizes{total});
}

void SizeTensors::follow(size_t first) {
  // The graph grows meanwhile, by nodes that need no following.
  for (const size_t end = graph_.nodes().size(); first < end; ++first) {
    const Node node = graph_.nodes()[first];
    if (std::optional<Sizes> results = results_of(node)) elements_[node.outputs[0]] = std::move(*results);
  }
}

Term SizeTensors::folded(Term tensor) const {
  const auto found = tensor && tensor.extents() == nullptr ? elements_.find(tensor.id()) : elements_.end();
  if (found == elements_.end() || tensor.constant()) return tensor;
  Shape values;
  for (const Size& each : found->second) {
    if (!each.known()) return tensor;
    values.push_back(*each.known());
  }
  return constant(graph_, make_tensor(tensor.shape(), values)).cast(tensor.type());
}

}  // namespace kiln::importing::bounded
