#include "vision/decode.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/tensor.h"

namespace kiln::vision {
namespace {

/// One picture's values, with a row for each box.
struct BoxTable {
  const float* values = nullptr;
  int64_t rows = 0, columns = 0;
  int64_t row_step = 0, column_step = 1;

  float at(int64_t row, int64_t column) const { return values[row * row_step + column * column_step]; }

  BoxTable from_column(int64_t first) const {
    return {values + first * column_step, rows, columns - first, row_step, column_step};
  }
  Detection corners(int64_t row) const {
    return {.x1 = at(row, 0), .y1 = at(row, 1), .x2 = at(row, 2), .y2 = at(row, 3)};
  }
  Detection centred(int64_t row) const { return around(at(row, 0), at(row, 1), at(row, 2), at(row, 3)); }

  static Detection around(float x, float y, float width, float height) {
    return {.x1 = x - width / 2, .y1 = y - height / 2, .x2 = x + width / 2, .y2 = y + height / 2};
  }
};

/// The part for picture `slot` of a tensor [batch, rows, ...].
BoxTable batched_table(const Tensor& tensor, int slot) {
  const Shape& shape = tensor.shape();
  if (slot >= shape[0]) fail("an output of shape {} lacks picture {} of the batch", to_string(shape), slot + 1);
  const int64_t rows = shape.size() > 1 ? shape[1] : 1;
  const int64_t columns = shape.size() > 2 ? element_count({shape.begin() + 2, shape.end()}) : 1;
  return {elements<float>(tensor).data() + slot * rows * columns, rows, columns, columns};
}

BoxTable main_table(const HeadLayout& layout, const Tensor& tensor, int slot) {
  const Shape& shape = tensor.shape();
  const BoxTable table =
      shape.size() == 2 ? batched_table(tensor.reshaped({1, shape[0], shape[1]}), 0) : batched_table(tensor, slot);
  if (!layout.box_per_column) return table;
  return {table.values, table.columns, table.rows, 1, table.columns};
}

Detection yolox_box(const BoxTable& table, int64_t row, const std::vector<Grid>& grids) {
  int64_t cell = row;
  for (const Grid& grid : grids) {
    const int64_t cell_count = int64_t{grid.cells.width} * grid.cells.height;
    if (cell < cell_count) {
      const auto stride = static_cast<float>(grid.stride);
      const auto [cell_y, cell_x] = std::div(cell, int64_t{grid.cells.width});
      return BoxTable::around((table.at(row, 0) + static_cast<float>(cell_x)) * stride,
                              (table.at(row, 1) + static_cast<float>(cell_y)) * stride,
                              std::exp(table.at(row, 2)) * stride, std::exp(table.at(row, 3)) * stride);
    }
    cell -= cell_count;
  }
  fail("the output has more rows than its grids have cells");
}

/// Gathers the boxes that the options admit.
class Candidates {
 public:
  Candidates(const HeadLayout& layout, const DetectorOptions& options) : layout_(layout), options_(options) {}

  /// For a head that gives each box one class.
  void add(Detection box, float score, float class_number) {
    constexpr float most_classes = 1 << 24;
    if (!(score > options_.confidence)) return;
    if (class_number != std::floor(class_number) || class_number < 0 || class_number >= most_classes) {
      refuse(fmt::format("a class number of {}", class_number));
    }
    box.score = score;
    box.class_index = static_cast<int>(class_number);
    keep(box);
  }

  /// For a head that gives each box a score for every class. `objectness` may be absent.
  template <class BoxOf>
  void add_scored(const BoxTable& scores, const BoxTable* objectness, const BoxOf& box_of) {
    std::vector<int> classes(layout_.class_count.value_or(static_cast<int>(scores.columns)));
    std::iota(classes.begin(), classes.end(), 0);
    std::erase_if(classes, [&](int index) { return index >= scores.columns; });
    const std::vector<float> ceilings = objectness ? first_column(*objectness) : best_scores(scores, classes);
    for (int64_t row = 0; row < scores.rows; ++row) {
      if (ceilings[row] > options_.confidence) {
        add_row(box_of(row), scores, row, objectness ? ceilings[row] : 1, classes);
      }
    }
  }

  std::vector<Detection> take() { return std::move(boxes_); }

 private:
  static std::vector<float> first_column(const BoxTable& table) {
    std::vector<float> values(table.rows);
    for (int64_t row = 0; row < table.rows; ++row) values[row] = table.at(row, 0);
    return values;
  }

  /// Reads the table in the order of its memory.
  static std::vector<float> best_scores(const BoxTable& scores, const std::vector<int>& classes) {
    std::vector<float> best(scores.rows);
    if (scores.row_step == 1) {
      for (const int index : classes) {
        const float* column = scores.from_column(index).values;
        for (size_t row = 0; row < best.size(); ++row) best[row] = std::max(best[row], column[row]);
      }
      return best;
    }
    for (int64_t row = 0; row < scores.rows; ++row) {
      for (const int index : classes) best[row] = std::max(best[row], scores.at(row, index));
    }
    return best;
  }

  void add_row(Detection box, const BoxTable& scores, int64_t row, float objectness, const std::vector<int>& classes) {
    Detection best = box;
    for (const int index : classes) {
      box.class_index = index;
      box.score = scores.at(row, index) * objectness;
      if (options_.multi_label && box.score > options_.confidence) keep(box);
      if (box.score > best.score) best = box;
    }
    if (!options_.multi_label && best.score > options_.confidence) keep(best);
  }

