#include <algorithm>
#include <map>

#include "base/error.h"
#include "cli/command.h"
#include "cli/spelling.h"
#include "cli/summary.h"
#include "cli/terminal.h"
#include "engine/device.h"
#include "selftest/benchmark.h"
#include "selftest/kernel_check.h"

namespace kiln::cli {
namespace {

void print_markdown_row(const std::vector<std::string>& cells) { print_line("| " + joined(cells, " | ") + " |"); }

/// The families that do at least a tenth of the arithmetic, the largest first.
std::vector<std::string> main_families(const std::vector<LayerInfo>& layers) {
  std::map<std::string, int64_t> flops;
  int64_t total = 0;
  for (const LayerInfo& layer : layers) {
    flops[selftest::family_of(layer.tactic)] += layer.flops;
    total += layer.flops;
  }
  std::vector<std::string> families;
  for (const auto& [family, own] : flops) {
    if (10 * own >= total) families.push_back(family);
  }
  std::ranges::sort(families, [&](const auto& a, const auto& b) { return flops[a] > flops[b]; });
  return families;
}

std::vector<std::string> network_names() {
  std::vector<std::string> names;
  for (const synthetic::Network& network : synthetic::networks()) names.emplace_back(network.name);
  return names;
}

class SelftestCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("--device DEVICE", "cuda (default) or cuda:N", [this](auto& text) {
      device_ = parse_device(text);
      if (!device_.starts_with("cuda")) fail("it checks a GPU: name cuda or cuda:N");
    });
    options
        .add("--kernels N", "How many of each family and precision to check (default 6)",
             [this](auto& text) { kernels_ = integer_within(text, 1, 1000); })
        .excludes({"--no-kernels"});
    options.add_flag("--no-kernels", "Only run the benchmark", skips_kernels_);
    options.add_flag("--no-benchmark", "Only check the kernels", skips_benchmark_).excludes({"--no-kernels"});
    const auto add_for_benchmark = [&](const std::string& spelling, const std::string& help, Options::Take take) {
      options.add(spelling, help, std::move(take)).excludes({"--no-benchmark"});
    };
    add_for_benchmark("--networks LIST", "Some of " + joined(network_names(), ", "), [this](auto& text) {
      for (const std::string& name : parse_list(text))
        networks_.push_back(synthetic::networks()[index_of_choice(name, network_names())]);
    });
    add_for_benchmark("--batch LIST", "The batch sizes (default 1,32, and 1 for yolor-p6)", [this](auto& text) {
      for (const std::string& size : parse_list(text)) batches_.push_back(integer_within(size, 1, 4096));
    });
    add_for_benchmark("--size PIXELS", "The pictures' side, a multiple of 64 (default: each network's own)",
                      [this](auto& text) {
                        benchmark_.side = integer_within(text, 64, 4096);
                        if (benchmark_.side % 64 != 0) fail("{} is no multiple of 64", benchmark_.side);
                      });
    add_for_benchmark("--effort N", "From 0, which times no kernels, to 3 (default 1)",
                      [this](auto& text) { benchmark_.effort = integer_within(text, 0, 3); });
    options.add_flag("--json", "Print JSON", json_);
  }

  int run() override {
    benchmark_.ordinal = gpu_ordinal();
    const std::string machine = selftest::describe_machine(benchmark_.ordinal);
    if (!json_) print_line(fmt::format("Kiln {} on {}", KILN_VERSION, escaped(machine)));
    const std::vector<Json> families = skips_kernels_ ? std::vector<Json>() : check_kernels();
    const std::vector<Json> rows = skips_benchmark_ ? std::vector<Json>() : run_benchmarks();
    if (json_) {
      print_line(Json::object({{"version", KILN_VERSION},
                               {"machine", machine},
                               {"kernels", families},
                               {"benchmark", rows},
                               {"faults", faults_}})
                     .text());
    } else {
      print_line(faults_.empty() ? "\nEvery check passed."
                                 : fmt::format("\n{} failed:\n", counted(std::ssize(faults_), "check")));
      for (const std::string& fault : faults_) print_line("- " + escaped(fault));
    }
    return faults_.empty() ? 0 : exit_failure;
  }

