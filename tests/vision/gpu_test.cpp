// The GPU's way from frames to objects, with the host's as the oracle.
#include <numeric>

#include "base/mask.h"
#include "cuda/every_candidate.h"
#include "engine/head.h"
#include "engine/queue.h"
#include "heads/preprocessing.h"
#include "kiln/detector.h"
#include "kiln/log.h"
#include "onnx/file.h"
#include "support/random.h"
#include "vision/frame_upload.h"

namespace kiln::vision {
namespace {

using test::Random;
using Found = std::vector<std::vector<Detection>>;

const Device gpu{CudaOptions()};

/// Noise in every format, from a single pixel to several times the input's size, with rows packed and apart.
struct NoiseFrames {
  NoiseFrames() {
    Random random(3);
    for (const heads::Size size : {heads::Size{1, 1}, {48, 32}, {19, 23}, {144, 96}, {301, 77}, {5, 200}}) {
      const auto other = static_cast<PixelFormat>(frames.size() / 3 % 3 + 3);
      for (const PixelFormat format : {static_cast<PixelFormat>(size.height % 2), PixelFormat::nv12, other}) {
        Frame frame{.width = size.width, .height = size.height, .format = format};
        frame.matrix = static_cast<ColorMatrix>(frames.size() % 4);
        frame.range = static_cast<ColorRange>(size.height % 2);
        const int64_t pitch = packed_pitch(frame) + (size.width % 2 == 0 ? 0 : 7);
        frame.pitch = size.width % 2 == 0 ? 0 : pitch;
        const int rows = size.height + (format == PixelFormat::nv12 ? (size.height + 1) / 2 : 0);
        frame.data = pixels.emplace_back(random.tensor(DataType::uint8, {rows, pitch})).data();
        frames.push_back(frame);
      }
    }
  }

  /// With every second frame in GPU memory.
  std::vector<Frame> partly_on(Queue& queue) {
    std::vector<Frame> moved = frames;
    for (size_t i = 0; i < moved.size(); i += 2) {
      const auto bytes = static_cast<int64_t>(pixels[i].bytes());
      queue.upload(copies.emplace_back(queue.allocate(bytes)), {.host = pixels[i].data<char>()}, bytes, false);
      moved[i].data = copies.back().device;
      moved[i].on_gpu = true;
    }
    queue.drain();
    return moved;
  }

  std::vector<Tensor> pixels;
  std::vector<Frame> frames;
  std::vector<Queue::Memory> copies;
};

/// While it lives, gathers the notes, the warnings, and the debug messages that have a word.
class LogReader {
 public:
  explicit LogReader(std::string debug_word = "") {
    set_log_callback([this, word = std::move(debug_word)](LogLevel level, std::string_view text) {
      if (level != LogLevel::debug || (!word.empty() && text.find(word) != std::string::npos)) said += text;
    });
  }
  LogReader(const LogReader&) = delete;
  LogReader& operator=(const LogReader&) = delete;
  ~LogReader() { set_log_callback({}); }

