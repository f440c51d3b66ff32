// The GPU's way from frames to boxes, with the host's as the oracle.
#include <cstring>

#include "cuda/every_candidate.h"
#include "kiln/log.h"
#include "onnx/file.h"
#include "support/random.h"
#include "vision/decode.h"
#include "vision/gpu_pipeline.h"
#include "vision/gpu_suppress.h"
#include "vision/suppress.h"

namespace kiln::vision {
namespace {

using test::Random;

/// Keeps the memory that it hands out.
struct GpuBench {
  const cuda::Device& device = cuda::Device::open(0);
  cuda::DeviceScope scope{device};
  cuda::Stream stream{device};
  std::vector<cuda::DeviceMemory> memory;

  cuda::DevicePointer allocate(int64_t bytes) { return memory.emplace_back(device, bytes).address(); }
  cuda::DevicePointer upload(const Tensor& tensor) {
    const cuda::DevicePointer address = allocate(type_of(tensor).bytes());
    stream.upload(address, {tensor.data<char>(), tensor.bytes()});
    stream.synchronize();
    return address;
  }
  Tensor download(cuda::DevicePointer address, const TensorType& type) const {
    Tensor tensor(type.type, type.shape);
    stream.download(tensor.data(), address, tensor.bytes());
    stream.synchronize();
    return tensor;
  }
  void run(std::vector<cuda::DraftLaunch> drafts, const std::vector<cuda::DevicePointer>& buffers) const {
    cuda::LaunchChain chain(device, cuda::choose_target(device.gpu.sm, 0), std::move(drafts), stream);
    chain.launch(buffers, stream);
    stream.synchronize();
  }
};

/// Noise in every format, from a single pixel to several times the input's size, with rows packed and apart.
struct NoiseFrames {
  NoiseFrames() {
    Random random(3);
    for (const Size size : {Size{1, 1}, {48, 32}, {19, 23}, {144, 96}, {301, 77}, {5, 200}}) {
      for (const PixelFormat format : {PixelFormat::rgb, PixelFormat::bgr, PixelFormat::nv12}) {
        Frame frame{.width = size.width, .height = size.height, .format = format};
        frame.matrix = static_cast<ColorMatrix>(frames.size() % 4);
        frame.range = static_cast<ColorRange>(size.height % 2);
        const size_t pitch = packed_pitch(frame) + (size.width % 2 == 0 ? 0 : 7);
        frame.pitch = size.width % 2 == 0 ? 0 : pitch;
        const int rows = size.height + (format == PixelFormat::nv12 ? (size.height + 1) / 2 : 0);
        frame.data = pixels.emplace_back(random.tensor(DataType::uint8, {rows, static_cast<int64_t>(pitch)})).data();
        frames.push_back(frame);
      }
    }
  }

  /// With every second frame in GPU memory.
  std::vector<Frame> partly_on(GpuBench& bench) const {
    std::vector<Frame> moved = frames;
    for (size_t i = 0; i < moved.size(); i += 2) {
      moved[i].data = reinterpret_cast<const void*>(bench.upload(pixels[i]));  // NOLINT(performance-no-int-to-ptr)
      moved[i].on_gpu = true;
    }
    return moved;
  }

  std::vector<Tensor> pixels;
  std::vector<Frame> frames;
};

void expect_same_boxes(const std::vector<Detection>& actual, const std::vector<Detection>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].class_index, expected[i].class_index) << "box " << i;
    ASSERT_EQ(actual[i].score, expected[i].score) << "box " << i;
    for (const auto corner : {&Detection::x1, &Detection::y1, &Detection::x2, &Detection::y2}) {
      ASSERT_NEAR(actual[i].*corner, expected[i].*corner, 1e-3) << "box " << i;
    }
  }
}

