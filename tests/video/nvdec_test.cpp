// NVDEC against FFmpeg's own decoders: on the stand-ins, or with KILN_TEST_DEVICE=cuda on the GPU.
#include <dlfcn.h>

#include "nvdec/decoder.h"
#include "video/clips.h"
#include "video/fallback_decoder.h"
#include "video/input.h"
#include "video/software_decoder.h"

namespace kiln::video {
namespace {

bool has_real_gpu() {
  const char* device = std::getenv("KILN_TEST_DEVICE");
  return device != nullptr && std::string_view(device).starts_with("cuda");
}

class Nvdec : public test::WithClips {
 protected:
  struct Outcome {
    int64_t on_gpu = 0, frames = 0;
    std::string reason;
  };

  static void SetUpTestSuite() {
    // A later dlopen() by the library's name finds these.
    for (const char* library : {KILN_STAND_IN_DRIVER, KILN_STAND_IN_NVCUVID}) {
      ASSERT_TRUE(has_real_gpu() || dlopen(library, RTLD_NOW) != nullptr);
    }
  }

  /// Expects the same frames from both, to a mean difference of `tolerance`.
  static Outcome compare(const std::string& file, double tolerance = 0, bool as_live = false) {
    SCOPED_TRACE(file);
    const std::atomic<bool> never = false;
    Input input(file, {.as_live = as_live}, never);
    Outcome outcome;
    SoftwareDecoder software(*input.video());
    FallbackDecoder hardware(
        input.video(), [&] { return nvdec::make_decoder(*input.video(), 0); },
        [&](const Error& error) { outcome.reason = error.what(); });
    std::vector<Decoded> expected, got;
    while (const std::optional<Packet> packet = input.read()) {
      software.decode(*packet, expected);
      hardware.decode(*packet, got);
    }
    software.flush(expected);
    hardware.flush(got);
    EXPECT_EQ(got.size(), expected.size());
    for (size_t i = 0; i < std::min(got.size(), expected.size()); ++i, ++outcome.frames) {
      const Frame &frame = got[i].image.frame, &wanted = expected[i].image.frame;
      outcome.on_gpu += frame.on_gpu ? 1 : 0;
      EXPECT_EQ(std::tuple(frame.width, frame.height, frame.matrix, frame.range),
                std::tuple(wanted.width, wanted.height, wanted.matrix, wanted.range));
      EXPECT_EQ(got[i].image.tags, expected[i].image.tags);
      EXPECT_TRUE(!input.video()->has_timestamps || got[i].timestamp == expected[i].timestamp) << "frame " << i;
      const std::vector<uint8_t> pixels = rgb_of(got[i].image), wanted_pixels = rgb_of(expected[i].image);
      double total = 0;
      const size_t count = pixels == wanted_pixels ? 0 : std::min(pixels.size(), wanted_pixels.size());
      for (size_t at = 0; at < count; ++at) total += std::abs(pixels[at] - wanted_pixels[at]);
      EXPECT_LE(total / static_cast<double>(pixels.size()), tolerance) << "frame " << i;
    }
    return outcome;
  }

  static void expect_on_gpu(const Outcome& outcome, int64_t frames) {
    EXPECT_EQ(outcome.reason, "");
    EXPECT_EQ(outcome.on_gpu, frames);
  }
};

TEST_F(Nvdec, GivesFfmpegsFramesAndColours) {
  const std::string tagged =
      clip("a.mp4", "-c:v libx264 -g 8 -colorspace bt709 -color_primaries bt709 -color_range pc");
  expect_on_gpu(compare(tagged), 30);
  expect_on_gpu(compare(tagged, 0, true), 30);
  expect_on_gpu(
      compare(clip("b.mkv", "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=8", "200x152")), 30);
  expect_on_gpu(compare(clip("c.avi", "-c:v mjpeg -pix_fmt yuvj420p -frames:v 3"), 1), 3);
  shell("ffmpeg -v error -nostdin -ss 0.2 -i a.mp4 -c copy edit_list.mp4");
  expect_on_gpu(compare("edit_list.mp4"), 25);
}

TEST_F(Nvdec, FollowsAChangeOfSize) {
  shell("cat " + clip("a.h264", "-c:v libx264") + " " + clip("b.h264", "-c:v libx264", "320x180") + " >both.h264");
  expect_on_gpu(compare("both.h264"), 60);
}

TEST_F(Nvdec, LeavesToTheCpuWhatItCannotTake) {
  const std::pair<std::string, const char*> cases[] = {{clip("a.avi", "-c:v mpeg4"), "mpeg4"},
                                                       {clip("b.mp4", "-c:v libx264 -pix_fmt yuv444p"), "4:4:4"},
                                                       {clip("d.avi", "-c:v mjpeg -pix_fmt yuvj422p"), "4:2:2"},
                                                       {clip("c.mp4", "-c:v libx264", "16x16"), "16x16"}};
  for (const auto& [file, cause] : cases) {
    const Outcome outcome = compare(file);
    EXPECT_EQ(std::pair(outcome.on_gpu, outcome.frames), std::pair(int64_t{0}, int64_t{30}));
    EXPECT_NE(outcome.reason.find(cause), std::string::npos) << outcome.reason;
  }
}

TEST_F(Nvdec, AFaultMidwayLosesAndRepeatsNothing) {
  if (has_real_gpu()) GTEST_SKIP() << "only the stand-in fails on demand";
  const std::string open_groups =
      clip("a.mp4", "-c:v libx264 -x264-params open-gop=1:keyint=8:b-adapt=0:scenecut=0", "64x48");
  const std::string bare = clip("a.h264", "-c:v libx264 -g 8", "64x48");
  for (const char* fault : {"STAND_IN_NVDEC_FAILS", "STAND_IN_NVDEC_CONCEALS", "STAND_IN_NVDEC_SKIPS"}) {
    for (const int picture : {1, 8, 9, 10, 12, 19, 30}) {
      SCOPED_TRACE(std::string(fault) + "=" + std::to_string(picture));
      setenv(fault, std::to_string(picture).c_str(), 1);
      for (const std::string& file : {open_groups, bare}) {
        // Only timestamps tell that a frame is missing.
        if (file == bare && std::string_view(fault).ends_with("SKIPS")) continue;
        const Outcome outcome = compare(file);
        EXPECT_NE(outcome.reason, "");
        EXPECT_EQ(outcome.frames, 30);
        EXPECT_GE(outcome.on_gpu, picture - 6);
      }
    }
    unsetenv(fault);
  }
}

}  // namespace
}  // namespace kiln::video
