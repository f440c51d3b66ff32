#include "base/files.h"
#include "base/fork.h"
#include "engine/profile.h"
#include "engine/supported_nodes.h"
#include "library/boundary.h"
#include "onnx/file.h"

using kiln::c_api::guarded;
using kiln::c_api::required;

struct kiln_model {
  kiln::onnx::Model model;
  size_t input_count = kiln::onnx::required_inputs(model.graph).size();
  kiln::Profile inputs;  ///< empty until asked for, since Kiln may lack an input's type
  std::vector<kiln::NodeSupport> nodes;
};

kiln_error* kiln_model_open(const char* path, kiln_model** model) {
  return guarded([&] {
    *required(model, "model") = nullptr;
    *model = new kiln_model{kiln::onnx::load(required(path, "path"))};
  });
}

kiln_error* kiln_model_load(const void* data, size_t bytes, kiln_model** model) {
  return guarded([&] {
    *required(model, "model") = nullptr;
    const std::string_view content(static_cast<const char*>(required(data, "data")), bytes);
    *model = new kiln_model{kiln::onnx::read(kiln::aligned_copy(content))};
  });
}

void kiln_model_free(kiln_model* model) { delete model; }

size_t kiln_model_input_count(const kiln_model* model) { return model != nullptr ? model->input_count : 0; }

size_t kiln_model_node_count(const kiln_model* model) { return model != nullptr ? model->model.graph.nodes.size() : 0; }

kiln_error* kiln_model_input(kiln_model* model, size_t index, kiln_tensor_info* info) {
  return guarded([&] {
    if (index >= required(model, "model")->input_count) {
      kiln::fail("there is no input {}: the model has {}", index, model->input_count);
    }
    if (model->inputs.empty()) {
      std::map<std::string, std::string> metadata;
      for (const auto& [key, value] : model->model.metadata) metadata.emplace(key, value);
      model->inputs = kiln::resolve_profile(model->model, {}, metadata).inputs;
      for (size_t i = 0; const kiln::onnx::ValueInfo& input : kiln::onnx::required_inputs(model->model.graph)) {
        model->inputs[i++].shape = kiln::onnx::declared_shape(input).value();
      }
    }
    kiln::c_api::write_sized(info, kiln::c_api::info_of(model->inputs[index]), "kiln_tensor_info");
  });
}

kiln_error* kiln_model_partition(kiln_model* model, const kiln_engine_options* options, int32_t* subgraphs,
                                 const char** reasons) {
  return guarded([&] {
    const kiln::ForkGuard guard;
    required(model, "model");
    model->nodes = kiln::supported_nodes(model->model, kiln::c_api::open_options(options).build);
    for (size_t i = 0; i < model->nodes.size(); ++i) {
      required(subgraphs, "subgraphs")[i] = model->nodes[i].subgraph;
      required(reasons, "reasons")[i] = model->nodes[i].reason.c_str();
    }
  });
}
