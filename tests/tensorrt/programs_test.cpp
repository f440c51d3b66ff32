// What programs for TensorRT do, through its headers alone. With a GPU they run on its memory.
#include <NvInferPlugin.h>
#include <NvOnnxParser.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/c_api.h"
#include "onnx/file.h"

namespace {

using namespace nvinfer1;
namespace onnx = kiln::onnx;
using Floats = std::vector<float>;
using Sizes = std::vector<int64_t>;
using Index = std::conditional_t<(NV_TENSORRT_MAJOR >= 10), int64_t, int32_t>;

static_assert(std::is_same_v<decltype(Dims::d), Index[8]>);

Sizes sizes_of(const Dims& dims) { return {dims.d, dims.d + std::max(dims.nbDims, 0)}; }

class Memory {
 public:
  template <class T>
  explicit Memory(const std::vector<T>& values) : host_(values.size() * sizeof(T)) {
    std::memcpy(host_.data(), values.data(), host_.size());
    if (kiln_gpu_count() == 0) return;
    EXPECT_EQ(kiln_gpu_allocate(0, host_.size(), &device_), nullptr);
    copy(device_, host_.data(), KILN_HOST_TO_GPU);
  }
  Memory(const Memory&) = delete;
  ~Memory() { kiln_gpu_free(0, device_); }

  void* address() { return device_ != nullptr ? device_ : host_.data(); }
  template <class T>
  std::vector<T> read() {
    if (device_ != nullptr) copy(host_.data(), device_, KILN_GPU_TO_HOST);
    std::vector<T> values(host_.size() / sizeof(T));
    std::memcpy(values.data(), host_.data(), host_.size());
    return values;
  }

 private:
  void copy(void* to, const void* from, int direction) const {
    EXPECT_EQ(kiln_gpu_copy(0, to, from, host_.size(), direction, nullptr), nullptr);
    EXPECT_EQ(kiln_gpu_stream_wait(0, nullptr), nullptr);
  }

  std::vector<char> host_;
  void* device_ = nullptr;
};

struct Recorder : ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity == Severity::kERROR) errors += message;
    if (severity == Severity::kWARNING) warnings += message;
  }
  /// Whether the errors since the last call hold those words.
  testing::AssertionResult said(const std::string& words) {
    const std::string text = std::exchange(errors, {});
    return testing::AssertionResult(text.find(words) != std::string::npos) << text;
  }
  std::string errors, warnings;
};

std::string model_of(const Sizes& shape, std::vector<onnx::Node> nodes, const std::vector<std::string>& outputs,
                     std::vector<onnx::NamedTensor> weights = {}) {
  onnx::Model model{.ir_version = 8, .opsets = {{"", 13}}};
  model.graph = {
      "g", std::move(nodes), std::move(weights), {onnx::make_value_info("x", kiln::DataType::float32, shape)}};
  for (const std::string& name : outputs) model.graph.outputs.push_back({.name = name});
  return onnx::write(model);
}

/// y is -x, and best the place of each row's largest.
std::string rows_model() {
  const std::vector attributes = {onnx::int_attribute("axis", 1), onnx::int_attribute("keepdims", 0)};
  return model_of({-1, 3}, {{"Neg", {"x"}, {"y"}}, {"ArgMax", {"x"}, {"best"}, attributes}}, {"y", "best"});
}

const Floats rows = {1, 5, 2, 9, 0, 3};

class Program : public testing::Test {
 protected:
  void parse(const std::string& model) { ASSERT_TRUE(parser->parse(model.data(), model.size())) << logger.errors; }

  void add_profile(int least, int most) {
    IOptimizationProfile* profile = builder->createOptimizationProfile();
    config->addOptimizationProfile(profile);
    profile->setDimensions("x", OptProfileSelector::kMIN, Dims2(least, 3));
    profile->setDimensions("x", OptProfileSelector::kOPT, Dims2(least, 3));
    profile->setDimensions("x", OptProfileSelector::kMAX, Dims2(most, 3));
  }