 private:
  int gpu_ordinal() const {
    try {
      return device_for_build({.device = device_}).cuda.value().ordinal;
    } catch (const Error& error) {
      const bool suggests_cpu = error.hint().starts_with("--device cpu");
      throw Error(error.what(), suggests_cpu ? "selftest needs an NVIDIA GPU and its driver" : error.hint());
    }
  }

  std::vector<Json> check_kernels() {
    const auto results = selftest::check_kernels(benchmark_.ordinal, kernels_, ProgressBar().callback());
    if (!json_) print_line("\n| Kernel family | Precisions | Kernels | Result |\n|---|---|---:|---|");
    std::vector<Json> items;
    for (const auto& [family, precisions, kernels, faults] : results) {
      faults_.insert(faults_.end(), faults.begin(), faults.end());
      items.push_back(Json::object(
          {{"family", family}, {"precisions", precisions}, {"kernels", kernels}, {"failed", faults.size()}}));
      if (json_) continue;
      print_markdown_row({family, joined(precisions, ", "), std::to_string(kernels),
                          faults.empty() ? "right" : fmt::format("**{} failed**", faults.size())});
    }
    return items;
  }

  std::vector<Json> run_benchmarks() {
    constexpr int64_t usual_batch = 32, largest_batched_side = 640;
    if (networks_.empty()) networks_.assign(synthetic::networks().begin(), synthetic::networks().end());
    if (!json_) {
      print_line("\n| Network | Pixels | Batch | ms | Pictures/s | Error | Build, s | Arithmetic | Main kernels |");
      print_line("|---|---:|---:|---:|---:|---:|---:|---|---|");
    }
    std::vector<Json> items;
    for (const synthetic::Network& network : networks_) {
      std::vector<int64_t> batches = batches_.empty() ? std::vector<int64_t>{1} : batches_;
      if (batches_.empty() && network.side <= largest_batched_side) batches.push_back(usual_batch);
      for (const int64_t batch : batches) items.push_back(run_row(network, batch));
    }
    return items;
  }

  Json run_row(const synthetic::Network& network, int64_t batch) {
    const selftest::BenchmarkRow row = [&] {
      ProgressBar bar;
      selftest::BenchmarkOptions options = benchmark_;
      options.progress = bar.callback();
      return selftest::run_benchmark(network, batch, options);
    }();
    const std::string name(network.name);
    if (!row.fault.empty()) faults_.push_back(fmt::format("{} at batch {}: {}", name, batch, row.fault));
    const bool is_timed = row.fits && row.fault.empty();
    const std::vector<std::string> families = main_families(row.layers);
    std::vector<std::string> cells{name, std::to_string(row.side), std::to_string(batch)};
    if (is_timed) {
      cells.insert(cells.end(), {fmt::format("{:.3f}", row.milliseconds),
                                 fmt::format("{:.0f}", 1000 * static_cast<double>(batch) / row.milliseconds),
                                 fmt::format("{:.1e}", row.error), fmt::format("{:.1f}", row.build_seconds)});
    } else {
      cells.insert(cells.end(), {row.fits ? "**failed**" : "too little memory", "", "", ""});
    }
    cells.insert(cells.end(), {describe_arithmetic(row.layers), joined(families, ", ")});
    if (!json_) print_markdown_row(cells);
    const auto figure = [&](double value) { return is_timed ? Json::rounded(value, 6) : Json(); };
    return Json::object({{"network", name},
                         {"size", row.side},
                         {"batch", batch},
                         {"fits", row.fits},
                         {"ms", figure(row.milliseconds)},
                         {"error", figure(row.error)},
                         {"build_seconds", figure(row.build_seconds)},
                         {"arithmetic", arithmetic_json(row.layers)},
                         {"kernels", families}});
  }

  std::string device_ = "cuda";
  int kernels_ = 6;
  bool skips_kernels_ = false, skips_benchmark_ = false, json_ = false;
  std::vector<synthetic::Network> networks_;
  std::vector<int64_t> batches_;
  selftest::BenchmarkOptions benchmark_;
  std::vector<std::string> faults_;
};

const Registered<SelftestCommand> selftest_command("selftest",
                                                   "Check every kernel family on a GPU, and time well-known networks",
                                                   {"> report.md", "--no-benchmark",
                                                    "--no-kernels --networks resnet50-int8 --batch 256"});

}  // namespace
}  // namespace kiln::cli
