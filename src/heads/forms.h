#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "heads/head_spec.h"
#include "heads/model_facts.h"

namespace kiln::heads {

/// What a run of an output's columns holds.
enum class Column {
  box,
  score,   ///< of the one class in `label`
  scores,  ///< of every class
  objectness,
  label,
  picture,
  extras,  ///< whatever the task adds, if anything
  // These are whole outputs.
  count,
  keypoints,
  coefficients,
  angle,
  masks,
};

struct Table {
  std::string_view name;  ///< the usual name, or its end
  std::vector<Column> columns;
  bool is_optional = false;
};

enum class Batching { batched, flat, either };

enum class Levels {
  fractions,
  bytes,
  imagenet,
  by_backbone,  ///< ImageNet's for a vision transformer, else fractions
  by_graph,     ///< the family has several, so the graph must tell
};

struct UsualPreprocessing {
  ResizeMode resize = ResizeMode::letterbox;
  Levels levels = Levels::fractions;
  Interpolation interpolation = Interpolation::linear;
  ColorOrder color = ColorOrder::rgb;
};

/// A form that fits a model's outputs.
struct Match {
  const ModelFacts& model;
  HeadSpec spec;
  int64_t rows = -1;
  int64_t columns = 0;    ///< of the table with the boxes
  bool has_names = true;  ///< whether the outputs have the form's usual names

  /// One of some columns, in the outputs for a blank picture.
  std::vector<float> probed(const Columns& wanted, int64_t column = 0) const;
};

/// One way in which exporters lay out a head. A head may have several.
struct Form {
  using Test = bool (*)(const Match&);

  Head head;
  std::vector<Table> tables;
  Batching batching = Batching::batched;
  BoxCoding coding = BoxCoding::corners;
  BoxUnits units = BoxUnits::input_pixels;
  ScoreRule score_rule = ScoreRule::probabilities;
  Selection selection = Selection::nms;
  UsualPreprocessing preprocessing;
  /// Whether a model that fits can only be this. With null, the user must name the head.
  Test is_certain = nullptr;
  /// What the form needs beyond its tables' shapes.
  Test is_possible = nullptr;
};

/// Of two forms that are certain, the earlier counts.
std::span<const Form> all_forms();

}  // namespace kiln::heads