  /// Through a file's bytes, and with everything that made it gone.
  void build() {
    config->setBuilderOptimizationLevel(0);
    const std::unique_ptr<IHostMemory> plan(builder->buildSerializedNetwork(*network, *config));
    ASSERT_NE(plan, nullptr) << logger.errors;
    builder.release()->destroy();
    network.reset();
    engine.reset(
        std::unique_ptr<IRuntime>(createInferRuntime(logger))->deserializeCudaEngine(plan->data(), plan->size()));
    ASSERT_NE(engine, nullptr) << logger.errors;
    context.reset(engine->createExecutionContext());
  }

  void TearDown() override { EXPECT_EQ(logger.errors, ""); }

  Recorder logger;
  std::unique_ptr<IBuilder> builder{createInferBuilder(logger)};
  std::unique_ptr<INetworkDefinition> network{builder->createNetworkV2(1)};
  std::unique_ptr<IBuilderConfig> config{builder->createBuilderConfig()};
  std::unique_ptr<nvonnxparser::IParser> parser{nvonnxparser::createParser(*network, logger)};
  std::unique_ptr<ICudaEngine> engine;
  std::unique_ptr<IExecutionContext> context;
};

TEST_F(Program, RunsByNameWithTheIntegersOfItsRelease) {
  ASSERT_TRUE(initLibNvInferPlugins(&logger, ""));
  ASSERT_NO_FATAL_FAILURE(parse(rows_model()));
  EXPECT_EQ(sizes_of(network->getOutput(0)->getDimensions()), (Sizes{-1, 3}));
  EXPECT_EQ(network->getLayer(1)->getType(), LayerType::kTOPK);
  add_profile(1, 4);
  ASSERT_NO_FATAL_FAILURE(build());
  EXPECT_STREQ(engine->getIOTensorName(2), "best");
  EXPECT_EQ(logger.warnings.starts_with("\"best\" is INT64 in the model"), sizeof(Index) == 4);
  EXPECT_EQ(engine->getTensorDataType("best"), sizeof(Index) == 8 ? DataType::kINT64 : DataType::kINT32);
  EXPECT_EQ(sizes_of(engine->getProfileShape("x", 0, OptProfileSelector::kMAX)), (Sizes{4, 3}));

  Memory x(rows), y(Floats(6)), best(std::vector<Index>(3, -7));
  EXPECT_FALSE(context->enqueueV3(nullptr));
  EXPECT_TRUE(logger.said("enqueueV3: the shapes of the inputs x are not set"));
  ASSERT_TRUE(context->setInputShape("x", Dims2(2, 3)));
  EXPECT_EQ(sizes_of(context->getTensorShape("best")), Sizes{2});
  EXPECT_EQ(context->getMaxOutputSize("best"), 2 * sizeof(Index));
  context->setInputTensorAddress("x", x.address());
  context->setTensorAddress("y", y.address());
  EXPECT_FALSE(context->enqueueV3(nullptr));
  EXPECT_TRUE(logger.said("\"best\" is null"));
  context->setTensorAddress("best", best.address());
  ASSERT_TRUE(context->enqueueV3(nullptr));
  EXPECT_EQ(y.read<float>(), (Floats{-1, -5, -2, -9, 0, -3}));
  EXPECT_EQ(best.read<Index>(), (std::vector<Index>{1, 0, -7}));
}

