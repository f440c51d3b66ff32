// TensorRT has no UINT8 before 8.5, and from then on only at inputs and outputs, to and from floats.

#include "doctor/emit.h"
#include "doctor/fault.h"

namespace kiln::doctor {
namespace {

bool is_bytes(const Patient& patient, const std::string& name) {
  return !name.empty() && patient.type(name) == DataType::uint8;
}

bool is_quantized_operator(const Node* node) {
  return node->op_type.find("Quantize") != std::string::npos || node->op_type.find("QLinear") != std::string::npos ||
         is(node, "DequantizeLinear ConvInteger MatMulInteger");
}

/// The uint8 tensors that nodes connect with `start`, and those nodes.
struct Island {
  std::set<std::string> tensors;
  std::set<const Node*> nodes;
};

Island island_of(const Patient& patient, const std::string& start) {
  Island island;
  for (Names pending = {start}; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (!is_bytes(patient, name) || !island.tensors.insert(name).second) continue;
    std::vector<const Node*> neighbours = patient.readers(name);
    neighbours.push_back(patient.producer(name));
    for (const Node* node : neighbours) {
      if (node == nullptr || !island.nodes.insert(node).second) continue;
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
      pending.insert(pending.end(), node->outputs.begin(), node->outputs.end());
    }
  }
  return island;
}

bool is_input(const Patient& patient, const std::string& name) {
  return patient.producer(name) == nullptr && !patient.stored(name);
}

/// Whether it is only an input that is cast to floats, or only an output that is cast from them.
bool is_at_edge(const Patient& patient, const Island& island) {
  const std::string& name = *island.tensors.begin();
  const bool is_read = is_input(patient, name);
  if (island.tensors.size() > 1 || (!is_read && (!patient.is_output(name) || !patient.readers(name).empty())))
    return false;
  return std::all_of(island.nodes.begin(), island.nodes.end(), [&](const Node* node) {
    return is(node, "Cast") &&
           is_float(patient.type(is_read ? node->outputs[0] : node->inputs[0]).value_or(DataType::float32));
  });
}

void require_no_arithmetic(const Island& island) {
  for (const Node* node : island.nodes) {
    if (!moves_values(node) && !is(node,
                                   "Constant Cast Concat Where Shape Size Pad Equal Less Greater LessOrEqual "
                                   "GreaterOrEqual ReduceMax ReduceMin ArgMax ArgMin Min Max Clip")) {
      fail("the {} node \"{}\" computes in bytes", node->op_type, node->label());
    }
  }
}

/// Holds the island's bytes as float32. With `keeps_edges`, the model's inputs and outputs stay bytes.
void widen(Editor& editor, const Island& island, bool keeps_edges) {
  const Patient& patient = editor.patient();
  require_no_arithmetic(island);
  std::map<std::string, std::string> as_float;
  for (const Node* node : patient.nodes()) {
    if (!island.nodes.contains(node) || is(node, "Constant")) continue;
    editor.move_to(node);
    Node wide = *node;
    for (std::string& input : wide.inputs) {
      if (!island.tensors.contains(input)) continue;
      if (const Tensor value = patient.stored(input)) {
        input = editor.constant(converted(value, DataType::float32), input);
      } else if (as_float.contains(input)) {
        input = as_float[input];
      } else if (keeps_edges && is_input(patient, input)) {
        input = emit::cast(editor, input, DataType::float32);
      }
    }
    Names results;
    if (is(node, "Cast") && island.tensors.contains(node->outputs[0])) {
      results = {editor.add("Floor", {emit::cast(editor, wide.inputs[0], DataType::float32)})};
    } else {
      results = editor.add(wide, node->outputs.size());
    }
    for (size_t place = 0; place < results.size(); ++place) {
      const std::string& output = node->outputs[place];
      if (!keeps_edges || !island.tensors.contains(output) || !patient.is_output(output)) continue;
      as_float[output] = results[place];
      results[place] = emit::cast(editor, results[place], DataType::uint8);
    }
    editor.replace(*node, results);
  }
  for (const std::string& name : island.tensors) editor.forget(name);
  if (keeps_edges) return;
  editor.then([tensors = island.tensors](onnx::Model& model) {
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

void find_uint8(Exam& exam) {
  if (!exam.release) return;
  const Patient& patient = exam.patient;
  Names candidates;
  for (const onnx::ValueInfo& input : onnx::required_inputs(patient.model().graph)) candidates.push_back(input.name);
  for (const Node* node : patient.nodes()) {
    if (is(node, "Cast")) candidates.insert(candidates.end(), {node->inputs[0], node->outputs[0]});
  }
  const bool takes_edges = !exam.is_before({8, 5});
  std::set<std::string> seen;
  for (const std::string& name : candidates) {
    if (!is_bytes(patient, name) || seen.contains(name)) continue;
    const Island island = island_of(patient, name);
    seen.insert(island.tensors.begin(), island.tensors.end());
    if (std::any_of(island.nodes.begin(), island.nodes.end(), is_quantized_operator)) continue;
    if (takes_edges && is_at_edge(patient, island)) continue;
    Fault& fault =
        exam.report(
                "uint8", Severity::error, patient.producer(name),
                fmt::format("\"{}\" is uint8, which {} {}", name, exam.tensorrt(),
                            takes_edges ? "takes only as an input that is cast to floats at once, or as such an output"
                                        : "lacks"))
            .remedy("export the model with float32 in its place")
            .repaired_by(takes_edges
                             ? "hold the bytes as float32 inside the model"
                             : "use float32 in its place, with the same values from 0 to 255; your program must follow",
                         [island, takes_edges](Editor& editor) { widen(editor, island, takes_edges); });
    if (!takes_edges) fault.tensorrt_says("Unsupported ONNX data type: UINT8 (2)");
  }
}

}  // namespace kiln::doctor
