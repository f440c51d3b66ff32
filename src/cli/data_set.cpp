#include "cli/data_set.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/files.h"
#include "base/log.h"
#include "cli/options.h"
#include "cli/sources.h"
#include "heads/labels.h"
#include "media/folder.h"
#include "media/picture.h"
#include "yaml/yaml.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;
using metrics::Annotations;
using metrics::YoloDataSet;

std::vector<fs::path> pictures_under(const fs::path& folder) {
  std::vector<fs::path> files = media::files_under(folder);
  std::erase_if(files, [](const fs::path& file) { return media::kind_of(file) != media::MediaKind::picture; });
  return files;
}

Annotations read_label_files(const YoloDataSet& data_set) {
  const auto bare =
      std::count_if(data_set.items.begin(), data_set.items.end(), [](auto& item) { return item.labels.empty(); });
  if (bare > 0) log_note("{} of the {} pictures have no label file, and so no objects", bare, data_set.items.size());
  return metrics::read_yolo_labels(data_set);
}

/// A picture's label file is at the same place in its own folder, or else is the only one of its name.
Annotations read_label_folder(const fs::path& folder, const fs::path& images) {
  const auto key_in = [](const fs::path& root, const fs::path& file) {
    return file.lexically_relative(root).replace_extension();
  };
  YoloDataSet data_set;
  std::set<fs::path> places;
  for (const fs::path& picture : pictures_under(images)) {
    data_set.items.push_back({picture});
    places.insert(key_in(images, picture));
  }
  std::map<fs::path, fs::path> by_place;
  std::multimap<fs::path, fs::path> elsewhere;
  fs::path names_file;
  for (const fs::path& file : media::files_under(folder)) {
    if (media::extension_of(file) != ".txt") continue;
    if (places.contains(key_in(folder, file))) {
      by_place[key_in(folder, file)] = file;
    } else if (file.filename() == "classes.txt") {  // as LabelImg writes it
      if (names_file.empty()) names_file = file;
    } else {
      elsewhere.emplace(file.stem(), file);
    }
  }
  std::map<fs::path, fs::path> takers;
  for (auto& [picture, labels] : data_set.items) {
    const fs::path place = key_in(images, picture), stem = picture.stem();
    if (by_place.contains(place)) {
      labels = by_place.at(place);
    } else if (elsewhere.contains(stem)) {
      labels = elsewhere.find(stem)->second;
      if (elsewhere.count(stem) == 1 && takers.emplace(stem, place).first->second == place) continue;
      throw Error(fmt::format("{}: several pictures or label files are named \"{}\"", picture.string(), stem.string()),
                  "give --images and --annotations folders with the same subfolders");
    }
  }
  if (const auto spare = std::ssize(elsewhere) - std::ssize(takers); spare > 0) {
    log_note("{}: passing over {} without a picture in {}", folder.string(), counted(spare, "text file"),
             images.string());
  }
  if (!names_file.empty()) data_set.names = heads::read_labels(names_file);
  Annotations annotations = read_label_files(data_set);
  annotations.files.push_back(names_file);
  return annotations;
}

/// Ultralytics' rule: the last "images" of the path becomes "labels". Without one the file lies beside the picture.
fs::path label_file_of(const fs::path& picture) {
  std::error_code ignored;
  const std::string beside = fs::absolute(picture, ignored).lexically_normal().replace_extension(".txt");
  if (const size_t at = beside.rfind("/images/"); at != std::string::npos) {
    const std::string apart = std::string(beside).replace(at + 1, std::string_view("images").size(), "labels");
    if (file_exists(apart)) return apart;
  }
  return file_exists(beside) ? beside : "";
}

fs::path portable_path(std::string text) {
  std::replace(text.begin(), text.end(), '\\', '/');
  return text;
}

