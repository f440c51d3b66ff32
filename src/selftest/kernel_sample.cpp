#include "selftest/kernel_sample.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "cuda/fp8_products.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "selftest/candidate_check.h"
#include "selftest/kernel_check.h"
#include "synthetic/random.h"

namespace kiln::selftest {
namespace {

/// One layer's candidates of one family, the most promising first.
struct LayerOffer {
  KernelSample::Planned* planned;
  const cuda::Task* task;
  cuda::Candidates candidates;
};

/// Itself, with FP16 sums forced on, and as Xavier, a GTX 10 card and a P100.
std::vector<cuda::Gpu> guises_of(cuda::Gpu gpu) {
  gpu.fp16_sums = cuda::Fp16Sums::automatic;
  std::vector<cuda::Gpu> guises{gpu, gpu};
  guises.back().fp16_sums = cuda::Fp16Sums::on;
  for (const int sm : {72, 61, 60}) {
    if (sm <= gpu.sm) guises.push_back(cuda::as_older_gpu(gpu, std::to_string(sm)));
  }
  return guises;
}

}  // namespace

KernelSample::KernelSample(const cuda::Gpu& gpu, const std::vector<Problem>& problems, size_t count)
    : gpus_(guises_of(gpu)) {
  for (const Problem& problem : problems) {
    const Graph graph = optimize(problem.graph);
    for (const bool half : {true, false}) {
      // As for a dynamic engine, so that the problems need not be large enough for FP8 to pay.
      plans_.push_back(
          {&problem, cuda::with_fp8_products(make_plan(graph, checked_traits(half, !half)), gpus_[0], true)});
    }
  }
  for (const cuda::Gpu& guise : gpus_) add_families(guise, count);
}

void KernelSample::add_families(const cuda::Gpu& gpu, size_t count) {
  std::map<std::string, std::vector<LayerOffer>> families;
  for (size_t i = 0; i < plans_.size(); ++i) {
    // Plans in floats also stand for the engines that take their sizes as arguments.
    const cuda::StepContext context{plans_[i].plan, gpu, i % 2 == 1};
    std::vector<cuda::Task> all = claimed_tasks(context);
    for (cuda::MergedTask& chain : cuda::chained_tasks(cuda::make_tasks(context))) all.push_back(std::move(chain.task));
    for (cuda::Task& claimed : all) {
      cuda::Task& task = tasks_.emplace_back(std::move(claimed));
      for (cuda::Candidate& candidate : task.offers().candidates) {
        const std::string key = fmt::format("{} {} {} {}", family_of(candidate.name), candidate.precision,
                                            task.layer.op, task.group.steps.size() > 1);
        if (std::ranges::find(known_, key) != known_.end()) continue;
        std::vector<LayerOffer>& layers = families[key];
        if (layers.empty() || layers.back().task != &task) layers.push_back({&plans_[i], &task});
        layers.back().candidates.push_back(std::move(candidate));
      }
    }
  }
  synthetic::Random random(1);
  for (auto& [key, layers] : families) {
    known_.push_back(key);
    for (size_t turn = 0; turn < count; ++turn) {
      LayerOffer& layer = layers[(2 * turn + 1) * layers.size() / (2 * count)];
      if (layer.candidates.empty()) continue;
      // Every other one is what a build would try first.
      const auto taken =
          layer.candidates.begin() + (turn % 2 == 0 ? 0 : random.integer(0, std::ssize(layer.candidates) - 1));
      const Entry& entry = layer.planned->entries.emplace_back(Entry{layer.task, layer.task->implement(*taken)});
      note_files(entry.implementation);
      layer.candidates.erase(taken);
    }
    for (const LayerOffer& layer : layers) {
      if (layer.candidates.empty()) continue;
      cuda::Implementation best = layer.task->implement(layer.candidates.front());
      if (note_files(best)) layer.planned->entries.push_back({layer.task, std::move(best)});
    }
  }
}

bool KernelSample::note_files(const cuda::Implementation& implementation) {
  const size_t before = includes_.size();
  for (const cuda::LaunchSpec& launch : implementation.launches) {
    for (const std::string_view line : lines_of(launch.source)) {
      if (line.starts_with("#include")) includes_.emplace(line);
    }
  }
  return includes_.size() > before;
}

}  // namespace kiln::selftest
