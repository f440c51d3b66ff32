// Fits the constants of cuda/cost_model.h to a GPU's times, and needs no GPU itself:
//
//   KILN_CACHE_MB=0 kiln build MODEL --effort 2 --verbose 2>LOG     on the GPU, for models of fixed shapes
//   fit_cost_model SM MEGAHERTZ MODEL LOG [MODEL LOG...]

#include <cmath>
#include <deque>
#include <fstream>
#include <numeric>
#include <regex>

#include "cuda/backend.h"
#include "cuda/task.h"
#include "onnx/file.h"
#include "ops/import.h"
#include "passes/optimize.h"
#include "plan/lower.h"

namespace kiln::cuda {
namespace {

using Vector = std::vector<double>;

struct TimedTask {
  Task task;
  std::vector<std::string> names;
  Vector cycles;
};

/// A chain's key without the steps that had been fused with its first and its last.
std::string outer_steps(const std::string& key) {
  static const std::regex form("(.*?)(?: then .*)? through (?:.* then )?(.*)");
  return std::regex_replace(key, form, "$1 through $2");
}

void read_log(const char* file, const StepContext& context, double megahertz, std::vector<TimedTask>& timed) {
  const std::regex form(R"(debug: (.*): ((?:wgmma|mma|stem|chain) .*) takes ([\d.]+) us)");
  std::map<std::string, TimedTask> by_key;
  const std::vector<Task> tasks = make_tasks(context);
  for (const Task& task : tasks) by_key.emplace(task.key, TimedTask{task});
  for (const MergedTask& chain : chained_tasks(tasks)) by_key.emplace(chain.task.key, TimedTask{chain.task});
  std::ifstream log(file);
  std::smatch match;
  for (std::string line; std::getline(log, line);) {
    const auto found = std::regex_search(line, match, form) ? by_key.find(outer_steps(match[1])) : by_key.end();
    if (found == by_key.end()) continue;
    found->second.names.push_back(match[2]);
    found->second.cycles.push_back(std::stod(match[3]) * megahertz);
  }
  for (auto& [key, each] : by_key) {
    if (!each.names.empty()) timed.push_back(std::move(each));
  }
}

/// The logarithm of each candidate's cost over its time.
Vector errors_of(std::vector<TimedTask>& timed) {
  Vector errors;
  for (auto& [task, names, cycles] : timed) {
    const Candidates candidates = task.offers(names).candidates;
    for (size_t i = 0; i < names.size(); ++i) {
      const auto found = std::ranges::find(candidates, names[i], &Candidate::name);
      if (found != candidates.end()) errors.push_back(std::log(found->cost / cycles[i]));
    }
  }
  return errors;
}

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

/// One damped Gauss-Newton step on the constants' logarithms, solved by coordinate descent.
void improve(const std::vector<double*>& constants, std::vector<TimedTask>& timed) {
  constexpr double nudge = 0.01, damping = 2;
  Vector errors = errors_of(timed), steps(constants.size());
  std::vector<Vector> slopes;
  for (double* constant : constants) {
    const double old = std::exchange(*constant, *constant * std::exp(nudge));
    Vector& slope = slopes.emplace_back(errors_of(timed));
    for (size_t i = 0; i < slope.size(); ++i) slope[i] = (slope[i] - errors[i]) / nudge;
    *constant = old;
  }
  for (size_t turn = 0; turn < 100 * steps.size(); ++turn) {
    const size_t at = turn % steps.size();
    const double change = -(dot(slopes[at], errors) + damping * steps[at]) / (dot(slopes[at], slopes[at]) + damping);
    steps[at] += change;
    for (size_t i = 0; i < errors.size(); ++i) errors[i] += change * slopes[at][i];
  }
  for (size_t at = 0; at < steps.size(); ++at) *constants[at] *= std::exp(steps[at]);
}

void fit(std::span<char*> arguments) {
  Gpu gpu = typical_gpu(std::stoi(arguments[0]));
  const PlanTraits traits = make_cuda_backend({.half = true}, {.target_sm = gpu.sm})->traits();
  std::deque<Plan> plans;
  std::vector<TimedTask> timed;
  for (size_t i = 2; i + 1 < arguments.size(); i += 2) {
    plans.push_back(make_plan(optimize(import_model(onnx::load(arguments[i]), {}).graph), traits));
    read_log(arguments[i + 1], {plans.back(), gpu}, std::stod(arguments[1]), timed);
  }
#define KILN_ADDRESS(name, value) &gpu.costs.name,
  const std::vector<double*> constants{KILN_COST_CONSTANTS(KILN_ADDRESS)};
  for (int round = 0; round <= 6; ++round) {
    if (round > 0) improve(constants, timed);
    const Vector errors = errors_of(timed);
    fmt::print("// {} times, off by {:.1f}%\n", errors.size(),
               100 * std::sqrt(dot(errors, errors) / std::ssize(errors)));
  }
#define KILN_PRINT(name, value) fmt::print(".{} = {:.3g},\n", #name, gpu.costs.name);
  KILN_COST_CONSTANTS(KILN_PRINT)
}

}  // namespace
}  // namespace kiln::cuda

int main(int count, char** arguments) {
  if (count < 5) {
    fmt::print(stderr, "usage: fit_cost_model SM MEGAHERTZ MODEL LOG [MODEL LOG...]\n");
    return 2;
  }
  kiln::cuda::fit({arguments + 1, arguments + count});
}
