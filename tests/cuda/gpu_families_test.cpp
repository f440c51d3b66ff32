// The kernels and rates of GPUs other than Hopper. Any newer GPU runs their kernels.
#include <algorithm>
#include <cstdlib>
#include <optional>
#include <set>

#include "cuda/every_candidate.h"
#include "cuda/planned_gpu.h"
#include "cuda/runtime/device.h"
#include "cuda/tactics/support.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "selftest/kernel_check.h"
#include "support/net.h"

namespace kiln::test {
namespace {

using Families = std::set<std::string>;

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value, 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

cuda::Gpu named_card(const char* name, int sm, cuda::Fp16Sums sums = cuda::Fp16Sums::automatic) {
  const cuda::Gpu typical = cuda::typical_gpu(sm);
  return {name, sm, typical.multiprocessors, typical.shared_per_block, typical.shared_per_multiprocessor, 13000, sums};
}

/// The families that are preferred for a wide 3x3 layer, each with its precision; the cheapest alone with `only_best`.
Families preferred_families(const cuda::Gpu& gpu, bool int8, bool only_best = false) {
  Net net;
  const ValueId x = net.input({8, 256, 40, 40}, int8 ? DataType::int8 : DataType::float32);
  const ValueId y = int8 ? net.int8_conv(x, 256, square_window(3)) : net.conv(x, 256, 3);
  const Plan plan = make_plan(optimize(net.finish({y})), cuda_plan_traits(true));
  const cuda::StepContext context{plan, gpu};
  Families families;
  for (const Group& group : single_groups(plan)) {
    if (!std::holds_alternative<ConvStep>(plan.steps[group.steps[0]].work)) continue;
    const cuda::Candidates candidates = cuda::offers_for(group, context).candidates;
    for (const cuda::Candidate& each : candidates) {
      if (each.preference == candidates[0].preference)
        families.insert(selftest::family_of(each.name) + " " + each.precision);
      if (only_best) break;
    }
  }
  return families;
}

TEST(GpuFamilies, AreOfferedTheirFastestInstructions) {
  struct Card {
    const char* name;
    int sm;
    Families halves;
    const char* bytes;
  };
  const Families both_sums{"mma fp16", "mma-fp16-sums fp16"};
  for (const Card& card : std::vector<Card>{{"Tesla P100-PCIE-16GB", 60, {"half2 fp16"}, "tiled int8"},
                                            {"NVIDIA GeForce GTX 1080 Ti", 61, {"tiled fp32"}, "dp4a int8"},
                                            {"Tesla V100-SXM2-16GB", 70, {"wmma fp16"}, "dp4a int8"},
                                            {"Xavier", 72, {"wmma fp16"}, "wmma int8"},
                                            {"NVIDIA GeForce GTX 1660 SUPER", 75, {"half2 fp16"}, "dp4a int8"},
                                            {"NVIDIA T400 4GB", 75, {"half2 fp16"}, "dp4a int8"},
                                            {"Tesla T4", 75, {"mma fp16"}, "mma int8"},
                                            {"NVIDIA GeForce RTX 2060", 75, both_sums, "mma int8"},
                                            {"NVIDIA A100-SXM4-40GB", 80, {"mma fp16"}, "mma int8"},
                                            {"NVIDIA RTX A6000", 86, {"mma fp16"}, "mma int8"},
                                            {"NVIDIA GeForce MX570", 86, both_sums, "mma int8"},
                                            {"Orin", 87, {"mma fp16"}, "mma int8"},
                                            {"NVIDIA GeForce RTX 5090", 120, both_sums, "mma int8"}}) {
    const cuda::Gpu gpu = named_card(card.name, card.sm);
    EXPECT_EQ(preferred_families(gpu, false), card.halves) << card.name;
    EXPECT_EQ(preferred_families(gpu, true), Families{card.bytes}) << card.name;
  }
}

TEST(Fp16Sums, AreExpectedToPayOnGeForceCardsAndCanBeForcedEitherWay) {
  const Families in_halves{"mma-fp16-sums fp16"};
  EXPECT_EQ(preferred_families(cuda::typical_gpu(86), false, true), in_halves);
  EXPECT_EQ(preferred_families(named_card("NVIDIA H100", 90, cuda::Fp16Sums::on), false), in_halves);
  EXPECT_EQ(preferred_families(named_card("GeForce RTX 3060", 86, cuda::Fp16Sums::off), false), Families{"mma fp16"});
  EXPECT_EQ(preferred_families(named_card("GeForce GTX 1650", 75, cuda::Fp16Sums::off), false), Families{"tiled fp32"});
}

TEST(GpuFamilies, HaveTheirPublishedRates) {
  struct Published {
    const char* name;
    int sm, multiprocessors;
    double gigahertz, gigabytes, fp32_teraflops, tensor_teraflops;
  };
  for (const Published& card : {Published{"V100", 70, 80, 1.53, 900, 15.7, 125},
                                {"Xavier", 72, 8, 1.377, 137, 1.41, 11.3},
                                {"A100", 80, 108, 1.41, 1555, 19.5, 312},
                                {"GeForce RTX 3070", 86, 46, 1.725, 448, 20.3, 40.6},
                                {"GeForce RTX 4090", 89, 128, 2.52, 1008, 82.6, 165.2},
                                {"GeForce RTX 5090", 120, 170, 2.407, 1792, 104.8, 209.5}}) {
    const cuda::Gpu gpu{card.name, card.sm, card.multiprocessors};
    const double hertz = card.gigahertz * 1e9, instruction = gpu.costs.mma_instruction * gpu.costs.fp32_sums_slowdown;
    EXPECT_NEAR(cuda::memory_cycles(gpu, static_cast<int64_t>(card.gigabytes * 1e9)) / hertz, 1, 0.01) << card.name;
    EXPECT_NEAR(cuda::issue_cycles(gpu, 1, card.fp32_teraflops * 1e12 / 2) / hertz, 1, 0.01) << card.name;
    EXPECT_NEAR(2 * 16 * 8 * 16 / instruction * card.multiprocessors * hertz / (card.tensor_teraflops * 1e12), 1, 0.01)
        << card.name;
  }
}

TEST(PlannedGpu, RefusesSettingsThatItCannotFollow) {
  for (const auto& [name, value] : {std::pair{"KILN_CUDA_AS", "ampere"},
                                    {"KILN_CUDA_AS", "89"},
                                    {"KILN_CUDA_AS", "79"},
                                    {"KILN_FP16_SUMS", "maybe"}}) {
    const ScopedVariable setting(name, value);
    try {
      cuda::planned_gpu(cuda::typical_gpu(86), true, 0);
      ADD_FAILURE() << value;
    } catch (const Error& error) {
      EXPECT_TRUE(std::string(error.what()).starts_with(name)) << error.what();
    }
  }
}

/// Runs one family's kernels as an older GPU.
struct OlderFamily {
  const char *as, *family;
  int least_sm;
  bool int8 = false;
};

void PrintTo(const OlderFamily& each, std::ostream* stream) { *stream << each.family; }  // NOLINT

class OlderKernels : public ::testing::TestWithParam<OlderFamily> {
 protected:
  void SetUp() override {
    KILN_NEEDS_GPU();
    const cuda::Gpu& gpu = cuda::Device::open(0).gpu;
    if (gpu.sm < GetParam().least_sm) GTEST_SKIP() << "this GPU is older still";
    if (std::string_view(GetParam().as) == "75" && !gpu.has_tensor_cores()) GTEST_SKIP() << "it has no tensor cores";
  }
  static void check(const Graph& graph, bool dynamic = false) {
    EXPECT_GT(check_every_candidate(graph, {.dynamic = dynamic, .candidates = 2, .named = GetParam().family}), 0U);
  }

