// No release has sequences. PyTorch writes them for split, unbind and lists, whose length is nearly always fixed.

#include "doctor/operators.h"
#include "doctor/rules.h"
#include "edit/emit.h"
#include "edit/subgraphs.h"

namespace kiln::doctor {
namespace {

constexpr int64_t longest_sequence = 1024;

/// Adds the nodes that give an element, and returns its name. Most elements of a split are never asked for.
using Element = std::function<std::string()>;

Element part_of_split(Editor& editor, const Node& split, int64_t start, int64_t end) {
  return [&editor, &split, start, end] {
    const int64_t axis = int_of(split, "axis", 0);
    if (!split.inputs[1].empty() || int_of(split, "keepdims", 1) != 0)
      return emit::slice(editor, split.inputs[0], axis, start, end);
    return emit::gather(editor, split.inputs[0], emit::scalar(editor, DataType::int64, static_cast<double>(start)),
                        axis);
  };
}

/// The size of every part but the last; 0 where the node lists its sizes.
int64_t chunk_size(const ModelIndex& model, const Node& split) {
  if (split.inputs[1].empty()) return 1;
  if (!model.known_value(split.inputs[1]).shape().empty()) return 0;
  const auto size = model.known_number<int64_t>(split.inputs[1]);
  if (size < 1 || size > emit::to_the_end) fail("\"{}\" splits into parts of {}", split.label(), size);
  return size;
}

std::vector<Element> parts_of_split(Editor& editor, const Node& split) {
  const ModelIndex& model = editor.model();
  const int64_t chunk = chunk_size(model, split);
  const int64_t count = chunk == 0 ? 0 : ceil_div(model.known_size(split.inputs[0], int_of(split, "axis", 0)), chunk);
  if (count > longest_sequence) fail("the sequence has {} elements", count);
  std::vector<Element> parts;
  int64_t start = 0;
  for (const int64_t size : chunk == 0 ? model.known_ints(split.inputs[1]) : Shape(count, chunk)) {
    if (size < 0 || size > emit::to_the_end) fail("\"{}\" has a part of {}", split.label(), size);
    parts.push_back(part_of_split(editor, split, start, start + size));
    start += size;
  }
  return parts;
}

/// `spare` is 1 where the position just past the end is allowed.
int64_t checked_position(int64_t position, int64_t count, int64_t spare) {
  if (position < -count || position >= count + spare) fail("position {} is outside a sequence of {}", position, count);
  return position < 0 ? position + count : position;
}

/// Follows the sequence back to the node that starts it, and replays what is inserted and erased.
std::vector<Element> elements_of(Editor& editor, const std::string& sequence) {
  const ModelIndex& model = editor.model();
  std::vector<const Node*> changes;
  const Node* source = model.producer(sequence);
  for (; is(source, "Identity SequenceInsert SequenceErase") && changes.size() < model.nodes().size();
       source = model.producer(source->inputs[0]))
    changes.push_back(source);
  if (!is(source, "SequenceEmpty SequenceConstruct SplitToSequence"))
    fail("the elements of \"{}\" are known only at run time", sequence);

  std::vector<Element> elements =
      is(source, "SplitToSequence") ? parts_of_split(editor, *source) : std::vector<Element>();
  if (is(source, "SequenceConstruct")) {
    for (const std::string& name : source->inputs) elements.emplace_back([name] { return name; });
  }
  for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
    const Node& node = **change;
    if (is(&node, "Identity")) continue;
    const bool inserts = is(&node, "SequenceInsert");
    const std::string& given = node.inputs[inserts ? 2 : 1];
    const int64_t count = std::ssize(elements), position = !given.empty() ? model.known_number<int64_t>(given)
                                                           : inserts      ? count
                                                                          : -1;
    const auto place = elements.begin() + checked_position(position, count, inserts ? 1 : 0);
    inserts ? elements.insert(place, [name = node.inputs[1]] { return name; }) : elements.erase(place);
  }
  return elements;
}

std::string element_at(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  const auto position = model.known_number<int64_t>(node.inputs[1]);
  const Node* source = model.producer(node.inputs[0]);
  // Counted from the start, a part needs no knowledge of the axis's size.
  if (is(source, "SplitToSequence") && position >= 0 && position < emit::to_the_end) {
    if (const int64_t chunk = chunk_size(model, *source))
      return part_of_split(editor, *source, position * chunk, (position + 1) * chunk)();
  }
  const std::vector<Element> elements = elements_of(editor, node.inputs[0]);
  return elements[checked_position(position, std::ssize(elements), 0)]();
}

std::string without_sequence(Editor& editor, const Node& node) {
  if (is(&node, "SequenceAt")) return element_at(editor, node);
  const std::vector<Element> elements = elements_of(editor, node.inputs[0]);
  if (is(&node, "SequenceLength")) return emit::scalar(editor, DataType::int64, static_cast<double>(elements.size()));
  if (elements.empty()) fail("the sequence is empty");
  const int64_t axis = int_of(node, "axis", 0);
  Names parts;
  for (const Element& element : elements)
    parts.push_back(int_of(node, "new_axis", 0) != 0 ? emit::unsqueeze(editor, element(), {axis}) : element());
  return emit::concat(editor, parts, axis);
}

/// Whether a loop's body passes its condition on, or sets it to true.
bool never_breaks(const ModelIndex& model, const onnx::Graph& body) {
  std::string name = body.outputs[0].name;
  for (size_t step = 0; step < body.nodes.size() && is(model.producer(name), "Identity Cast"); ++step)
    name = model.producer(name)->inputs[0];
  return name == body.inputs[1].name || (model.folded(name) && model.known_number<double>(name) != 0);
}

void unroll(Editor& editor, const Node& loop) {
  const ModelIndex& model = editor.model();
  const onnx::Graph& body = *subgraphs_of(loop)[0];
  if (loop.inputs.size() < 2 || body.inputs.size() != loop.inputs.size() ||
      body.outputs.size() != loop.outputs.size() + 1 || body.outputs.size() + 1 < body.inputs.size()) {
    fail("its body does not fit its inputs and outputs");
  }
  if (loop.inputs[0].empty()) fail("it has no count of iterations");
  const auto count = model.known_number<int64_t>(loop.inputs[0]);
  if (count < 1 || count > longest_sequence) fail("it runs {} times", count);
  if (!loop.inputs[1].empty() && (model.known_number<double>(loop.inputs[1]) == 0 || !never_breaks(model, body)))
    fail("it may end early");

  const std::string yes = emit::scalar(editor, DataType::boolean, 1);
  Names state(loop.inputs.begin() + 2, loop.inputs.end());
  std::vector<Names> collected(loop.outputs.size() - state.size());
  for (int64_t iteration = 0; iteration < count; ++iteration) {
    Names inputs = {emit::scalar(editor, DataType::int64, static_cast<double>(iteration)), yes};
    inputs.insert(inputs.end(), state.begin(), state.end());
    const Names outputs = inline_subgraph(editor, body, inputs, true);
    std::copy_n(outputs.begin() + 1, state.size(), state.begin());
    for (size_t index = 0; index < collected.size(); ++index)
      collected[index].push_back(emit::unsqueeze(editor, outputs[1 + state.size() + index], {0}));
  }
  for (const Names& parts : collected) state.push_back(emit::concat(editor, parts, 0));
  editor.replace(loop, state);
}

bool uses_sequence(const Node* node) {
  return onnx::is_standard_domain(node->domain) && is_sequence_operator(node->op_type);
}

Fault& report_sequence(ReleaseChecker& checker, const Node* node) {
  return checker
      .report("sequence", Severity::error, node,
              fmt::format("this {} works on a sequence, which TensorRT lacks", node->op_type))
      .remedy("in the model's code, use lists of a fixed length only, and split by a list of sizes");
}

}  // namespace

void find_sequences(ReleaseChecker& checker) {
  if (!checker.release) return;
  const std::vector<const Node*>& nodes = checker.model.nodes();
  std::set<const Node*> inside_loop;
  for (const Node* node : nodes) {
    if (inside_loop.contains(node)) continue;
    const std::vector<const Node*> inner = is(node, "Loop") ? nodes_inside(*node) : std::vector<const Node*>();
    if (std::ranges::any_of(inner, uses_sequence)) {
      inside_loop.insert(inner.begin(), inner.end());
      report_sequence(checker, node).repaired_by("unroll the loop", [node](Editor& editor) { unroll(editor, *node); });
    } else if (is(node, "SequenceAt SequenceLength ConcatFromSequence")) {
      report_sequence(checker, node).repaired_by("work on the sequence's tensors themselves", [node](Editor& editor) {
        editor.replace(*node, {without_sequence(editor, *node)});
      });
    }
  }
  // The nodes that build a sequence go with its last reader.
  if (!checker.faults.empty()) return;
  for (const Node* node : nodes) {
    if (uses_sequence(node)) report_sequence(checker, node);
  }
}

}  // namespace kiln::doctor
