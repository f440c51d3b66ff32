#include "media/draw.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "media/lettering.h"
#include "media/outline.h"

namespace kiln::media {
namespace {

using Color = std::array<uint8_t, Picture::channels>;

struct Rectangle {
  int left, top, right, bottom;
};

/// These steps around the hues keep the colours of nearby classes far apart.
Color class_color(int class_index) {
  constexpr double hue_step = 0.2764, first_hue = 0.36, saturation = 0.75;
  const double sector = 6 * std::fmod(first_hue + class_index * hue_step, 1);
  const auto level = [&](int offset) {
    const double position = std::fmod(offset + sector, 6);
    return static_cast<uint8_t>(UINT8_MAX * (1 - saturation * std::clamp(std::min(position, 4 - position), 0.0, 1.0)));
  };
  return {level(5), level(3), level(1)};
}

Color color_of(const Detection& object) {
  return class_color(object.track ? static_cast<int>(*object.track % 100'000) : object.class_index);
}

Color ink_for(Color paper) {
  const bool is_light = 0.299 * paper[0] + 0.587 * paper[1] + 0.114 * paper[2] > 140;
  return is_light ? Color{0, 0, 0} : Color{UINT8_MAX, UINT8_MAX, UINT8_MAX};
}

/// Blends `color` into the part of `area` that lies in the picture, by `opacity(x, y)` from 0 to 255.
template <class Opacity>
void paint(Picture& picture, Rectangle area, Color color, const Opacity& opacity) {
  for (int y = std::max(area.top, 0); y < std::min(area.bottom, picture.height); ++y) {
    for (int x = std::max(area.left, 0); x < std::min(area.right, picture.width); ++x) {
      const int share = opacity(x - area.left, y - area.top);
      uint8_t* pixel = picture.at(x, y);
      for (int channel = 0; channel < Picture::channels; ++channel) {
        pixel[channel] = static_cast<uint8_t>(pixel[channel] + (color[channel] - pixel[channel]) * share / UINT8_MAX);
      }
    }
  }
}

void fill(Picture& picture, Rectangle area, Color color) {
  paint(picture, area, color, [](int, int) { return UINT8_MAX; });
}

Rectangle rectangle_of(const Detection& box) {
  const auto nearest = [](float value) { return static_cast<int>(std::lround(value)); };
  return {nearest(box.x1), nearest(box.y1), nearest(box.x2), nearest(box.y2)};
}

/// With round ends and soft edges. Two equal points make a dot.
void draw_line(Picture& picture, Point a, Point b, double thickness, Color color) {
  const double reach = thickness / 2 + 1;
  const auto whole = [](double value) {
    return static_cast<int>(std::clamp(std::floor(value), -1.0, Picture::longest_side + 1.0));
  };
  const Rectangle area{whole(std::min(a.x, b.x) - reach), whole(std::min(a.y, b.y) - reach),
                       whole(std::max(a.x, b.x) + reach) + 1, whole(std::max(a.y, b.y) + reach) + 1};
  paint(picture, area, color, [&](int x, int y) {
    const double distance = distance_to_segment({area.left + x + 0.5, area.top + y + 0.5}, a, b);
    return static_cast<int>(UINT8_MAX * std::clamp(thickness / 2 + 0.5 - distance, 0.0, 1.0));
  });
}

void draw_mask(Picture& picture, const Mask& mask, Color color) {
  constexpr int opacity = 115;
  mask.for_each_pixel(
      [&](int x, int y) { paint(picture, {x, y, x + 1, y + 1}, color, [](int, int) { return opacity; }); });
}

void draw_keypoints(Picture& picture, const std::vector<Keypoint>& points, int thickness) {
  constexpr size_t coco_points = 17;
  // From the face down the arms and the trunk to the feet.
  constexpr std::pair<int, int> coco_limbs[] = {{0, 1},  {0, 2},   {1, 3},   {2, 4},   {3, 5},   {4, 6},
                                                {5, 6},  {5, 7},   {7, 9},   {6, 8},   {8, 10},  {5, 11},
                                                {6, 12}, {11, 12}, {11, 13}, {13, 15}, {12, 14}, {14, 16}};
  const auto place = [&](size_t index) { return Point{points[index].x, points[index].y}; };
  for (const auto& [from, to] : coco_limbs) {
    if (points.size() != coco_points || !is_visible(points[from]) || !is_visible(points[to])) continue;
    draw_line(picture, place(from), place(to), thickness, class_color(to));
  }
  for (size_t index = 0; index < points.size(); ++index) {
    if (is_visible(points[index]))
      draw_line(picture, place(index), place(index), 3 * thickness, class_color(static_cast<int>(index)));
  }
}

void draw_outline(Picture& picture, const Detection& box, int thickness) {
  if (box.rotated) {
    const std::array corners = corners_of(*box.rotated);
    for (size_t i = 0; i < corners.size(); ++i) {
      draw_line(picture, corners[i], corners[(i + 1) % corners.size()], thickness, color_of(box));
    }
    return;
  }
  const auto [left, top, right, bottom] = rectangle_of(box);
  for (const Rectangle side : {Rectangle{left, top, right, top + thickness},
                               {left, bottom - thickness, right, bottom},
                               {left, top, left + thickness, bottom},
                               {right - thickness, top, right, bottom}}) {
    fill(picture, side, color_of(box));
  }
}

/// Above the box, or inside it at the picture's edge.
void draw_caption(Picture& picture, const LabelledBox& item, int text_height) {
  const std::string track = item.box.track ? fmt::format("#{} ", *item.box.track) : "";
  const Lettering text = letter(fmt::format("{}{} {:.2f}", track, item.label, item.box.score), text_height);
  const int margin = text_height / 4, width = text.width + 2 * margin;
  Rectangle box = rectangle_of(item.box);
  if (item.box.rotated) {  // at its highest corner
    box.left = static_cast<int>(
        std::clamp<double>(std::ranges::min(corners_of(*item.box.rotated), {}, &Point::y).x, 0, picture.width));
  }
  const int left = std::max(0, std::min(box.left, picture.width - width));
  const int top = box.top >= text.height ? box.top - text.height : box.top;
  const Color paper = color_of(item.box);
  fill(picture, {left, top, left + width, top + text.height}, paper);
  paint(picture, {left + margin, top, left + margin + text.width, top + text.height}, ink_for(paper),
        [&](int x, int y) { return text.coverage[static_cast<size_t>(y) * text.width + x]; });
}

}  // namespace

void draw_boxes(Picture& picture, const std::vector<LabelledBox>& boxes) {
  const int size = (picture.width + picture.height) / 2;
  const int thickness = std::max(2, size / 300);
  const int text_height = std::max(14, size / 40);
  for (const auto& [box, label] : boxes) {
    if (box.mask) draw_mask(picture, *box.mask, color_of(box));
  }
  for (auto item = boxes.rbegin(); item != boxes.rend(); ++item) {
    draw_outline(picture, item->box, thickness);
    draw_keypoints(picture, item->box.keypoints, thickness);
  }
  for (auto item = boxes.rbegin(); item != boxes.rend(); ++item) draw_caption(picture, *item, text_height);
}

}  // namespace kiln::media
