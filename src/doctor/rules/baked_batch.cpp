// A batch size that the exporter traced into a constant. The model is imported at two batches, and each node that
// loses the batch is repaired; that lets import get further on the next round.

#include "doctor/batch/batches.h"

namespace kiln::doctor {
namespace {

constexpr std::string_view batch_symbol = "batch";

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
  const Batches batches(model, model.inference().shapes.at(dynamic->name).at(0));
  for (const Node* node : model.nodes()) {
    const Repair repair = batch_repair(batches, *node, repairs);
    if (!repair) continue;
    Fault& fault = checker
                       .report("baked-batch", repairs ? Severity::error : Severity::warning, node,
                               fmt::format("the input's batch is dynamic, but a batch of {} is baked into this {}: a "
                                           "larger one fails, or its pictures run together",
                                           batches.usual_size, node->op_type))
                       .remedy(repairs ? "export the model with a dynamic batch" : "run `kiln fix --dynamic-batch`");
    if (!repairs) continue;
    fault.repaired_by("take the batch from its input", repair);
    // Pictures that have run together mislead about every later node.
    if (batches.larger.find(node->outputs[0]) != nullptr) return;
  }
  if (repairs && checker.faults.empty()) report_rest(checker, batches);
}

}  // namespace kiln::doctor
