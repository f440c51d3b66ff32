#include "ops/import/sequences.h"

#include <memory>

#include "base/limits.h"
#include "ops/import/table.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

using Items = std::vector<Binding>;

/// The graph keeps the sequence alive, as the owner of a constant.
Term sequence_term(Graph& graph, Items items) {
  const auto sequence = std::make_shared<Sequence>(Sequence{std::move(items)});
  const Tensor placeholder = Tensor::borrow(DataType::int64, {}, &sequence->placeholder, sequence);
  return constant(graph, placeholder).standing_for(sequence.get());
}

const Items& items_of(OnnxNode& node) {
  if (node.input().sequence() == nullptr) fail("expected a sequence, got {}", to_string(node.input().tensor_type()));
  return node.input().sequence()->items;
}

Binding item_from(OnnxNode& node, int index) {
  if (node.input(index).sequence() != nullptr) fail("a sequence cannot hold sequences");
  return node.input_binding(index);
}

Terms empty_sequence(OnnxNode& node) {
  node.ignore({"dtype"});
  return {sequence_term(node.graph(), {})};
}

Terms construct_sequence(OnnxNode& node) {
  Items items;
  for (int i = 0; i < node.input_count(); ++i) items.push_back(item_from(node, i));
  return {sequence_term(node.graph(), items)};
}

Terms sequence_length(OnnxNode& node) {
  return {constant(node.graph(), make_tensor<int64_t>({}, {std::ssize(items_of(node))}))};
}

Terms sequence_at(OnnxNode& node) {
  const Items& items = items_of(node);
  const Binding& item = items[checked_index(node.integer_input(1), std::ssize(items))];
  node.gives(item.float_type);
  return {item.term};
}

Terms insert_item(OnnxNode& node) {
  Items items = items_of(node);
  const int64_t length = std::ssize(items), position = node.integer_input(2, length);
  items.insert(items.begin() + (position == length ? length : checked_index(position, length)), item_from(node, 1));
  return {sequence_term(node.graph(), items)};
}

Terms erase_item(OnnxNode& node) {
  Items items = items_of(node);
  items.erase(items.begin() + checked_index(node.integer_input(1, -1), std::ssize(items)));
  return {sequence_term(node.graph(), items)};
}

Terms split_to_sequence(OnnxNode& node) {
  const Term x = node.input(), given = node.optional_input(1);
  const int axis = node.axis(x, 0);
  const Shape sizes =
      given && given.rank() > 0 ? node.list("split", 1) : equal_parts(x.size(axis), node.integer_input(1, 1));
  limits::require(std::ssize(sizes), limits::loop_trips, "items in a sequence");
  const bool drops_axis = !node.flag("keepdims", true) && !given;
  Terms parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > x.size(axis) - start) break;
    parts.push_back(drops_axis ? x.at(axis, start) : x.slice(axis, {start, size}));
    start += size;
  }
  if (parts.size() != sizes.size() || start != x.size(axis)) {
    fail("cannot split axis {} of {} into parts of {}", axis, to_string(x.shape()), list_text(sizes));
  }
  return {sequence_of(node, parts)};
}

Terms concat_sequence(OnnxNode& node) {
  const Terms parts = items_to_join(node);
  if (node.flag("new_axis")) return {stack(parts, checked_axis(node.integer("axis"), parts[0].rank() + 1))};
  return {concat(parts, node.axis(parts[0], std::nullopt))};
}

Terms map_sequence(OnnxNode& node) {
  const onnx::Graph& body = node.subgraph("body");
  const size_t length = items_of(node).size();
  std::vector<Items> outputs(body.outputs.size());
  for (size_t position = 0; position < length; ++position) {
    Terms arguments;
    for (int i = 0; i < node.input_count(); ++i) {
      const Sequence* sequence = node.input(i).sequence();
      if (sequence != nullptr && sequence->items.size() != length) fail("the sequences differ in length");
      arguments.push_back(sequence != nullptr ? sequence->items[position].declared() : node.declared_input(i));
    }
    const Terms results = node.call(body, arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].sequence() != nullptr) fail("a sequence cannot hold sequences");
      outputs[i].push_back(Binding::widened(results[i]));
    }
  }
  Terms sequences;
  for (Items& items : outputs) sequences.push_back(sequence_term(node.graph(), std::move(items)));
  return sequences;
}

}  // namespace

bool takes_sequences(std::string_view op_type) {
  return op_type.starts_with("Sequence") || op_type == "ConcatFromSequence" || op_type == "Identity" ||
         op_type == "Loop";
}

Term sequence_of(OnnxNode& node, const Terms& items) {
  Items bindings;
  for (const Term& item : items) bindings.push_back(node.binding_for(item));
  return sequence_term(node.graph(), bindings);
}

Terms items_to_join(OnnxNode& node) {
  const Items& items = items_of(node);
  if (items.empty()) fail("the sequence is empty");
  node.gives(items[0].float_type);
  Terms terms;
  for (const Binding& item : items) terms.push_back(item.term);
  return terms;
}

Shape equal_parts(int64_t length, int64_t size) {
  if (size < 1) fail("the parts cannot have the size {}", size);
  limits::require(length / size, limits::loop_trips, "items in a sequence");
  Shape sizes(length / size, size);
  if (length % size != 0) sizes.push_back(length % size);
  return sizes;
}

OperatorFamily sequence_operators() {
  static constexpr Operator operators[] = {
      {"ConcatFromSequence", concat_sequence},
      {"SequenceAt", sequence_at, needs(1)},
      {"SequenceConstruct", construct_sequence},
      {"SequenceEmpty", empty_sequence},
      {"SequenceErase", erase_item, needs(1)},
      {"SequenceInsert", insert_item, needs(2)},
      {"SequenceLength", sequence_length},
      {"SequenceMap", map_sequence},
      {"SplitToSequence", split_to_sequence, needs(1)},
  };
  return {"Sequences", operators};
}

}  // namespace kiln::importing
