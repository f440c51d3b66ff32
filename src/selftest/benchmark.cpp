#include "selftest/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/median.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "cuda/runtime/device.h"
#include "engine/deviation.h"
#include "ops/support.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "synthetic/mismatch.h"

namespace kiln::selftest {
namespace {

ExecutablePtr compiled(Backend& backend, const Graph& graph, const CompileOptions& options) {
  return backend.compile(make_plan(optimize(graph), backend.traits()), options);
}

Tensor repeated(const Tensor& picture, int64_t batch) {
  Tensor pictures(picture.type(), with_size(picture.shape(), 0, batch));
  for (int64_t i = 0; i < batch; ++i)
    std::memcpy(pictures.data<char>() + i * picture.bytes(), picture.data(), picture.bytes());
  return pictures;
}

/// The reference evaluator would take minutes over a whole network, and the tests hold the CPU's kernels to it.
Tensor result_on_cpu(const Graph& graph, const Tensor& picture) {
  const auto backend = make_cpu_backend({});
  return backend->make_runner()->run(compiled(*backend, graph, {}), {&picture, 1}).at(0);
}

/// The first round lets clocks and caches settle, and shows how many runs fit into the second.
double median_milliseconds(Runner& runner, const ExecutablePtr& executable, Tensors inputs) {
  constexpr double fewest = 3, most = 2000;
  double milliseconds = runner.time(executable, inputs, 1).at(0);
  for (const double budget : {150.0, 500.0}) {
    const auto runs = static_cast<int>(std::clamp(budget / std::max(milliseconds, 1e-3), fewest, most));
    milliseconds = median(runner.time(executable, inputs, runs));
  }
  return milliseconds;
}

void measure(const synthetic::Network& network, int64_t batch, const BenchmarkOptions& options, BenchmarkRow& row) {
  const auto backend = make_cuda_backend({.half = true}, {.ordinal = options.ordinal});
  const Graph graph = network.graph(batch, row.side);
  const auto start = std::chrono::steady_clock::now();
  const ExecutablePtr executable = compiled(*backend, graph, {options.effort, options.progress});
  row.build_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  row.layers = executable->layers();

  const Tensor picture = synthetic::Random(1).tensor(DataType::float32, {1, 3, row.side, row.side}, 0, 1);
  const std::vector<Tensor> inputs{repeated(picture, batch)};
  const auto runner = backend->make_runner();
  Tensor all = runner->run(executable, inputs).at(0);
  row.milliseconds = median_milliseconds(*runner, executable, inputs);
  const Tensor expected = result_on_cpu(batch == 1 ? graph : network.graph(1, row.side), picture);
  for (const int64_t index : {int64_t{0}, batch - 1}) {
    const Tensor one = Tensor::borrow(all.type(), expected.shape(), all.data<char>() + index * expected.bytes());
    const double error = relative_error(one, expected);
    if (!(error <= synthetic::half_tolerance)) row.fault = fmt::format("its output is off by {:.2g}", error);
    row.error = std::max(row.error, error);
  }
}

}  // namespace

BenchmarkRow run_benchmark(const synthetic::Network& network, int64_t batch, const BenchmarkOptions& options) {
  BenchmarkRow row{.side = options.side > 0 ? options.side : network.side};
  try {
    measure(network, batch, options, row);
  } catch (const cuda::OutOfMemory&) {
    row.fits = false;
  } catch (const Error& error) {
    row.fault = error.what();
  }
  return row;
}

}  // namespace kiln::selftest
