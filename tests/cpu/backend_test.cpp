#include "cpu/backend.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <cmath>
#include <csignal>
#include <cstdlib>

#include "cpu/every_tactic.h"
#include "cpu/isa.h"
#include "cpu/tuner.h"
#include "graph/evaluate.h"
#include "ops/gather.h"
#include "support/detectors.h"
#include "support/net.h"
#include "support/suite.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(size);  // NOLINT(*-no-malloc)
}
void* operator new(size_t size) {
  if (void* block = operator new(size, std::nothrow)) return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }  // NOLINT(*-no-malloc)
void operator delete(void* block, size_t /*size*/) noexcept { operator delete(block); }

namespace kiln::test {
namespace {

struct Compiled {
  std::unique_ptr<Backend> backend = make_cpu_backend({.threads = 3});
  ExecutablePtr executable;
  std::unique_ptr<Runner> runner = backend->make_runner();

  explicit Compiled(const Graph& graph, int effort = 0) : executable(backend->compile(cpu_plan(graph), {effort})) {}
  std::vector<Tensor> run(Tensors inputs) const { return runner->run(executable, inputs); }
};

/// Sets KILN_CPU_ISA while it lives.
struct ForcedIsa {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  explicit ForcedIsa(const char* name) { setenv("KILN_CPU_ISA", name, 1); }
  ~ForcedIsa() { unsetenv("KILN_CPU_ISA"); }
  // NOLINTEND(concurrency-mt-unsafe)
};

TEST(CpuBackend, RunsDetectorsOnKernelsAloneWithoutAllocating) {
  for (const auto make : {small_yolov5, small_yolor, small_yolov8, small_int8_detector}) {
    const Graph graph = make({1, 3, 32, 48});
    const Compiled compiled(graph);
    for (const LayerInfo& layer : compiled.executable->layers()) EXPECT_NE(layer.tactic, "reference") << layer.op;
    const std::vector<Tensor> inputs = random_inputs(graph);
    std::vector<Tensor> outputs = compiled.run(inputs);

    const void* input = inputs[0].data();
    std::vector<void*> addresses;
    addresses.reserve(outputs.size());
    for (Tensor& output : outputs) addresses.push_back(output.data());
    const int64_t before = allocations;
    compiled.runner->enqueue(compiled.executable, {&input, 1}, addresses, nullptr);
    EXPECT_EQ(allocations, before);
    EXPECT_TRUE(all_close(outputs, evaluate(graph, inputs)));
  }
}

TEST(CpuBackend, RestoredPlansComputeTheSameBits) {
  for (const GraphCase& graph_case : graph_suite()) {
    const Graph graph = graph_case.make();
    const Compiled compiled(graph);
    const auto backend = make_cpu_backend({.threads = 1});
    const auto restored = backend->restore(Blob::from(compiled.backend->save({&compiled.executable, 1})));
    const std::vector<LayerInfo>& layers = compiled.executable->layers();
    if (std::any_of(layers.begin(), layers.end(), [](const LayerInfo& layer) { return layer.tactic == "reference"; }))
      continue;
    ASSERT_EQ(restored.size(), 1) << graph_case.name;
    const std::vector<Tensor> inputs = random_inputs(graph);
    EXPECT_TRUE(all_close(backend->make_runner()->run(restored[0], inputs), compiled.run(inputs), 0))
        << graph_case.name;
  }
}

TEST(CpuBackend, TunedChoicesAreCorrectAndOutlastSaving) {
  Net net;
  const Graph graph = net.finish({net.layer(net.layer(net.input({1, 24, 21, 22}), 32, 3), 48, 3, 2)});
  const Compiled compiled(graph, 3);
  const std::vector<Tensor> inputs = random_inputs(graph);
  EXPECT_TRUE(all_close(compiled.run(inputs), evaluate(graph, inputs)));

  const auto backend = make_cpu_backend({.threads = 3});
  backend->restore(Blob::from(compiled.backend->save({})));
  const ExecutablePtr again = backend->compile(cpu_plan(graph), {});
  for (size_t i = 0; i < again->layers().size(); ++i)
    EXPECT_EQ(again->layers()[i].tactic, compiled.executable->layers()[i].tactic);
}

TEST(CpuBackend, RefusesAPlanThatIsCutShortOrForAnotherInstructionSet) {
  const Compiled compiled(small_yolov5({1, 3, 32, 32}));
  const std::string saved = compiled.backend->save({&compiled.executable, 1});
  for (size_t size = 0; size < saved.size(); size += saved.size() / 50) {
    EXPECT_THROW(compiled.backend->restore(Blob::from(saved.substr(0, size))), Error);
  }
  const ForcedIsa forced(cpu::chosen_isa().name == "portable" ? "amx-emulated" : "portable");
  EXPECT_THROW(make_cpu_backend({})->restore(Blob::from(saved)), Error);
}

TEST(CpuBackend, BFloat16NeedsTheReferenceEvaluatorNoMoreThanFloat32) {
  const ForcedIsa forced("amx-emulated");
  const auto backend = make_cpu_backend({.threads = 1, .bfloat16 = true});
  const auto unplanned = [&](const Plan& plan) {
    const ExecutablePtr executable = backend->compile(plan, {});
    return std::ranges::count(executable->layers(), "reference", &LayerInfo::tactic);
  };
  for (const GraphCase& graph_case : graph_suite()) {
    const Graph graph = graph_case.make();
    EXPECT_LE(unplanned(bfloat16_plan(graph)), unplanned(cpu_plan(graph))) << graph_case.name;
  }
}

TEST(CpuBackend, ChoicesMadeEarlierKeepToTheBudgetForWeights) {
  Net net;
  Plan plan = cpu_plan(net.finish({net.conv(net.input({1, 256, 60, 60}), 256, 3)}));
  const Step step = *std::ranges::find_if(plan.steps, [](const Step& one) { return one.work.index() == 0; });
  constexpr int64_t layers = 12;
  plan.steps.assign(layers, step);
  const auto& conv = std::get<ConvStep>(step.work);
  const cpu::ConvProblem problem(plan, conv);
  const cpu::Machine machine{cpu::chosen_isa(), 2};
  cpu::WeightStore store;
  cpu::Tuner tuner(machine, store);
  const cpu::Choice bulky{.form = 3, .vectors = 2, .block = 24};
  tuner.restore({{problem.family(), {{problem.pixels(), bulky}}}});

  const auto choose = [&] {
    cpu::Blueprint blueprint{plan, std::vector<cpu::Choice>(plan.steps.size())};
    tuner.choose(blueprint, {});
    return blueprint.choices[0];
  };
  const auto own = static_cast<int64_t>(conv.weights.bytes());
  EXPECT_LE(layers * cpu::WeightLayout(problem, choose(), machine).bytes(), (72 << 20) + layers * own);
  plan.steps.resize(1);
  EXPECT_TRUE(choose() == bulky);
}

#if defined(__x86_64__)
TEST(CpuBackendDeathTest, DoesWithoutAmxWhereLinuxRefusesIt) {
  ::testing::FLAGS_gtest_death_test_style = "threadsafe";  // a new process, which has not asked yet
  const auto run_with_small_signal_stack = [] {
    static std::array<char, 8192> memory;
    const stack_t stack{.ss_sp = memory.data(), .ss_size = memory.size()};
    sigaltstack(&stack, nullptr);
    const Graph graph = small_int8_detector({1, 3, 32, 48});
    const std::vector<Tensor> inputs = random_inputs(graph);
    std::_Exit(all_close(Compiled(graph).run(inputs), evaluate(graph, inputs)) ? 0 : 1);
  };
  EXPECT_EXIT(run_with_small_signal_stack(), ::testing::ExitedWithCode(0), "");
}
#endif

TEST(CpuBackend, RefusesAnUnknownInstructionSet) {
  const ForcedIsa forced("mmx");
  EXPECT_THROW(make_cpu_backend({}), Error);
}

TEST(CpuBackend, IgnoresAndKeepsTheCallersFloatMode) {
  const Graph graph = small_yolov5({1, 3, 32, 32});
  const std::vector<Tensor> inputs = random_inputs(graph);
  const Compiled compiled(graph);
  const std::vector<Tensor> expected = compiled.run(inputs);
  std::fesetround(FE_UPWARD);
  const std::vector<Tensor> outputs = compiled.backend->make_runner()->run(compiled.executable, inputs);
  const volatile float tiny = 1e-40F;
  const volatile float rounded_up = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_GT(rounded_up, 1);
  EXPECT_TRUE(all_close(outputs, expected, 0));
}

TEST(CpuBackend, ForgetsNansInfinitiesAndDenormals) {
  const Graph graph = small_yolov8({1, 3, 32, 32});
  const Compiled compiled(graph);
  const std::vector<Tensor> expected = compiled.run(random_inputs(graph));
  for (const float value : {NAN, INFINITY, 1e-40F}) {
    std::vector<Tensor> inputs = random_inputs(graph);
    std::fill_n(inputs[0].data<float>(), inputs[0].count(), value);
    compiled.run(inputs);
    EXPECT_TRUE(all_close(compiled.run(random_inputs(graph)), expected, 0));
  }
}

TEST(CpuBackend, AnIndexOutOfRangeNamesItsNode) {
  Net net;
  net.graph.set_sources({"pick"});
  const Compiled compiled(net.finish({net.graph.add(Gather{0}, {net.input({5, 3}), net.input({1}, DataType::int64)})}));
  try {
    compiled.run(std::vector{Tensor(DataType::float32, {5, 3}), make_tensor<int64_t>({1}, {5})});
    FAIL();
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("node \"pick\""), std::string::npos) << error.what();
  }
}

}  // namespace
}  // namespace kiln::test