TEST_F(Program, RunsByIndexInEachProfile) {
  ASSERT_NO_FATAL_FAILURE(parse(rows_model()));
  network->unmarkOutput(*network->getOutput(1));
  add_profile(5, 8);
  add_profile(1, 2);
  ASSERT_NO_FATAL_FAILURE(build());
  const int first = NV_TENSORRT_MAJOR < 10 ? 2 : 0;
  ASSERT_EQ(engine->getNbBindings(), first + 2);
  EXPECT_EQ(engine->getBindingIndex("y [profile 1]"), NV_TENSORRT_MAJOR < 10 ? 3 : -1);
  EXPECT_EQ(sizes_of(engine->getProfileDimensions(first, 1, OptProfileSelector::kMAX)), (Sizes{2, 3}));
  EXPECT_FALSE(context->setBindingDimensions(0, Dims2(2, 3)));
  EXPECT_TRUE(logger.said("from (5, 3) to (8, 3) in profile 0"));
  ASSERT_TRUE(context->setOptimizationProfileAsync(1, nullptr));
  ASSERT_TRUE(context->setBindingDimensions(first, Dims2(2, 3)));

  Memory x(rows), y(Floats(6));
  std::vector<void*> bindings(first);
  bindings.insert(bindings.end(), {x.address(), y.address()});
  engine.reset();
  ASSERT_TRUE(context->enqueueV2(bindings.data(), nullptr, nullptr));
  EXPECT_EQ(y.read<float>(), (Floats{-1, -5, -2, -9, 0, -3}));
}

struct Allocator : IOutputAllocator {
  void* reallocateOutput(const char*, void*, uint64_t size, uint64_t) noexcept override {
    memory = std::make_unique<Memory>(std::vector<char>(size));
    return memory->address();
  }
  void notifyShape(const char*, const Dims& dims) noexcept override { shape = sizes_of(dims); }

  std::unique_ptr<Memory> memory;
  Sizes shape;
};

struct LayerTimes : IProfiler {
  void reportLayerTime(const char*, float ms) noexcept override { times.push_back(ms); }
  Floats times;
};

TEST_F(Program, GetsAShapeThatDependsOnTheData) {
  ASSERT_NO_FATAL_FAILURE(parse(model_of({2, 3}, {{"NonZero", {"x"}, {"at"}}}, {"at"})));
  ASSERT_NO_FATAL_FAILURE(build());
  Allocator allocator;
  LayerTimes profiler;
  Memory x(Floats{0, 5, 0, 0, 0, 3});
  context->setTensorAddress("x", x.address());
  context->setOutputAllocator("at", &allocator);
  context->setProfiler(&profiler);
  ASSERT_TRUE(context->enqueueV3(nullptr));
  EXPECT_EQ(allocator.shape, (Sizes{2, 2}));
  std::vector<Index> at = allocator.memory->read<Index>();
  at.resize(4);
  EXPECT_EQ(at, (std::vector<Index>{0, 1, 1, 2}));
  EXPECT_EQ(profiler.times.size(), engine->getNbLayers());
}

constexpr int channels = 32, pixels = 16;

/// In the manner of TensorRT 7, which has no noexcept.
struct Feeder : IInt8EntropyCalibrator2 {
  explicit Feeder(const Floats& values) : batch(values) {}

  int getBatchSize() const override { return 1; }
  bool getBatch(void* bindings[], const char* names[], int) override {
    if (throws) throw std::runtime_error("no such picture");
    EXPECT_STREQ(names[0], "x");
    bindings[0] = batch.address();
    return calls++ == 0;
  }
  const void* readCalibrationCache(size_t& length) override {
    length = cache.size();
    return cache.empty() ? nullptr : cache.data();
  }
  void writeCalibrationCache(const void* data, size_t length) override {
    cache.assign(static_cast<const char*>(data), length);
  }

  Memory batch;
  int calls = 0;
  bool throws = false;
  std::string cache;
};

