#include "cli/trtexec/reports.h"

#include <numeric>

#include "base/files.h"
#include "base/tensor.h"
#include "cli/json.h"
#include "cli/trtexec/log.h"

namespace kiln::cli::trtexec {
namespace {

void export_json(const Flags& flags, const std::string& flag, const Json& content) {
  if (flags.has(flag)) write_file(flags.text(flag), content.text() + "\n");
}

}  // namespace

void report_layers(const Flags& flags, const Engine& engine) {
  if (!flags.has("dumpLayerInfo") && !flags.has("exportLayerInfo")) return;
  const bool is_detailed = flags.text("profilingVerbosity") == "detailed";
  if (flags.has("dumpLayerInfo")) log_info("Layer Information:");
  std::vector<Json> layers, bindings;
  for (const LayerInfo& layer : engine.layers()) {
    const std::string details = fmt::format("Name: {}, LayerType: {}, Precision: {}, TacticName: {}", layer.name,
                                            layer.op, layer.precision, layer.tactic);
    if (flags.has("dumpLayerInfo")) log_info(is_detailed ? details : layer.name);
    const Json members = Json::object(
        {{"Name", layer.name}, {"LayerType", layer.op}, {"Precision", layer.precision}, {"TacticName", layer.tactic}});
    layers.push_back(is_detailed ? members : Json(layer.name));
  }
  for (const auto* tensors : {&engine.inputs(), &engine.outputs()}) {
    for (const TensorInfo& tensor : *tensors) bindings.emplace_back(tensor.name);
  }
  export_json(flags, "exportLayerInfo", Json::object({{"Layers", layers}, {"Bindings", bindings}}));
}

void report_times(const Flags& flags, const std::vector<Query>& queries) {
  if (!flags.has("exportTimes")) return;
  std::vector<Json> items;
  for (const Query& query : queries) {
    const double arrival = query.start + query.to_device, done = arrival + query.compute;
    items.push_back(Json::object({{"startEnqMs", query.start},
                                  {"endEnqMs", query.start},
                                  {"startH2dMs", query.start},
                                  {"endH2dMs", arrival},
                                  {"startComputeMs", arrival},
                                  {"endComputeMs", done},
                                  {"startD2hMs", done},
                                  {"endD2hMs", done + query.to_host},
                                  {"h2dMs", query.to_device},
                                  {"computeMs", query.compute},
                                  {"d2hMs", query.to_host},
                                  {"latencyMs", query.latency()},
                                  {"endToEndMs", query.latency()}}));
  }
  export_json(flags, "exportTimes", items);
}

void report_outputs(const Flags& flags, const Engine& engine, const std::vector<Tensor>& inputs) {
  if (!flags.has("dumpOutput") && !flags.has("exportOutput")) return;
  const std::vector<Tensor> outputs = Context(engine).run(inputs);
  if (flags.has("dumpOutput")) log_info("Output Tensors:");
  std::vector<Json> items;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Tensor& output = outputs[index];
    const std::string& name = engine.outputs()[index].name;
    const std::string dimensions = to_string(output.shape());
    const Json values = is_float(output.type()) ? Json(to_vector<float>(output)) : Json(to_vector<int64_t>(output));
    items.push_back(Json::object({{"name", name}, {"dimensions", dimensions}, {"values", values}}));
    if (!flags.has("dumpOutput")) continue;
    std::string spaced = values.text();
    std::erase_if(spaced, [](char letter) { return letter == '[' || letter == ']' || letter == ' '; });
    std::replace(spaced.begin(), spaced.end(), ',', ' ');
    log_info(fmt::format("{}: ({})", name, dimensions));
    log_info(spaced);
  }
  export_json(flags, "exportOutput", items);
}

void report_profile(const Flags& flags, const Engine& engine, const std::vector<Shape>& shapes, int runs) {
  if (!flags.has("dumpProfile") && !flags.has("exportProfile")) return;
  Context context(engine);
  context.prepare(shapes);
  const std::vector<LayerInfo> layers = context.layers();
  const std::vector<double> times = context.profile(runs);
  const double total = std::max(std::accumulate(times.begin(), times.end(), 0.0), 1e-9);
  const auto log_row = [&](const std::string& name, double median) {
    if (flags.has("dumpProfile"))
      log_info(fmt::format("{:>11.2f} {:>11.4f} {:>11.4f} {:>9.1f}   {}", median * runs, median, median,
                           100 * median / total, name));
  };
  if (flags.has("dumpProfile")) {
    log_info(fmt::format("=== Profile ({} iterations ) ===", runs));
    log_info("   Time(ms)    Avg.(ms)  Median(ms)   Time(%)   Layer");
  }
  std::vector<Json> items = {Json::object({{"count", runs}})};
  for (size_t index = 0; index < layers.size(); ++index) {
    const double median = times.at(index);
    log_row(layers[index].name, median);
    items.push_back(Json::object({{"name", layers[index].name},
                                  {"timeMs", median * runs},
                                  {"averageMs", median},
                                  {"medianMs", median},
                                  {"percentage", 100 * median / total}}));
  }
  log_row("Total", total);
  export_json(flags, "exportProfile", items);
}

}  // namespace kiln::cli::trtexec
