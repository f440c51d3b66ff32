#include "metrics/average_precision.h"

#include <algorithm>

namespace kiln::metrics {
namespace {

constexpr size_t most_detections = 100;
constexpr int recall_steps = 100;
constexpr int index_of_75 = 5;

/// Spelled as pycocotools computes it, since overlaps of whole-pixel boxes do fall exactly on these.
double least_overlap(int index) { return 0.5 + index * ((0.95 - 0.5) / (AveragePrecision::overlap_count - 1)); }

template <class Scored>
void rank_by_score(std::vector<Scored>& items) {
  std::stable_sort(items.begin(), items.end(), [](const Scored& a, const Scored& b) { return a.score > b.score; });
}

}  // namespace

double overlap_of(const Box& a, const Truth& truth) {
  const Box& b = truth.box;
  const double width = std::min(a.x + a.width, b.x + b.width) - std::max(a.x, b.x);
  const double height = std::min(a.y + a.height, b.y + b.height) - std::max(a.y, b.y);
  if (width <= 0 || height <= 0) return 0;
  const double shared = width * height;
  return shared / (truth.is_crowd ? a.width * a.height : a.width * a.height + b.width * b.height - shared);
}

void AveragePrecision::add_picture(const std::vector<Truth>& objects, std::vector<Prediction> predictions) {
  rank_by_score(predictions);
  std::map<int64_t, std::pair<std::vector<Truth>, std::vector<Prediction>>> groups;
  for (const Truth& object : objects) groups[object.category].first.push_back(object);
  for (const Prediction& prediction : predictions) {
    std::vector<Prediction>& group = groups[prediction.category].second;
    if (group.size() < most_detections) group.push_back(prediction);
  }
  for (auto& [category, group] : groups) match(std::move(group.first), group.second, tallies_[category]);
}

void AveragePrecision::match(std::vector<Truth> objects, const std::vector<Prediction>& ranked, Tally& tally) {
  const auto crowds = std::stable_partition(objects.begin(), objects.end(), [](const Truth& t) { return !t.is_crowd; });
  const size_t single_count = crowds - objects.begin();
  tally.objects += static_cast<int64_t>(single_count);
  std::vector<std::bitset<overlap_count>> is_taken(single_count);
  std::vector<double> overlaps(objects.size());
  for (const Prediction& prediction : ranked) {
    for (size_t at = 0; at < objects.size(); ++at) overlaps[at] = overlap_of(prediction.box, objects[at]);
    Outcome& outcome = tally.outcomes.emplace_back(Outcome{.score = prediction.score});
    for (int level = 0; level < overlap_count; ++level) {
      double best_overlap = least_overlap(level);
      size_t best = single_count;
      for (size_t at = 0; at < single_count; ++at) {
        if (is_taken[at][level] || overlaps[at] < best_overlap) continue;
        best_overlap = overlaps[at];
        best = at;
      }
      if (best < single_count) {
        outcome.is_right[level] = is_taken[best][level] = true;
      } else {
        outcome.is_ignored[level] = std::any_of(overlaps.begin() + static_cast<ptrdiff_t>(single_count), overlaps.end(),
                                                [&](double overlap) { return overlap >= best_overlap; });
      }
    }
  }
}

double AveragePrecision::area_under_curve(const Tally& ranked, int overlap_index) {
  std::vector<double> precisions;  // at each right detection
  double counted = 0;
  for (const Outcome& outcome : ranked.outcomes) {
    if (!outcome.is_ignored[overlap_index]) ++counted;
    if (outcome.is_right[overlap_index]) precisions.push_back(static_cast<double>(precisions.size() + 1) / counted);
  }
  for (size_t at = precisions.size(); at > 1; --at)
    precisions[at - 2] = std::max(precisions[at - 2], precisions[at - 1]);

  double sum = 0;
  size_t at = 0;
  for (int step = 0; step <= recall_steps; ++step) {
    const double recall = step * (1.0 / recall_steps);
    while (at < precisions.size() && static_cast<double>(at + 1) / static_cast<double>(ranked.objects) < recall) ++at;
    if (at < precisions.size()) sum += precisions[at];
  }
  return 100 * sum / (recall_steps + 1);
}

std::map<int64_t, Accuracy> AveragePrecision::by_category() const {
  std::map<int64_t, Accuracy> result;
  for (auto [category, tally] : tallies_) {
    if (tally.objects == 0) continue;
    rank_by_score(tally.outcomes);
    Accuracy& accuracy = result[category];
    accuracy.objects = tally.objects;
    for (int level = 0; level < overlap_count; ++level) {
      const double area = area_under_curve(tally, level);
      accuracy.map += area / overlap_count;
      if (level == 0) accuracy.map50 = area;
      if (level == index_of_75) accuracy.map75 = area;
    }
  }
  return result;
}

Accuracy overall(const std::map<int64_t, Accuracy>& categories) {
  const auto count = static_cast<double>(categories.size());
  Accuracy mean;
  for (const auto& [category, accuracy] : categories) {
    mean.map += accuracy.map / count;
    mean.map50 += accuracy.map50 / count;
    mean.map75 += accuracy.map75 / count;
    mean.objects += accuracy.objects;
  }
  return mean;
}

}  // namespace kiln::metrics
