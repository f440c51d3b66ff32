#include <cstdlib>

#include "base/thread_pool.h"
#include "cuda/every_candidate.h"
#include "cuda/runtime/compiler.h"
#include "cuda/runtime/device.h"
#include "cuda/runtime/nvrtc.h"
#include "cuda/stored.h"
#include "graph/evaluate.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "support/close.h"
#include "support/detectors.h"
#include "support/net.h"
#include "support/suite.h"

namespace kiln::test {
namespace {

ExecutablePtr compile_graph(Backend& backend, const Graph& graph, int effort = 0) {
  return backend.compile(make_plan(optimize(graph), backend.traits()), {.effort = effort});
}

void expect_right(Runner& runner, const ExecutablePtr& executable, const Graph& graph, double tolerance) {
  const std::vector<Tensor> inputs = random_inputs(graph);
  EXPECT_TRUE(all_close(runner.run(executable, inputs), evaluate(graph, inputs), tolerance));
}

Graph two_layers(const Shape& input) {
  Net net;
  return net.finish({net.conv(net.layer(net.input(input), 16, 3, 2), 16, 3)});
}

TEST(CudaBackend, RunsDetectors) {
  KILN_NEEDS_GPU();
  for (const auto make : {small_yolov5, small_yolor, small_yolov8, small_int8_detector}) {
    const Graph graph = make({2, 3, 40, 56});
    const auto backend = make_cuda_backend({.half = true});
    const ExecutablePtr executable = compile_graph(*backend, graph);
    expect_right(*backend->make_runner(), executable, graph, half_tolerance);
    for (const LayerInfo& layer : executable->layers()) EXPECT_NE(layer.tactic, "reference") << layer.op;
  }
}

TEST(CudaBackend, AddsResidualsInPlaceAndProfilesThemWithoutOverflow) {
  KILN_NEEDS_GPU();
  Net net;
  ValueId x = net.mul(net.conv(net.input({2, 8, 19, 23}), 128), net.scalar(3000));
  for (const int64_t kernel : {1, 3, 1}) x = net.add(x, net.conv(net.relu(net.conv(x, 32)), 128, kernel));
  const Graph graph = net.finish({net.conv(x, 8)});
  const auto backend = make_cuda_backend({.half = true});
  const ExecutablePtr executable = compile_graph(*backend, graph);
  EXPECT_LT(executable->memory().arena, 2 * 2 * 19 * 23 * 128 * 2);
  const auto runner = backend->make_runner();
  EXPECT_EQ(runner->profile(executable, random_inputs(graph), 1).size(), executable->layers().size());
  expect_right(*runner, executable, graph, half_tolerance);
}

TEST(CudaBackend, RunsRandomGraphs) {
  KILN_NEEDS_GPU();
  for (uint64_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = random_graph(seed);
    const auto backend = make_cuda_backend({});
    expect_right(*backend->make_runner(), compile_graph(*backend, graph), graph, float_tolerance);
  }
}

TEST(CudaBackend, RunsWhatNoTacticTakesOnTheHost) {
  KILN_NEEDS_GPU();
  Net net;
  const Shape ones{1, 1, 1};
  const ValueId volume = net.conv(net.relu(net.input({1, 2, 3, 4, 5})), 3, {{2, 2, 2}, ones, ones, ones, ones});
  const Graph graph = net.finish({net.sigmoid(volume)});
  const auto backend = make_cuda_backend({});
  const ExecutablePtr executable = compile_graph(*backend, graph);
  EXPECT_EQ(executable->layers().at(1).tactic, "reference");
  expect_right(*backend->make_runner(), executable, graph, float_tolerance);
  EXPECT_TRUE(backend->restore(Blob::from(backend->save({&executable, 1}))).empty());
}

TEST(CudaBackend, RestoresATunedPlanAndTakesNewShapes) {
  KILN_NEEDS_GPU();
  const Graph graph = two_layers({2, 3, 33, 47});
  const auto builder = make_cuda_backend({.half = true, .dynamic = true});
  const ExecutablePtr built = compile_graph(*builder, graph, 1);
  const auto backend = make_cuda_backend({.half = true, .dynamic = true});
  const std::vector<ExecutablePtr> restored = backend->restore(Blob::from(builder->save({&built, 1})));
  const auto runner = backend->make_runner();
  for (const Shape& shape : {Shape{1, 3, 9, 8}, Shape{5, 3, 130, 71}}) {
    expect_right(*runner, restored.at(0), graph, half_tolerance);
    expect_right(*runner, compile_graph(*backend, two_layers(shape)), two_layers(shape), half_tolerance);
  }
}

TEST(CudaBackend, FollowsBuffersThatMoveBetweenCalls) {
  KILN_NEEDS_GPU();
  const Graph graph = two_layers({1, 3, 20, 24});
  const auto backend = make_cuda_backend({.half = true});
  const ExecutablePtr executable = compile_graph(*backend, graph);
  const auto runner = backend->make_runner();
  const cuda::Device& device = cuda::Device::open(0);
  const cuda::DeviceScope scope(device);
  const cuda::Stream stream(device);
  const TensorType in = executable->input_types()[0], out = executable->output_types()[0];
  std::vector<cuda::PinnedMemory> memory;
  for (int call = 0; call < 3; ++call) {
    const void* input = memory.emplace_back(device, in.bytes()).host();
    std::memcpy(memory.back().host(), random_inputs(graph, call)[0].data(), in.bytes());
    void* output = memory.emplace_back(device, out.bytes()).host();
    runner->enqueue(executable, {&input, 1}, {&output, 1}, stream.handle());
  }
  stream.synchronize();
  for (size_t call = 0; call < 3; ++call) {
    EXPECT_TRUE(is_close(Tensor::borrow(out.type, out.shape, memory[2 * call + 1].host()),
                         evaluate(graph, random_inputs(graph, call))[0], half_tolerance));
  }
}

TEST(CudaBackend, NamesTheBatchThatWouldFit) {
  KILN_NEEDS_GPU();
  try {
    compile_graph(*make_cuda_backend({.half = true}), two_layers({100000, 3, 640, 640}), 1);
    ADD_FAILURE() << "it fitted";
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("MB are free"), std::string::npos) << error.what();
    EXPECT_NE(error.hint().find("a batch of"), std::string::npos) << error.hint();
  }
}

TEST(Compiler, GivesManyThreadsTheSameCode) {
  KILN_NEEDS_NVRTC();
  constexpr int threads = 14;  // enough for further copies of the library
  const cuda::Nvrtc& nvrtc = *cuda::Nvrtc::find(cuda::choose_target(80, 0).cuda_major);
  const auto compile = [&] {
    return nvrtc.compile("__global__ void kernel(int* p) { *p = 7; }", {"-arch=sm_80"}, false);
  };
  std::vector<std::string> binaries(threads);
  parallel_for(threads, [&](int64_t i) { binaries[i] = compile(); }, threads);
  EXPECT_EQ(binaries, std::vector(threads, compile()));
}

class CrossBuild : public ::testing::TestWithParam<int> {};

TEST_P(CrossBuild, NeedsNoNewKernelForANewShape) {
  KILN_NEEDS_NVRTC();
  const auto backend = make_cuda_backend({.half = true, .dynamic = true}, {.target_sm = GetParam()});
  std::vector<ExecutablePtr> executables;
  for (const Shape& shape : {Shape{1, 3, 64, 64}, Shape{7, 3, 90, 34}}) {
    executables.push_back(compile_graph(*backend, two_layers(shape)));
    for (const LayerInfo& layer : executables.back()->layers()) EXPECT_EQ(layer.precision, "fp16") << layer.tactic;
  }
  const cuda::StoredPlans plans = cuda::read_plans(Blob::from(backend->save(executables)));
  EXPECT_EQ(plans.programs.size(), 2U);
  EXPECT_EQ(plans.kernels.size(), executables[0]->layers().size());
}

INSTANTIATE_TEST_SUITE_P(Targets, CrossBuild, ::testing::Values(75, 87, 90));

TEST(StoredPlans, AreRefusedWhenDamagedOrForAnotherGpu) {
  KILN_NEEDS_NVRTC();
  const auto backend = make_cuda_backend({.half = true, .dynamic = true}, {.target_sm = 87});
  const ExecutablePtr executable = compile_graph(*backend, two_layers({1, 3, 64, 64}));
  const std::string saved = backend->save({&executable, 1});
  EXPECT_EQ(cuda::write_plans(cuda::read_plans(Blob::from(saved))), saved);
  EXPECT_THROW(make_cuda_backend({}, {.target_sm = 86})->restore(Blob::from(saved)), Error);
  for (size_t size = 0; size < saved.size(); size += saved.size() / 50) {
    EXPECT_THROW(cuda::read_plans(Blob::from(saved.substr(0, size))), Error);
  }
  cuda::StoredPlans plans = cuda::read_plans(Blob::from(saved));
  plans.programs[0].launches[0].launch.pointers[0].at = 1 << 20;
  EXPECT_THROW(cuda::read_plans(Blob::from(cuda::write_plans(plans))), Error);
}

}  // namespace
}  // namespace kiln::test
