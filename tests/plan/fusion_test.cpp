// What passes and plans make of known networks. That they compute the right thing is agreement_test's part.

#include <gtest/gtest.h>

#include <map>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "passes/optimize.h"
#include "plan/layer_info.h"
#include "plan/lower.h"
#include "plan/print.h"
#include "plan/step_views.h"
#include "plan/traits.h"
#include "plan/views.h"
#include "support/detectors.h"
#include "support/net.h"
#include "support/suite.h"

namespace kiln::test {
namespace {

using Counts = std::map<std::string, int>;

Graph suite_graph(const std::string& name) {
  for (const GraphCase& graph_case : graph_suite()) {
    if (graph_case.name == name) return graph_case.make();
  }
  fail("the suite has no case {}", name);
}

Plan gpu_plan(const Graph& graph) { return make_plan(optimize(graph), gpu_traits); }

Counts step_counts(const Plan& plan) {
  Counts counts;
  for (const Step& step : plan.steps) ++counts[layer_info(plan, step).op];
  return counts;
}

/// An Elementwise counts under its function's name.
Counts node_counts(const Graph& graph) {
  Counts counts;
  for (const Node& node : graph.nodes()) {
    const auto* elementwise = node.op.as<Elementwise>();
    ++counts[std::string(elementwise != nullptr ? name_of(elementwise->function.op) : node.op.name())];
  }
  return counts;
}

std::vector<ConvStep> convolutions(const Plan& plan) {
  std::vector<ConvStep> result;
  for (const Step& step : plan.steps) {
    if (const auto* conv = std::get_if<ConvStep>(&step.work)) result.push_back(*conv);
  }
  return result;
}

// A Copy brings an input of more than four channels into the convolutions' layout.
TEST(Fusion, LeavesOnlyTheStepsThatNeedALaunch) {
  const std::map<std::string, Counts> expected = {
      {"yolov5", {{"Conv", 25}, {"Pool", 3}}},
      {"yolor", {{"Conv", 13}, {"Pool", 4}}},
      {"yolov8", {{"Conv", 28}, {"Pool", 3}, {"SoftmaxMean", 1}, {"Elementwise", 1}}},
      {"int8_detector", {{"Conv", 9}, {"Pool", 1}}},
      {"shuffle_units", {{"Conv", 12}, {"Copy", 1}}},
      {"channels_last_model", {{"Conv", 2}}},
      {"depth_and_space", {{"Conv", 1}}},
      {"concat_then_norm", {{"Conv", 3}, {"Copy", 1}}},
      {"conv_transpose_2x2", {{"Conv", 1}, {"Copy", 1}}},
      {"top_down_paths", {{"Conv", 6}}},
      {"classifier", {{"Conv", 5}, {"Pool", 1}, {"Softmax", 1}}},
      {"distribution_by_matrix", {{"Conv", 1}, {"Copy", 1}, {"SoftmaxMean", 1}}},
  };
  for (const auto& [name, counts] : expected) {
    const Plan plan = gpu_plan(suite_graph(name));
    EXPECT_EQ(step_counts(plan), counts) << name << "\n" << to_string(plan);
  }
}

TEST(Fusion, RecognizesFunctionsThatAreSpelledOut) {
  EXPECT_EQ(node_counts(optimize(suite_graph("spelled_activations"))),
            (Counts{{"Conv", 5}, {"hard_swish", 2}, {"mish", 1}, {"gelu", 1}, {"gelu_tanh", 1}}));
  Counts transformer = node_counts(optimize(suite_graph("transformer")));
  EXPECT_EQ(transformer["Normalize"], 1);
  EXPECT_EQ(transformer["Attention"], 1);
  EXPECT_EQ(transformer["MatMul"], 0);
  EXPECT_EQ(transformer["add"], 3);  // two residuals and the shift after Normalize; biases are folded
}

TEST(Fusion, LeavesWhatOnlyLooksLikeAnActivation) {
  Net net;
  const ValueId x = net.input({8});
  const ValueId relu5 = build::unary(net.graph, {ScalarOp::clip, 0, 5}, net.add(x, net.scalar(3)));
  const Counts counts = node_counts(
      optimize(net.finish({net.mul(x, net.sigmoid(net.mul(x, net.scalar(1.702)))), net.mul(net.silu(x), net.scalar(3)),
                           net.mul(net.mul(x, relu5), net.scalar(1.0 / 6))})));
  EXPECT_EQ(counts, (Counts{{"silu", 1}, {"sigmoid", 1}, {"clip", 1}, {"add", 1}, {"mul", 5}}));
}

TEST(Fusion, ReadsSpaceToDepthSlicesAsOneStridedConvolution) {
  const Plan plan = gpu_plan(suite_graph("yolor"));
  const ConvStep stem = convolutions(plan)[0];
  EXPECT_EQ(stem.input.buffer, plan.inputs[0]);
  EXPECT_EQ(stem.window, square_window(6, 2));
}

TEST(Fusion, FoldsChannelShufflesIntoTheWeights) {
  Net net;
  const ValueId x = net.input({1, 3, 5, 7});
  const ValueId y = net.shuffle(net.cat({net.layer(x, 12), net.layer(x, 12, 3)}), 2);
  const ValueId odd = net.conv(net.conv(net.slice(y, 1, {12, 12}), 12, 3, 1, 12), 24);
  const ValueId z = net.cat({net.conv(net.slice(y, 1, {0, 12}), 8), net.slice(odd, 1, {1, 12, 2})});
  for (const ConvStep& conv : convolutions(gpu_plan(net.finish({net.conv(net.conv(z, 8, 3), 1)})))) {
    for (const Store& store : conv.stores) {
      EXPECT_TRUE(store.blocks == 1 && has_adjacent_channels(store.formula.destination)) << to_string(store.formula);
    }
  }
}

TEST(Fusion, ConvolvesUpsampledChannelsBeforeTheUpsamplingWhereAsked) {
  const Graph graph = optimize(suite_graph("top_down_paths"));
  const auto flops = [](const Plan& plan) {
    int64_t total = 0;
    for (const Step& step : plan.steps) total += layer_info(plan, step).flops;
    return total;
  };
  const Plan split = make_plan(graph, cpu_traits);
  constexpr int64_t saved = 2 * (2 * 6 * 10) * 64 * (16 + 8) * 3 / 4;
  EXPECT_EQ(flops(split), flops(make_plan(graph, gpu_traits)) - saved);
  EXPECT_EQ(step_counts(split), (Counts{{"Conv", 7}})) << to_string(split);
}

TEST(Precision, KeepsFeaturesNarrowAndBoxesWide) {
  const auto scratch_types = [](const Plan& plan) {
    Counts counts;
    for (const Buffer& buffer : plan.buffers) {
      if (buffer.kind == Buffer::Kind::scratch) ++counts[std::string(name_of(buffer.type))];
    }
    return counts;
  };
  EXPECT_FALSE(scratch_types(gpu_plan(suite_graph("yolov5"))).contains("float32"));
  EXPECT_EQ(scratch_types(gpu_plan(suite_graph("yolov8"))).at("float32"), 1);  // the distances
  EXPECT_EQ(scratch_types(gpu_plan(suite_graph("int8_detector"))).size(), 1);
  EXPECT_EQ(scratch_types(gpu_plan(suite_graph("corners_by_matrix"))).at("float16"), 1);  // the convolution's input
}

TEST(Precision, RoundsTheInputOfALayerNormOnlyIfItLiesAroundZero) {
  const auto normalized_type = [](double shift, double gain) {
    Net net;
    const ValueId x = net.mul(net.linear(net.input({2, 9, 32}), 64), net.scalar(gain));
    const ValueId unit = net.graph.add(Normalize{{2}, 1e-5F}, {net.add(x, net.scalar(shift))});
    const Plan plan = gpu_plan(net.finish({net.linear(unit, 8)}));
    return plan.type(std::get<OpStep>(plan.steps.at(plan.steps.size() - 2).work).inputs[0]);
  };
  EXPECT_EQ(normalized_type(0.5, 2), DataType::float16);
  EXPECT_EQ(normalized_type(50, 2), DataType::float32);
  EXPECT_EQ(normalized_type(0.5, 1e4), DataType::float32);
}

TEST(Fusion, GathersRowsBeforeTheirLinearLayers) {
  int64_t flops = 0;
  const Plan plan = gpu_plan(suite_graph("best_rows_of_linear_layers"));
  for (const Step& step : plan.steps)
    flops += std::holds_alternative<ConvStep>(step.work) ? layer_info(plan, step).flops : 0;
  EXPECT_EQ(flops, 2 * 2 * 5 * (16 * 32 + 32 * 4));
}

/// What a backend compiles into its kernels.
std::string structure_of(Plan plan) {
  for (Step& step : plan.steps) {
    for_each_view(step, [&](View& view) {
      const bool has_channels = std::holds_alternative<ConvStep>(step.work);
      view =
          has_channels ? View{view.buffer, 0, {view.shape.back()}, {has_adjacent_channels(view)}} : View{view.buffer};
    });
    if (auto* other = std::get_if<OpStep>(&step.work)) other->op = Reshape{};
  }
  for (Buffer& buffer : plan.buffers) buffer.shape.clear();
  return to_string(plan);
}

TEST(Structure, DoesNotDependOnBatchOrSize) {
  for (const auto make : {small_yolov5, small_yolor, small_yolov8, small_int8_detector}) {
    const std::string usual = structure_of(gpu_plan(make({1, 3, 64, 64})));
    for (const Shape& shape : {Shape{2, 3, 64, 64}, Shape{3, 3, 24, 88}, Shape{1, 3, 48, 16}}) {
      EXPECT_EQ(structure_of(gpu_plan(make(shape))), usual) << to_string(shape);
    }
  }
}

TEST(Optimize, SharesTheWeightsThatItLeavesAlone) {
  Net net;
  const ValueId y = net.conv(net.input({1, 3, 4, 4}), 16, 3);
  const void* weights = net.graph.constant(net.graph.producer(y)->inputs[1]).data();
  const Plan plan = gpu_plan(net.finish({net.silu(net.add(y, net.constant({16, 1, 1})))}));
  EXPECT_EQ(convolutions(plan).at(0).weights.data(), weights);
}

TEST(Optimize, KeepsNamesOnlyOnValuesThatStayTheSame) {
  Net net;
  const ValueId raw = net.conv(net.input({1, 3, 4, 4}), 16, 3);
  const ValueId normalized = net.batch_norm(raw);
  net.graph.add_name(raw, "raw");
  net.graph.add_name(normalized, "normalized");
  const Graph graph = optimize(net.finish({net.relu(normalized)}));
  ASSERT_NE(graph.nodes()[0].op.as<Conv>(), nullptr);
  EXPECT_EQ(graph.value(graph.nodes()[0].outputs[0]).names, std::vector<std::string>{"normalized"});
}

TEST(Optimize, LeavesQuantizersWhenAsked) {
  const Graph graph = suite_graph("quantize_and_back");
  EXPECT_EQ(node_counts(optimize(graph, {.keep_quantization = true})), (Counts{{"Quantize", 1}, {"Dequantize", 1}}));
  EXPECT_FALSE(node_counts(optimize(graph)).contains("Quantize"));
}

TEST(Fusion, LeavesDoubledPicturesSmallWhereStoresCanReadThemSo) {
  Net net;
  const ValueId fine = net.layer(net.input({2, 8, 12, 10}), 16), coarse = net.layer(fine, 64, 3, 2);
  const ValueId joined = net.layer(net.cat({net.upsample(coarse), fine}), 24);
  const ValueId summed = net.add(net.conv(joined, 64), net.upsample(net.conv(coarse, 64)));
  const Plan plan = make_plan(optimize(net.finish({net.conv(summed, 8, 3)})), coarse_traits);
  for (const Step& step : plan.steps) {
    const auto* conv = std::get_if<ConvStep>(&step.work);
    EXPECT_TRUE(conv != nullptr ? conv->stores.size() == 1 : &step == plan.steps.data()) << to_string(plan);
  }
}

TEST(Fusion, MakesOneConvolutionOfParallelBranches) {
  Net net;
  const ValueId x = net.input({1, 3, 9, 9});
  EXPECT_EQ(gpu_plan(net.finish({net.add(net.batch_norm(net.conv(x, 8)), net.conv(x, 8, 3))})).steps.size(), 1);
}

TEST(Fusion, AddsAShortcutInTheLongerBranch) {
  Net net;
  const ValueId x = net.layer(net.input({1, 3, 9, 9}), 16), longer = net.conv(net.layer(x, 16, 3, 2), 32, 3);
  const Plan plan = gpu_plan(net.finish({net.add(longer, net.conv(x, 32, 1, 2))}));
  EXPECT_EQ(std::get<ConvStep>(plan.steps.back().work).window, square_window(3)) << to_string(plan);
}

}  // namespace
}  // namespace kiln::test