/// `path` was written for the machine that trained, and Roboflow's entries start with a "../" too many.
fs::path find_split(const fs::path& file, const yaml::Node& document, const fs::path& entry) {
  const yaml::Node* declared = document.find("path");
  const fs::path home = file.parent_path(), root = declared != nullptr ? portable_path(declared->text) : "";
  const fs::path inward = entry.string().starts_with("../") ? entry.string().substr(3) : entry.string();
  for (const fs::path& place : {home / root / inward, home / root / entry, root.empty() ? home / entry : root / entry,
                                home / ".." / "datasets" / root / entry, "datasets" / root / entry, home / inward}) {
    if (file_exists(place)) return place;
  }
  throw Error(fmt::format("its pictures are not at {}", (home / root / entry).string()),
              "give their folder with --images");
}

/// Adds the pictures of a folder, or of a text file that lists them.
void add_split(const fs::path& split, std::vector<fs::path>& pictures) {
  if (is_folder(split)) {
    const std::vector<fs::path> found = pictures_under(split);
    pictures.insert(pictures.end(), found.begin(), found.end());
    return;
  }
  for (const fs::path& listed : listed_paths(read_file(split).bytes)) {
    const fs::path path = portable_path(listed), beside = split.parent_path() / path;
    pictures.push_back(file_exists(beside) || !file_exists(path) ? beside : path);
  }
}

Annotations read_yaml_data_set(const fs::path& file, const fs::path& images) {
  const std::string text = read_text(file);
  YoloDataSet data_set;
  std::vector<fs::path> splits, pictures;
  with_context(file.string(), [&] {
    const yaml::Node document = yaml::parse(text);
    data_set.names = heads::names_in(document);
    data_set.has_key_points = document.find("kpt_shape") != nullptr;
    if (!images.empty()) return splits.push_back(images);
    const yaml::Node* val = document.find("val");
    if (val == nullptr) val = document.find("validation");
    if (val == nullptr || (val->text.empty() && val->items.empty()))
      throw Error("it has no `val`", "give the pictures with --images");
    if (val->items.empty()) splits.push_back(find_split(file, document, portable_path(val->text)));
    for (const auto& entry : val->items) splits.push_back(find_split(file, document, portable_path(entry->text)));
  });
  for (const fs::path& split : splits) add_split(split, pictures);
  for (const fs::path& picture : pictures) data_set.items.push_back({picture, label_file_of(picture)});
  if (images.empty()) log_note("scoring the pictures of {}", joined({splits.begin(), splits.end()}, ", "));
  Annotations annotations = read_label_files(data_set);
  annotations.files.insert(annotations.files.end(), splits.begin(), splits.end());
  return annotations;
}

}  // namespace

Annotations read_data_set(const fs::path& annotations, const fs::path& images) {
  const std::string extension = media::extension_of(annotations);
  const bool is_yaml = extension == ".yaml" || extension == ".yml";
  if (images.empty() && !is_yaml)
    throw UsageError("--images is required", "only a data set's YAML file names its pictures");
  Annotations truth = is_folder(annotations) ? read_label_folder(annotations, images)
                      : is_yaml              ? read_yaml_data_set(annotations, images)
                                             : metrics::read_coco_file(annotations, images);
  truth.files.push_back(annotations);
  const auto any_picture = [&](const auto& test) {
    return std::any_of(truth.pictures.begin(), truth.pictures.end(), test);
  };
  if (!any_picture([](const auto& picture) { return file_exists(picture.file); })) {
    throw Error(
        fmt::format("{}: none of the pictures to score is there", (images.empty() ? annotations : images).string()),
        "check --images");
  }
  if (!any_picture([](const auto& picture) { return !picture.objects.empty(); })) {
    throw Error(
        fmt::format("{}: it gives no objects for the pictures", annotations.string()),
        is_yaml ? "the label file of images/NAME.jpg is labels/NAME.txt, or lies beside it" : "check --annotations");
  }
  return truth;
}

}  // namespace kiln::cli
