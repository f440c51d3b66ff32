#pragma once

#include <array>
#include <bitset>
#include <map>
#include <vector>

#include "metrics/overlap.h"

namespace kiln::metrics {

/// Average precision, in percent.
struct Accuracy {
  double map = 0;    ///< the mean over overlaps from 0.5 to 0.95
  double map50 = 0;  ///< at an overlap of 0.5
  double map75 = 0;
  int64_t objects = 0;
};

/// COCO's measure for objects of all sizes, with the best 100 detections of each category in a picture, or 20 of key
/// points.
class AveragePrecision {
 public:
  static constexpr int overlap_count = 10;

  explicit AveragePrecision(Measure measure = Measure::boxes) : measure_(measure) {}

  /// Equal scores rank in the order of their pictures.
  void add_picture(const std::vector<Truth>& objects, const std::vector<Prediction>& predictions);

  /// Only for the categories that have objects.
  std::map<int64_t, Accuracy> by_category() const;

 private:
  /// What became of a detection, at each least overlap.
  struct Outcome {
    double score = 0;
    std::bitset<overlap_count> is_right, is_ignored;
  };
  struct Tally {
    int64_t objects = 0;
    std::vector<Outcome> outcomes;
  };

  void match(std::vector<const Truth*> objects, const std::vector<const Prediction*>& ranked, Tally& tally) const;
  static double area_under_curve(const Tally& ranked, int overlap_index);

  Measure measure_;
  std::map<int64_t, Tally> tallies_;
};

/// The mean over the categories, and the sum of their objects.
Accuracy overall(const std::map<int64_t, Accuracy>& categories);

}  // namespace kiln::metrics
