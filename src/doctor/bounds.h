#pragma once

#include <unordered_map>

#include "doctor/names.h"
#include "edit/model_index.h"

namespace kiln::doctor {

struct Interval {
  double least = 0, most = 0;

  double magnitude() const { return std::max(-least, most); }
};

/// Bounds that hold whatever the input, for the tensors that have them: what follows a Sigmoid or an ArgMax, say.
class Bounds {
 public:
  explicit Bounds(const ModelIndex& model);
  std::optional<Interval> of(const std::string& name) const;

 private:
  std::optional<Interval> of_result(const Node& node, size_t output) const;
  std::optional<Interval> of_index(const Node& node) const;
  std::optional<Interval> of_arithmetic(const Node& node) const;

  const ModelIndex& model_;
  std::unordered_map<std::string, Interval> known_;
};

}  // namespace kiln::doctor
