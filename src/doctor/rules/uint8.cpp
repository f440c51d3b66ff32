// TensorRT has no UINT8 before 8.5, and from then on only at inputs and outputs, to and from floats.

#include "doctor/rules.h"
#include "edit/emit.h"

namespace kiln::doctor {
namespace {

bool is_bytes(const ModelIndex& model, const std::string& name) {
  return !name.empty() && model.type(name) == DataType::uint8;
}

bool is_quantized_operator(const Node* node) {
  return node->op_type.find("Quantize") != std::string::npos || node->op_type.find("QLinear") != std::string::npos ||
         is(node, "DequantizeLinear ConvInteger MatMulInteger");
}

/// The uint8 tensors that nodes connect with `start`, and those nodes.
struct Region {
  std::set<std::string> tensors;
  std::set<const Node*> nodes;
};

Region region_of(const ModelIndex& model, const std::string& start) {
  Region region;
  for (Names pending = {start}; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (!is_bytes(model, name) || !region.tensors.insert(name).second) continue;
    std::vector<const Node*> neighbours = model.readers(name);
    neighbours.push_back(model.producer(name));
    for (const Node* node : neighbours) {
      if (node == nullptr || !region.nodes.insert(node).second) continue;
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
      pending.insert(pending.end(), node->outputs.begin(), node->outputs.end());
    }
  }
  return region;
}

bool is_input(const ModelIndex& model, const std::string& name) {
  return model.producer(name) == nullptr && !model.stored(name);
}

/// Whether it is only an input that is cast to floats, or only an output that is cast from them.
bool is_at_edge(const ModelIndex& model, const Region& region) {
  const std::string& name = *region.tensors.begin();
  const bool is_read = is_input(model, name);
  if (region.tensors.size() > 1 || (!is_read && (!model.is_output(name) || !model.readers(name).empty()))) return false;
  return std::all_of(region.nodes.begin(), region.nodes.end(), [&](const Node* node) {
    return is(node, "Cast") &&
           is_float(model.type(is_read ? node->outputs[0] : node->inputs[0]).value_or(DataType::float32));
  });
}

void require_no_arithmetic(const Region& region) {
  for (const Node* node : region.nodes) {
    if (!moves_values(node) && !is(node,
                                   "Constant Cast Concat Where Shape Size Pad Equal Less Greater LessOrEqual "
                                   "GreaterOrEqual ReduceMax ReduceMin ArgMax ArgMin Min Max Clip")) {
      fail("the {} node \"{}\" computes in bytes", node->op_type, node->label());
    }
  }
}

/// Holds the region's bytes as float32. With `keeps_edges`, the model's inputs and outputs stay bytes.
void widen(Editor& editor, const Region& region, bool keeps_edges) {
  const ModelIndex& model = editor.model();
  require_no_arithmetic(region);
  std::map<std::string, std::string> as_float;
  for (const Node* node : model.nodes()) {
    if (!region.nodes.contains(node) || is(node, "Constant")) continue;
    editor.move_to(node);
    Node wide = *node;
    for (std::string& input : wide.inputs) {
      if (!region.tensors.contains(input)) continue;
      if (const Tensor value = model.stored(input)) {
        input = editor.constant(converted(value, DataType::float32), input);
      } else if (as_float.contains(input)) {
        input = as_float[input];
      } else if (keeps_edges && is_input(model, input)) {
        input = emit::cast(editor, input, DataType::float32);
      }
    }
    Names results;
    if (is(node, "Cast") && region.tensors.contains(node->outputs[0])) {
      results = {editor.add("Floor", {emit::cast(editor, wide.inputs[0], DataType::float32)})};
    } else {
      results = editor.add(wide, node->outputs.size());
    }
    for (size_t place = 0; place < results.size(); ++place) {
      const std::string& output = node->outputs[place];
      if (!keeps_edges || !region.tensors.contains(output) || !model.is_output(output)) continue;
      as_float[output] = results[place];
      results[place] = emit::cast(editor, results[place], DataType::uint8);
    }
    editor.replace(*node, results);
  }
  for (const std::string& name : region.tensors) editor.forget(name);
  if (keeps_edges) return;
  editor.then([tensors = region.tensors](onnx::Model& model) {
    edit_each_graph(model.graph, [&](onnx::Graph& graph) {
      for (auto* infos : {&graph.inputs, &graph.outputs}) {
        for (onnx::ValueInfo& info : *infos) {
          if (tensors.contains(info.name)) info.element_type = static_cast<int32_t>(DataType::float32);
        }
      }
    });
  });
}

}  // namespace

void find_uint8(ReleaseChecker& checker) {
  if (!checker.release) return;
  const ModelIndex& model = checker.model;
  Names candidates;
  for (const onnx::ValueInfo& input : onnx::required_inputs(model.graph())) candidates.push_back(input.name);
  for (const Node* node : model.nodes()) {
    if (is(node, "Cast")) candidates.insert(candidates.end(), {node->inputs[0], node->outputs[0]});
  }
  const bool takes_edges = !checker.is_before({8, 5});
  std::set<std::string> seen;
  for (const std::string& name : candidates) {
    if (!is_bytes(model, name) || seen.contains(name)) continue;
    const Region region = region_of(model, name);
    seen.insert(region.tensors.begin(), region.tensors.end());
    if (std::any_of(region.nodes.begin(), region.nodes.end(), is_quantized_operator)) continue;
    if (takes_edges && is_at_edge(model, region)) continue;
    Fault& fault =
        checker
            .report(
                "uint8", Severity::error, model.producer(name),
                fmt::format("\"{}\" is uint8, which {} {}", name, checker.tensorrt(),
                            takes_edges ? "takes only as an input that is cast to floats at once, or as such an output"
                                        : "lacks"))
            .remedy("export the model with float32 in its place")
            .repaired_by(takes_edges
                             ? "hold the bytes as float32 inside the model"
                             : "use float32 in its place, with the same values from 0 to 255; your program must follow",
                         [region, takes_edges](Editor& editor) { widen(editor, region, takes_edges); });
    if (!takes_edges) fault.tensorrt_logs("Unsupported ONNX data type: UINT8 (2)");
  }
}

}  // namespace kiln::doctor
