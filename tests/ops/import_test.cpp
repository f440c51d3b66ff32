#include "ops/import.h"

#include <gtest/gtest.h>

#include "onnx/file.h"

namespace kiln {
namespace {

onnx::Model model_of(std::vector<onnx::Node> nodes, const std::vector<std::string>& outputs,
                     DataType type = DataType::float32) {
  onnx::Model model{.ir_version = 8, .opsets = {{"", 17}}};
  model.graph.inputs = {onnx::make_value_info("x", type, {2, 6})};
  model.graph.nodes = std::move(nodes);
  for (const std::string& name : outputs) model.graph.outputs.push_back({.name = name});
  return model;
}

std::vector<std::string> operator_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes()) names.emplace_back(node.op.name());
  return names;
}

using Names = std::vector<std::string>;

TEST(Import, FoldsShapeArithmetic) {
  onnx::Model model =
      model_of({{"Shape", {"x"}, {"s"}}, {"Gather", {"s", "swap"}, {"t"}}, {"Reshape", {"x", "t"}, {"y"}}}, {"y"});
  model.graph.initializers = {{"swap", make_tensor<int64_t>({2}, {1, 0})}};
  const Imported imported = import_model(model, {.shapes = {{"x", {5, 7}}}});
  EXPECT_EQ(operator_names(imported.graph), Names{"Reshape"});
  EXPECT_EQ(imported.outputs[0].shape, (Shape{7, 5}));
  EXPECT_EQ(imported.graph.nodes()[0].sources, Names{"Reshape:y"});
}

TEST(Import, SkipsWhatTheWantedOutputsDoNotNeed) {
  const onnx::Model model = model_of({{"Relu", {"x"}, {"r"}}, {"Unheard", {"r"}, {"y"}}}, {"y"});
  EXPECT_THROW(import_model(model), Error);
  EXPECT_EQ(operator_names(import_model(model, {.outputs = {"r"}}).graph), Names{"Elementwise"});
  EXPECT_THROW(import_model(model, {.outputs = {"absent"}}), Error);
}

TEST(Import, SpellsASliceAssignmentWithoutItsIndices) {
  onnx::Model model = model_of({{"ScatterND", {"x", "at", "new"}, {"y"}}}, {"y"});
  model.graph.initializers = {{"at", make_tensor<int64_t>({2, 2, 2}, {0, 2, 0, 3, 1, 2, 1, 3})},
                              {"new", Tensor(DataType::float32, {2, 2})}};
  EXPECT_EQ(operator_names(import_model(model).graph), (Names{"Slice", "Slice", "Concat"}));
}

TEST(Import, DefersOnlyWhatWaitsForData) {
  const onnx::Model model = model_of(
      {{"Relu", {"x"}, {"r"}}, {"NonZero", {"r"}, {"at"}}, {"Neg", {"at"}, {"late"}}, {"Neg", {"r"}, {"early"}}},
      {"late", "early"});
  const Imported imported = import_model(model);
  EXPECT_TRUE(imported.outputs[0].deferred);
  EXPECT_FALSE(imported.outputs[1].deferred);
  ASSERT_TRUE(imported.remainder);
  EXPECT_EQ(imported.remainder->needed_values, Names{"r"});
  EXPECT_EQ(imported.remainder->model.graph.nodes.size(), 2);
  EXPECT_FALSE(import_model(model, {.values = {{"x", Tensor(DataType::float32, {2, 6})}}}).remainder);
}

TEST(ShapeInference, GoesOnPastFaults) {
  const onnx::Model model = model_of({{"MatMul", {"x", "x"}, {"bad"}},
                                      {"Relu", {"bad"}, {"after"}},
                                      {"Unheard", {"after"}, {"y"}},
                                      {"Neg", {"x"}, {"spare"}}},
                                     {"y"}, DataType::float16);
  const ShapeInference found = infer_shapes(model);
  ASSERT_EQ(found.faults.size(), 2);
  EXPECT_EQ(found.faults[0].node, 0);
  EXPECT_FALSE(found.faults[0].unknown_operator);
  EXPECT_EQ(found.faults[1].node, 2);
  EXPECT_TRUE(found.faults[1].unknown_operator);
  EXPECT_FALSE(found.tensors.contains("after"));
  EXPECT_EQ(found.tensors.at("spare").type, (TensorType{DataType::float16, {2, 6}}));
}

TEST(Import, LeavesAlignedWeightsInTheFile) {
  onnx::Model model = model_of({}, {"w"});
  model.graph.initializers = {{"w", make_tensor<int8_t>({3}, {1, 2, 3})}};
  const Blob file = Blob::from(onnx::write(model));
  const Graph graph = import_model(onnx::read(file)).graph;
  EXPECT_EQ(graph.constant(graph.outputs()[0].value).data<char>(), file.bytes.data() + file.bytes.find("\1\2\3"));
}

}  // namespace
}  // namespace kiln
