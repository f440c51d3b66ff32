// A batch size that the exporter traced into a constant. The model is imported at two batches, and each node that
// loses the batch is repaired; that lets import get further on the next round.

#include "doctor/rules.h"
#include "edit/emit.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

constexpr std::string_view batch_symbol = "batch";

/// The same model at its usual batch, and at a larger one.
struct Batches {
  const ShapeInference& usual;
  ShapeInference larger;
  int64_t usual_size = 1, larger_size = 1;

  /// The one axis along which a tensor grows in step with the batch.
  std::optional<size_t> batch_axis(const std::string& name) const {
    const KnownTensor *a = usual.find(name), *b = larger.find(name);
    if (a == nullptr || b == nullptr || a->type.rank() != b->type.rank()) return std::nullopt;
    if (a->type.count() == 0 || a->type.count() * larger_size != b->type.count() * usual_size) return std::nullopt;
    return std::mismatch(a->type.shape.begin(), a->type.shape.end(), b->type.shape.begin()).first -
           a->type.shape.begin();
  }
  /// Whether a tensor has one constant value at both batches.
  bool is_same(const std::string& name) const {
    const KnownTensor *a = usual.find(name), *b = larger.find(name);
    return a != nullptr && b != nullptr && a->constant && b->constant && are_identical(a->constant, b->constant);
  }
  const Shape& shape(const std::string& name) const { return usual.find(name)->type.shape; }
  const Tensor& value(const std::string& name) const { return usual.find(name)->constant; }
};

/// The vector `list`, with `item` at `place`.
std::string with_item(Editor& editor, const std::string& list, int64_t length, int64_t place, const std::string& item) {
  Names parts;
  if (place > 0) parts.push_back(emit::slice(editor, list, 0, 0, place));
  parts.push_back(item);
  if (place + 1 < length) parts.push_back(emit::slice(editor, list, 0, place + 1, length));
  return emit::concat(editor, parts, 0);
}

/// The axis of a Reshape's result that holds the batch: the first with as many elements ahead of it as the input's.
std::optional<size_t> axis_after_reshape(const Shape& input, size_t axis, const Shape& output, int64_t batch) {
  const int64_t ahead = element_count({input.begin(), input.begin() + static_cast<int64_t>(axis)});
  int64_t product = 1;
  for (size_t place = 0; place < output.size(); product *= output[place++]) {
    if (product == ahead && output[place] % batch == 0) return place;
  }
  return std::nullopt;
}

Repair reshape_repair(const Batches& batches, const Node& node) {
  const std::optional<size_t> axis = batches.batch_axis(node.inputs[0]);
  if (!axis || !batches.is_same(node.inputs[1])) return nullptr;
  const Shape &input = batches.shape(node.inputs[0]), &output = batches.shape(node.outputs[0]);
  const std::vector<int64_t> wanted = to_vector<int64_t>(batches.value(node.inputs[1]));
  const std::optional<size_t> place = axis_after_reshape(input, *axis, output, batches.usual_size);
  const std::optional<size_t> arrival = batches.batch_axis(node.outputs[0]);
  // Behind a leading 1, a dynamic axis takes the batch whether or not it should. Elsewhere that is how batches are
  // meant to go.
  if (arrival && (arrival == place || *axis != 0 || wanted.at(0) != input[0])) return nullptr;
  return [=, &node](Editor& editor) {
    if (!place) fail("no axis of the result can hold the batch");
    const auto at = static_cast<int64_t>(*place);
    const bool can_copy = *place == *axis && output[at] == input[at] && int_of(node, "allowzero", 0) == 0;
    const bool can_infer = std::count(wanted.begin(), wanted.end(), -1) == 0;
    std::string shape;
    if ((can_copy || can_infer) && editor.model().stored(node.inputs[1])) {
      std::vector<int64_t> sizes = wanted;
      sizes[at] = can_copy ? 0 : -1;
      shape = editor.constant(make_tensor({std::ssize(sizes)}, sizes), node.inputs[1]);
    } else {
      const std::string held = emit::gather(editor, editor.add("Shape", {node.inputs[0]}),
                                            emit::ints(editor, {static_cast<int64_t>(*axis)}), 0);
      const std::string size = can_copy || can_infer
                                   ? emit::ints(editor, {can_copy ? 0 : -1})
                                   : editor.add("Div", {editor.add("Mul", {held, emit::ints(editor, {output[at]})}),
                                                        emit::ints(editor, {input[*axis]})});
      shape = with_item(editor, node.inputs[1], std::ssize(wanted), at, size);
    }
    editor.edit(node).inputs[1] = shape;
  };
}

Repair resize_repair(const Batches& batches, const Node& node) {
  const std::string sizes = node.inputs[3];
  if (batches.batch_axis(node.inputs[0]) != 0 || !batches.is_same(sizes)) return nullptr;
  const int64_t rank = std::ssize(batches.shape(node.inputs[0]));
  if (batches.value(sizes).count() != rank) return nullptr;
  return [=, &node](Editor& editor) {
    const std::string batch = emit::slice(editor, editor.add("Shape", {node.inputs[0]}), 0, 0, 1);
    editor.edit(node).inputs[3] = with_item(editor, sizes, rank, 0, batch);
  };
}