 private:
  ScopedVariable as_{"KILN_CUDA_AS", GetParam().as}, sums_{"KILN_FP16_SUMS", "on"};
};

TEST_P(OlderKernels, MatchTheReference) {
  Net net;
  const bool int8 = GetParam().int8;
  const auto layer = [&](ValueId x, int64_t filters, const Window& window) {
    return int8 ? net.quantize(net.int8_conv(x, filters, window, 1, 11), 1.0 / 32)
                : net.silu(net.conv(x, filters, window));
  };
  ValueId x = layer(net.input({2, 21, 29, 35}, int8 ? DataType::int8 : DataType::float32), 80, square_window(3));
  x = layer(layer(net.pool(x, square_window(2, 2)), 136, square_window(3, 2)), 19, square_window(1));
  const Graph graph = net.finish({x});
  for (const bool dynamic : {false, true}) check(graph, dynamic);
}

class VoltaKernels : public OlderKernels {};

TEST_P(VoltaKernels, MultiplyActivations) {
  Net net;
  const ValueId x = net.input({2, 75, 16});
  const auto turned = [&](ValueId y) { return net.transpose(y, {0, 2, 1}); };
  const ValueId a = net.linear(x, 40), b = net.linear(x, 40), c = net.linear(x, 72);
  const ValueId scores = net.relu(build::matmul(net.graph, a, turned(b)));
  check(net.finish({net.linear(net.graph.add(Attention{0.5F}, {a, b, c}), 8), build::matmul(net.graph, scores, c),
                    build::matmul(net.graph, turned(a), c)}));
}

class KernelsWithFp16Sums : public OlderKernels {};

/// The first run reaches -179,000, the later ones stay in range, and the sum is about 11,000. An infinity would leave
/// the ReLU as 0.
TEST_P(KernelsWithFp16Sums, AreRightWhereARunOverflows) {
  constexpr int64_t filters = 32, channels = 288;
  Net net;
  Tensor weights(DataType::float32, {filters, channels, 1, 1});
  for (int64_t i = 0; i < weights.count(); ++i) weights.data<float>()[i] = i % channels < 32 ? -32.0F : 4.25F;
  const ValueId x = net.relu(net.add(net.mul(net.input({1, channels, 17, 19}), net.scalar(25)), net.scalar(175)));
  const ValueId y =
      net.graph.add(Conv{square_window(1)}, {x, net.graph.add_constant(weights), net.constant({filters})});
  check(net.finish({net.conv(net.relu(y), 8, 3)}));
}

TEST_P(KernelsWithFp16Sums, PassANanOn) {
  Net net;
  const ValueId roots = net.apply(ScalarOp::sqrt, {net.add(net.input({1, 32, 17, 19}), net.scalar(0.999))});
  check(net.finish({net.conv(roots, 32, 3)}));
}

std::string older_family_name(const ::testing::TestParamInfo<OlderFamily>& info) {
  return fmt::format("{}_{}", info.param.as, info.param.int8 ? "int8" : "fp16");
}

const OlderFamily with_fp16_sums[] = {{"80", "mma-fp16-sums", 80}, {"75", "mma-fp16-sums", 75}, {"gtx16", "half2", 75}};
const OlderFamily with_wide_sums[] = {{"70", "wmma", 70}, {"72", "wmma", 72, true}, {"61", "dp4a", 61, true}};

INSTANTIATE_TEST_SUITE_P(Fp16Sums, OlderKernels, ::testing::ValuesIn(with_fp16_sums), older_family_name);
INSTANTIATE_TEST_SUITE_P(WideSums, OlderKernels, ::testing::ValuesIn(with_wide_sums), older_family_name);
INSTANTIATE_TEST_SUITE_P(Fp16Sums, KernelsWithFp16Sums, ::testing::ValuesIn(with_fp16_sums), older_family_name);
INSTANTIATE_TEST_SUITE_P(Products, VoltaKernels, ::testing::Values(OlderFamily{"70", "wmma-matmul", 70}),
                         older_family_name);
INSTANTIATE_TEST_SUITE_P(Attention, VoltaKernels, ::testing::Values(OlderFamily{"70", "wmma-attention", 70}),
                         older_family_name);

}  // namespace
}  // namespace kiln::test
