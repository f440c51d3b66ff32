#include "cli/result_files.h"

#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "media/folder.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

/// Leaves room for the numbers of a copy, a frame and an object.
constexpr size_t longest_stem = 200;

/// A label stays as it is, in any script, but for what would make a path of it.
std::string folder_name(std::string label) {
  std::ranges::replace_if(label, [](unsigned char c) { return c == '/' || c == '\\' || c < ' '; }, '_');
  if (label.starts_with('.')) label[0] = '_';
  return shortened(label, longest_stem);
}

media::Picture crop_of(const media::Picture& picture, const Detection& object) {
  const auto span = [](float low, float high, int size) {
    const int begin = std::clamp(static_cast<int>(low), 0, size - 1);
    return std::pair(begin, std::clamp(static_cast<int>(std::ceil(high)), begin + 1, size) - begin);
  };
  const auto [left, width] = span(object.x1, object.x2, picture.width);
  const auto [top, height] = span(object.y1, object.y2, picture.height);
  media::Picture crop = media::Picture::blank(width, height);
  for (int y = 0; y < height; ++y)
    std::copy_n(picture.at(left, top + y), width * media::Picture::channels, crop.at(0, y));
  return crop;
}

}  // namespace

void ResultFiles::declare(Options& options) {
  options.add("--save-txt DIR", "Write a YOLO label file for each picture or frame", label_folder_);
  options.add_flag("--save-conf", "End each line of those with the score", with_scores_).needs({"--save-txt"});
  options.add("--save-crops DIR", "Write each object's box as a picture, in a folder for each class", crop_folder_);
}

/// A video takes every name that is its own with "_" and a number after it.
bool ResultFiles::take_stem(const std::string& stem, bool is_video) {
  const size_t cut = stem.find_last_not_of("0123456789");
  const bool is_numbered = cut != std::string::npos && cut + 1 < stem.size() && stem[cut] == '_';
  if (is_video ? numbered_stems_.contains(stem) : is_numbered && video_stems_.contains(stem.substr(0, cut)))
    return false;
  if (!stems_.insert(stem).second) return false;
  if (is_video) video_stems_.insert(stem);
  if (!is_video && is_numbered) numbered_stems_.insert(stem.substr(0, cut));
  return true;
}

void ResultFiles::prepare(std::vector<Source>& sources, const ModelOptions& model) {
  if (!is_wanted()) return;
  std::vector<fs::path> outputs, inputs;
  for (const bool is_video : {true, false}) {
    for (Source& source : sources) {
      if (source.is_video != is_video) continue;
      const std::string plain = source.stem = shortened(source.short_name(), longest_stem);
      for (int copy = 2; !take_stem(source.stem, is_video); ++copy) source.stem = fmt::format("{}-{}", plain, copy);
      if (!label_folder_.empty()) outputs.push_back(label_folder_ / (source.stem + ".txt"));
      inputs.push_back(source.file);
    }
  }
  for (const fs::path& folder : {label_folder_, crop_folder_}) {
    if (!folder.empty()) media::make_folder(folder);
  }
  model.check_outputs(outputs, inputs);
  for (const fs::path& input : inputs) {
    std::error_code ignored;
    if (!crop_folder_.empty() &&
        fs::equivalent(fs::canonical(input, ignored).parent_path().parent_path(), crop_folder_, ignored)) {
      throw Error(fmt::format("{}: a crop there could replace {}", crop_folder_.string(), input.string()),
                  "give --save-crops another folder");
    }
  }
}

void ResultFiles::write(const Source& source, std::optional<int64_t> frame, const media::Picture& picture,
                        const Objects& objects) const {
  const std::string stem = frame ? fmt::format("{}_{}", source.stem, *frame) : source.stem;
  if (!label_folder_.empty()) {
    write_file(label_folder_ / (stem + ".txt"), yolo_labels(objects, picture.width, picture.height, with_scores_));
  }
  for (size_t index = 0; !crop_folder_.empty() && index < objects.size(); ++index) {
    const fs::path folder = crop_folder_ / folder_name(objects[index].label);
    media::make_folder(folder);
    media::write_picture(folder / fmt::format("{}.{}.jpg", stem, index), crop_of(picture, objects[index].box));
  }
}

}  // namespace kiln::cli