/// One picture's part of a constant that repeats it for each picture; null for any other constant.
Tensor repeated_part(const Tensor& value) {
  Shape shape = value.shape();
  const int64_t copies = std::exchange(shape[0], 1);
  Tensor part(value.type(), shape);
  const std::string_view bytes(value.data<char>(), value.bytes());
  for (int64_t copy = 1; copy < copies; ++copy) {
    if (bytes.substr(copy * part.bytes(), part.bytes()) != bytes.substr(0, part.bytes())) return {};
  }
  bytes.copy(part.data<char>(), part.bytes());
  return part;
}

/// For a node that fails at the larger batch, because a constant was made for the usual one.
Repair operand_repair(const Batches& batches, const Node& node) {
  const auto batched = std::find_if(node.inputs.begin(), node.inputs.end(),
                                    [&](const auto& name) { return batches.batch_axis(name) == 0; });
  if (batched == node.inputs.end() || batches.larger.find(node.outputs[0]) != nullptr) return nullptr;
  const Shape& shape = batches.shape(*batched);
  std::vector<size_t> baked;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const std::string& name = node.inputs[input];
    if (batches.larger.find(name) == nullptr) return nullptr;
    if (!batches.is_same(name) || batches.shape(name).size() != shape.size()) continue;
    if (batches.shape(name)[0] == shape[0] && (shape[0] > 1 || is(&node, "Concat"))) baked.push_back(input);
  }
  if (baked.empty()) return nullptr;
  return [=, &node, batched = *batched](Editor& editor) {
    Names inputs = node.inputs;
    for (const size_t input : baked) {
      if (shape[0] > 1) {
        const Tensor part = repeated_part(editor.model().known_value(inputs[input]));
        if (!part) fail("\"{}\" differs from picture to picture", inputs[input]);
        inputs[input] = editor.constant(part, inputs[input]);
      }
      if (!is(&node, "Concat")) continue;
      const std::string batch = emit::slice(editor, editor.add("Shape", {batched}), 0, 0, 1);
      inputs[input] = editor.add(
          "Expand", {inputs[input], emit::concat(editor, {batch, emit::ints(editor, Shape(shape.size() - 1, 1))}, 0)});
    }
    editor.edit(node).inputs = inputs;
  };
}

Repair expand_repair(const Batches& batches, const Node& node) {
  if (batches.batch_axis(node.inputs[0]) != 0 || !batches.is_same(node.inputs[1])) return nullptr;
  const int64_t rank = batches.value(node.inputs[1]).count();
  if (batches.larger.find(node.outputs[0]) != nullptr || rank != std::ssize(batches.shape(node.inputs[0])))
    return nullptr;
  return [=, &node](Editor& editor) {
    editor.edit(node).inputs[1] = with_item(editor, node.inputs[1], rank, 0, emit::ints(editor, {1}));
  };
}

Repair repair_for(const Batches& batches, const Node& node) {
  if (node.inputs.empty() || batches.usual.find(node.outputs[0]) == nullptr) return nullptr;
  if (is(&node, "Reshape")) return reshape_repair(batches, node);
  if (is(&node, "Resize")) return resize_repair(batches, node);
  if (is(&node, "Expand")) return expand_repair(batches, node);
  return is(&node, "Concat Add Sub Mul Div Pow Min Max Where") ? operand_repair(batches, node) : nullptr;
}

bool has_batch(const onnx::ValueInfo& input) { return input.shape && input.shape->size() > 1; }

onnx::Dimension batch_of(const onnx::Graph& graph) {
  const std::vector<onnx::ValueInfo> inputs = onnx::required_inputs(graph);
  return std::find_if(inputs.begin(), inputs.end(), has_batch)->shape->front();
}

bool make_inputs_dynamic(ReleaseChecker& checker) {
  const std::vector<onnx::ValueInfo> inputs = onnx::required_inputs(checker.model.graph());
  const auto first = std::find_if(inputs.begin(), inputs.end(), has_batch);
  if (first == inputs.end()) fail("no input has a batch axis");
  const int64_t size = first->shape->front().size;
  if (size < 0) return false;
  std::set<std::string> names;
  for (const onnx::ValueInfo& input : inputs) {
    if (has_batch(input) && input.shape->front().size == size) names.insert(input.name);
  }
  checker
      .report("baked-batch", Severity::note, nullptr,
              fmt::format("the input \"{}\" has a fixed batch of {}", first->name, size))
      .repaired_by("make its first axis dynamic", [names](Editor& editor) {
        editor.then([names](onnx::Model& model) {
          model.graph.value_infos.clear();
          for (onnx::ValueInfo& input : model.graph.inputs) {
            if (names.contains(input.name)) input.shape->front() = {.symbol = std::string(batch_symbol)};
          }
        });
      });
  return true;
}

