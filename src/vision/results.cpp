#include "vision/results.h"

#include <algorithm>
#include <cmath>

#include "base/mask.h"
#include "base/spellings.h"
#include "ops/heads/decode.h"
#include "ops/heads/kept_rows.h"

namespace kiln::vision {
namespace {

enum Result { counts, table, spans, edges };

/// From the head's units to the frame's pixels, along one axis.
struct AxisMap {
  double scale, shift, size;

  AxisMap(double unit, int offset, int resized, int frame)
      : scale(unit * frame / resized), shift(-1.0 * offset * frame / resized), size(frame) {}

  float at(float value) const { return static_cast<float>(value * scale + shift); }
  float inside(float pixels) const { return std::clamp(pixels, 0.F, static_cast<float>(size)); }
};

class ResultReader {
 public:
  ResultReader(const heads::HeadSpec& spec, Operands results, int64_t picture, const heads::Placement& placement)
      : spec_(spec),
        results_(results),
        picture_(picture),
        count_(results[counts].at<int32_t>(picture)),
        frame_(placement.frame),
        unit_(unit_of(placement)),
        across_(unit_.first, placement.left, placement.resized.width, frame_.width),
        down_(unit_.second, placement.top, placement.resized.height, frame_.height) {}

  std::vector<Detection> read() const {
    check_values();
    std::vector<Detection> found;
    found.reserve(count_);
    for (int64_t row = 0; row < count_; ++row) {
      Detection& object =
          found.emplace_back(Detection{static_cast<int>(value(row, KeptRows::label)), value(row, KeptRows::score)});
      if (spec_.boxes) read_box(row, object);
      if (spec_.task() == Task::pose) read_keypoints(row, object);
      if (spec_.task() != Task::segment) continue;
      object.mask = read_mask(row);
      // Ultralytics, whose heads have coefficients, gives no object without pixels.
      if (spec_.extras && object.mask->counts.size() < 2) found.pop_back();
    }
    return found;
  }

 private:
  float value(int64_t row, int64_t column) const { return results_[table].at(picture_, row, column); }

  /// The input's pixels for one of the head's units.
  std::pair<double, double> unit_of(const heads::Placement& placement) const {
    const auto [width, height] = placement.canvas;
    if (spec_.units == heads::BoxUnits::frame_pixels) {
      const auto [told_width, told_height] = placement.canvas_in_frame(spec_.inputs.has(heads::InputRole::frame_size));
      return {width / told_width, height / told_height};
    }
    // Boxes that all lie within two pixels of the corner can only be fractions of the input.
    constexpr float reach = 2;
    bool are_fractions = true;
    for (int64_t i = 0; i < 4 * count_ && are_fractions; ++i) are_fractions = value(i / 4, i % 4) <= reach;
    return are_fractions || spec_.units == heads::BoxUnits::fractions ? std::pair<double, double>(width, height)
                                                                      : std::pair(1.0, 1.0);
  }

  [[noreturn]] void refuse(std::string_view finding) const {
    const std::string others =
        spec_.other_heads.empty() ? "" : fmt::format(", for which {} could fit too", joined(spec_.other_heads, ", "));
    throw Error(fmt::format("read as a {} head, the output has {}", spelling_of(*spec_.traits.head), finding),
                fmt::format("check --head{}. Give --keypoint-count or --class-count if other columns follow the scores",
                            others));
  }

  void check_values() const {
    if (count_ == 0) return;
    const float best = value(0, KeptRows::score);
    if (best == Decode::misread)
      refuse(spec_.labels ? "class numbers that are not whole, or are negative"
                          : "scores that are negative, or no numbers");
    if (best > Decode::most_probability) refuse(fmt::format("a score of {}", best));
    // A sound model gives the odd inverted box too, but not among those that it is sure of.
    constexpr float sure_score = 0.25F;
    int sure = 0, inverted = 0;
    for (int64_t row = 0; row < count_ && value(row, KeptRows::score) > sure_score; ++row, ++sure) {
      const bool is_rotated = spec_.task() == Task::obb;
      const float width = value(row, 2) - (is_rotated ? 0 : value(row, 0)),
                  height = value(row, 3) - (is_rotated ? 0 : value(row, 1));
      if (std::min(width * across_.scale, height * down_.scale) < -1) ++inverted;
    }
    if (inverted > 0 && 2 * inverted >= sure) refuse("boxes whose corners are the wrong way round");
  }

