// Exporters let NonMaxSuppression keep every box, and then take the first few hundred. It can as well stop there.
#include <algorithm>

#include "ops/detection_nms.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/import/bounded/rules.h"
#include "ops/support.h"

namespace kiln::importing::bounded {
namespace {

constexpr int64_t no_ceiling = INT64_MAX;

/// What the graph's outputs need of a value.
struct Demand {
  int64_t leading = 0;  ///< only so many elements, in row-major order
  int64_t ceiling = 0;  ///< and all numbers from this one up are alike
};

int64_t leading_rows(const Shape& shape, int64_t leading) {
  return ceil_div(leading, count_between(shape, 1, std::ssize(shape)));
}

int64_t leading_for_slice(const Slice& slice, const Shape& input, int64_t leading) {
  if (std::ranges::any_of(slice.steps, [](int64_t step) { return step < 0; })) return element_count(input);
  const Shape strides = dense_strides(input);
  int64_t last = leading - 1, offset = 0;
  for (size_t axis = input.size(); axis-- > 0; last /= slice.sizes[axis]) {
    offset += (slice.starts[axis] + last % slice.sizes[axis] * slice.steps[axis]) * strides[axis];
  }
  return offset + 1;
}

Demand demand_on(const Graph& graph, const Node& node, size_t input, const Demand& result) {
  const Shape &from = graph.shape(node.inputs[input]), &to = graph.shape(node.outputs[0]);
  const Op& op = node.op;
  if (op.as<Reshape>() != nullptr) return result;
  if (const auto* slice = op.as<Slice>()) return {leading_for_slice(*slice, from, result.leading), no_ceiling};
  if (const auto* elementwise = op.as<Elementwise>(); elementwise != nullptr && from == to) {
    if (elementwise->function == ScalarFunction{.to = DataType::int64}) return result;
    const Tensor& other = graph.constant(node.inputs[node.inputs.size() == 2 ? 1 - input : 0]);
    const bool caps = elementwise->function.op == ScalarOp::min && other && other.count() == 1;
    return {result.leading, caps ? to_vector<int64_t>(other)[0] : no_ceiling};
  }
  const auto* gather = op.as<Gather>();
  if (gather != nullptr && gather->axis == 0 && input == 1) {
    return {ceil_div(result.leading, element_count(to) / element_count(from)), no_ceiling};
  }
  const auto* concat = op.as<Concat>();
  if ((gather != nullptr && gather->axis > 0 && input == 0) || (concat != nullptr && concat->axis > 0)) {
    return {leading_rows(to, result.leading) * count_between(from, 1, std::ssize(from)), no_ceiling};
  }
  return {element_count(from), no_ceiling};
}

}  // namespace

Shape useful_nms_rows(const Graph& graph, const std::vector<ValueId>& rows) {
  std::vector<Demand> demands(graph.value_count());
  for (const Port& output : graph.outputs()) demands[output.value] = {graph.type(output.value).count(), no_ceiling};
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return demands[id].leading > 0; })) continue;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Demand more = demand_on(graph, *node, i, demands[node->outputs[0]]);
      Demand& demand = demands[node->inputs[i]];
      demand = {std::max(demand.leading, more.leading), std::max(demand.ceiling, more.ceiling)};
    }
  }
  Shape useful;
  for (const ValueId id : rows) {
    const Node* nms = graph.producer(id);
    const int64_t counted = nms != nullptr ? demands[nms->outputs[DetectionNms::count]].ceiling : no_ceiling;
    useful.push_back(std::min(std::max({demands[id].leading, counted, int64_t{1}}), graph.shape(id)[1]));
  }
  return useful;
}

}  // namespace kiln::importing::bounded
