#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/files.h"
#include "cli/command.h"
#include "cli/model_options.h"
#include "cli/report.h"
#include "cli/spelling.h"
#include "cli/summary.h"
#include "cli/terminal.h"

namespace kiln::cli {
namespace {

int runs_within(double seconds, double run_ms) {
  constexpr double fewest = 3, most = 1e6;
  return static_cast<int>(std::clamp(1000 * seconds / std::max(run_ms, 1e-6), fewest, most));
}

Latency latency_of(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  const auto count = static_cast<double>(times.size());
  const auto percentile = [&](double share) { return times[static_cast<size_t>(std::ceil(share * count)) - 1]; };
  return {.runs = std::ssize(times),
          .min = times.front(),
          .median = percentile(0.5),
          .mean = std::accumulate(times.begin(), times.end(), 0.0) / count,
          .p99 = percentile(0.99),
          .max = times.back()};
}

/// After a warm-up, which lets clocks and caches settle and shows how many runs will fit.
Latency measure(Context& context, double seconds) {
  constexpr double warm_up_share = 0.15;
  const double first = context.time(2).back();
  const double typical = latency_of(context.time(runs_within(seconds * warm_up_share, first))).median;
  return latency_of(context.time(runs_within(seconds, typical)));
}

Json measurement_json(const Measurement& result, Precision precision, const Json& arithmetic) {
  const auto milliseconds = [](double value) { return Json::rounded(value, 6); };
  const Latency& latency = result.latency;
  Json::Members members{{"device", result.device},
                        {"precision", spelling_of(precision)},
                        {"arithmetic", arithmetic},
                        {"runs", latency.runs},
                        {"latency_ms", Json::object({{"min", milliseconds(latency.min)},
                                                     {"median", milliseconds(latency.median)},
                                                     {"mean", milliseconds(latency.mean)},
                                                     {"p99", milliseconds(latency.p99)},
                                                     {"max", milliseconds(latency.max)}})}};
  std::vector<Json> layers;
  for (const TimedLayer& layer : result.layers) {
    Json::Members facts = layer_members(layer);
    facts.emplace_back("ms", milliseconds(layer.ms));
    layers.push_back(Json::object(facts));
  }
  if (!layers.empty()) members.emplace_back("layers", layers);
  return Json::object(members);
}

void print_measurement(const Measurement& result) {
  Table table({">ms", ">share", ">GFLOP/s", ">GB/s", "op", "precision", "tactic", "layer"});
  const double total = result.layers_ms();
  for (const TimedLayer& layer : result.layers) {
    table.add({fmt::format("{:.4f}", layer.ms), fmt::format("{:.1f}%", 100 * layer.ms / total),
               fmt::format("{:.1f}", layer.rates().gflops), fmt::format("{:.1f}", layer.rates().gigabytes), layer.op,
               layer.precision, layer.tactic, layer.name});
  }
  if (!result.layers.empty()) {
    table.print();
    print_line(fmt::format("Timed one by one, the layers add up to {:.4g} ms.\n", total));
  }
  const Latency& latency = result.latency;
  print_line(fmt::format("{} runs on {} in {}, at {}", latency.runs, result.device, result.precision, result.shapes));
  print_line(fmt::format("median {:.4g} ms, min {:.4g}, mean {:.4g}, p99 {:.4g}, max {:.4g}", latency.median,
                         latency.min, latency.mean, latency.p99, latency.max));
}

class BenchCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("--duration SECONDS", "How long to measure (default 3)",
                [this](auto& text) { seconds_ = number_within(text, 0, 86'400); });
    options.add_flag("--profile", "Time each layer too", profiles_);
    options.add("--report FILE.html", "Write the profile as a web page", report_);
    options
        .add("--peak-gflops N", "The report's roofline (default: the best layer's rate)",
             [this](auto& text) { peak_.gflops = number_within(text, 1e-3, 1e9); })
        .needs({"--report"});
    options
        .add("--peak-bandwidth GB/s", "The same, for memory",
             [this](auto& text) { peak_.gigabytes = number_within(text, 1e-3, 1e9); })
        .needs({"--report"});
    options.add_flag("--json", "Print JSON", json_);
    model_.declare(options, ModelOptions::Use::tensors);
  }

  int run() override {
    model_.check_outputs({report_});
    const std::map<std::string, Shape> chosen = model_.take_shapes_for_engine();
    const Engine engine = model_.open();
    Context context(engine);
    const std::vector<Shape> shapes = input_shapes(engine, chosen);
    context.prepare(shapes);

    Measurement result{.model = model_.model.filename(),
                       .device = engine.device(),
                       .precision = describe_precision(engine.precision(), context.layers())};
    for (const Shape& shape : shapes) result.shapes += (result.shapes.empty() ? "" : ", ") + format_shape(shape);
    ProgressBar bar;
    bar.show("measuring", 0, 0);
    result.latency = measure(context, seconds_);
    if (profiles_ || !report_.empty()) {
      constexpr int most_runs = 200;
      const std::vector<LayerInfo> layers = context.layers();
      const auto times = context.profile(std::min(most_runs, runs_within(seconds_ / 2, result.latency.median)));
      for (size_t index = 0; index < layers.size(); ++index) result.layers.push_back({layers[index], times.at(index)});
    }
    if (json_) {
      print_line(measurement_json(result, engine.precision(), arithmetic_json(context.layers())).text());
    } else {
      print_measurement(result);
    }
    if (!report_.empty()) write_file(report_, report_page(result, peak_));
    return 0;
  }

 private:
  static std::vector<Shape> input_shapes(const Engine& engine, std::map<std::string, Shape> chosen) {
    std::vector<Shape> shapes;
    for (const TensorInfo& input : engine.inputs()) {
      const auto given = chosen.extract(engine.inputs().size() == 1 && chosen.contains("") ? "" : input.name);
      shapes.push_back(given ? given.mapped() : input.range.opt);
    }
    if (!chosen.empty()) fail("--shape: there is no input \"{}\"", chosen.begin()->first);
    return shapes;
  }

  ModelOptions model_;
  double seconds_ = 3;
  bool profiles_ = false, json_ = false;
  std::filesystem::path report_;
  Rates peak_;
};

const Registered<BenchCommand> bench_command("bench", "Time an inference, and with --profile each layer",
                                             {"best.kiln", "best.onnx --profile --report profile.html"});

}  // namespace
}  // namespace kiln::cli
