#include "kiln/pipeline.h"

#include <algorithm>
#include <map>
#include <thread>
#include <utility>

#include "onnx/file.h"
#include "video/clips.h"

namespace kiln {
namespace {

using Kind = PipelineResult::Kind;

class PipelineThreads : public test::WithClips {
 protected:
  /// It takes a picture's 48 values for eight objects.
  static Engine engine(int64_t batch) {
    onnx::Model model{.ir_version = 8, .opsets = {{"", 17}}};
    model.graph.inputs = {onnx::make_value_info("x", DataType::float32, {-1, 3, 4, 4})};
    model.graph.initializers.push_back({.name = "shape", .value = make_tensor<int64_t>({3}, {-1, 8, 6})});
    model.graph.nodes.push_back({"Reshape", {"x", "shape"}, {"rows"}});
    model.graph.nodes.push_back({"Ceil", {"rows"}, {"y"}});
    model.graph.outputs.push_back({.name = "y"});
    const std::string file = onnx::write(model);
    const Shape most{batch, 3, 4, 4};
    return Engine::build(file.data(), file.size(),
                         {.device = "cpu",
                          .shapes = {{"x", {{1, 3, 4, 4}, most, most}}},
                          .threads = 1,
                          .metadata = to_metadata({.head = Head::yolov10})});
  }
};

TEST_F(PipelineThreads, EachSourceComesInOrderWhicheverEngineHasIt) {
  const std::string file = clip("a.mp4", "-c:v libx264", "64x48");
  Pipeline pipeline({engine(3), engine(1)}, {.tracker = TrackerOptions(), .stride = 2, .keep_frames = true});
  constexpr size_t copies = 7;
  for (size_t copy = 0; copy < copies; ++copy) EXPECT_EQ(pipeline.add(file), copy);
  const size_t missing = pipeline.add("missing.mp4");

  std::map<size_t, int64_t> next_frame;
  size_t ended = 0;
  while (const std::optional<PipelineResult> result = pipeline.next()) {
    if (result->kind == Kind::end) {
      ++ended;
      EXPECT_EQ(result->error.has_value(), result->source == missing);
      EXPECT_EQ(next_frame[result->source], result->source == missing ? 0 : 30);
      continue;
    }
    EXPECT_EQ(result->frame, std::exchange(next_frame[result->source], result->frame + 2));
    EXPECT_NEAR(result->time, static_cast<double>(result->frame) / 25, 1e-9);
    EXPECT_EQ(result->pixels->rgb().size(), 64 * 48 * 3);
  }
  EXPECT_EQ(ended, copies + 1);
  EXPECT_TRUE(pipeline.is_done());
  EXPECT_EQ(pipeline.status(0).frames, 15);
}

TEST_F(PipelineThreads, AnotherThreadStopsItAtAnyPoint) {
  const std::string file = clip("a.mp4", "-c:v libx264", "64x48");
  shell("mkfifo silent");
  const Engine shared = engine(1);
  for (int round = 0; round < 8; ++round) {
    Pipeline pipeline(shared, {.realtime = round % 2 == 0});
    for (const std::string& source : {file, file, file, file, std::string("silent")}) pipeline.add(source);
    std::thread stopper([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(round * round));
      pipeline.stop();
    });
    int ended = 0;
    // The last rounds leave the pipeline with results that nobody takes.
    for (std::optional<PipelineResult> result; round < 6 && (result = pipeline.next());) {
      EXPECT_FALSE(result->error) << result->error->what();
      ended += result->kind == Kind::end ? 1 : 0;
    }
    stopper.join();
    EXPECT_EQ(ended, round < 6 ? 5 : 0);
  }
}

TEST_F(PipelineThreads, ASlowCallerLosesTheOldestLiveFrames) {
  Pipeline pipeline(engine(1), {.max_delay = 0.05, .realtime = true});
  pipeline.add(clip("a.mp4", "-c:v libx264 -bf 0", "64x48"));
  std::this_thread::sleep_for(std::chrono::seconds(1));
  std::vector<int64_t> frames;
  while (const std::optional<PipelineResult> result = pipeline.next()) {
    if (result->kind == Kind::frame) frames.push_back(result->frame);
  }
  const SourceStatus status = pipeline.status(0);
  EXPECT_GT(status.dropped, 0);
  EXPECT_EQ(status.dropped + status.frames, 30);
  EXPECT_EQ(frames.back(), 29);
  EXPECT_TRUE(std::ranges::is_sorted(frames));
}

}  // namespace
}  // namespace kiln
