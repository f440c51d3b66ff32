#include "metrics/class_map.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "metrics/overlap.h"

namespace kiln::metrics {
namespace {

/// The same for "Traffic_light" and "traffic light".
std::string name_key(std::string_view name) {
  std::string key = lower_case(trimmed(name));
  std::replace(key.begin(), key.end(), '_', ' ');
  return key;
}

std::string quoted_list(const std::vector<std::string>& names) {
  constexpr size_t most = 8;
  const std::vector<std::string> first(names.begin(), names.begin() + std::min(names.size(), most));
  return '"' + joined(first, "\", \"") + '"' +
         (names.size() > most ? fmt::format(" and {} more", names.size() - most) : "");
}

std::set<int64_t> categories_with_objects(const Annotations& truth) {
  std::set<int64_t> used;
  for (const AnnotatedPicture& picture : truth.pictures) {
    for (const Truth& object : picture.objects) used.insert(object.category);
  }
  return used;
}

constexpr const char* naming_remedy = "give the model's classes the categories' names with --labels";

}  // namespace

ClassMap::ClassMap(const Annotations& truth, const ModelClasses& model) {
  match(truth, model);
  if (model.chosen.empty()) return;
  scored_.emplace();
  const std::set<int64_t> used = categories_with_objects(truth);
  for (const int chosen : model.chosen) {
    if (const auto category = category_of(chosen); category && used.contains(*category)) scored_->insert(*category);
  }
  if (scored_->empty()) throw Error("the annotations have no objects of the chosen classes", "check --classes");
}

void ClassMap::match(const Annotations& truth, const ModelClasses& model) {
  const std::vector<Category>& categories = truth.categories;
  const int64_t count = std::ssize(categories);
  const auto pair_by_order = [&](int64_t classes) {
    categories_.clear();
    for (int64_t place = 0; place < classes; ++place) categories_.emplace_back(place);
  };
  if (truth.is_yolo && std::all_of(categories.begin(), categories.end(), [](auto& one) { return one.name.empty(); })) {
    if (model.count && count > *model.count) {
      fail("the labels have a class {}, but the model's classes end at {}", count - 1, *model.count - 1);
    }
    return pair_by_order(count);
  }

  // Roboflow adds a parent category without objects, which may have the name of a real one.
  const std::set<int64_t> used = categories_with_objects(truth);
  std::map<std::string, int64_t> by_name;
  for (const int64_t place : used) by_name.emplace(name_key(categories[place].name), place);
  for (int64_t place = 0; place < count; ++place) by_name.emplace(name_key(categories[place].name), place);
  by_name.erase("");

  std::set<int64_t> unmatched = used;
  std::vector<std::string> spare_labels;
  bool names_follow_order = true;
  for (const std::string& label : model.labels) {
    const int64_t place = std::ssize(categories_);
    const auto found = by_name.find(name_key(label));
    if (found == by_name.end()) {
      categories_.emplace_back();
      spare_labels.push_back(label);
    } else {
      categories_.emplace_back(found->second);
      unmatched.erase(found->second);
      names_follow_order &= place < count && name_key(categories[place].name) == found->first;
    }
  }
  const auto is_matched = [&](int chosen) { return category_of(chosen).has_value(); };
  if (unmatched.empty() || (!model.chosen.empty() && std::all_of(model.chosen.begin(), model.chosen.end(), is_matched)))
    return;

  std::vector<std::string> names;
  for (const int64_t place : unmatched) names.push_back(categories[place].name);
  const int64_t classes = model.count.value_or(model.labels.empty() ? count : std::ssize(model.labels));
  if (names_follow_order && (classes == count || std::ssize(model.labels) == count)) {
    log_note("no class is named {}, so classes and categories are paired in order", quoted_list(names));
    for (const int64_t place : unmatched) confusion_[place];
    return pair_by_order(count);
  }
  if (unmatched.size() == 1 && spare_labels.size() == 1 && model.labels.size() > 1) {
    log_note("the category \"{}\" is paired with the one class that is left, \"{}\"", names[0], spare_labels[0]);
    *std::find(categories_.begin(), categories_.end(), std::nullopt) = *unmatched.begin();
    return;
  }
  throw Error(fmt::format("the model has {} classes and the annotations {} categories, and no class is named {}{}",
                          classes, count, quoted_list(names),
                          spare_labels.empty() ? "" : "; no category is named " + quoted_list(spare_labels)),
              std::string(naming_remedy) + ", or score only those that match with --classes");
}

std::optional<int64_t> ClassMap::category_of(int class_index) const {
  return class_index >= 0 && class_index < std::ssize(categories_) ? categories_[class_index] : std::nullopt;
}

void ClassMap::observe(const std::vector<Truth>& objects, const std::vector<Prediction>& predictions) {
  constexpr double least_score = 0.25, least_overlap = 0.5;
  for (const Truth& object : objects) {
    if (object.is_crowd || !confusion_.contains(object.category)) continue;
    const Prediction* best = nullptr;
    for (const Prediction& prediction : predictions) {
      if (prediction.score > (best != nullptr ? best->score : least_score) &&
          overlap_of(prediction.box, object) >= least_overlap)
        best = &prediction;
    }
    if (best != nullptr) ++confusion_[object.category][best->category];
  }
}

void ClassMap::check_order(const Annotations& truth) const {
  std::map<int64_t, int64_t> taken_for;
  for (const auto& [category, counts] : confusion_) {
    int64_t total = 0;
    for (const auto& [other, count] : counts) total += count;
    for (const auto& [other, count] : counts) {
      if (other != category && 3 * count > 2 * total) taken_for[category] = other;
    }
  }
  // A weak model takes a rare class for a common one. Only a wrong order displaces that other class too.
  for (const auto& [category, other] : taken_for) {
    if (!taken_for.contains(other)) continue;
    throw Error(
        fmt::format("the categories are in another order than the model's classes: it finds \"{}\" as class {}, not {}",
                    truth.categories[category].name, other, category),
        naming_remedy);
  }
}

}  // namespace kiln::metrics
