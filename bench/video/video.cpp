// Times the pipeline on a GPU, with tracking on.
//
//   video_bench files ENGINE VIDEO          copies of the file at once, beside NVDEC alone on them
//   video_bench streams ENGINE VIDEO N...   N copies as cameras, at the file's own rate
//   video_bench jpeg VIDEO                  an MJPEG file's pictures by NVDEC, and by libjpeg on all cores
//   video_bench agree VIDEO...              NVDEC's frames against those of FFmpeg's decoder
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <ctime>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "kiln/log.h"
#include "kiln/pipeline.h"
#include "media/picture.h"
#include "nvdec/decoder.h"
#include "video/input.h"
#include "video/software_decoder.h"

namespace {

using namespace kiln;  // NOLINT(google-build-using-namespace)
using video::Clock;

constexpr int files_at_once = 16;
const std::atomic<bool> never = false;

double seconds_since(Clock::time_point start) { return video::as_seconds(Clock::now() - start); }
double core_seconds_since(std::clock_t start) { return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC; }

/// `work` returns its frames.
template <class Work>
double frames_a_second(int threads, const Work& work) {
  std::atomic<int64_t> frames = 0;
  const Clock::time_point start = Clock::now();
  parallel_for(threads, [&](int64_t) { frames += work(); }, threads);
  return static_cast<double>(frames) / seconds_since(start);
}

template <class Visit>
void decode(const std::string& file, bool on_gpu, const Visit& visit, bool as_live = false) {
  video::Input input(file, {.as_live = as_live}, never);
  const std::unique_ptr<video::Decoder> decoder =
      on_gpu ? nvdec::make_decoder(*input.video(), 0) : std::make_unique<video::SoftwareDecoder>(*input.video());
  for (bool is_open = true; is_open;) {
    std::vector<video::Decoded> frames;
    const std::optional<video::Packet> packet = input.read();
    is_open = packet.has_value();
    is_open ? decoder->decode(*packet, frames) : decoder->flush(frames);
    for (const video::Decoded& frame : frames) visit(frame);
  }
}

double nvdec_rate(const std::string& file, int copies) {
  return frames_a_second(copies, [&] {
    int64_t frames = 0;
    decode(file, true, [&](const video::Decoded&) { ++frames; });
    return frames;
  });
}

std::optional<PipelineResult> next_frame(Pipeline& pipeline, std::optional<double> timeout = std::nullopt) {
  while (std::optional<PipelineResult> result = pipeline.next(timeout)) {
    if (result->error) throw Error(*result->error);
    if (result->kind == PipelineResult::Kind::frame) return result;
  }
  return std::nullopt;
}

void time_files(const Engine& engine, const std::string& file) {
  Pipeline pipeline(engine, {.tracker = TrackerOptions()});
  const double alone = nvdec_rate(file, files_at_once);
  const std::clock_t ticks = std::clock();
  int64_t frames = 0, objects = 0;
  const double whole = frames_a_second(1, [&] {
    for (int copy = 0; copy < files_at_once; ++copy) pipeline.add(file);
    for (; const auto result = next_frame(pipeline); ++frames) objects += std::ssize(result->detections);
    return frames;
  });
  fmt::print("{} frames of {} objects: {:.0f} a second decoded alone, {:.0f} detected and tracked: {:.1f}%\n", frames,
             objects / frames, alone, whole, 100 * whole / alone);
  fmt::print("  on {:.1f} cores\n", core_seconds_since(ticks) * whole / static_cast<double>(frames));
}

/// Cameras are added to the same pipeline, up to each count in turn, for as long as it keeps up. Each is added once the
/// one before it has given a result, since NVDEC sets up one decoder at a time.
void time_streams(const Engine& engine, const std::string& file, const std::vector<int>& counts) {
  constexpr double time_to_settle = 0.5, time_to_measure = 3, most_delay = 100;
  Pipeline pipeline(engine, {.tracker = TrackerOptions(), .realtime = true});
  int added = 0;
  for (const int count : counts) {
    const Clock::time_point start = Clock::now();
    double worst_meanwhile = 0;
    for (; added < count; ++added) {
      for (pipeline.add(file); pipeline.status(added).frames == 0;) {
        if (const auto result = next_frame(pipeline, 0.001)) worst_meanwhile = std::max(worst_meanwhile, result->delay);
      }
    }
    const double connecting = seconds_since(start);
    while (seconds_since(start) < connecting + time_to_settle) next_frame(pipeline, 0.001);

    std::vector<double> delays;
    int64_t objects = 0, dropped = 0, on_gpu = 0;
    const std::clock_t ticks = std::clock();
    while (seconds_since(start) < connecting + time_to_settle + time_to_measure) {
      const std::optional<PipelineResult> result = next_frame(pipeline, 0.001);
      if (!result) continue;
      delays.push_back(1000 * result->delay);
      objects += std::ssize(result->detections);
    }
    for (int source = 0; source < count; ++source) {
      const SourceStatus status = pipeline.status(source);
      if (status.state == SourceStatus::State::ended) fail("the video is too short");
      dropped += status.dropped;
      on_gpu += status.is_decoded_on_gpu ? 1 : 0;
    }
    if (delays.empty()) fail("no frame was done");
    std::ranges::sort(delays);
    const double high = delays[delays.size() * 99 / 100];
    fmt::print(
        "{} streams, {} by NVDEC, connected in {:.1f} s: {:.0f} frames a second of {} objects, on {:.1f} cores\n",
        count, on_gpu, connecting, static_cast<double>(delays.size()) / time_to_measure, objects / std::ssize(delays),
        core_seconds_since(ticks) / time_to_measure);
    fmt::print("  {} dropped; delay {:.1f} ms median, {:.1f} for 99%, {:.1f} most; {:.0f} most while connecting\n",
               dropped, delays[delays.size() / 2], high, delays.back(), 1000 * worst_meanwhile);
    if (high > 5 * most_delay) return;
  }
}

void time_jpeg(const std::string& file) {
  const int cores = default_thread_count();
  const double on_cpu = frames_a_second(cores, [&] {
    video::Input input(file, {}, never);
    int64_t pictures = 0;
    for (; const auto packet = input.read(); ++pictures) {
      media::decode_picture(
          {reinterpret_cast<const char*>(packet->coded->data), static_cast<size_t>(packet->coded->size)});
    }
    return pictures;
  });
  fmt::print("{}: libjpeg on {} cores gives {:.0f} pictures a second\n", file, cores, on_cpu);
  for (const int copies : {1, files_at_once})
    fmt::print("  and NVDEC {:.0f}, in {}\n", nvdec_rate(file, copies), counted(copies, "stream"));
}

void compare(const std::string& file, bool as_live) {
  std::vector<video::Decoded> expected;
  decode(file, false, [&](const video::Decoded& frame) { expected.push_back(frame); });
  size_t count = 0, mistimed = 0;
  int64_t total = 0, values = 0;
  int worst = 0;
  const auto check = [&](const video::Decoded& frame) {
    if (count++ >= expected.size()) return;
    const std::vector<uint8_t> got = video::rgb_of(frame.image), wanted = video::rgb_of(expected[count - 1].image);
    if (got.size() != wanted.size()) fail("frame {} has another size", count - 1);
    mistimed += frame.timestamp != expected[count - 1].timestamp ? 1 : 0;
    for (size_t i = 0; i < got.size(); ++i, ++values) {
      worst = std::max(worst, std::abs(got[i] - wanted[i]));
      total += std::abs(got[i] - wanted[i]);
    }
  };
  decode(file, true, check, as_live);
  fmt::print("{}{}: {} frames of {}, {} with another timestamp; RGB differs by {:.3f} in the mean and {} at most\n",
             file, as_live ? ", live" : "", count, expected.size(), mistimed,
             static_cast<double>(total) / static_cast<double>(values), worst);
}

void run(const std::vector<std::string>& words) {
  const std::string mode = words.empty() ? "" : words[0];
  if (mode == "files" && words.size() == 3) return time_files(Engine::open(words[1]), words[2]);
  if (mode == "jpeg" && words.size() == 2) return time_jpeg(words[1]);
  if (mode == "streams" && words.size() > 3) {
    std::vector<int> counts;
    for (const std::string& count : std::span(words).subspan(3)) counts.push_back(integer_within(count, 1, 1000));
    return time_streams(Engine::open(words[1]), words[2], counts);
  }
  if (mode != "agree") fail("usage: video_bench files|streams|jpeg|agree ARGUMENT...");
  for (const std::string& file : std::span(words).subspan(1)) {
    try {
      for (const bool as_live : {false, true}) compare(file, as_live);
    } catch (const Error& error) {
      fmt::print("{}: left to the CPU: {}\n", file, error.what());
    }
  }
}

}  // namespace

int main(int count, char** words) try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  set_log_callback([](LogLevel level, std::string_view message) {
    if (level != LogLevel::debug) fmt::print(stderr, "{}\n", message);
  });
  run({words + 1, words + count});
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
