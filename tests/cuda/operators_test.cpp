// The kernels other than convolutions, on the sizes and ties where they change their ways.
#include <map>

#include "cuda/every_candidate.h"
#include "cuda/tactics/tactic.h"
#include "graph/evaluate.h"
#include "ops/cumulative.h"
#include "ops/detection_nms.h"
#include "ops/gather.h"
#include "ops/non_zero.h"
#include "ops/roi_align.h"
#include "ops/scatter.h"
#include "passes/optimize.h"
#include "plan/layer_info.h"
#include "plan/lower.h"
#include "plan/reference.h"
#include "support/close.h"
#include "support/net.h"
#include "support/suite.h"

namespace kiln::test {
namespace {

using Values = Net::Values;

/// Whole numbers from `-limit` to `limit`, so that many are equal.
ValueId whole_numbers(Net& net, const Shape& shape, int limit, DataType type = DataType::float32) {
  const ValueId numbers = build::with_scalar(net.graph, ScalarOp::fmod, net.input(shape, DataType::int64), limit + 1);
  return build::cast(net.graph, numbers, type);
}

Values suppression(Net& net, const DetectionNms& op, const Shape& scores, int64_t boxes_each = 1) {
  return net.graph.add_multi(
      op, {whole_numbers(net, {scores[0], scores[1], boxes_each, 4}, 6), whole_numbers(net, scores, 9)});
}

Values rotated_suppression(Net& net, DetectionNms::Rotation rotation) {
  const DetectionNms op{.max_detections = 150, .limit_each_class = true, .iou_threshold = 0.3F, .rotation = rotation};
  return net.graph.add_multi(op, {net.input({2, 150, 1, 5}), whole_numbers(net, {2, 150, 2}, 9)});
}

Values true_places(Net& net, int64_t rows, int64_t columns) {
  const ValueId flags = net.input({rows, columns}, DataType::boolean);
  return net.graph.add_multi(NonZero{}, {net.reshape(net.slice(flags, 1, {columns - 1, 1}), {rows})});
}

Values pyramid(Net& net, ValueId x, bool chained) {
  Values parts{x};
  for (int i = 1; i <= 3; ++i)
    parts.push_back(net.pool(chained ? parts.back() : x, square_window(chained ? 5 : 17 - 4 * i)));
  return parts;
}

ValueId pooled(Net& net, const Shape& shape, bool chained) {
  return net.conv(net.cat(pyramid(net, net.conv(net.input(shape), 40), chained)), 8);
}

ValueId attention(Net& net, ValueId x) {
  const auto head = [&] {
    return net.reshape(net.conv(x, 32), {net.shape(x)[0], 2, 16, net.shape(x)[2] * net.shape(x)[3]});
  };
  const auto turned = [&](ValueId y) { return net.transpose(y, {0, 1, 3, 2}); };
  const ValueId queries = turned(head());
  const ValueId weights = net.graph.add(Softmax{3}, {build::matmul(net.graph, queries, head())});
  return net.reshape(build::matmul(net.graph, head(), turned(weights)),
                     {net.shape(x)[0], 32, net.shape(x)[2], net.shape(x)[3]});
}

std::vector<GraphCase> operator_extremes() {
  const std::map<std::string, std::function<Values(Net&)>> cases = {
      {"nms_at_thresholds", [](Net& net) { return suppression(net, {50, 200, false, 5, 0.5F}, {3, 301, 3}); }},
      {"nms_past_thresholds_in_rounds",
       [](Net& net) { return suppression(net, {1500, 5000, false, -3, 0.5F, false, 1}, {2, 1500, 5}); }},
      {"nms_limited_in_each_class",
       [](Net& net) {
         return suppression(net, {900, 400, true, 0, 0.25F, false, 0, false, 1, 1, -1}, {2, 1200, 4}, 4);
       }},
      {"nms_of_more_than_are_listed",
       [](Net& net) { return suppression(net, {100, 3000, false, -9, 0.1F, true, -1, true}, {1, 3400, 80}); }},
      {"nms_at_a_given_threshold",
       [](Net& net) {
         const ValueId threshold = net.apply(ScalarOp::abs, {net.input({})});
         return net.graph.add_multi(
             DetectionNms{.max_detections = 40, .reads_threshold = true},
             {whole_numbers(net, {2, 90, 1, 4}, 6), whole_numbers(net, {2, 90, 2}, 9), threshold});
       }},
      {"nms_by_prob_iou", [](Net& net) { return rotated_suppression(net, DetectionNms::Rotation::prob_iou); }},
      {"nms_by_rotated_iou", [](Net& net) { return rotated_suppression(net, DetectionNms::Rotation::iou); }},
      {"non_zero_of_few", [](Net& net) { return true_places(net, 37, 1); }},
      {"non_zero_in_long_chunks", [](Net& net) { return true_places(net, 70001, 1); }},
      {"non_zero_of_a_column", [](Net& net) { return true_places(net, 1500, 3); }},
      {"nms_of_nothing", [](Net& net) { return suppression(net, {7, 50, false, 10, 0.5F}, {2, 33, 2}); }},
      {"top_k_of_many", [](Net& net) { return net.graph.add_multi(TopK{1, 300}, {net.input({2, 24000})}); }},
      {"top_k_of_anchors", [](Net& net) { return net.graph.add_multi(TopK{1, 300}, {net.input({1, 8400})}); }},
      {"top_k_of_ties",
       [](Net& net) { return net.graph.add_multi(TopK{0, 999, false}, {whole_numbers(net, {8400, 2}, 2)}); }},
      {"long_rows",
       [](Net& net) -> Values {
         const ValueId x = net.input({3, 5000, 5});
         return {net.graph.add(Softmax{1}, {x}), net.graph.add(Normalize{{1, 2}, 1e-5F}, {x}),
                 net.graph.add(ArgExtreme{1}, {x}), build::reduce(net.graph, Reduce::Kind::max, x, {0, 1, 2})};
       }},
      {"pools_on_a_large_map", [](Net& net) -> Values { return {pooled(net, {2, 8, 45, 141}, true)}; }},
      {"pools_side_by_side", [](Net& net) -> Values { return {pooled(net, {3, 8, 20, 20}, false)}; }},
      {"attention",
       [](Net& net) -> Values { return {net.conv(attention(net, net.conv(net.input({2, 8, 12, 14}), 16)), 8)}; }},
      {"scatters_that_collide",
       [](Net& net) -> Values {
         const ValueId x = net.input({7, 9, 5});
         const auto indices = [&](const Shape& shape) { return whole_numbers(net, shape, 6, DataType::int64); };
         return {net.graph.add(ScatterND{}, {x, indices({300, 2}), net.input({300, 5})}),
                 net.graph.add(ScatterElements{1}, {x, indices({6, 40, 5}), net.input({6, 40, 5})})};
       }},
      {"running_sums", [](Net& net) -> Values { return {net.graph.add(Cumulative{1}, {net.input({3, 37, 5})})}; }},
      {"regions", [](Net& net) -> Values {
         const Values inputs{net.conv(net.input({2, 8, 11, 9}), 16), whole_numbers(net, {9, 4}, 20),
                             whole_numbers(net, {9}, 1, DataType::int64)};
         return {net.graph.add(RoiAlign{3, 2, 0, 0.5F}, inputs),
                 net.graph.add(RoiAlign{2, 2, 2, 1, false, true}, inputs),
                 net.graph.add(RoiAlign{2, 2, 2, 1, true, true, true}, inputs),
                 net.graph.add(RoiAlign{.height = 2, .half_pixel = false, .sample_offset = 0, .clamps = true}, inputs)};
       }}};
  std::vector<GraphCase> graphs;
  for (const auto& [name, outputs] : cases) {
    graphs.push_back({name, [outputs = outputs] {
                        Net net;
                        return net.finish(outputs(net));
                      }});
  }
  return graphs;
}

Plan gpu_plan(const Graph& graph) { return make_plan(optimize(graph), {.half = true, .pixel_alignment = 16}); }

class Operators : public ::testing::TestWithParam<GraphCase> {};

TEST_P(Operators, HaveCandidatesOnEveryGpu) {
  const Plan plan = gpu_plan(GetParam().make());
  for (const int sm : {61, 75, 90}) {
    const cuda::Gpu gpu = cuda::typical_gpu(sm);
    for (const Group& group : single_groups(plan)) {
      EXPECT_FALSE(cuda::offers_for(group, {plan, gpu}).candidates.empty())
          << layer_info(plan, group).op << " on " << sm;
    }
  }
}

TEST_P(Operators, MatchTheReference) {
  KILN_NEEDS_GPU();
  check_every_candidate(GetParam().make(), {.half = true, .candidates = 6});
  check_every_candidate(GetParam().make(), {.half = false, .dynamic = true, .candidates = 2});
}

INSTANTIATE_TEST_SUITE_P(Extremes, Operators, ::testing::ValuesIn(operator_extremes()),
                         [](const auto& info) { return info.param.name; });

TEST(PoolChains, AreOneLayer) {
  KILN_NEEDS_NVRTC();
  for (const bool chained : {true, false}) {
    Net net;
    const Plan plan = gpu_plan(net.finish({pooled(net, {2, 8, 15, 17}, chained)}));
    const ExecutablePtr executable = make_cuda_backend({.half = true}, {.target_sm = 86})->compile(plan, {});
    const auto is_pool = [](const LayerInfo& layer) { return layer.op == "Pool"; };
    EXPECT_EQ(std::count_if(executable->layers().begin(), executable->layers().end(), is_pool), 1);
  }
}

TEST(DynamicShapes, LeaveEverySourceAsItIs) {
  const cuda::Gpu gpu = cuda::typical_gpu(72);
  std::map<std::string, std::string> sources;
  size_t compared = 0;
  for (const Shape& shape : {Shape{1, 8, 20, 20}, Shape{3, 8, 13, 37}, Shape{2, 8, 64, 40}}) {
    Net net;
    ValueId x = net.conv(net.conv(pooled(net, shape, true), 16), 16, 3, 1, 16);
    x = net.conv(attention(net, net.conv(x, 16)), 16);
    x = net.mul(x, build::reduce(net.graph, Reduce::Kind::mean, x, {2, 3}));
    x = net.resize(net.pool(x, square_window(3, 2), Pool::Kind::average), shape[2], shape[3], true);
    const ValueId rows = net.transpose(net.reshape(x, {shape[0], 16, shape[2] * shape[3]}), {0, 2, 1});
    const ValueId boxes = build::unsqueeze(net.graph, net.slice(rows, 2, {0, 4}), 2);
    Values outputs = net.graph.add_multi(DetectionNms{}, {boxes, rows});
    for (const ValueId best : net.graph.add_multi(TopK{1, 10}, {rows})) outputs.push_back(best);
    outputs.push_back(net.add(net.transpose(net.input({shape[0], shape[2], shape[3], 16}), {0, 3, 1, 2}), x));

    const Plan plan = gpu_plan(net.finish(outputs));
    for (size_t i = 0; i < plan.steps.size(); ++i) {
      const cuda::StepContext context{plan, gpu, true};
      for (const cuda::Candidate& candidate : cuda::offers_for(single_groups(plan)[i], context).candidates) {
        std::string source;
        for (const cuda::LaunchSpec& launch : candidate.make()) source += launch.source;
        const auto [known, is_new] = sources.emplace(fmt::format("{} {}", i, candidate.name), source);
        EXPECT_TRUE(!is_new || shape[0] == 1) << known->first << " is new at " << to_string(shape);
        EXPECT_TRUE(known->second == source) << known->first;
        compared += is_new ? 0 : 1;
      }
    }
  }
  EXPECT_EQ(compared, 2 * sources.size());
}

TEST(DynamicShapes, LeaveAGateItsOwnStepHoweverSmallThePicture) {
  for (const bool is_linear : {false, true}) {
    const auto steps = [&](const Shape& shape) {
      Net net;
      const ValueId x = net.conv(net.input(shape), 16);
      const ValueId means = build::reduce(net.graph, Reduce::Kind::mean, x, {2, 3});
      const ValueId gate = is_linear
                               ? net.reshape(net.linear(net.reshape(means, {shape[0], 16}), 16), {shape[0], 16, 1, 1})
                               : net.conv(means, 16);
      return gpu_plan(net.finish({net.conv(net.mul(x, net.sigmoid(gate)), 8)})).steps.size();
    };
    for (const Shape& shape : {Shape{1, 8, 2, 2}, Shape{3, 8, 3, 4}})
      EXPECT_EQ(steps(shape), steps({shape[0], 8, 7, 7})) << to_string(shape) << is_linear;
  }
}

TEST(Gather, ReportsAnIndexOutOfRange) {
  KILN_NEEDS_GPU();
  Net net;
  const ValueId data = net.input({4, 8});
  const Graph graph = net.finish({net.graph.add(Gather{0}, {data, net.input({2}, DataType::int64)})});
  const auto backend = make_cuda_backend({});
  const ExecutablePtr executable = backend->compile(make_plan(graph, backend->traits()), {});
  const auto runner = backend->make_runner();
  const auto run = [&](int64_t index) {
    return runner->run(executable,
                       std::vector{Tensor(DataType::float32, {4, 8}), make_tensor<int64_t>({2}, {0, index})});
  };
  for (const int64_t index : {int64_t{4}, int64_t{-5}, int64_t{1} << 32}) EXPECT_THROW(run(index), Error) << index;
  EXPECT_NO_THROW(run(-4));
}

}  // namespace
}  // namespace kiln::test
