#include "media/video.h"

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

// Frames travel as PPM, which gives each one's size: "P6", then "WIDTH HEIGHT", then "255", then the pixels.

namespace kiln::media {
namespace {

using Arguments = std::vector<std::string>;

Arguments words(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, " ");
  return {parts.begin(), parts.end()};
}

Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// FFmpeg would take some names for addresses or options, and would follow a playlist onto the network.
Arguments input_file(const std::filesystem::path& file) {
  return {"-protocol_whitelist", "file", "-i", "file:" + file.string()};
}

std::optional<Picture> read_frame(FfmpegProcess& decoder) {
  if (decoder.read_line() != "P6") return std::nullopt;
  const Arguments size = words(decoder.read_line());
  decoder.read_line();
  if (size.size() != 2) return std::nullopt;
  Picture frame = Picture::blank(parse_integer(size[0]).value_or(0), parse_integer(size[1]).value_or(0));
  return decoder.read(frame.pixels.data(), frame.pixels.size()) ? std::optional(std::move(frame)) : std::nullopt;
}

constexpr std::string_view frames_as_ppm = "-f image2pipe -c:v ppm -pix_fmt rgb24 pipe:1";

}  // namespace

Picture decode_with_ffmpeg(std::string_view bytes, const std::string& codec) {
  // One packet holds the whole file, so that FFmpeg has read all of it before it writes.
  FfmpegProcess decoder("ffmpeg",
                        words(fmt::format("-f image2pipe -frame_size {} -c:v {} -max_pixels {} -i pipe:0 -frames:v 1",
                                          bytes.size(), codec, Picture::most_pixels)) +
                            words(frames_as_ppm));
  decoder.write(bytes);
  decoder.end_input();
  std::optional<Picture> picture = read_frame(decoder);
  if (const std::string complaint = decoder.finish(); !picture || !complaint.empty()) {
    fail("the file is cut short or damaged: {}", complaint);
  }
  return std::move(*picture);
}

VideoInfo probe_video(const std::filesystem::path& file) {
  FfmpegProcess probe("ffprobe", words("-select_streams v:0 -show_entries stream=avg_frame_rate,nb_frames "
                                       "-of default=noprint_wrappers=1") +
                                     input_file(file));
  VideoInfo video{.file = file};
  bool has_stream = false;
  for (std::string line = probe.read_line(); !line.empty(); line = probe.read_line()) {
    const std::string value = line.substr(line.find('=') + 1);
    if (line.starts_with("nb_frames=")) video.frame_count = parse_integer(value).value_or(0);
    if (line.starts_with("avg_frame_rate=") && !value.starts_with("0/")) video.frame_rate = value;
    has_stream = true;
  }
  probe.finish();
  if (!has_stream) fail("the file holds no video");
  return video;
}

VideoReader::VideoReader(const VideoInfo& video)
    : decoder_("ffmpeg", words("-nostdin") + input_file(video.file) +
                             // Evenly numbered, so that no frame of a variable rate is dropped or repeated.
                             words("-map 0:v:0 -vf settb=1/25,setpts=N -r 25") + words(frames_as_ppm)) {}

std::vector<Picture> VideoReader::next(int count) {
  std::vector<Picture> frames;
  while (std::ssize(frames) < count) {
    std::optional<Picture> frame = read_frame(decoder_);
    if (!frame) break;
    frames.push_back(std::move(*frame));
  }
  return frames;
}

VideoWriter::VideoWriter(const std::filesystem::path& file, const VideoInfo& source)
    : file_(resolved(file)), temporary_(temporary_beside(file_)) {
  encoder_.emplace("ffmpeg",
                   Arguments{"-framerate", source.frame_rate} + words("-f image2pipe -c:v ppm -i pipe:0") +
                       input_file(source.file) +
                       // Players need 4:2:0, and that needs even sizes.
                       words("-map 0:v -map 1:a:0? -vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -pix_fmt yuv420p -f mp4 -y") +
                       Arguments{"file:" + temporary_.string()});
}

VideoWriter::~VideoWriter() {
  encoder_.reset();
  std::error_code ignored;
  std::filesystem::remove(temporary_, ignored);
}

void VideoWriter::write(const Picture& frame) {
  encoder_->write(fmt::format("P6\n{} {}\n255\n", frame.width, frame.height));
  encoder_->write({reinterpret_cast<const char*>(frame.pixels.data()), frame.pixels.size()});
}

void VideoWriter::finish(bool source_is_damaged) {
  // Some releases of FFmpeg complain of a full disk and still end with status 0.
  const std::string complaint = encoder_->finish();
  if (!complaint.empty() && !source_is_damaged) fail("FFmpeg failed: {}", complaint);
  std::error_code error;
  std::filesystem::rename(temporary_, file_, error);
  if (error) fail("cannot write {}: {}", file_.string(), error.message());
}

}  // namespace kiln::media