  void keep(const Detection& box) {
    constexpr float most_score = 1.1F;  // quantization can carry a probability a little past 1
    if (box.score > most_score) refuse(fmt::format("a score of {}", box.score));
    const std::vector<int>& wanted = options_.classes;
    if (!wanted.empty() && std::count(wanted.begin(), wanted.end(), box.class_index) == 0) return;
    if (std::isfinite(box.x1 + box.y1 + box.x2 + box.y2)) boxes_.push_back(box);
  }

  [[noreturn]] void refuse(const std::string& finding) const {
    throw Error(fmt::format("read as a {} head, the output has {}", name_of(layout_.head), finding),
                "check --head, and give --class-count if key points or masks follow the scores; for a quantized "
                "model, `kiln doctor` tells whether its scores were rounded away");
  }

  const HeadLayout& layout_;
  const DetectorOptions& options_;
  std::vector<Detection> boxes_;
};

bool ends_in_class_numbers(const BoxTable& table) {
  for (int64_t row = 0; row < table.rows; ++row) {
    if (table.at(row, 5) != std::floor(table.at(row, 5))) return false;
  }
  return true;
}

void decode_rtdetr(const BoxTable& table, Candidates& candidates) {
  if (table.columns == 6 && ends_in_class_numbers(table)) {
    for (int64_t row = 0; row < table.rows; ++row) {
      candidates.add(table.centred(row), table.at(row, 4), table.at(row, 5));
    }
  } else {
    candidates.add_scored(table.from_column(4), nullptr, [&](int64_t row) { return table.centred(row); });
  }
}

void decode_plugin(const std::vector<Tensor>& outputs, int slot, Candidates& candidates) {
  const float count = batched_table(outputs[0], slot).at(0, 0);
  const BoxTable boxes = batched_table(outputs[1], slot);
  const BoxTable scores = batched_table(outputs[2], slot);
  const BoxTable classes = batched_table(outputs[3], slot);
  const int64_t rows = std::min({boxes.rows, scores.rows, classes.rows});
  for (int64_t row = 0; row < rows && static_cast<float>(row) < count; ++row) {
    candidates.add(boxes.corners(row), scores.at(row, 0), classes.at(row, 0));
  }
}

void decode_table(const HeadLayout& layout, const BoxTable& table, int slot, Candidates& candidates) {
  const auto centred = [&](int64_t row) { return table.centred(row); };
  const BoxTable after_box = table.from_column(4);
  if (layout.head == Head::yolov5) {
    candidates.add_scored(table.from_column(5), &after_box, centred);
  } else if (layout.head == Head::yolox) {
    candidates.add_scored(table.from_column(5), &after_box,
                          [&](int64_t row) { return yolox_box(table, row, layout.grids); });
  } else if (layout.head == Head::yolov8) {
    candidates.add_scored(after_box, nullptr, centred);
  } else if (layout.head == Head::rtdetr) {
    decode_rtdetr(table, candidates);
  } else if (layout.head == Head::nms_rows) {
    for (int64_t row = 0; row < table.rows; ++row) {
      if (table.at(row, 0) != static_cast<float>(slot)) continue;
      candidates.add(table.from_column(1).corners(row), table.at(row, 6), table.at(row, 5));
    }
  } else {
    for (int64_t row = 0; row < table.rows; ++row) {
      candidates.add(table.corners(row), table.at(row, 4), table.at(row, 5));
    }
  }
}

/// Boxes that all lie within two pixels of the corner can only be fractions of the input.
std::vector<Detection> in_pixels(std::vector<Detection> boxes, Size input) {
  constexpr float reach = 2;
  const auto is_fraction = [](const Detection& box) { return std::max({box.x1, box.y1, box.x2, box.y2}) <= reach; };
  if (!std::all_of(boxes.begin(), boxes.end(), is_fraction)) return boxes;
  for (Detection& box : boxes) {
    for (float* x : {&box.x1, &box.x2}) *x *= static_cast<float>(input.width);
    for (float* y : {&box.y1, &box.y2}) *y *= static_cast<float>(input.height);
  }
  return boxes;
}

}  // namespace

std::vector<Detection> decode(const HeadLayout& layout, const std::vector<Tensor>& outputs, int slot,
                              const DetectorOptions& options) {
  if (layout.head == Head::nms_plugin) return decode_suppressed(layout, outputs, slot, options);
  Candidates candidates(layout, options);
  if (layout.head == Head::boxes_scores) {
    const BoxTable boxes = batched_table(outputs[layout.output], slot);
    const BoxTable scores = batched_table(outputs[layout.scores_output], slot);
    if (boxes.rows != scores.rows) fail("there are {} boxes, and scores for {}", boxes.rows, scores.rows);
    candidates.add_scored(scores, nullptr, [&](int64_t row) { return boxes.corners(row); });
  } else if (outputs[layout.output].count() > 0) {
    decode_table(layout, main_table(layout, outputs[layout.output], slot), slot, candidates);
  }
  return in_pixels(candidates.take(), layout.input);
}

std::vector<Detection> decode_suppressed(const HeadLayout& layout, const std::vector<Tensor>& results, int slot,
                                         const DetectorOptions& options) {
  Candidates candidates(layout, options);
  decode_plugin(results, slot, candidates);
  return in_pixels(candidates.take(), layout.input);
}

}  // namespace kiln::vision
