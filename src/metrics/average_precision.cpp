#include "metrics/average_precision.h"

#include <algorithm>

namespace kiln::metrics {
namespace {

constexpr size_t most_detections = 100, most_poses = 20;
constexpr int recall_steps = 100;
constexpr int index_of_75 = 5;

/// Spelled as pycocotools computes it, since overlaps of whole-pixel boxes do fall exactly on these.
double least_overlap(int index) { return 0.5 + index * ((0.95 - 0.5) / (AveragePrecision::overlap_count - 1)); }

}  // namespace

void AveragePrecision::add_picture(const std::vector<Truth>& objects, const std::vector<Prediction>& predictions) {
  std::map<int64_t, std::pair<std::vector<const Truth*>, std::vector<const Prediction*>>> groups;
  for (const Truth& object : objects) groups[object.category].first.push_back(&object);
  for (const Prediction& prediction : predictions) groups[prediction.category].second.push_back(&prediction);
  for (auto& [category, group] : groups) {
    std::vector<const Prediction*>& ranked = group.second;
    std::ranges::stable_sort(ranked, std::greater(), &Prediction::score);
    ranked.resize(std::min(ranked.size(), measure_ == Measure::keypoints ? most_poses : most_detections));
    match(std::move(group.first), ranked, tallies_[category]);
  }
}

void AveragePrecision::match(std::vector<const Truth*> objects, const std::vector<const Prediction*>& ranked,
                             Tally& tally) const {
  const auto ignored =
      std::ranges::stable_partition(objects, [&](const Truth* object) { return !is_ignored(measure_, *object); });
  const size_t counted = objects.size() - ignored.size();
  tally.objects += static_cast<int64_t>(counted);
  std::vector<std::bitset<overlap_count>> is_taken(objects.size());
  std::vector<double> overlaps(objects.size());
  for (const Prediction* prediction : ranked) {
    for (size_t at = 0; at < objects.size(); ++at) overlaps[at] = overlap_of(measure_, *prediction, *objects[at]);
    Outcome& outcome = tally.outcomes.emplace_back(Outcome{.score = prediction->score});
    for (int level = 0; level < overlap_count; ++level) {
      double best_overlap = least_overlap(level);
      std::optional<size_t> best;
      // An ignored object is matched only where no other is.
      for (size_t at = 0; at < objects.size() && !(at == counted && best); ++at) {
        if (is_taken[at][level] || overlaps[at] < best_overlap) continue;
        best_overlap = overlaps[at];
        best = at;
      }
      if (!best) continue;
      is_taken[*best][level] = !objects[*best]->is_crowd;
      (*best < counted ? outcome.is_right : outcome.is_ignored)[level] = true;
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
    std::ranges::stable_sort(tally.outcomes, std::greater(), &Outcome::score);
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
