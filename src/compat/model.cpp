#include <algorithm>

#include "base/files.h"
#include "compat/graph_edits.h"
#include "compat/state.h"
#include "compat/types.h"
#include "onnx/file.h"
#include "ops/import/schedule.h"
#include "quant/lower.h"

namespace kiln::trt {
namespace {

std::shared_ptr<ModelState> state_for(onnx::Model proto, std::optional<std::filesystem::path> folder, int release) {
  auto state = std::make_shared<ModelState>();
  state->proto = std::move(proto);
  state->folder = std::move(folder);
  state->release = release;
  return state;
}

std::filesystem::path folder_of(const std::filesystem::path& file) {
  return std::filesystem::absolute(file).parent_path();
}

TensorFacts declared_facts(const onnx::ValueInfo& info) {
  return {info.element_type == 0 ? DataType::float32 : onnx::declared_type(info), onnx::declared_shape(info)};
}

TensorFacts facts_in(const edit::ModelIndex& index, const std::string& tensor) {
  if (const onnx::ValueInfo* input = find_value(index.graph().inputs, tensor)) return declared_facts(*input);
  const onnx::ValueInfo* output = find_value(index.graph().outputs, tensor);
  const TensorFacts declared = output != nullptr ? declared_facts(*output) : TensorFacts();
  try {
    return {index.type(tensor).value_or(declared.type), index.shape(tensor)};
  } catch (const Error&) {
    return declared;  // the build will say why
  }
}

}  // namespace

const edit::ModelIndex& ModelState::index_at(const std::map<std::string, Shape>& input_shapes) {
  if (index && indexed_shapes == input_shapes) return *index;
  onnx::Model shaped = proto;
  for (const auto& [name, shape] : input_shapes) declare_input_shape(shaped.graph, name, shape);
  index = std::make_unique<edit::ModelIndex>(std::move(shaped), edit::ShapeHints());
  indexed_shapes = input_shapes;
  return *index;
}

Model Model::parse(const void* data, size_t size, const std::optional<std::filesystem::path>& file, int release) {
  if (data == nullptr && size > 0) fail("the model's address is null");
  const auto folder = file && !file->empty() ? std::optional(folder_of(*file)) : std::nullopt;
  return Model(state_for(onnx::read(aligned_copy({static_cast<const char*>(data), size}), folder), folder, release));
}

Model Model::load(const std::filesystem::path& file, int release) {
  onnx::Model proto = onnx::load(file);
  return Model(state_for(std::move(proto), folder_of(file), release));
}

std::vector<ParseFault> Model::faults() const {
  const std::lock_guard lock(state_->mutex);
  std::vector<ParseFault> found;
  try {
    for (const ImportFault& fault : state_->index_at({}).inference().faults) {
      if (!fault.unknown_operator) continue;
      const std::string hint = fault.hint.empty() ? "" : "\nhint: " + fault.hint;
      const std::string name = state_->proto.graph.nodes.at(fault.node).label();
      found.push_back({fault.node, fmt::format("node \"{}\": {}{}", name, fault.message, hint)});
    }
  } catch (const Error&) {
    return {};  // the build will say why
  }
  return found;
}

int64_t Model::opset() const { return state_->proto.opset(); }

bool Model::is_quantized() const { return kiln::is_quantized(state_->proto); }

std::vector<Layer> Model::layers() const {
  std::vector<Layer> layers;
  for (const onnx::Node& node : state_->proto.graph.nodes) {
    Layer& layer = layers.emplace_back(Layer{node.label(), layer_type(node.op_type), node.inputs, node.outputs});
    std::erase(layer.outputs, "");
  }
  return layers;
}

std::vector<std::string> Model::inputs() const {
  return importing::names_of(onnx::required_inputs(state_->proto.graph));
}

std::vector<std::string> Model::outputs() const { return importing::names_of(state_->proto.graph.outputs); }

TensorFacts Model::facts(const std::string& tensor, const std::map<std::string, Shape>& input_shapes) const {
  const std::lock_guard lock(state_->mutex);
  TensorFacts found = facts_in(state_->index_at(input_shapes), tensor);
  found.type = type_in_release(found.type, state_->release);
  return found;
}

Network network_of(const Model& model) {
  Network network{.model = model};
  for (const std::string& name : model.inputs()) network.inputs.push_back({name, name});
  for (const std::string& name : model.outputs()) network.outputs.push_back({name, name});
  return network;
}

}  // namespace kiln::trt