  std::string said;
};

void expect_same_objects(const std::vector<Detection>& actual, const std::vector<Detection>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    SCOPED_TRACE(fmt::format("object {}", i));
    const Detection &a = actual[i], &b = expected[i];
    ASSERT_EQ(a.class_index, b.class_index);
    ASSERT_NEAR(a.score, b.score, 1e-5);
    for (const auto corner : {&Detection::x1, &Detection::y1, &Detection::x2, &Detection::y2}) {
      ASSERT_NEAR(a.*corner, b.*corner, 1e-2);
    }
    ASSERT_EQ(a.keypoints.size(), b.keypoints.size());
    for (size_t k = 0; k < a.keypoints.size(); ++k) ASSERT_NEAR(a.keypoints[k].y, b.keypoints[k].y, 1e-3);
    ASSERT_EQ(a.rotated.value_or(RotatedBox()).angle, b.rotated.value_or(RotatedBox()).angle);
    ASSERT_EQ(a.mask.has_value(), b.mask.has_value());
    if (!a.mask) continue;
    const std::vector<uint8_t> own = a.mask->bitmap(), other = b.mask->bitmap();
    const int differing =
        std::inner_product(own.begin(), own.end(), other.begin(), 0, std::plus(), std::not_equal_to());
    ASSERT_LE(differing, 2 + pixel_count(*b.mask) / 1000);
  }
}

TEST(GpuLetterbox, EqualsTheHosts) {
  KILN_NEEDS_GPU();
  const std::unique_ptr<Queue> queue = make_queue(gpu);
  const std::unique_ptr<Backend> backend = make_backend(gpu, {});
  ThreadPool pool(2);
  NoiseFrames noise;
  const std::vector<Frame> frames = noise.partly_on(*queue);
  const auto batch = static_cast<int>(frames.size());
  const std::pair<TensorInfo, DetectorTraits> cases[] = {
      {{"", DataType::float32, {1, 3, 32, 70}}, {.resize = ResizeMode::letterbox}},
      {{"", DataType::float16, {1, 3, 40, 33}},
       {.color = ColorOrder::bgr, .resize = ResizeMode::letterbox_top_left, .mean = {10, 20, 30}}},
      {{"", DataType::uint8, {1, 32, 48, 3}}, {.resize = ResizeMode::center_crop}},
      {{"", DataType::float32, {1, 1, 29, 31}}, {.resize = ResizeMode::letterbox, .pad_value = 7}},
      {{"", DataType::float32, {1, 3, 17, 20}}, {.interpolation = Interpolation::cubic}},
      {{"", DataType::float32, {1, 3, 17, 20}}, {.interpolation = Interpolation::cubic_antialiased}},
      {{"", DataType::float32, {1, 3, 17, 20}},
       {.resize = ResizeMode::center_crop, .interpolation = Interpolation::linear_antialiased}}};
  for (auto [port, traits] : cases) {
    traits.scale = {1};
    const heads::HeadSpec spec{heads::ModelInputs::of({port}), heads::with_plain_preprocessing(traits, port.type)};
    FrameUpload upload(batch);
    std::vector<float> expected;
    for (size_t i = 0; i < frames.size(); ++i) {
      upload.add_frame(frames[i], heads::place(spec, {frames[i].width, frames[i].height}), *spec.traits.interpolation,
                       !frames[i].on_gpu);
      std::ranges::copy(to_vector<float>(model_inputs_for(spec, noise.frames[i])[0]), std::back_inserter(expected));
    }
    const Queue::Memory staging = queue->allocate_shared(upload.bytes()), sent = queue->allocate(upload.bytes());
    upload.write(staging.host, sent.device, pool);
    queue->upload(sent, staging, upload.bytes(), false);
    const ExecutablePtr letterbox = compile_head_graph(heads::letterbox_graph(spec, batch, spec.inputs.size), *backend);
    const TensorType& type = letterbox->output_types()[0];
    const Queue::Memory pictures = queue->allocate_shared(type.bytes());
    const std::unique_ptr<Runner> runner = backend->make_runner();
    runner->enqueue(letterbox, std::array<const void*, 1>{sent.device}, std::array<void*, 1>{pictures.device},
                    queue->stream());
    queue->drain();

    const std::vector<float> actual = to_vector<float>(Tensor::borrow(type.type, type.shape, pictures.host));
    // The linear blend is in whole numbers, and so is exact.
    const float tolerance = spec.traits.interpolation == Interpolation::linear ? 0 : 1;
    for (size_t i = 0; i < actual.size(); ++i)
      ASSERT_NEAR(actual[i], expected[i], tolerance) << to_string(type) << " at " << i;
  }
}

constexpr int batch = 2, side = 128;
constexpr int64_t cells = 16 * 16 + 8 * 8 + 4 * 4;

/// A model that gives `outputs` whatever the pictures.
Engine fixed_model(const std::string& device, const std::vector<Tensor>& outputs, const DetectorTraits& traits) {
  onnx::Model model{.ir_version = 8, .opsets = {{"", 17}}};
  model.graph.inputs = {onnx::make_value_info("pictures", DataType::float32, {batch, 3, side, side})};
  for (const Tensor& output : outputs) {
    const std::string name = fmt::format("output{}", model.graph.outputs.size());
    model.graph.outputs.push_back(onnx::make_value_info(name, output.type(), output.shape()));
    model.graph.initializers.push_back({name + "_value", output});
    model.graph.nodes.push_back({"Identity", {name + "_value"}, {name}});
  }
  const std::string file = onnx::write(model);
  return Engine::build(file.data(), file.size(), {.device = device, .effort = 0, .metadata = to_metadata(traits)});
}

struct HeadCase {
  DetectorTraits traits;
  std::vector<Tensor> outputs;
};

std::vector<HeadCase> head_cases() {
  Random random(5);
  // Halves have few values, so many scores tie.
  const auto values = [&](const Shape& shape, double least = 0.05, double most = 1) {
    return converted(random.tensor(DataType::float16, shape, least, most), DataType::float32);
  };
  // Multiplies the first four values of each box, and adds to the last two of them.
  const auto with_boxes = [](Tensor table, bool transposed, float scale, float more) {
    const int64_t columns = table.shape()[transposed ? 1 : 2], rows = table.shape()[transposed ? 2 : 1];
    for (int64_t i = 0; i < table.count(); ++i) {
      const int64_t column = transposed ? i / rows % columns : i % columns;
      if (column < 4) table.data<float>()[i] = table.data<float>()[i] * scale + (column < 2 ? 0 : more);
    }
    return table;
  };
  const auto raw = [&](int64_t columns) { return with_boxes(values({batch, columns, cells}), true, 90, 0); };
  Tensor final_rows = with_boxes(values({batch, 40, 6}), false, 50, 50);
  for (int64_t row = 0; row < batch * 40; ++row) final_rows.data<float>()[6 * row + 5] = static_cast<float>(row % 5);
  return {{{.head = Head::yolov5},
           {converted(with_boxes(values({batch, 3 * cells, 5 + 43}), false, 90, 0), DataType::float16)}},
          {{.head = Head::yolox}, {values({batch, cells, 5 + 5})}},
          {{.head = Head::yolov8, .keypoint_count = 4}, {raw(4 + 5 + 12)}},
          {{.head = Head::yolov8, .task = Task::obb}, {raw(4 + 5 + 1)}},
          {{.head = Head::yolov8}, {raw(4 + 5 + 8), values({batch, 8, side / 4, side / 4}, -1, 1)}},
          {{.head = Head::boxes_scores}, {values({batch, 5, 99}), with_boxes(values({batch, 99, 4}), false, 50, 50)}},
          {{.head = Head::yolov10}, {final_rows}},
          {{.head = Head::rf_detr}, {values({batch, 30, 4}), values({batch, 30, 5}, -3, 3)}}};
}

TEST(GpuDetector, FindsTheHostsObjectsForEveryHeadAndOptionWithoutACompiler) {
  KILN_NEEDS_GPU();
  const std::vector<uint8_t> pixels(size_t{3} * 300 * 200);
  const std::vector<Frame> frames{{pixels.data(), 300, 200}, {pixels.data(), 77, 150}};
  const DetectorOptions choices[] = {
      {.confidence = 0.1F, .max_detections = 40},
      {.confidence = 0.5F, .max_detections = 9, .classes = {1, 3}},
      {.confidence = 0.3F, .iou = 0.7F, .max_detections = 25, .class_agnostic = true, .multi_label = true}};
  for (const auto& [traits, outputs] : head_cases()) {
    const std::vector<std::byte> file = fixed_model("cuda", outputs, traits).serialize();
    const Engine on_gpu = Engine::load(file.data(), file.size()), on_cpu = fixed_model("cpu", outputs, traits);
    for (const DetectorOptions& options : choices) {
      SCOPED_TRACE(fmt::format("head {}, {} columns, confidence {}", static_cast<int>(*traits.head),
                               outputs[0].shape()[1], options.confidence));
      const Found expected = Detector(on_cpu, options).detect(frames);
      const LogReader log("to compile");
      const Found actual = Detector(on_gpu, options).detect(frames);
      EXPECT_EQ(log.said, "");
      for (size_t i = 0; i < frames.size(); ++i) {
        EXPECT_GT(expected[i].size(), 2);
        expect_same_objects(actual[i], expected[i]);
      }
    }
  }
}

TEST(Detector, MakesRoomForMasksWithManyEdges) {
  const char* device = std::getenv("KILN_TEST_DEVICE");
  Tensor table(DataType::float32, {batch, 4 + 1 + 1, cells}),
      stripes(DataType::float32, {batch, 1, side / 4, side / 4});
  const float box[] = {side / 2.F, side / 2.F, side, side, 0.9F, 1};
  for (int64_t column = 0; column < 6; ++column) table.data<float>()[column * cells] = box[column];
  for (int64_t i = 0; i < stripes.count(); ++i) stripes.data<float>()[i] = i / (side / 4) % 2 == 0 ? 1 : -1;
  constexpr int width = 2200, height = 64;
  const std::vector<uint8_t> pixels(size_t{width} * height);
  Detector detector(fixed_model(device != nullptr ? device : "cpu", {table, stripes}, {.resize = ResizeMode::stretch}));
  for (int i = 0; i < 2; ++i) detector.submit({{pixels.data(), width, height, 0, PixelFormat::grey}});
  for (int i = 0; i < 2; ++i) {
    std::vector<uint32_t> expected(size_t{width} * height / 2 + 1, 2);
    expected[0] = 0;
    EXPECT_EQ(detector.collect().at(0).at(0).mask.value().counts, expected);
  }
}

/// A model whose table of boxes is its input, so that every device gives the very same numbers.
Detector reshaping_detector(const std::string& device) {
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
  return Detector(Engine::build(file.data(), file.size(), build), {.traits = {.head = Head::yolov5}});
}

void expect_submissions_in_order(Detector& detector, const std::vector<Frame>& frames, const Found& expected) {
  detector.submit({frames.begin(), frames.begin() + 1});
  detector.submit({});
  detector.submit({frames.begin() + 1, frames.end()});
  EXPECT_THROW(detector.submit({Frame{}}), Error);
  expect_same_objects(detector.detect({frames[4]}).at(0), expected[4]);
  expect_same_objects(detector.collect().at(0), expected[0]);
  EXPECT_TRUE(detector.collect().empty());
  const Found rest = detector.collect();
  ASSERT_EQ(rest.size() + 1, expected.size());
  for (size_t i = 0; i < rest.size(); ++i) expect_same_objects(rest[i], expected[i + 1]);
  EXPECT_THROW(detector.collect(), Error);
}

TEST(Detector, CollectsSubmissionsInOrderOnTheCpu) {
  const NoiseFrames noise;
  Detector detector = reshaping_detector("cpu");
  Found one_by_one;
  for (const Frame& frame : noise.frames) one_by_one.push_back(detector.detect({frame}).at(0));
  EXPECT_FALSE(one_by_one[4].empty());
  expect_submissions_in_order(detector, noise.frames, one_by_one);

  Frame misplaced = noise.frames[0];
  misplaced.on_gpu = true;
  EXPECT_THROW(detector.detect({misplaced}), Error);
}

TEST(GpuDetector, FindsTheSameWhereverTheFramesAre) {
  KILN_NEEDS_GPU();
  NoiseFrames noise;
  const LogReader log;
  Detector detector = reshaping_detector("cuda");
  expect_submissions_in_order(detector, noise.partly_on(*make_queue(gpu)),
                              reshaping_detector("cpu").detect(noise.frames));
  EXPECT_EQ(log.said, "") << "the work may have fallen to the host";
}

TEST(GpuDetector, CopiesGpuFramesForTheHostsPath) {
  KILN_NEEDS_GPU();
  const std::unique_ptr<Queue> queue = make_queue(gpu);
  NoiseFrames noise;
  const std::vector<Frame> frames = noise.partly_on(*queue);
  const heads::HeadSpec spec{heads::ModelInputs::of({{"", DataType::uint8, {1, 3, 50, 50}}}),
                             heads::with_plain_preprocessing({}, DataType::uint8)};
  for (size_t i = 0; i < frames.size(); i += 2) {
    std::vector<uint8_t> storage;
    EXPECT_EQ(to_vector<uint8_t>(model_inputs_for(spec, downloaded(frames[i], *queue, storage))[0]),
              to_vector<uint8_t>(model_inputs_for(spec, noise.frames[i])[0]));
  }
}

}  // namespace
}  // namespace kiln::vision
