// The ONNX model behind kilnrt.tensorrt's network.
#include "arrays.h"
#include "base/files.h"
#include "base/tensor_copy.h"
#include "engine/profile.h"
#include "onnx/file.h"
#include "ops/import.h"

namespace kiln::python {
namespace {

using Renames = std::map<std::string, std::string>;

void rename_tensors(onnx::Graph& graph, const Renames& renames) {
  const auto rename = [&](std::string& name) {
    if (const auto found = renames.find(name); found != renames.end()) name = found->second;
  };
  for (auto* infos : {&graph.inputs, &graph.outputs, &graph.value_infos}) {
    for (onnx::ValueInfo& info : *infos) rename(info.name);
  }
  for (onnx::NamedTensor& initializer : graph.initializers) rename(initializer.name);
  for (onnx::Node& node : graph.nodes) {
    for (std::string& name : node.inputs) rename(name);
    for (std::string& name : node.outputs) rename(name);
    for (onnx::Attribute& attribute : node.attributes) {
      for (onnx::Graph& inner : attribute.graphs) rename_tensors(inner, renames);
    }
  }
}

onnx::Attribute attribute_of(const std::string& name, nb::handle value) {
  if (nb::isinstance<nb::float_>(value)) return onnx::float_attribute(name, nb::cast<float>(value));
  if (nb::isinstance<nb::int_>(value)) return onnx::int_attribute(name, nb::cast<int64_t>(value));
  if (nb::isinstance<nb::list>(value)) return onnx::ints_attribute(name, nb::cast<Shape>(value));
  return onnx::tensor_attribute(name, copy_of(Array(value, {"attribute", name, DataType::int64}).borrowed()));
}

void insert_node(onnx::Model& model, bool first, const std::string& op, const std::string& name,
                 const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                 const nb::dict& attributes) {
  onnx::Node node{.op_type = op, .inputs = inputs, .outputs = outputs, .name = name};
  for (const auto& [key, value] : attributes) node.set(attribute_of(nb::cast<std::string>(key), value));
  std::vector<onnx::Node>& nodes = model.graph.nodes;
  nodes.insert(first ? nodes.begin() : nodes.end(), std::move(node));
}

/// Leaves the names of dynamic dimensions as they are.
void declare_input(onnx::Model& model, const std::string& name, const std::string& new_name, const std::string& type,
                   const std::optional<Shape>& shape) {
  for (onnx::ValueInfo& input : model.graph.inputs) {
    if (input.name != name) continue;
    if (shape && shape != onnx::declared_shape(input)) input = onnx::make_value_info(name, type_named(type), *shape);
    input.name = new_name;
    input.element_type = static_cast<int32_t>(type_named(type));
  }
}

void declare_outputs(onnx::Model& model, const std::vector<std::string>& names) {
  const std::vector<onnx::ValueInfo> old = std::exchange(model.graph.outputs, {});
  for (const std::string& name : names) {
    const auto found = std::find_if(old.begin(), old.end(), [&](const auto& info) { return info.name == name; });
    model.graph.outputs.push_back(found != old.end() ? *found : onnx::ValueInfo{.name = name});
  }
}

nb::tuple declared_fields(const onnx::ValueInfo& info) {
  const DataType type = info.element_type == 0 ? DataType::float32 : onnx::declared_type(info);
  return nb::make_tuple(text(info.name), text(name_of(type)), onnx::declared_shape(info));
}

/// What is known with the inputs' dynamic sizes at `factor` times their defaults, and what could not be imported.
nb::tuple infer_model_shapes(const onnx::Model& model, int64_t factor) {
  const ShapeInference found = without_gil([&] {
    const Profile profile = resolve_profile(model, {}, {}).inputs;
    std::map<std::string, Shape> shapes = by_name(profile, opt_shapes(profile));
    for (const onnx::ValueInfo& input : onnx::required_inputs(model.graph)) {
      const Shape declared = onnx::declared_shape(input).value();
      for (size_t axis = 0; axis < declared.size(); ++axis) shapes[input.name][axis] *= declared[axis] < 0 ? factor : 1;
    }
    return infer_shapes(model, {.shapes = shapes});
  });
  const auto fields = [](const KnownTensor& tensor) {
    return nb::make_tuple(text(name_of(tensor.type.type)), tensor.type.shape);
  };
  nb::list unknown;
  for (const ImportFault& fault : found.faults) {
    if (fault.unknown_operator) unknown.append(nb::make_tuple(fault.node, text(fault.message), text(fault.hint)));
  }
  return nb::make_tuple(dict_of(found.tensors, fields), unknown);
}

onnx::Model parse_model(const nb::bytes& content, const std::optional<std::filesystem::path>& folder) {
  const std::string_view bytes(content.c_str(), content.size());
  return without_gil([&] { return onnx::read(aligned_copy(bytes), folder); });
}

nb::tuple node_fields(const onnx::Node& node) {
  return nb::make_tuple(text(node.op_type), text(node.label()), list_of(node.inputs, text),
                        list_of(node.outputs, text));
}

}  // namespace

void bind_model(nb::module_& module) {
  using onnx::Model;
  nb::class_<Model>(module, "Model")
      .def_static("load", onnx::load, nb::call_guard<nb::gil_scoped_release>())
      .def_static("parse", parse_model, nb::arg(), nb::arg().none())
      .def("copy", [](const Model& model) { return model; })
      .def("opset", &Model::opset)
      .def("nodes", [](const Model& model) { return list_of(model.graph.nodes, node_fields); })
      .def("inputs", [](const Model& model) { return list_of(onnx::required_inputs(model.graph), declared_fields); })
      .def("outputs", [](const Model& model) { return list_of(model.graph.outputs, declared_fields); })
      .def("infer_shapes", infer_model_shapes)
      .def("insert_node", insert_node)
      .def("declare_input", declare_input, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("declare_outputs", declare_outputs)
      .def("rename", [](Model& model, const Renames& renames) { rename_tensors(model.graph, renames); })
      .def("serialize", [](const Model& model) {
        const std::string bytes = without_gil([&] { return onnx::write(model); });
        return nb::bytes(bytes.data(), bytes.size());
      });
}

}  // namespace kiln::python
