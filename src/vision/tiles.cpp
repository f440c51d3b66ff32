#include "vision/tiles.h"

#include <algorithm>

#include "base/mask.h"
#include "base/shape.h"
#include "ops/boxes.h"

namespace kiln::vision {
namespace {

/// The start and length of each tile along one axis.
std::vector<std::pair<int, int>> tile_spans(int length, int side) {
  if (length <= side) return {{0, length}};
  const int64_t steps = ceil_div(int64_t{length - side} * 5, int64_t{side} * 4);
  std::vector<std::pair<int, int>> spans;
  for (int64_t step = 0; step <= steps; ++step) {
    const auto start = static_cast<int>((length - side) * step / steps / 2 * 2);
    spans.emplace_back(start, step == steps ? length - start : side);
  }
  return spans;
}

Mask mask_in_frame(const Mask& mask, const Tile& tile, heads::Size frame) {
  std::vector<uint32_t> edges;
  const auto height = static_cast<uint32_t>(mask.height);
  uint32_t at = 0;
  for (size_t run = 0; run < mask.counts.size(); at += mask.counts[run++]) {
    // A run may pass through several of the tile's columns.
    for (uint32_t start = at, end = at + mask.counts[run]; run % 2 == 1 && start < end;) {
      const uint32_t length = std::min(end - start, height - start % height);
      const uint32_t place = (start / height + tile.left) * frame.height + start % height + tile.top;
      edges.insert(edges.end(), {place, place + length});
      start += length;
    }
  }
  return mask_from_edges(std::move(edges), frame.width, frame.height);
}

void move_into_frame(Detection& object, const Tile& tile) {
  const auto move = [&](float& x, float& y) {
    x += static_cast<float>(tile.left);
    y += static_cast<float>(tile.top);
  };
  move(object.x1, object.y1);
  move(object.x2, object.y2);
  for (Keypoint& point : object.keypoints) move(point.x, point.y);
  if (object.rotated) move(object.rotated->x, object.rotated->y);
}

/// Whether the object, in the frame's pixels, reaches or passes a side of the tile that is no side of the frame.
bool is_cut(const Detection& object, const Tile& tile, heads::Size frame) {
  const auto reaches = [](float low, float high, int start, int length, int whole) {
    const float margin = 0.005F * static_cast<float>(length) + 1;
    return (start > 0 && low < static_cast<float>(start) + margin) ||
           (start + length < whole && high > static_cast<float>(start + length) - margin);
  };
  return reaches(object.x1, object.x2, tile.left, tile.size.width, frame.width) ||
         reaches(object.y1, object.y2, tile.top, tile.size.height, frame.height);
}

struct Sighting {
  Detection* object;
  size_t tile;
  bool is_cut;
};

/// NMS has dealt with two of one tile. A cut object is also the same as one that holds most of it.
bool is_same_object(const Sighting& kept, const Sighting& next, const DetectorOptions& options) {
  const Detection &a = *kept.object, &b = *next.object;
  if (kept.tile == next.tile || (!options.class_agnostic && a.class_index != b.class_index)) return false;
  const std::array corners{a.x1, a.y1, a.x2, a.y2, b.x1, b.y1, b.x2, b.y2};
  const OrderedBox first(corners.data()), second(corners.data() + 4);
  const float iou = overlap(first, second);
  const float shared = iou / (1 + iou) * (first.area(0) + second.area(0));
  if (next.is_cut && 2 * shared > second.area(0)) return true;
  if (!a.rotated || !b.rotated) return iou > options.iou;
  const auto gaussian = [](const RotatedBox& box) {
    return GaussianBox(std::array{box.x, box.y, box.width, box.height, box.angle}.data());
  };
  return are_nearer_than(gaussian(*a.rotated), gaussian(*b.rotated), distance_for_overlap(options.iou));
}

}  // namespace

std::vector<Tile> tiles_of(heads::Size frame, int side) {
  std::vector<Tile> tiles{{0, 0, frame}};
  if (side <= 0 || std::max(frame.width, frame.height) <= side) return tiles;
  for (const auto& [top, height] : tile_spans(frame.height, side)) {
    for (const auto& [left, width] : tile_spans(frame.width, side)) tiles.push_back({left, top, {width, height}});
  }
  return tiles;
}

std::vector<Detection> merge_tiles(std::span<const Tile> tiles, std::span<std::vector<Detection>> found,
                                   const DetectorOptions& options) {
  if (tiles.size() == 1) return std::move(found[0]);
  const heads::Size frame = tiles[0].size;
  std::vector<Sighting> sightings, kept;
  for (size_t tile = 0; tile < tiles.size(); ++tile) {
    for (Detection& object : found[tile]) {
      move_into_frame(object, tiles[tile]);
      const auto cuts = [&](const Tile& one) { return is_cut(object, one, frame); };
      // A part is easily taken for something else, and a tile that sees beyond it knows better.
      if (cuts(tiles[tile]) && !std::ranges::all_of(tiles.subspan(1), cuts)) continue;
      sightings.push_back({&object, tile, cuts(tiles[tile])});
    }
  }
  // A whole view of an object goes ahead of a part, however well that scores.
  std::ranges::stable_sort(sightings, {},
                           [](const Sighting& one) { return std::pair(one.is_cut, -one.object->score); });
  std::ptrdiff_t whole_count = 0, cut_count = 0;
  for (const Sighting& next : sightings) {
    std::ptrdiff_t& count = next.is_cut ? cut_count : whole_count;
    if (count == options.max_detections) continue;
    if (std::ranges::any_of(kept, [&](const Sighting& better) { return is_same_object(better, next, options); }))
      continue;
    kept.push_back(next);
    ++count;
  }
  std::ranges::stable_sort(kept, {}, [](const Sighting& one) { return -one.object->score; });
  kept.resize(std::min<size_t>(kept.size(), options.max_detections));
  std::vector<Detection> objects;
  for (const Sighting& one : kept) {
    Detection& object = objects.emplace_back(std::move(*one.object));
    if (object.mask && one.tile > 0) object.mask = mask_in_frame(*object.mask, tiles[one.tile], frame);
  }
  return objects;
}

}  // namespace kiln::vision
