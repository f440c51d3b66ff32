// The C API, through the shared library.
#include "kiln/c_api.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <string_view>

#include "kiln/engine.h"
#include "kiln/error.h"

namespace {

/// Empty for success.
std::string message_of(kiln_error* error) {
  std::string message = kiln_error_message(error);
  kiln_error_free(error);
  return message;
}

#define EXPECT_SUCCEEDS(call) EXPECT_EQ(message_of(call), "")
#define EXPECT_FAILS(call, words) EXPECT_PRED_FORMAT2(testing::IsSubstring, words, message_of(call))

const char* test_device() {
  const char* device = std::getenv("KILN_TEST_DEVICE");
  return device != nullptr ? device : "cpu";
}

const kiln::Engine& example() {
  static const kiln::Engine engine = kiln::Engine::build(KILN_EXAMPLE, {.device = test_device(), .effort = 0});
  return engine;
}

std::unique_ptr<kiln_engine, decltype(&kiln_engine_free)> loaded_example() {
  const std::vector<std::byte> bytes = example().serialize();
  kiln_engine* engine = nullptr;
  EXPECT_SUCCEEDS(kiln_engine_load(bytes.data(), bytes.size(), nullptr, &engine));
  return {engine, kiln_engine_free};
}

TEST(CApi, RunsAsTheCppApiDoesAndOutlivesItsEngine) {
  kiln_context* context = nullptr;
  EXPECT_SUCCEEDS(kiln_context_create(loaded_example().get(), &context));
  kiln_tensor_info input = KILN_TENSOR_INFO_INIT, output = KILN_TENSOR_INFO_INIT;
  EXPECT_SUCCEEDS(kiln_context_input(context, 0, &input));
  EXPECT_SUCCEEDS(kiln_context_output(context, 0, &output));
  EXPECT_STREQ(input.name, "images");
  EXPECT_STREQ(input.type, "float32");

  kiln::Tensor images(kiln::DataType::float32, {input.shape, input.shape + input.rank});
  for (int64_t i = 0; i < images.count(); ++i) images.data<float>()[i] = static_cast<float>(i % 97) / 97;
  const kiln::Tensor expected = kiln::Context(example()).run({images})[0];
  ASSERT_EQ(output.bytes, expected.bytes());

  const int64_t wrong_sizes[] = {1, 3, 7, 7};
  const int64_t* shapes[] = {wrong_sizes};
  EXPECT_FAILS(kiln_context_set_shapes(context, shapes, &input.rank), "1x3x7x7");
  shapes[0] = images.shape().data();
  EXPECT_SUCCEEDS(kiln_context_set_shapes(context, shapes, &input.rank));

  std::vector<float> result(expected.count());
  const void* inputs[] = {images.data()};
  void* outputs[] = {nullptr};
  EXPECT_FAILS(kiln_context_enqueue(context, inputs, outputs, nullptr), "output \"output0\" is NULL");
  outputs[0] = result.data();
  EXPECT_SUCCEEDS(kiln_context_run(context, inputs, outputs));
  EXPECT_SUCCEEDS(kiln_context_check(context));
  EXPECT_EQ(std::memcmp(result.data(), expected.data(), expected.bytes()), 0);
  kiln_context_free(context);
}

TEST(CApi, FindsASquare) {
  constexpr int side = 320, left = 100, right = 160, red = 0;
  std::vector<uint8_t> pixels(side * side * 3);
  for (int y = left; y < right; ++y) {
    for (int x = left; x < right; ++x) pixels[(y * side + x) * 3 + red] = 220;
  }
  kiln_frame frame = KILN_FRAME_INIT;
  frame.data = pixels.data();
  frame.width = frame.height = side;

  kiln_detector* detector = nullptr;
  EXPECT_SUCCEEDS(kiln_detector_create(loaded_example().get(), nullptr, &detector));
  EXPECT_SUCCEEDS(kiln_detector_detect(detector, &frame, 1, nullptr));
  ASSERT_EQ(kiln_detector_count(detector, 0), 1);
  kiln_detection found = KILN_DETECTION_INIT;
  EXPECT_SUCCEEDS(kiln_detector_result(detector, 0, 0, &found));
  EXPECT_STREQ(found.label, "square");
  EXPECT_NEAR(found.x1, left, 5);
  EXPECT_NEAR(found.y2, right, 5);
  EXPECT_TRUE(found.rotated == nullptr && found.keypoints == nullptr && found.mask_runs == nullptr);
  EXPECT_FAILS(kiln_detector_mask(detector, 0, 0, pixels.data(), pixels.size()), "mask");
  EXPECT_FAILS(kiln_detector_result(detector, 1, 0, &found), "no object 0 in frame 1");

  frame.format = 7;
  EXPECT_FAILS(kiln_detector_detect(detector, &frame, 1, nullptr), "no pixel format 7");
  EXPECT_EQ(kiln_detector_count(detector, 0), 0);
  kiln_detector_free(detector);
}

TEST(CApi, KeepsWithinTheSizeOfAStruct) {
  const auto engine = loaded_example();
  kiln_tensor_info info = KILN_TENSOR_INFO_INIT;
  info.size = offsetof(kiln_tensor_info, bytes);
  info.bytes = 1234;
  EXPECT_SUCCEEDS(kiln_engine_output(engine.get(), 0, &info));
  EXPECT_EQ(info.rank, 3);
  EXPECT_EQ(info.bytes, 1234);
  for (const size_t size : {size_t{0}, sizeof info + 8}) {
    info.size = size;
    EXPECT_FAILS(kiln_engine_input(engine.get(), 0, &info), "the size in kiln_tensor_info");
  }

  kiln_detector_options options = KILN_DETECTOR_OPTIONS_INIT;
  options.max_detections = -1;
  kiln_detector* detector = nullptr;
  EXPECT_FAILS(kiln_detector_create(engine.get(), &options, &detector), "max_detections");
  options.size = offsetof(kiln_detector_options, max_detections);
  EXPECT_SUCCEEDS(kiln_detector_create(engine.get(), &options, &detector));
  kiln_detector_free(detector);
}

TEST(CApi, PartitionsAModelWithoutBuildingIt) {
  kiln_model* model = nullptr;
  EXPECT_FAILS(kiln_model_load("<html>", 6, &model), "web page");
  EXPECT_SUCCEEDS(kiln_model_open(KILN_EXAMPLE, &model));
  kiln_tensor_info info = KILN_TENSOR_INFO_INIT;
  EXPECT_FAILS(kiln_model_input(model, kiln_model_input_count(model), &info), "there is no input 1");
  EXPECT_SUCCEEDS(kiln_model_input(model, 0, &info));
  EXPECT_EQ(kiln::Shape(info.opt_shape, info.opt_shape + info.rank), example().inputs()[0].shape);

  std::vector<int32_t> subgraphs(kiln_model_node_count(model), -1);
  std::vector<const char*> reasons(subgraphs.size());
  EXPECT_SUCCEEDS(kiln_model_partition(model, nullptr, subgraphs.data(), reasons.data()));
  EXPECT_GT(subgraphs.size(), 20);
  EXPECT_EQ(subgraphs, std::vector<int32_t>(subgraphs.size(), 0));
  kiln_model_free(model);
}

TEST(CApi, TellsTheBoundAndTheShapeOfAnOutputThatDependsOnTheData) {
  // The ONNX file of y = NonZero(x), where x is float32 [4].
  using namespace std::string_view_literals;
  constexpr std::string_view model =
      "\10\10\72\47\12\17\12\1x\22\1y\42\7NonZeroZ\17\12\1x\22\12\12\10\10\1\22\4\12\2\10\4b\3\12\1yB\2\20\21"sv;
  kiln_engine_options options = KILN_ENGINE_OPTIONS_INIT;
  options.device = test_device();
  kiln_engine* engine = nullptr;
  kiln_context* context = nullptr;
  EXPECT_SUCCEEDS(kiln_engine_open_memory(model.data(), model.size(), &options, &engine));
  EXPECT_SUCCEEDS(kiln_context_create(engine, &context));
  kiln_tensor_info output = KILN_TENSOR_INFO_INIT;
  EXPECT_SUCCEEDS(kiln_context_output_bound(context, 0, &output));
  std::vector<int64_t> places(4);
  ASSERT_EQ(output.bytes, places.size() * sizeof(int64_t));
  const float x[] = {0, 3, 0, 1};
  const void* const inputs[] = {x};
  void* const outputs[] = {places.data()};
  EXPECT_SUCCEEDS(kiln_context_run(context, inputs, outputs));
  EXPECT_SUCCEEDS(kiln_context_output_result(context, 0, &output));
  places.resize(output.shape[1]);
  EXPECT_EQ(places, (std::vector<int64_t>{1, 3}));
  EXPECT_FAILS(kiln_load_plugin("absent.so"), "absent.so: there is no such file");
  kiln_context_free(context);
  kiln_engine_free(engine);
}

TEST(CApi, AsksTheCallersAllocatorForOutputs) {
  kiln_context* context = nullptr;
  EXPECT_SUCCEEDS(kiln_context_create(loaded_example().get(), &context));
  const kiln::Tensor input(kiln::DataType::float32, example().inputs()[0].shape);
  const void* const inputs[] = {input.data()};
  std::string output;
  const kiln_allocator allocate = [](void* user, size_t, const kiln_tensor_info* info) -> void* {
    return static_cast<std::string*>(user)->assign(info->bytes, 'x').data();
  };
  EXPECT_SUCCEEDS(kiln_context_run_allocating(context, inputs, allocate, &output));
  const kiln::Tensor expected = kiln::Context(example()).run({input})[0];
  EXPECT_TRUE(output == std::string(expected.data<char>(), expected.bytes()));
  EXPECT_FAILS(kiln_context_run_allocating(context, inputs, nullptr, nullptr), "allocate is NULL");
  kiln_context_free(context);
}

TEST(CApi, ReportsBadInput) {
  kiln_engine* engine = nullptr;
  kiln_engine_options options = KILN_ENGINE_OPTIONS_INIT;
  EXPECT_FAILS(kiln_engine_open("absent.kiln", &options, &engine), "absent.kiln");
  EXPECT_FAILS(kiln_engine_open(nullptr, nullptr, &engine), "path is NULL");
  options.precision = "fp8";
  EXPECT_FAILS(kiln_engine_open(KILN_EXAMPLE, &options, &engine), "fp8");
  EXPECT_EQ(engine, nullptr);
  EXPECT_FAILS(kiln_engine_save(engine, "never.kiln"), "engine is NULL");
}

TEST(SharedLibrary, ThrowsErrorsThatItsCallerCanCatch) { EXPECT_THROW(kiln::Engine::load("absent.kiln"), kiln::Error); }

}  // namespace
