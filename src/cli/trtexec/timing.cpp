#include "cli/trtexec/timing.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <future>
#include <iterator>
#include <limits>
#include <numeric>
#include <span>
#include <thread>

#include "base/error.h"
#include "base/median.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "cli/trtexec/lane.h"
#include "cli/trtexec/log.h"

namespace kiln::cli::trtexec {

double sum_of_times(const std::vector<double>& times) { return std::accumulate(times.begin(), times.end(), 0.0); }

namespace {

/// Runs until both bounds are met.
std::vector<Query> run_for(Lane& lane, Lane::Clock::time_point origin, double milliseconds, int iterations,
                           double idle_ms) {
  const size_t most_kept = std::max(1'000'000, iterations);
  std::vector<Query> queries;
  lane.start(origin);
  for (int64_t count = 0; count < iterations || 1000 * seconds_since(origin) < milliseconds; ++count) {
    lane.submit(queries);
    if (queries.size() > most_kept) queries.pop_back();
    if (idle_ms > 0) std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(idle_ms));
  }
  std::vector<Query> last;
  lane.drain(queries.size() < most_kept ? queries : last);
  return queries;
}

std::string statistics_of(std::vector<double> times, const std::vector<double>& percentiles) {
  std::sort(times.begin(), times.end());
  const auto count = static_cast<double>(times.size());
  std::string text = fmt::format("min = {:.6g} ms, max = {:.6g} ms, mean = {:.6g} ms, median = {:.6g} ms",
                                 times.front(), times.back(), sum_of_times(times) / count, kiln::median(times));
  for (const double percentile : percentiles) {
    const double place = std::max(count - 1 - std::floor((100 - percentile) * count / 100), 0.0);
    text += fmt::format(", percentile({:.6g}%) = {:.6g} ms", percentile, times[static_cast<size_t>(place)]);
  }
  return text;
}

double ms_of(double milliseconds) { return milliseconds; }
double ms_of(const Span& span) { return span.ms(); }

template <class Part>
std::vector<double> times_of(std::span<const Query> queries, Part part) {
  std::vector<double> times;
  for (const Query& query : queries) times.push_back(ms_of(std::invoke(part, query)));
  return times;
}

void log_averages(std::span<const Query> queries, size_t runs) {
  constexpr size_t most_lines = 100;
  log_info("=== Trace details ===");
  for (size_t line = 0; line < std::min(queries.size() / runs, most_lines); ++line) {
    const auto mean = [&](auto part) {
      return sum_of_times(times_of(queries.subspan(line * runs, runs), part)) / static_cast<double>(runs);
    };
    log_info(fmt::format("Average on {} runs - GPU latency: {:.6g} ms - Host latency: {:.6g} ms (enqueue {:.6g} ms)",
                         runs, mean(&Query::compute), mean(&Query::latency), mean(&Query::enqueue)));
  }
}

}  // namespace

TimingOptions::TimingOptions(const Flags& flags)
    : warm_up_ms(flags.number("warmUp", 200, 0, 1e9)),
      duration_ms(1000 * flags.number("duration", 3, -1, 1e9)),
      iterations(flags.integer("iterations", 10, 0, 10'000'000)),
      streams(flags.integer(flags.has("infStreams") ? "infStreams" : "streams", 1, 1, 256)),
      counts_transfers(flags.has("includeDataTransfers") || !flags.has("noDataTransfers")),
      overlaps(!flags.has("exposeDMA")),
      spins(!flags.has("noSpinWait")),
      idle_ms(flags.number("idleTime", 0, 0, 1e9)),
      runs_per_average(flags.integer("avgRuns", 10, 1, 1'000'000'000)) {
  if (duration_ms < 0) duration_ms = std::numeric_limits<double>::infinity();
  const std::string list = flags.has("percentile") ? flags.text("percentile") : "90,95,99";
  for (const std::string_view item : split(list, ","))
    percentiles.push_back(with_context("--percentile", [&] { return number_within(item, 0, 100); }));
}

std::vector<Query> time_queries(const Engine& engine, const std::vector<Tensor>& inputs, const TimingOptions& options) {
  std::vector<std::unique_ptr<Lane>> lanes;
  while (std::ssize(lanes) < options.streams) {
    lanes.push_back(make_lane(engine, inputs, options));
    run_for(*lanes.back(), Lane::Clock::now(), options.warm_up_ms / options.streams, 1, 0);
  }
  const Lane::Clock::time_point origin = Lane::Clock::now();
  std::vector<std::future<std::vector<Query>>> streams;
  for (const std::unique_ptr<Lane>& lane : lanes) {
    streams.push_back(std::async(std::launch::async, run_for, std::ref(*lane), origin, options.duration_ms,
                                 std::max(options.iterations, 1), options.idle_ms));
  }
  std::vector<Query> queries;
  for (auto& stream : streams) std::ranges::copy(stream.get(), std::back_inserter(queries));
  std::ranges::stable_sort(queries, {}, [](const Query& query) { return query.to_device.start; });
  return queries;
}

void time_loading(const Engine& engine) {
  constexpr int runs = 5;
  const std::vector<std::byte> bytes = engine.serialize();
  std::vector<double> times;
  while (times.size() <= runs) {
    const auto start = std::chrono::steady_clock::now();
    const Engine loaded = Engine::load(bytes.data(), bytes.size(), {.device = engine.device()});
    times.push_back(1000 * seconds_since(start));
  }
  log_info(fmt::format("First deserialization time = {:.6g} milliseconds", times[0]));
  log_info(fmt::format("Average deserialization time = {:.6g} milliseconds", (sum_of_times(times) - times[0]) / runs));
}

void log_summary(const std::vector<Query>& queries, const TimingOptions& options) {
  double wall = 1e-6;
  for (const Query& query : queries) wall = std::max(wall, query.to_host.end - queries[0].to_device.start);
  const auto line = [&](std::string_view title, auto part) {
    log_info(fmt::format("{}: {}", title, statistics_of(times_of(queries, part), options.percentiles)));
  };
  log_info(fmt::format("Timing trace has {} queries over {:.6g} s", queries.size(), wall / 1000));
  log_averages(queries, options.runs_per_average);
  log_info("=== Performance summary ===");
  log_info(fmt::format("Throughput: {:.6g} qps", 1000 * static_cast<double>(queries.size()) / wall));
  line("Latency", &Query::latency);
  line("End-to-End Host Latency", &Query::end_to_end);
  line("Enqueue Time", &Query::enqueue);
  line("H2D Latency", &Query::to_device);
  line("GPU Compute Time", &Query::compute);
  line("D2H Latency", &Query::to_host);
  log_info(fmt::format("Total Host Walltime: {:.6g} s", wall / 1000));
  log_info(fmt::format("Total GPU Compute Time: {:.6g} s", sum_of_times(times_of(queries, &Query::compute)) / 1000));
}

}  // namespace kiln::cli::trtexec
