#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kiln/detector_types.h"

namespace kiln::metrics {

struct Box {
  double x = 0, y = 0, width = 0, height = 0;
};

/// x and y in turn.
using Polygon = std::vector<double>;

/// An object that is really there.
struct Truth {
  int64_t category = 0;  ///< its place in Annotations::categories
  Box box;
  bool is_crowd = false;  ///< a region of many objects, in which a detection is neither right nor wrong
  std::vector<Polygon> polygons{};
  std::optional<Mask> mask{};
  std::vector<double> keypoints{};  ///< x, y and visibility of each; YOLO's labels may lack the third
  double area = 0;                  ///< 0 where it is not given
};

struct Prediction {
  int64_t category = 0;
  Box box;
  double score = 0;
  std::optional<Mask> mask{};
  std::vector<double> keypoints{};  ///< x, y and score of each
  Polygon corners{};                ///< of a rotated box
};

/// As a COCO file has it, and a results file must repeat it.
using Id = std::variant<int64_t, std::string>;

struct Category {
  Id id;
  std::string name;
};

struct AnnotatedPicture {
  Id id;
  std::filesystem::path file;
  std::vector<Truth> objects;
  double width = 0, height = 0;  ///< the picture's size in the units of its boxes; 0 where they are its pixels
};

struct Annotations {
  std::vector<Category> categories;          ///< by rising id
  std::vector<AnnotatedPicture> pictures;    ///< by rising id
  std::vector<std::filesystem::path> files;  ///< those that were read
  /// Whether boxes are in fractions of their picture, and categories without names are a model's class numbers.
  bool is_yolo = false;
  /// The first polygon or mask, and the first key points, that could not be read. Boxes can be scored all the same.
  std::string outline_fault{}, keypoint_fault{};
};

/// Reads a COCO instances file whose pictures lie in `folder`.
Annotations read_coco_file(const std::filesystem::path& file, const std::filesystem::path& folder);

struct YoloDataSet {
  struct Item {
    std::filesystem::path picture, labels;  ///< `labels` is empty for a picture without objects
  };
  std::vector<Item> items;
  std::vector<std::string> names;      ///< empty where the data set does not name its classes
  std::optional<bool> has_key_points;  ///< unset where only the numbers can tell them from polygons
};

/// Reads lines of a class and a box, a box with key points, or a polygon. A confidence may end each.
Annotations read_yolo_labels(const YoloDataSet& data_set);

}  // namespace kiln::metrics