TEST(GpuLetterbox, EqualsTheHostsBitForBit) {
  KILN_NEEDS_GPU();
  GpuBench bench;
  ThreadPool pool(2);
  const NoiseFrames noise;
  const auto batch = static_cast<int>(noise.frames.size());
  const std::pair<PictureInput, DetectorTraits> cases[] = {
      {{.size = {48, 32}}, {}},
      {{.type = DataType::float16, .size = {33, 40}},
       {.color = ColorOrder::bgr, .resize = ResizeMode::letterbox_top_left, .mean = {10, 20, 30}, .scale = {0.1}}},
      {{.type = DataType::uint8, .size = {48, 32}, .channels_last = true}, {.resize = ResizeMode::stretch}},
      {{.size = {31, 29}, .channels = 1}, {.pad_value = 7}}};
  for (const auto& [input, traits] : cases) {
    const Preprocessor preprocessor(input, traits);
    Tensor expected(input.type, input.shape(batch));
    for (int slot = 0; slot < batch; ++slot) preprocessor.write(noise.frames[slot], expected, slot);

    FrameUpload upload(noise.partly_on(bench), preprocessor, batch);
    const cuda::DevicePointer tables = bench.allocate(upload.bytes());
    const cuda::DevicePointer pictures = bench.allocate(type_of(expected).bytes());
    std::string staging(upload.bytes(), 0);
    upload.write(staging.data(), tables, pool);
    bench.stream.upload(tables, staging);
    bench.run({letterbox_launch(preprocessor, batch, bench.device.gpu)}, {tables, pictures});
    const Tensor actual = bench.download(pictures, type_of(expected));
    EXPECT_EQ(std::memcmp(actual.data(), expected.data(), actual.bytes()), 0) << to_string(type_of(actual));
  }
}

TEST(GpuLetterbox, SendsOnlyTheRowsThatAreBlended) {
  const std::vector<uint8_t> pixels(size_t{1920} * 1080 * 3);
  const Frame frame{.data = pixels.data(), .width = 1920, .height = 1080};
  const FrameUpload upload({&frame, 1}, Preprocessor({.size = {640, 640}}, {}), 1);
  EXPECT_LT(upload.bytes(), pixels.size() * 0.35);
}

TEST(GpuSuppression, KeepsTheHostsBoxesForEveryHeadAndOption) {
  KILN_NEEDS_GPU();
  GpuBench bench;
  Random random(5);
  constexpr int batch = 2, classes = 43;
  constexpr Size input{256, 224};
  constexpr int64_t rows = 32 * 28 + 16 * 14 + 8 * 7;
  // Halves have few values, so many scores tie.
  const auto table = [&](const Shape& shape) { return random.tensor(DataType::float16, shape, 0.05, 1); };
  const auto corners = [&] {
    Tensor boxes = random.tensor(DataType::float32, {batch, rows, 1, 4}, 0, 50);
    for (int64_t i = 0; i < boxes.count(); ++i) boxes.data<float>()[i] += i % 4 < 2 ? 0 : 50;
    return boxes;
  };
  const std::pair<HeadLayout, std::vector<Tensor>> heads[] = {
      {{.head = Head::yolov5}, {table({batch, rows, 5 + classes})}},
      {{.head = Head::yolov8, .box_per_column = true}, {table({batch, 4 + classes + 6, rows})}},
      {{.head = Head::yolox, .grids = grids_with(rows, input)}, {table({batch, rows, 5 + classes})}},
      {{.head = Head::boxes_scores, .output = 1}, {table({batch, rows, classes}), corners()}}};
  const DetectorOptions choices[] = {{.confidence = 0.1F, .max_detections = 1000},
                                     {.confidence = 0.1F, .classes = {3, 41}},
                                     {.confidence = 0.5F, .classes = {3, 41}, .multi_label = true},
                                     {.confidence = 0.9F, .iou = 0.7F, .class_agnostic = true, .multi_label = true}};
  for (auto [layout, outputs] : heads) {
    layout.input = input;
    layout.class_count = classes;
    std::vector<TensorType> types;
    std::vector<cuda::DevicePointer> addresses;
    for (Tensor& output : outputs) {
      types.push_back(type_of(output));
      addresses.push_back(bench.upload(output));
      output = converted(output, DataType::float32);
    }
    for (const DetectorOptions& options : choices) {
      SCOPED_TRACE(fmt::format("head {}, confidence {}", static_cast<int>(layout.head), options.confidence));
      const GpuSuppression suppression = gpu_suppression(layout, options, types, bench.device.gpu);
      addresses.resize(types.size());
      for (const TensorType& result : suppression.results) addresses.push_back(bench.allocate(result.bytes()));
      bench.run(suppression.launches, addresses);
      std::vector<Tensor> results;
      for (const TensorType& result : suppression.results) {
        results.push_back(
            converted(bench.download(addresses[types.size() + results.size()], result), DataType::float32));
      }
      for (int slot = 0; slot < batch; ++slot) {
        const std::vector<Detection> expected = suppress(decode(layout, outputs, slot, options), options);
        EXPECT_GT(expected.size(), 3);
        expect_same_boxes(decode_suppressed(layout, results, slot, options), expected);
      }
    }
  }
}