void make_outputs_dynamic(ReleaseChecker& checker, const Batches& batches) {
  const onnx::Graph& graph = checker.model.graph();
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    const onnx::ValueInfo& output = graph.outputs[index];
    const std::optional<size_t> axis = batches.batch_axis(output.name);
    if (!axis || !output.shape || *axis >= output.shape->size() || (*output.shape)[*axis].size < 0) continue;
    const onnx::Dimension dynamic =
        batches.shape(output.name)[*axis] == batches.usual_size ? batch_of(graph) : onnx::Dimension();
    checker
        .report("baked-batch", Severity::note, nullptr,
                fmt::format("the output \"{}\" is declared with a fixed batch", output.name))
        .repaired_by("declare it dynamic", [=](Editor& editor) {
          editor.then([=](onnx::Model& model) { (*model.graph.outputs[index].shape)[*axis] = dynamic; });
        });
  }
}

bool joins_along_batch(const Batches& batches, const Node& node) {
  if (!is(&node, "Concat") || node.inputs.size() < 2 || node.outputs.empty()) return false;
  const std::optional<size_t> axis = batches.batch_axis(node.outputs[0]);
  return axis && *axis == checked_axis(int_of(node, "axis", 0), batches.shape(node.outputs[0]).size());
}

/// What is left when no node can be repaired: a fault at the larger batch, or an output that ignores it.
void report_rest(ReleaseChecker& checker, const Batches& batches) {
  const onnx::Graph& graph = checker.model.graph();
  const std::string remedy = "export the model with a dynamic batch (PyTorch: dynamic_axes)";
  for (const ImportFault& fault : batches.larger.faults) {
    const Node& node = graph.nodes.at(fault.node);
    if (checker.model.import_fault(node) != nullptr) continue;
    checker
        .report("baked-batch", Severity::error, &node,
                fmt::format("at a batch of {}: {}", batches.larger_size, fault.message))
        .remedy(remedy);
  }
  if (!checker.faults.empty()) return;
  for (const Node& node : graph.nodes) {
    if (!joins_along_batch(batches, node)) continue;
    checker
        .report("baked-batch", Severity::warning, &node,
                "it joins its inputs along the axis that holds the batch, so a picture's rows do not stay together")
        .remedy("keep the batch on an axis of its own in the model's code");
  }
  for (const onnx::ValueInfo& output : graph.outputs) {
    const std::string& name = output.name;
    if (batches.usual.find(name) == nullptr) {
      if (has_batch(output) && output.shape->front().symbol == batch_of(graph).symbol) continue;
      checker
          .report("baked-batch", Severity::warning, nullptr,
                  fmt::format("the size of \"{}\" depends on the data, so it is unknown whether it keeps the pictures "
                              "of a batch apart",
                              name))
          .remedy(remedy);
    } else if (!batches.batch_axis(name) && !batches.is_same(name)) {
      checker
          .report("baked-batch", Severity::error, nullptr,
                  fmt::format("the output \"{}\" does not grow with the batch", name))
          .remedy(remedy);
    }
  }
  make_outputs_dynamic(checker, batches);
}

}  // namespace

void find_baked_batch(ReleaseChecker& checker) {
  const ModelIndex& model = checker.model;
  const bool repairs = checker.options.dynamic_batch;
  if (repairs && make_inputs_dynamic(checker)) return;
  const std::vector<onnx::ValueInfo> inputs = onnx::required_inputs(model.graph());
  const auto dynamic = std::find_if(inputs.begin(), inputs.end(), [](const auto& input) {
    return has_batch(input) && input.shape->front().size < 0;
  });
  if (dynamic == inputs.end()) return;
  const int64_t usual_size = model.inference().shapes.at(dynamic->name).at(0), larger_size = 2 * usual_size + 1;
  const Batches batches{
      model.inference(),
      infer_shapes(model.proto(), {.shapes = with_batch(model.proto(), model.inference().shapes, larger_size)}),
      usual_size, larger_size};
  for (const Node* node : model.nodes()) {
    const Repair repair = repair_for(batches, *node);
    if (!repair) continue;
    Fault& fault = checker
                       .report("baked-batch", repairs ? Severity::error : Severity::warning, node,
                               fmt::format("the input's batch is dynamic, but a batch of {} is baked into this {}: a "
                                           "larger one fails, or its pictures run together",
                                           usual_size, node->op_type))
                       .remedy(repairs ? "export the model with a dynamic batch" : "run `kiln fix --dynamic-batch`");
    if (!repairs) continue;
    fault.repaired_by("take the batch from its input", repair);
    // Pictures that have run together mislead about every later node.
    if (batches.larger.find(node->outputs[0]) != nullptr) return;
  }
  if (repairs && checker.faults.empty()) report_rest(checker, batches);
}

}  // namespace kiln::doctor
