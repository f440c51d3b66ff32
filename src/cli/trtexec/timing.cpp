#include "cli/trtexec/timing.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "cli/trtexec/log.h"
#include "engine/profile.h"

namespace kiln::cli::trtexec {
namespace {

double sum_of_times(const std::vector<double>& times) { return std::accumulate(times.begin(), times.end(), 0.0); }

double median_of_times(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

/// Runs until both bounds are met.
std::vector<double> run_for(Context& context, double milliseconds, int iterations) {
  constexpr double most_at_once = 10'000, longest_round_ms = 1000;
  constexpr size_t most_kept = 10'000'000;
  const auto start = std::chrono::steady_clock::now();
  std::vector<double> times = iterations > 0 ? context.time(iterations) : std::vector<double>();
  for (double left = milliseconds - 1000 * seconds_since(start); left > 0;
       left = milliseconds - 1000 * seconds_since(start)) {
    const double runs = times.empty() ? 1 : std::min(left, longest_round_ms) / std::max(times.back(), 1e-6);
    const std::vector<double> more = context.time(static_cast<int>(std::clamp(runs, 1.0, most_at_once)));
    if (times.size() < most_kept) times.insert(times.end(), more.begin(), more.end());
  }
  return times;
}

/// What a run from host memory takes beyond `compute`, shared between the two directions by their bytes.
Query transfers_of(Context& context, const std::vector<Tensor>& inputs, double compute) {
  constexpr int runs = 9;
  const auto bytes_in = [](const std::vector<Tensor>& tensors) {
    return std::accumulate(tensors.begin(), tensors.end(), 1.0,
                           [](double sum, const Tensor& one) { return sum + static_cast<double>(one.bytes()); });
  };
  const double sent = bytes_in(inputs), received = bytes_in(context.run(inputs));
  std::vector<double> times;
  while (times.size() < runs) {
    const auto start = std::chrono::steady_clock::now();
    context.run(inputs);
    times.push_back(1000 * seconds_since(start));
  }
  const double extra = std::max(median_of_times(times) - compute, 0.0);
  return {.to_device = extra * sent / (sent + received), .to_host = extra * received / (sent + received)};
}

std::string statistics_of(std::vector<double> times, const std::vector<double>& percentiles) {
  std::sort(times.begin(), times.end());
  const auto count = static_cast<double>(times.size());
  std::string text = fmt::format("min = {:.6g} ms, max = {:.6g} ms, mean = {:.6g} ms, median = {:.6g} ms",
                                 times.front(), times.back(), sum_of_times(times) / count, median_of_times(times));
  for (const double percentile : percentiles) {
    const double place = std::max(count - 1 - std::floor((100 - percentile) * count / 100), 0.0);
    text += fmt::format(", percentile({:.6g}%) = {:.6g} ms", percentile, times[static_cast<size_t>(place)]);
  }
  return text;
}

template <class Part>
std::vector<double> times_of(std::span<const Query> queries, Part part) {
  std::vector<double> times;
  for (const Query& query : queries) times.push_back(std::invoke(part, query));
  return times;
}

void log_averages(std::span<const Query> queries, size_t runs) {
  constexpr size_t most_lines = 100;
  log_info("=== Trace details ===");
  for (size_t line = 0; line < std::min(queries.size() / runs, most_lines); ++line) {
    const auto mean = [&](auto part) {
      return sum_of_times(times_of(queries.subspan(line * runs, runs), part)) / static_cast<double>(runs);
    };
    log_info(fmt::format("Average on {} runs - GPU latency: {:.6g} ms - Host latency: {:.6g} ms", runs,
                         mean(&Query::compute), mean(&Query::latency)));
  }
}

}  // namespace

TimingOptions::TimingOptions(const Flags& flags)
    : warm_up_ms(flags.number("warmUp", 200, 0, 1e9)),
      duration_ms(1000 * flags.number("duration", 3, -1, 1e9)),
      iterations(flags.integer("iterations", 10, 0, 10'000'000)),
      streams(flags.integer(flags.has("infStreams") ? "infStreams" : "streams", 1, 1, 256)),
      counts_transfers(flags.has("includeDataTransfers") || !flags.has("noDataTransfers")),
      runs_per_average(flags.integer("avgRuns", 10, 1, 1'000'000'000)) {
  if (duration_ms < 0) duration_ms = std::numeric_limits<double>::infinity();
  const std::string list = flags.has("percentile") ? flags.text("percentile") : "90,95,99";
  for (const std::string_view item : split(list, ","))
    percentiles.push_back(with_context("--percentile", [&] { return number_within(item, 0, 100); }));
}

std::vector<Query> time_queries(const Engine& engine, const std::vector<Tensor>& inputs, const TimingOptions& options) {
  std::vector<Context> contexts;
  while (std::ssize(contexts) < options.streams) {
    contexts.emplace_back(engine).prepare(shapes_of(inputs));
    run_for(contexts.back(), options.warm_up_ms / options.streams, 0);
  }
  std::vector<std::future<std::vector<double>>> streams;
  for (Context& context : contexts) {
    streams.push_back(std::async(std::launch::async, run_for, std::ref(context), options.duration_ms,
                                 std::max(options.iterations, 1)));
  }
  std::vector<Query> queries;
  for (auto& stream : streams) {
    double clock = 0;
    for (const double time : stream.get())
      queries.push_back({.start = std::exchange(clock, clock + time), .compute = time});
  }
  std::stable_sort(queries.begin(), queries.end(), [](const Query& a, const Query& b) { return a.start < b.start; });
  if (!options.counts_transfers || engine.device() == "cpu") return queries;
  const Query transfers = transfers_of(contexts[0], inputs, median_of_times(contexts[0].time(3)));
  for (Query& query : queries) {
    query.to_device = transfers.to_device;
    query.to_host = transfers.to_host;
  }
  return queries;
}

void log_summary(const std::vector<Query>& queries, const TimingOptions& options) {
  double end = 1e-6;
  for (const Query& query : queries) end = std::max(end, query.start + query.compute);
  const auto line = [&](std::string_view title, auto part) {
    log_info(fmt::format("{}: {}", title, statistics_of(times_of(queries, part), options.percentiles)));
  };
  log_info(fmt::format("Timing trace has {} queries over {:.6g} s", queries.size(), end / 1000));
  log_averages(queries, options.runs_per_average);
  log_info("=== Performance summary ===");
  log_info(fmt::format("Throughput: {:.6g} qps", 1000 * static_cast<double>(queries.size()) / end));
  line("Latency", &Query::latency);
  line("End-to-End Host Latency", &Query::latency);
  line("Enqueue Time", [](const Query&) { return 0.0; });
  line("H2D Latency", &Query::to_device);
  line("GPU Compute Time", &Query::compute);
  line("D2H Latency", &Query::to_host);
  log_info(fmt::format("Total Host Walltime: {:.6g} s", end / 1000));
  log_info(fmt::format("Total GPU Compute Time: {:.6g} s", sum_of_times(times_of(queries, &Query::compute)) / 1000));
}

}  // namespace kiln::cli::trtexec