/// A model whose table of boxes is its input, so that every device gives the very same numbers.
Detector reshaping_detector(const std::string& device, Head head) {
  onnx::Model model{.ir_version = 8, .opsets = {{"", 17}}};
  model.graph.inputs = {onnx::make_value_info("pictures", DataType::float32, {-1, 3, 32, 48})};
  model.graph.outputs = {onnx::make_value_info("boxes", DataType::float32, {-1, 96, 48})};
  model.graph.initializers = {{"shape", make_tensor<int64_t>({3}, {-1, 96, 48})}};
  model.graph.nodes = {{"Reshape", {"pictures", "shape"}, {"boxes"}}};
  const std::string file = onnx::write(model);
  const BuildOptions build{.device = device,
                           .precision = Precision::fp32,
                           .shapes = {{"", {{1, 3, 32, 48}, {2, 3, 32, 48}, {4, 3, 32, 48}}}},
                           .effort = 0};
  return Detector(Engine::build(file.data(), file.size(), build), {.traits = {.head = head}});
}

void expect_submissions_in_order(Detector& detector, const std::vector<Frame>& frames,
                                 const std::vector<std::vector<Detection>>& expected) {
  detector.submit({frames.begin(), frames.begin() + 1});
  detector.submit({});
  detector.submit({frames.begin() + 1, frames.end()});
  EXPECT_THROW(detector.submit({Frame{}}), Error);
  expect_same_boxes(detector.detect({frames[4]}).at(0), expected[4]);
  expect_same_boxes(detector.collect().at(0), expected[0]);
  EXPECT_TRUE(detector.collect().empty());
  const std::vector<std::vector<Detection>> rest = detector.collect();
  ASSERT_EQ(rest.size() + 1, expected.size());
  for (size_t i = 0; i < rest.size(); ++i) expect_same_boxes(rest[i], expected[i + 1]);
  EXPECT_THROW(detector.collect(), Error);
}

TEST(Detector, CollectsSubmissionsInOrderOnTheCpu) {
  const NoiseFrames noise;
  Detector detector = reshaping_detector("cpu", Head::yolov5);
  std::vector<std::vector<Detection>> one_by_one;
  for (const Frame& frame : noise.frames) one_by_one.push_back(detector.detect({frame}).at(0));
  EXPECT_FALSE(one_by_one[4].empty());
  expect_submissions_in_order(detector, noise.frames, one_by_one);

  Frame misplaced = noise.frames[0];
  misplaced.on_gpu = true;
  EXPECT_THROW(detector.detect({misplaced}), Error);
}

TEST(Detector, FindsTheSameOnTheGpuWhereverTheFramesAre) {
  KILN_NEEDS_GPU();
  GpuBench bench;
  const NoiseFrames noise;
  for (const Head head : {Head::yolov5, Head::rtdetr}) {
    std::string complaints;
    set_log_callback(
        [&](LogLevel level, std::string_view text) { complaints += level == LogLevel::debug ? "" : text; });
    Detector detector = reshaping_detector("cuda", head);
    set_log_callback({});
    EXPECT_EQ(complaints, "") << "the work may have fallen to the host";
    expect_submissions_in_order(detector, noise.partly_on(bench), reshaping_detector("cpu", head).detect(noise.frames));
  }
}

TEST(Detector, CopiesGpuFramesForTheHostsPath) {
  KILN_NEEDS_GPU();
  GpuBench bench;
  const NoiseFrames noise;
  const std::vector<Frame> frames = noise.partly_on(bench);
  for (size_t i = 0; i < frames.size(); i += 2) {
    std::vector<uint8_t> storage, actual, expected;
    const Frame copy = downloaded(frames[i], bench.device, nullptr, storage);
    for (int y = 0; y < copy.height; ++y) {
      ASSERT_EQ(
          std::memcmp(color_row(copy, y, actual), color_row(noise.frames[i], y, expected), copy.width * size_t{3}), 0);
    }
  }
}

}  // namespace
}  // namespace kiln::vision
