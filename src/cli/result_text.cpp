#include "cli/result_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>

#include "base/escape.h"
#include "base/mask.h"
#include "base/text.h"
#include "media/outline.h"

namespace kiln::cli {
namespace {

Json in_pixels(float value) { return Json::rounded(value, 2); }

Json object_json(const media::LabelledBox& item, Task task) {
  const Detection& object = item.box;
  Json::Members members{
      {"class", object.class_index}, {"label", item.label}, {"score", Json::rounded(object.score, 5)}};
  if (task == Task::classify) return Json::object(members);
  members.emplace_back(
      "box", Json::array({in_pixels(object.x1), in_pixels(object.y1), in_pixels(object.x2), in_pixels(object.y2)}));
  if (object.track) members.emplace_back("track", *object.track);
  if (object.mask) members.emplace_back("mask", mask_json(*object.mask));
  std::vector<Json> points;
  for (const Keypoint& point : object.keypoints) {
    points.push_back(Json::array({in_pixels(point.x), in_pixels(point.y), Json::rounded(point.score, 4)}));
  }
  if (!points.empty()) members.emplace_back("keypoints", Json::array(points));
  if (const auto& box = object.rotated) {
    members.emplace_back("obb", Json::array({in_pixels(box->x), in_pixels(box->y), in_pixels(box->width),
                                             in_pixels(box->height), Json::rounded(box->angle, 5)}));
  }
  return Json::object(members);
}

std::string place_text(const Detection& object) {
  if (const auto& box = object.rotated) {
    return fmt::format("{:.0f} x {:.0f} around ({:.0f}, {:.0f}), turned {:.1f} degrees", box->width, box->height,
                       box->x, box->y, box->angle * 180 / std::numbers::pi);
  }
  std::string text = fmt::format("({:.0f}, {:.0f}) to ({:.0f}, {:.0f})", object.x1, object.y1, object.x2, object.y2);
  if (object.mask) text += ", a mask of " + counted(pixel_count(*object.mask), "pixel");
  if (!object.keypoints.empty()) {
    const auto visible = std::ranges::count_if(object.keypoints, media::is_visible);
    text += fmt::format(", {} of {} visible", visible, counted(std::ssize(object.keypoints), "key point"));
  }
  return text;
}

}  // namespace

Json mask_json(const Mask& mask) {
  return Json::object({{"size", std::vector{mask.height, mask.width}}, {"counts", encode_counts(mask.counts)}});
}

Json objects_json(const Objects& objects, Task task) {
  std::vector<Json> items;
  for (const media::LabelledBox& item : objects) items.push_back(object_json(item, task));
  return Json::array(items);
}

std::string objects_text(const std::string& place, const Objects& objects, Task task) {
  std::string text = escaped(place) + (task == Task::classify ? ":" : ": " + counted(std::ssize(objects), "object"));
  for (const auto& [object, label] : objects) {
    text += task == Task::classify
                ? fmt::format("\n  {:.3f}  {}", object.score, escaped(label))
                : fmt::format("\n  {:<16} {:.2f}  {}", escaped(label), object.score, place_text(object));
    if (object.track) text += fmt::format(", track {}", *object.track);
  }
  return text;
}

std::string yolo_labels(const Objects& objects, int width, int height, bool with_scores) {
  std::string text;
  const auto add_point = [&](double x, double y) { text += fmt::format(" {:.6f} {:.6f}", x / width, y / height); };
  for (const auto& [object, label] : objects) {
    text += std::to_string(object.class_index);
    if (object.rotated) {
      for (const auto [x, y] : media::corners_of(*object.rotated)) add_point(x, y);
    } else if (object.mask) {
      std::vector<media::Point> outline = media::outline_of(*object.mask);
      if (outline.empty())
        outline = {{object.x1, object.y1}, {object.x2, object.y1}, {object.x2, object.y2}, {object.x1, object.y2}};
      for (const auto [x, y] : outline) add_point(x, y);
    } else {
      add_point((object.x1 + object.x2) / 2, (object.y1 + object.y2) / 2);
      add_point(object.x2 - object.x1, object.y2 - object.y1);
    }
    for (const Keypoint& point : object.keypoints) {
      add_point(point.x, point.y);
      text += fmt::format(" {:.4f}", point.score);
    }
    if (with_scores) text += fmt::format(" {:.5f}", object.score);
    text += object.track ? fmt::format(" {}\n", *object.track) : "\n";
  }
  return text;
}

}  // namespace kiln::cli
