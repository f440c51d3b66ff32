#include <gtest/gtest.h>

#include <map>
#include <set>

#include "cpu/backend.h"
#include "cuda/codegen/kernel_files.h"
#include "engine/deviation.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "selftest/kernel_sample.h"
#include "synthetic/mismatch.h"
#include "synthetic/networks.h"

namespace kiln::test {
namespace {

void add_included_files(std::string_view source, std::set<std::string>& reached) {
  for (const cuda::KernelFile& file : cuda::kernel_files()) {
    const bool is_included = source.find(fmt::format("#include \"{}\"", file.name)) != std::string_view::npos;
    if (is_included && reached.insert(file.name).second) add_included_files(file.text, reached);
  }
}

/// A new kernel needs a layer in selftest/problems.cpp that it is offered for.
TEST(Selftest, ReachesEveryKernelFile) {
  const std::vector<uint8_t> pixels(selftest::frame_bytes);
  const std::vector<selftest::Problem> problems = selftest::problems(pixels.data());
  const selftest::KernelSample sample(cuda::typical_gpu(90), problems, 6);
  std::set<std::string> reached;
  add_included_files("#include \"mask_edges.cuh\"", reached);  // which has a check of its own
  for (const auto& planned : sample.plans()) {
    for (const auto& entry : planned.entries) {
      for (const cuda::LaunchSpec& launch : entry.implementation.launches) add_included_files(launch.source, reached);
    }
  }
  for (const cuda::KernelFile& file : cuda::kernel_files()) EXPECT_TRUE(reached.contains(file.name)) << file.name;
}

TEST(Selftest, HasNetworksOfThePublishedSize) {
  // GFLOP, from each network's own repository.
  const std::map<std::string_view, double> published{{"yolo11n", 6.5},       {"yolov8n", 8.7},    {"yolov5s", 16.5},
                                                     {"yolov7", 104.7},      {"yolor-p6", 325.6}, {"resnet50", 8.18},
                                                     {"resnet50-int8", 8.18}};
  for (const synthetic::Network& network : synthetic::networks()) {
    const Graph graph = network.graph(1, network.side);
    double flops = 0;
    for (const Node& node : graph.nodes()) flops += static_cast<double>(node.op.flops(graph.types(node.inputs)));
    EXPECT_NEAR(flops / 1e9 / published.at(network.name), 1, 0.015) << network.name;
  }
}

/// Or else a benchmark's check would miss a fault in the early layers.
TEST(Selftest, HasNetworksWhoseOutputsDependOnThePicture) {
  constexpr int64_t side = 128;
  for (const synthetic::Network& network : synthetic::networks()) {
    const auto backend = make_cpu_backend({});
    const Graph graph = network.graph(1, side);
    const ExecutablePtr executable = backend->compile(make_plan(optimize(graph), backend->traits()), {});
    const auto result = [&](double brightest) {
      const Tensor picture = synthetic::Random(1).tensor(DataType::float32, {1, 3, side, side}, 0, brightest);
      return backend->make_runner()->run(executable, {&picture, 1}).at(0);
    };
    EXPECT_GT(relative_error(result(0), result(1)), synthetic::half_tolerance) << network.name;
  }
}

}  // namespace
}  // namespace kiln::test
