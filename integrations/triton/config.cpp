#include "triton/config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "common/settings.h"

namespace kiln::triton {
namespace {

using adapter::fail;
using adapter::Port;
using adapter::Shape;
using nlohmann::json;
using OwnedMessage = std::unique_ptr<Message, void (*)(Message*)>;

OwnedMessage owned(Message* message) {
  return {message, [](Message* given) { log_failure(TRITONSERVER_MessageDelete(given)); }};
}

json parsed(Message* message) {
  const char* text = nullptr;
  size_t bytes = 0;
  check(TRITONSERVER_MessageSerializeToJson(message, &text, &bytes));
  return json::parse(text, text + bytes);
}

template <class Json>
Json* find_entry(Json& entries, const std::string& name) {
  const auto found =
      std::find_if(entries.begin(), entries.end(), [&](const json& each) { return each["name"] == name; });
  return found != entries.end() ? &*found : nullptr;
}

std::optional<Shape> listed_shape(const json& entry, bool is_batched) {
  if (entry.value("dims", json::array()).empty()) return std::nullopt;
  Shape shape = entry.contains("reshape") ? entry["reshape"].value("shape", Shape()) : entry["dims"].get<Shape>();
  if (is_batched) shape.insert(shape.begin(), -1);
  return shape;
}

void fill_entry(json& entry, const Port& port, bool is_batched) {
  if (entry.value("data_type", "TYPE_INVALID") == "TYPE_INVALID") entry["data_type"] = "TYPE_" + type_name(port.type);
  if (listed_shape(entry, is_batched)) return;
  const Shape dims(port.shape.begin() + (is_batched ? 1 : 0), port.shape.end());
  entry["dims"] = served_shape(dims);
  if (dims.empty() && is_batched) entry["reshape"] = {{"shape", json::array()}};
}

void check_entry(const json& entry, const std::vector<Port>& ports, std::string_view kind, bool is_batched) {
  const std::string name = entry["name"];
  const auto port = std::ranges::find(ports, name, &Port::name);
  if (port == ports.end()) {
    std::vector<std::string> names;
    for (const Port& each : ports) names.push_back(each.name);
    fail("config.pbtxt lists the {0} \"{1}\", and the model's {0}s are {2}", kind, name, names);
  }
  if (const std::string type = entry.value("data_type", ""); type != "TYPE_" + type_name(port->type)) {
    fail("config.pbtxt gives the {} \"{}\" {}, and the model has TYPE_{}", kind, name, type, type_name(port->type));
  }
  const Shape shape = listed_shape(entry, is_batched).value_or(Shape());
  const auto agree = [](int64_t listed, int64_t own) { return listed < 0 || own < 0 || listed == own; };
  if (!std::ranges::equal(shape, served_shape(port->shape), agree)) {
    fail(
        "config.pbtxt gives the {} \"{}\" the shape {}, and the model has {}; dims leaves out the batch where "
        "max_batch_size is above 0",
        kind, name, shape, port->shape);
  }
}

void check_batch(const adapter::Engine& engine, int64_t max_batch) {
  for (const Port& input : engine.inputs) {
    if (!input.min.empty() && input.min[0] <= 1 && input.max[0] >= max_batch) continue;
    fail(
        "max_batch_size is {}, and the input \"{}\" takes shapes from {} to {}; build the engine with --min-shape and "
        "--max-shape for every batch from 1 on, after kiln fix --dynamic-batch if the model's batch is fixed",
        max_batch, input.name, input.min, input.max);
  }
  for (const Port& output : engine.outputs) {
    if (!output.shape.empty() && (output.shape[0] < 0 || (output.shape[0] == 1 && max_batch == 1))) continue;
    fail("max_batch_size is {}, and the output \"{}\" of shape {} has no batch axis", max_batch, output.name,
         output.shape);
  }
}

}  // namespace

std::string device_name(InstanceKind kind, int gpu) {
  return kind == InstanceKind::cpu ? "cpu" : kind == InstanceKind::gpu ? fmt::format("cuda:{}", gpu) : "auto";
}

Config::Config(ServerModel* model) : model_(model) {
  Message* message = nullptr;
  check(TRITONBACKEND_ModelConfig(model, config_version, &message));
  json_ = std::make_unique<json>(parsed(owned(message).get()));
  for (const char* list : {"input", "output"}) json_->emplace(list, json::array());
  check(TRITONBACKEND_ModelAutoCompleteConfig(model, &may_complete_));
}

Config::~Config() = default;

std::string Config::model_file() const {
  int artifact_type = 0;
  const char* repository = nullptr;
  uint64_t version = 0;
  check(TRITONBACKEND_ModelRepository(model_, &artifact_type, &repository));
  check(TRITONBACKEND_ModelVersion(model_, &version));
  const std::filesystem::path folder = std::filesystem::path(repository) / std::to_string(version);
  if (const std::string named = json_->value("default_model_filename", ""); !named.empty()) return folder / named;
  for (const char* name : {"model.kiln", "model.onnx"}) {
    if (exists(folder / name)) return folder / name;
  }
  fail("{} has neither model.kiln nor model.onnx; default_model_filename can name another file", folder.string());
}

std::map<std::string, std::string> Config::parameters() const {
  std::map<std::string, std::string> values;
  for (const auto& [key, value] : json_->value("parameters", json::object_t())) {
    if (!key.starts_with("TRITON_")) values[key] = value.value("string_value", "");
  }
  return values;
}

std::string Config::first_device() const {
  const json& group = json_->at("instance_group").at(0);
  if (group["kind"] == "KIND_GPU") return device_name(InstanceKind::gpu, group.at("gpus").at(0));
  return device_name(group["kind"] == "KIND_CPU" ? InstanceKind::cpu : InstanceKind::model, 0);
}

int Config::cpu_instances() const {
  int count = 0;
  for (const json& group : json_->at("instance_group"))
    count += group["kind"] == "KIND_CPU" ? group.value("count", 1) : 0;
  return count;
}

int64_t Config::max_batch() const { return json_->value("max_batch_size", 0); }

int64_t Config::offered_batch() const {
  if (!may_complete_ || max_batch() > 0) return 0;
  const auto has_shape = [](const json& entry) { return listed_shape(entry, false).has_value(); };
  if (std::ranges::any_of(json_->at("input"), has_shape) || std::ranges::any_of(json_->at("output"), has_shape))
    return 0;
  Backend* backend = nullptr;
  Message* message = nullptr;  // stays the server's
  check(TRITONBACKEND_ModelBackend(model_, &backend));
  check(TRITONBACKEND_BackendConfig(backend, &message));
  return adapter::whole_number(parsed(message).value("/cmdline/default-max-batch-size"_json_pointer, "4"),
                               KILN_UNBOUNDED - 1);
}

std::optional<Shape> Config::input_shape(const std::string& name) const {
  const json* entry = find_entry(std::as_const(*json_).at("input"), name);
  return entry != nullptr ? listed_shape(*entry, max_batch() > 0) : std::nullopt;
}

void Config::complete(const adapter::Engine& engine, int64_t max_batch) {
  const bool is_batched = max_batch > 0;
  if (is_batched) check_batch(engine, max_batch);
  json& config = *json_;
  for (const auto& [kind, ports] : {std::pair("input", &engine.inputs), std::pair("output", &engine.outputs)}) {
    json& entries = config[kind];
    // A configuration may serve only some of the outputs.
    const bool needs_all = ports == &engine.inputs || entries.empty();
    for (const Port& port : *ports) {
      json* entry = find_entry(entries, port.name);
      if (entry == nullptr && needs_all) {
        if (!may_complete_) fail("config.pbtxt lacks the {} \"{}\"", kind, port.name);
        entry = &entries.emplace_back(json{{"name", port.name}});
      }
      if (entry != nullptr && may_complete_) fill_entry(*entry, port, is_batched);
    }
    for (const json& entry : entries) check_entry(entry, *ports, kind, is_batched);
  }
  if (!may_complete_) return;
  config["max_batch_size"] = max_batch;
  if (max_batch > 1 && !config.contains("sequence_batching")) config.emplace("dynamic_batching", json::object());
  const std::string text = config.dump();
  Message* message = nullptr;
  check(TRITONSERVER_MessageNewFromSerializedJson(&message, text.data(), text.size()));
  check(TRITONBACKEND_ModelSetConfig(model_, config_version, owned(message).get()));
}

}  // namespace kiln::triton
