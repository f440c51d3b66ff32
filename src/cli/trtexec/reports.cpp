#include "cli/trtexec/reports.h"

#include <algorithm>
#include <chrono>

#include "base/files.h"
#include "base/median.h"
#include "base/tensor.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "cli/trtexec/log.h"

namespace kiln::cli::trtexec {
namespace {

void export_json(const Flags& flags, const std::string& flag, const Json& content) {
  if (flags.has(flag)) write_file(flags.text(flag), content.text() + "\n");
}

}  // namespace

void report_layers(const Flags& flags, const trt::CudaEngine& engine) {
  if (!flags.has("dumpLayerInfo") && !flags.has("exportLayerInfo")) return;
  const bool is_detailed = flags.text("profilingVerbosity") == "detailed" || flags.text("nvtxMode") == "verbose";
  std::vector<std::string> names;
  for (const LayerInfo& layer : engine.engine().layers()) names.push_back(layer.name);
  if (flags.has("dumpLayerInfo")) {
    log_info("Layer Information:");
    const std::string text = is_detailed ? trt::engine_information(engine, nullptr, false) : joined(names, "\n");
    for (const std::string_view line : lines_of(text)) log_info(line);
  }
  if (!is_detailed)
    return export_json(flags, "exportLayerInfo",
                       Json::object({{"Layers", names}, {"Bindings", engine.binding_names()}}));
  if (flags.has("exportLayerInfo"))
    write_file(flags.text("exportLayerInfo"), trt::engine_information(engine, nullptr, true));
}

void report_profiles(const Flags& flags, const trt::CudaEngine& engine) {
  for (int profile = 0; flags.has("dumpOptimizationProfile") && profile < engine.profile_count(); ++profile) {
    for (size_t input = 0; input < engine.engine().inputs().size(); ++input) {
      const ShapeRange range = engine.profile_shapes(input, profile);
      log_info(fmt::format("Model input {} (profile {}): min={}, opt={}, max={}", engine.tensors()[input].name, profile,
                           to_string(range.min), to_string(range.opt), to_string(range.max)));
    }
  }
}

void report_times(const Flags& flags, const std::vector<Query>& queries) {
  if (!flags.has("exportTimes")) return;
  std::vector<Json> items;
  for (const Query& query : queries) {
    items.push_back(Json::object({{"startEnqMs", query.enqueue.start},
                                  {"endEnqMs", query.enqueue.end},
                                  {"startH2dMs", query.to_device.start},
                                  {"endH2dMs", query.to_device.end},
                                  {"startComputeMs", query.compute.start},
                                  {"endComputeMs", query.compute.end},
                                  {"startD2hMs", query.to_host.start},
                                  {"endD2hMs", query.to_host.end},
                                  {"h2dMs", query.to_device.ms()},
                                  {"computeMs", query.compute.ms()},
                                  {"d2hMs", query.to_host.ms()},
                                  {"latencyMs", query.latency()},
                                  {"endToEndMs", query.end_to_end()}}));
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

void report_profile(const Flags& flags, const Engine& engine, const std::vector<Shape>& shapes, int most_runs) {
  constexpr double most_seconds = 3;
  if (!flags.has("dumpProfile") && !flags.has("exportProfile")) return;
  Context context(engine);
  context.prepare(shapes);
  std::vector<std::vector<double>> times;  // of each layer, run after run
  std::vector<double> totals;
  for (const auto start = std::chrono::steady_clock::now();
       totals.empty() || (std::ssize(totals) < most_runs && seconds_since(start) < most_seconds);) {
    const std::vector<double> run = context.profile(1);
    times.resize(run.size());
    for (size_t layer = 0; layer < run.size(); ++layer) times[layer].push_back(run[layer]);
    totals.push_back(sum_of_times(run));
  }
  const auto row = [&](const std::string& name, const std::vector<double>& each) {
    const double sum = sum_of_times(each), mean = sum / static_cast<double>(each.size()), median = kiln::median(each);
    const double share = 100 * sum / std::max(sum_of_times(totals), 1e-9);
    if (flags.has("dumpProfile"))
      log_info(fmt::format("{:>11.2f} {:>11.4f} {:>11.4f} {:>9.1f}   {}", sum, mean, median, share, name));
    return Json::object(
        {{"name", name}, {"timeMs", sum}, {"averageMs", mean}, {"medianMs", median}, {"percentage", share}});
  };
  if (flags.has("dumpProfile")) {
    log_info(fmt::format("=== Profile ({} iterations ) ===", totals.size()));
    log_info("   Time(ms)    Avg.(ms)  Median(ms)   Time(%)   Layer");
  }
  std::vector<Json> items = {Json::object({{"count", totals.size()}})};
  for (const LayerInfo& layer : context.layers()) items.push_back(row(layer.name, times.at(items.size() - 1)));
  row("Total", totals);
  export_json(flags, "exportProfile", items);
}

}  // namespace kiln::cli::trtexec