  void read_box(int64_t row, Detection& object) const {
    std::array<float, 4> box{across_.at(value(row, 0)), down_.at(value(row, 1)), across_.at(value(row, 2)),
                             down_.at(value(row, 3))};
    if (spec_.task() == Task::obb) {
      const RotatedBox& rotated = object.rotated.emplace(read_rotated(row));
      const float cosine = std::abs(std::cos(rotated.angle)), sine = std::abs(std::sin(rotated.angle));
      const float x_reach = (rotated.width * cosine + rotated.height * sine) / 2;
      const float y_reach = (rotated.width * sine + rotated.height * cosine) / 2;
      box = {rotated.x - x_reach, rotated.y - y_reach, rotated.x + x_reach, rotated.y + y_reach};
    }
    object.x1 = across_.inside(std::min(box[0], box[2]));
    object.y1 = down_.inside(std::min(box[1], box[3]));
    object.x2 = across_.inside(std::max(box[0], box[2]));
    object.y2 = down_.inside(std::max(box[1], box[3]));
  }

  /// A stretch makes a parallelogram of it. The result has that one's base and area.
  RotatedBox read_rotated(int64_t row) const {
    const double angle = value(row, 4), cosine = std::cos(angle), sine = std::sin(angle);
    const double x = cosine * across_.scale, y = sine * down_.scale, stretch = std::hypot(x, y);
    return {across_.at(value(row, 0)), down_.at(value(row, 1)), static_cast<float>(std::abs(value(row, 2)) * stretch),
            static_cast<float>(std::abs(value(row, 3)) * across_.scale * down_.scale / stretch),
            static_cast<float>(angle + std::atan2(y * cosine - x * sine, x * cosine + y * sine))};
  }

  void read_keypoints(int64_t row, Detection& object) const {
    const int64_t points = spec_.traits.keypoint_count.value(), values = spec_.extras.count / points;
    object.keypoints.resize(points);
    const float* point = &results_[table].at(picture_, row, KeptRows::first_extra);
    for (Keypoint& keypoint : object.keypoints) {
      keypoint = {across_.inside(across_.at(point[0])), down_.inside(down_.at(point[1])), values > 2 ? point[2] : 1};
      point += values;
    }
  }

  Mask read_mask(int64_t row) const {
    if (spec_.extras && unit_.first != 1) refuse("boxes that are fractions, with which masks cannot be cut");
    const Operand& strips = results_[spans];
    size_t total = 0;
    for (int64_t strip = 0; strip < strips.shape[2]; ++strip) total += strips.at<int32_t>(picture_, row, strip, 1);
    std::vector<uint32_t> places;
    places.reserve(total + 1);
    for (int64_t strip = 0; strip < strips.shape[2]; ++strip) {
      const uint32_t* first = &results_[edges].at<uint32_t>(picture_) + strips.at<int32_t>(picture_, row, strip, 0);
      places.insert(places.end(), first, first + strips.at<int32_t>(picture_, row, strip, 1));
    }
    return mask_from_edges(std::move(places), frame_.width, frame_.height);
  }

  const heads::HeadSpec& spec_;
  Operands results_;
  int64_t picture_, count_;
  heads::Size frame_;
  std::pair<double, double> unit_;
  AxisMap across_, down_;
};

}  // namespace

int64_t mask_edge_count(Operands results, int64_t picture) {
  int64_t total = 0;
  for (int64_t row = 0; results.size() > spans && row < results[counts].at<int32_t>(picture); ++row) {
    for (int64_t strip = 0; strip < results[spans].shape[2]; ++strip)
      total += results[spans].at<int32_t>(picture, row, strip, 1);
  }
  return total;
}

std::vector<Detection> read_results(const heads::HeadSpec& spec, Operands results, int64_t picture,
                                    const heads::Placement& placement) {
  return ResultReader(spec, results, picture, placement).read();
}

}  // namespace kiln::vision
