#include <algorithm>
#include <cmath>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "metrics/annotations.h"

namespace kiln::metrics {
namespace {

constexpr size_t box_values = 4, least_polygon_values = 6;

/// A line of a label file.
struct Row {
  size_t item;
  int line;
  int64_t class_number;
  std::vector<double> values;  ///< those after the class

  bool is_long() const { return values.size() >= least_polygon_values; }
};

using Values = std::span<const double>;

bool is_fraction(double value) { return std::abs(value) <= 1.5; }  // some tools let a box pass the picture's edge

Box centred_box(Values v) { return {v[0] - v[2] / 2, v[1] - v[3] / 2, v[2], v[3]}; }

/// Around points given as x and y in turn. A last odd value is a confidence.
Box box_around(Values v) {
  double left = v[0], top = v[1], right = v[0], bottom = v[1];
  for (size_t at = 0; at + 1 < v.size(); at += 2) {
    left = std::min(left, v[at]);
    right = std::max(right, v[at]);
    top = std::min(top, v[at + 1]);
    bottom = std::max(bottom, v[at + 1]);
  }
  return {left, top, right - left, bottom - top};
}

bool is_near(const Box& box, double x, double y, double margin) {
  return x >= box.x - margin && x <= box.x + box.width + margin && y >= box.y - margin &&
         y <= box.y + box.height + margin;
}

/// Whether every third value after the box is a key point's visibility: 0, 1 or 2.
bool has_visibility_flags(Values v) {
  for (size_t at = box_values + 2; at < v.size(); at += 3) {
    if (v[at] != 0 && v[at] != 1 && v[at] != 2) return false;
  }
  return v.size() >= box_values + 3 && (v.size() - box_values) % 3 != 2;
}

/// Whether it has four corners with parallel sides, as an oriented box does.
bool is_parallelogram(Values v) {
  return v.size() / 2 == 4 && std::abs(v[0] + v[4] - v[2] - v[6]) + std::abs(v[1] + v[5] - v[3] - v[7]) < 1e-3;
}

/// Whether it starts with a box in the picture that holds most of the points after it. Absent points are at 0, 0.
bool could_be_pose(Values v) {
  const Box box = centred_box(v), picture{0, 0, 1, 1};
  if (!is_near(picture, box.x, box.y, 0.1) || !is_near(picture, box.x + box.width, box.y + box.height, 0.1))
    return false;
  for (const size_t stride : {2, 3}) {
    int inside = 0, outside = 0;
    for (size_t at = box_values; at + stride <= v.size(); at += stride) {
      if (v[at] > 0 || v[at + 1] > 0) ++(is_near(box, v[at], v[at + 1], 0.1 * std::max(v[2], v[3])) ? inside : outside);
    }
    if ((v.size() - box_values) % stride <= 1 && inside >= 3 * outside) return true;
  }
  return false;
}

/// Whether what would be a box's size is a point near the others.
bool could_be_polygon(Values v) {
  std::vector<double> others(v.begin(), v.end());
  others.erase(others.begin() + 2, others.begin() + 4);
  const Box box = box_around(others);
  return std::all_of(v.begin(), v.end(), is_fraction) && is_near(box, v[2], v[3], std::max(box.width, box.height));
}

/// A pose's line and a polygon's can be equally long, so all the long lines are asked which they are.
bool has_key_points(const std::vector<Row>& rows, std::optional<bool> declared) {
  constexpr double most = 0.8;
  std::vector<Values> lines;
  for (const Row& row : rows) {
    if (row.is_long()) lines.emplace_back(row.values);
  }
  const auto share = [&](auto test) {
    return static_cast<double>(std::count_if(lines.begin(), lines.end(), test)) / static_cast<double>(lines.size());
  };
  if (declared == true || lines.empty()) return true;
  if (share([&](Values v) { return v.size() == lines[0].size(); }) < 1) return false;
  if (share(has_visibility_flags) == 1 && share(could_be_pose) >= most) return true;
  if (declared == false || share(is_parallelogram) >= most || share(could_be_pose) < most) return false;
  if (share(could_be_polygon) < most) return true;
  throw Error(fmt::format("label lines of {} values can be polygons, or boxes with key points", lines[0].size() + 1),
              "give --annotations the data set's YAML file, which has `kpt_shape` for key points");
}

Box box_of(const Row& row, bool is_polygon) {
  const Values values = Values(row.values).first(row.is_long() && !is_polygon ? box_values : row.values.size());
  if (const auto large = std::find_if_not(values.begin(), values.end(), is_fraction); large != values.end()) {
    throw Error(fmt::format("{} is not a fraction of the picture", *large), "divide by its width or height");
  }
  const Box box = is_polygon ? box_around(values) : centred_box(values);
  if (box.width < 0 || box.height < 0) fail("the size is negative");
  return box;
}

Row parse_row(size_t item, int line, std::string_view text) {
  constexpr double most_classes = 1e6;
  std::vector<double> values;
  for (const std::string_view field : split(text, " \t,")) {
    const std::optional<double> value = parse_number(field);
    if (!value) fail("\"{:.80}\" is not a number", field);
    values.push_back(*value);
  }
  if (values.size() <= box_values) fail("expected a class, a centre and a size, got {} values", values.size());
  const double number = values[0];
  if (number < 0 || number >= most_classes || number != std::floor(number)) fail("{} is not a class number", number);
  return {item, line, static_cast<int64_t>(number), {values.begin() + 1, values.end()}};
}

}  // namespace

Annotations read_yolo_labels(const YoloDataSet& data_set) {
  const auto place = [&](size_t item, int line) {
    return fmt::format("{}: line {}", data_set.items[item].labels.string(), line);
  };
  Annotations annotations{.is_yolo = true};
  std::vector<Row> rows;
  for (const auto& [picture, labels] : data_set.items) {
    const size_t item = annotations.pictures.size();
    annotations.pictures.push_back({.id = static_cast<int64_t>(item), .file = picture, .width = 1, .height = 1});
    if (labels.empty()) continue;
    annotations.files.push_back(labels);
    const std::string text = read_text(labels);
    int line = 0;
    for (const std::string_view content : lines_of(text)) {
      ++line;
      if (trimmed(content).empty()) continue;
      rows.push_back(with_context(place(item, line), [&] { return parse_row(item, line, content); }));
    }
  }

  const bool is_pose = has_key_points(rows, data_set.has_key_points);
  std::vector<std::string> names = data_set.names;
  for (const Row& row : rows) {
    with_context(place(row.item, row.line), [&] {
      if (row.class_number >= std::ssize(names)) {
        if (!data_set.names.empty())
          fail("class {} is not among the data set's {} names", row.class_number, names.size());
        names.resize(row.class_number + 1);
      }
      const bool is_polygon = row.is_long() && !is_pose;
      Truth& object =
          annotations.pictures[row.item].objects.emplace_back(Truth{row.class_number, box_of(row, is_polygon)});
      if (is_polygon) object.polygons.emplace_back(row.values.begin(), row.values.end() - std::ssize(row.values) % 2);
      if (row.is_long() && is_pose) object.keypoints.assign(row.values.begin() + box_values, row.values.end());
    });
  }
  for (const std::string& name : names) annotations.categories.push_back({std::ssize(annotations.categories), name});
  return annotations;
}

}  // namespace kiln::metrics
