#include "triton/model.h"

#include <algorithm>

#include "triton/batch_axis.h"

namespace kiln::triton {

Model::Model(ServerModel* model) {
  Config config(model);
  file_ = config.model_file();
  const bool is_onnx = file_.ends_with(".onnx");
  const std::map<std::string, std::string> parameters = config.parameters();
  const adapter::Settings given = adapter::Settings::parse(parameters);
  for (const auto& [key, value] : parameters) {
    if (key == "device") adapter::fail("the parameter \"device\" has no effect: instance_group chooses the devices");
    if (!is_onnx && key != "threads")
      adapter::fail("the parameter \"{}\" has no effect on an engine: give it to kiln build", key);
  }
  settings_ = given;
  if (given.threads == 0 && config.cpu_instances() > 1) {
    settings_.threads = std::max(kiln_default_threads() / config.cpu_instances(), 1);
  }

  max_batch_ = config.max_batch();
  const int64_t offered = config.offered_batch();
  if (is_onnx) choose_shapes(config, given, std::max(max_batch_, offered));
  if (offered > 0) {
    const adapter::Engine engine = engine_on(config.first_device());
    if (has_batch_axis(engine)) {
      max_batch_ = KILN_UNBOUNDED;
      for (const adapter::Port& input : engine.inputs) max_batch_ = std::min(max_batch_, input.max[0]);
      if (max_batch_ == KILN_UNBOUNDED) max_batch_ = offered;
    } else if (is_onnx) {
      const auto batched = settings_.shapes;
      choose_shapes(config, given, 0);
      if (settings_.shapes != batched) engines_.clear();
    }
  }
  config.complete(engine_on(config.first_device()), max_batch_);
}

/// A dynamic size is bounded by the parameters, or else by the configuration's dims and batch, or else not at all.
void Model::choose_shapes(const Config& config, const adapter::Settings& given, int64_t max_batch) {
  kiln_model* opened = nullptr;
  adapter::check(kiln_model_open(file_.c_str(), &opened));
  const adapter::ModelHandle model(opened, kiln_model_free);
  const std::vector<adapter::Port> inputs = adapter::ports_of(kiln_model_input, opened, kiln_model_input_count(opened));
  settings_.shapes = given.shapes;
  for (const adapter::Port& input : inputs) {
    if (given.range_of(input.name, inputs.size()) != nullptr) continue;
    const adapter::Shape listed = config.input_shape(input.name).value_or(input.shape);
    adapter::ShapeRange& range = settings_.shapes[input.name] = {input.opt, input.opt, input.opt};
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.shape[axis] >= 0) continue;
      if (axis == 0 && max_batch > 0) {
        range.opt[axis] = range.max[axis] = max_batch;
      } else if (listed.size() == input.shape.size() && listed[axis] >= 0) {
        range.min[axis] = range.opt[axis] = range.max[axis] = listed[axis];
      } else {
        range.min[axis] = 0;
        range.max[axis] = KILN_UNBOUNDED;
      }
    }
  }
}

adapter::Engine Model::engine_on(const std::string& device) {
  const std::lock_guard lock(mutex_);
  if (const auto found = engines_.find(device); found != engines_.end()) return found->second;
  settings_.device = device;
  kiln_engine* engine = nullptr;
  settings_.call([&](const auto* options) { return kiln_engine_open(file_.c_str(), options, &engine); });
  return engines_.emplace(device, engine).first->second;
}

}  // namespace kiln::triton
