#include <limits>

#include "base/limits.h"
#include "ops/import/table.h"
#include "ops/support.h"

// A branch is chosen, and a loop is unrolled, as soon as its condition is known.
namespace kiln::importing {
namespace {

bool is_true(Term condition) {
  if (!condition.constant() || condition.extents() != nullptr) throw ValuesNeeded();
  if (condition.count() != 1) fail("expected one boolean as a condition, got {}", to_string(condition.tensor_type()));
  return condition.single_value() != 0;
}

Terms branch(OnnxNode& node) {
  node.ignore({"then_branch", "else_branch"});
  node.gives_declared_types();
  return node.call(node.subgraph(is_true(node.input()) ? "then_branch" : "else_branch"), {});
}

/// Unrolls a loop body. Its first outputs are the next iteration's state, and the rest are collected.
class Iterations {
 public:
  Iterations(OnnxNode& node, Terms state) : node_(node), body_(node.subgraph("body")), state_(std::move(state)) {
    if (body_.outputs.size() < state_.size()) fail("the body has too few outputs");
    collected_.resize(body_.outputs.size() - state_.size());
    node.gives_declared_types();
  }

  const Terms& state() const { return state_; }
  size_t collected_count() const { return collected_.size(); }

  void run(Terms before_state, const Terms& after_state) {
    before_state.insert(before_state.end(), state_.begin(), state_.end());
    before_state.insert(before_state.end(), after_state.begin(), after_state.end());
    const Terms results = node_.call(body_, before_state);
    std::copy_n(results.begin(), state_.size(), state_.begin());
    for (size_t i = 0; i < collected_.size(); ++i) {
      const Term result = collected_[i].emplace_back(results[state_.size() + i]);
      if (result.sequence() != nullptr) fail("a scan output cannot be a sequence");
      if (result.extents() != nullptr) throw ValuesNeeded();
    }
  }

  /// With the iterations along a new first axis.
  Term collected(size_t index) const {
    if (!collected_[index].empty()) return stack(collected_[index], 0);
    const onnx::ValueInfo& declared = body_.outputs[state_.size() + index];
    Shape shape = joined({0}, onnx::declared_shape(declared).value_or(Shape()));
    for (int64_t& size : shape) size = std::max<int64_t>(size, 0);
    const DataType type = declared.element_type == 0 ? DataType::float32 : onnx::declared_type(declared);
    return constant(node_.graph(), Tensor(type, shape));
  }

 private:
  OnnxNode& node_;
  const onnx::Graph& body_;
  Terms state_;
  std::vector<Terms> collected_;
};

Terms declared_inputs(OnnxNode& node, int first, int last) {
  Terms terms;
  for (int index = first; index < last; ++index) terms.push_back(node.declared_input(index));
  return terms;
}

void require_trips(int64_t count) { limits::require(count, limits::loop_trips, "iterations in a loop"); }

Terms loop(OnnxNode& node) {
  const int64_t most = node.integer_input(0, std::numeric_limits<int64_t>::max());
  const Term condition = node.optional_input(1);
  if (!condition && node.optional_input(0)) require_trips(most);
  Terms state = declared_inputs(node, 2, node.input_count());
  state.insert(state.begin(), condition ? condition : constant(node.graph(), make_tensor<bool>({}, {true})));
  const bool counts_only = !condition && node.optional_input(0);
  Iterations iterations(node, state);
  for (int64_t trip = 0; trip < most && (counts_only || is_true(iterations.state()[0])); ++trip) {
    require_trips(trip + 1);
    iterations.run({constant(node.graph(), make_tensor<int64_t>({}, {trip}))}, {});
  }
  Terms results(iterations.state().begin() + 1, iterations.state().end());
  for (size_t i = 0; i < iterations.collected_count(); ++i) results.push_back(iterations.collected(i));
  return results;
}

Terms scan(OnnxNode& node) {
  constexpr int64_t first_opset_without_batch = 9;
  if (node.opset() < first_opset_without_batch) {
    throw Error("the batched Scan of opset 8 is not supported", "export with opset 9 or later");
  }
  const int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || scanned > node.input_count()) fail("there are not {} inputs to scan", scanned);
  const int states = node.input_count() - static_cast<int>(scanned);
  const auto setting = [&](std::string_view name, size_t index) {
    const Shape values = node.integers(name).value_or(Shape());
    return index < values.size() ? values[index] : 0;
  };
  Terms sequences = declared_inputs(node, states, node.input_count());
  for (size_t i = 0; i < sequences.size(); ++i) {
    Term& sequence = sequences[i];
    sequence = sequence.move_axis(checked_axis(setting("scan_input_axes", i), sequence.rank()), 0);
    if (setting("scan_input_directions", i) != 0) sequence = sequence.reversed(0);
  }
  require_trips(sequences[0].size(0));
  Iterations iterations(node, declared_inputs(node, 0, states));
  for (int64_t trip = 0; trip < sequences[0].size(0); ++trip) {
    Terms elements;
    for (const Term& sequence : sequences) elements.push_back(sequence.at(0, trip));
    iterations.run({}, elements);
  }
  Terms results = iterations.state();
  for (size_t i = 0; i < iterations.collected_count(); ++i) {
    Term all = iterations.collected(i);
    if (setting("scan_output_directions", i) != 0) all = all.reversed(0);
    results.push_back(all.move_axis(0, checked_axis(setting("scan_output_axes", i), all.rank())));
  }
  return results;
}

}  // namespace

OperatorFamily control_operators() {
  static constexpr Operator operators[] = {
      {"If", branch, needs(0)},
      {"Loop", loop, needs(0, 1)},
      {"Scan", scan, 0, "Opset 9 and later"},
  };
  return {"Control flow", operators};
}

}  // namespace kiln::importing
