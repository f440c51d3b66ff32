#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "metrics/annotations.h"

namespace kiln::metrics {

struct ModelClasses {
  std::vector<std::string> labels;
  std::optional<int> count;
  std::vector<int> chosen;  ///< those to score; empty for all
};

/// Which category of a data set each of a model's classes stands for.
class ClassMap {
 public:
  /// By name. What that leaves over is paired by order where the names agree with the order, or else where only one
  /// pair is left. Throws Error, naming the categories, where neither holds.
  ClassMap(const Annotations& truth, const ModelClasses& model);

  std::optional<int64_t> category_of(int class_index) const;
  /// False for a category that none of the chosen classes stands for.
  bool is_scored(int64_t category) const { return !scored_ || scored_->contains(category); }

  /// Notes what the model takes each object for, where its category was paired by order alone.
  void observe(const std::vector<Truth>& objects, const std::vector<Prediction>& predictions);
  /// Throws Error where those observations show the order to be another.
  void check_order(const Annotations& truth) const;

 private:
  void match(const Annotations& truth, const ModelClasses& model);

  std::vector<std::optional<int64_t>> categories_;  ///< by class
  std::optional<std::set<int64_t>> scored_;
  /// For each category that only its place pairs with a class: how often its objects were taken for each category.
  std::map<int64_t, std::map<int64_t, int64_t>> confusion_;
};

}  // namespace kiln::metrics