TEST_F(Program, CalibratesOnceAndThenReadsItsCache) {
  Floats doubling(channels * channels), values(channels * pixels);
  for (int i = 0; i < channels; ++i) doubling[i * channels + i] = 2;
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 17) / 16;
  const onnx::NamedTensor weights{"w", kiln::make_tensor({channels, channels, 1, 1}, doubling)};
  const std::vector<onnx::Node> nodes = {
      {"Conv", {"x", "w"}, {"a"}}, {"Relu", {"a"}, {"r"}}, {"Conv", {"r", "w"}, {"y"}}};
  ASSERT_NO_FATAL_FAILURE(parse(model_of({1, channels, 4, 4}, nodes, {"y"}, {weights})));
  Feeder feeder(values);
  config->setFlag(BuilderFlag::kINT8);
  config->setInt8Calibrator(&feeder);
  config->setBuilderOptimizationLevel(0);
  feeder.throws = true;
  EXPECT_EQ(builder->buildEngineWithConfig(*network, *config), nullptr);
  EXPECT_TRUE(logger.said("buildEngineWithConfig: no such picture"));
  feeder.throws = false;
  EXPECT_NE(std::unique_ptr<ICudaEngine>(builder->buildEngineWithConfig(*network, *config)), nullptr);
  EXPECT_TRUE(feeder.cache.starts_with("TRT-"));
  ASSERT_NO_FATAL_FAILURE(build());
  EXPECT_EQ(feeder.calls, 2);

  const std::unique_ptr<IEngineInspector> inspector(engine->createEngineInspector());
  EXPECT_NE(std::strstr(inspector->getEngineInformation(LayerInformationFormat::kJSON), R"("Precision":"int8")"),
            nullptr);
  Memory y(Floats(values.size()));
  void* const bindings[] = {feeder.batch.address(), y.address()};
  ASSERT_TRUE(context->executeV2(bindings));
  const Floats results = y.read<float>();
  for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(results[i], 4 * values[i], 0.05);
}

TEST_F(Program, IsToldOfEveryFailureAndGetsNoException) {
  EXPECT_FALSE(parser->parseFromFile("absent.onnx", 0));
  EXPECT_TRUE(logger.said("absent.onnx"));
  const std::string odd = model_of({1}, {{"Mystery", {"x"}, {"y"}, {}, "odd"}}, {"y"});
  EXPECT_FALSE(parser->parse(odd.data(), odd.size()));
  EXPECT_TRUE(logger.said("Mystery"));
  ASSERT_EQ(parser->getNbErrors(), 2);
  EXPECT_STREQ(parser->getError(1)->nodeName(), "odd");
  EXPECT_EQ(parser->getError(2), nullptr);
  EXPECT_EQ(builder->buildSerializedNetwork(*network, *config), nullptr);
  EXPECT_TRUE(logger.said("Network must have at least one output"));
  EXPECT_EQ(config->addOptimizationProfile(nullptr), -1);
  EXPECT_EQ(builder->getPluginRegistry().loadLibrary("absent.so"), nullptr);
  EXPECT_TRUE(logger.said("absent.so"));
  const std::string foreign = "ftrt" + std::string(200, '\0');
  const std::unique_ptr<IRuntime> runtime(createInferRuntime(logger));
  EXPECT_EQ(runtime->deserializeCudaEngine(foreign.data(), foreign.size(), nullptr), nullptr);
  EXPECT_TRUE(logger.said("TensorRT"));
  EXPECT_EQ(runtime->deserializeCudaEngine(nullptr, 8), nullptr);
  EXPECT_TRUE(logger.said("null"));

  ASSERT_NO_FATAL_FAILURE(parse(rows_model()));
  add_profile(1, 4);
  ASSERT_NO_FATAL_FAILURE(build());
  EXPECT_EQ(engine->getBindingDimensions(engine->getBindingIndex("images")).nbDims, -1);
  EXPECT_TRUE(logger.said("no binding -1: its bindings are x, y, best"));
  EXPECT_EQ(engine->getTensorIOMode(nullptr), TensorIOMode::kNONE);
  EXPECT_FALSE(context->setTensorAddress("images", nullptr));
  EXPECT_TRUE(logger.said("no tensor \"images\""));
  EXPECT_FALSE(context->setInputShape("x", Dims{9, {}}));
  EXPECT_FALSE(context->setInputShape("y", Dims2(1, 3)));
  EXPECT_FALSE(context->setOptimizationProfile(1));
  EXPECT_FALSE(context->executeV2(nullptr));
  EXPECT_TRUE(logger.said("bindings is null"));
}

}  // namespace
