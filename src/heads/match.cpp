#include "heads/match.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "heads/exporters.h"
#include "heads/grids.h"

namespace kiln::heads {
namespace {

/// Keeps the search short for a model that gives out every feature map.
constexpr int most_outputs_tried = 16;

bool holds(const Table& table, Column column) { return std::ranges::count(table.columns, column) > 0; }

/// An output as rows of columns.
struct Extent {
  int64_t rows = 0, columns = 0;
  bool transposed = false;
};

/// Gives each table an output, and goes back where a later table then has none.
class Matcher {
 public:
  Matcher(const Form& form, const ModelFacts& model, const DetectorTraits& traits, bool is_flat)
      : form_(form), model_(model), traits_(traits), is_flat_(is_flat), is_taken_(model.outputs.size()) {}

  std::optional<Match> run() {
    return match_from(0, {model_,
                          {.traits = {.head = form_.head, .class_count = traits_.class_count},
                           .is_flat = is_flat_,
                           .coding = form_.coding,
                           .units = form_.units,
                           .score_rule = form_.score_rule,
                           .selection = form_.selection}});
  }

 private:
  std::optional<Match> match_from(size_t index, const Match& so_far) {
    if (index == form_.tables.size()) return finished(so_far);
    const Table& table = form_.tables[index];
    std::vector<int> outputs(std::min<size_t>(model_.outputs.size(), most_outputs_tried));
    std::iota(outputs.begin(), outputs.end(), 0);
    const auto remoteness = [&](int output) {
      const std::string& name = model_.outputs[output].name;
      return table.name.empty() || name == table.name ? 0 : name.ends_with(table.name) ? 1 : 2;
    };
    std::ranges::stable_sort(outputs, {}, remoteness);
    for (const int output : outputs) {
      const bool has_name = remoteness(output) < 2;
      Match next = so_far;
      if (is_taken_[output] || (table.is_optional && !has_name) || !take(table, output, next)) continue;
      next.has_names &= has_name;
      is_taken_[output] = true;
      std::optional<Match> whole = match_from(index + 1, next);
      is_taken_[output] = false;
      if (whole) return whole;
    }
    return table.is_optional ? match_from(index + 1, so_far) : std::nullopt;
  }

  bool take(const Table& table, int output, Match& match) const {
    const auto& [name, type, shape, varies] = model_.outputs[output];
    const int64_t batch = model_.inputs.batch;
    if (holds(table, Column::count)) {
      match.spec.count_output = output;
      return shape == Shape{batch} || shape == Shape{batch, 1};
    }
    if (!is_float(type) && table.columns != std::vector{Column::label} && !holds(table, Column::masks)) return false;
    if (shape.size() < (is_flat_ ? 1 : 2) || (!is_flat_ && shape[0] != batch)) return false;
    const Shape one(shape.begin() + (is_flat_ ? 0 : 1), shape.end());
    if (holds(table, Column::masks)) return take_masks(output, one, match);

    const std::optional<Extent> extent = extent_of(table, one, match.rows);
    if (!extent || (match.rows >= 0 && extent->rows != match.rows)) return false;
    if (form_.head == Head::classifier && varies) return false;
    match.rows = extent->rows;
    return take_columns(table, output, *extent, match);
  }

  /// `shape` has no batch axis. `rows` is negative for a form's first table.
  std::optional<Extent> extent_of(const Table& table, const Shape& shape, int64_t rows) const {
    const int64_t rest = element_count({shape.begin() + 1, shape.end()});
    if (form_.head == Head::classifier) return rest == 1 ? std::optional(Extent{1, shape[0], true}) : std::nullopt;
    const bool is_one_kind = table.columns.size() == 1;
    const bool may_have_rank_3 =
        is_one_kind && shape.size() == 3 &&
        (holds(table, Column::keypoints) ? shape[2] == 3 : holds(table, Column::box) && shape[1] == 1);
    if (shape.size() != 2 && !may_have_rank_3 && !(is_one_kind && shape.size() == 1)) return std::nullopt;
    if (holds(table, Column::keypoints) && table.name.empty() && shape.size() != 3) return std::nullopt;
    bool transposed = false;
    if (holds(table, Column::scores) && shape.size() == 2) {
      transposed = rows >= 0 ? shape[0] != rows : has_column_for_each_box(shape[0], shape[1]);
    }
    return transposed ? Extent{rest, shape[0], true} : Extent{shape[0], rest};
  }

  bool has_column_for_each_box(int64_t rows, int64_t columns) const {
    const auto fills = [&](int64_t count) { return !grids_with(count, model_.inputs.size).empty(); };
    if (form_.head == Head::yolov8) return fills(rows) == fills(columns) ? rows <= columns : fills(columns);
    // The other heads are seldom transposed, and a few rows of many classes are not.
    return columns > 10 * rows && (fills(columns) || fills_grids_with_anchors(columns, model_.inputs.size));
  }

  /// Only masks that cover the whole input: the others are relative to their boxes.
  bool take_masks(int output, Shape shape, Match& match) const {
    if (shape.size() == 4 && shape[1] == 1) shape.erase(shape.begin() + 1);
    if (shape.size() != 3 || shape[0] != match.rows) return false;
    const bool are_logits = form_.score_rule == ScoreRule::sigmoid;
    if (!are_logits && Shape{shape[1], shape[2]} != Shape{model_.inputs.size.height, model_.inputs.size.width})
      return false;
    match.spec.maps_output = output;
    match.spec.mask_level = are_logits ? 0 : 0.5F;
    match.spec.traits.task = Task::segment;
    return true;
  }

  bool take_columns(const Table& table, int output, const Extent& extent, Match& match) const {
    HeadSpec& spec = match.spec;
    if (table.is_optional) {
      spec.extras = {output, 0, extent.columns};
      spec.traits.task = holds(table, Column::keypoints) ? Task::pose
                         : holds(table, Column::angle)   ? Task::obb
                                                         : Task::segment;
      return true;
    }
    int64_t spare = extent.columns;
    for (const Column column : table.columns) {
      spare -= column == Column::box ? 4 : column == Column::scores || column == Column::extras ? 0 : 1;
    }
    int64_t classes = 0;
    if (holds(table, Column::scores)) {
      classes = holds(table, Column::extras) ? spare - extra_columns(spare) : spare;
      if (form_.score_rule != ScoreRule::softmax_with_background) classes = traits_.class_count.value_or(classes);
      if (classes < 1 || classes > spare) return false;
    }
    if (spare < 0 || (spare > 0 && classes == 0 && !holds(table, Column::extras))) return false;

    Columns next{.output = output, .count = 0, .transposed = extent.transposed};
    for (const Column column : table.columns) {
      next.first += next.count;
      next.count = column == Column::box      ? 4
                   : column == Column::scores ? classes
                   : column == Column::extras ? spare - classes
                                              : 1;
      if (column == Column::box) match.columns = extent.columns;
      if (next.count > 0) columns_for(column, spec) = next;
    }
    return true;
  }

  static Columns& columns_for(Column column, HeadSpec& spec) {
    if (column == Column::box) return spec.boxes;
    if (column == Column::score || column == Column::scores) return spec.scores;
    if (column == Column::objectness) return spec.objectness;
    if (column == Column::label) return spec.labels;
    return column == Column::picture ? spec.picture : spec.extras;
  }

  /// A segmenter's prototypes have the input's proportions, at a quarter of its size or another whole fraction.
  int prototypes() const {
    const auto [width, height] = model_.inputs.size;
    for (size_t index = 0; index < model_.outputs.size(); ++index) {
      const Output& output = model_.outputs[index];
      const Shape& shape = output.shape;
      if (shape.size() != 4 || !is_float(output.type) || shape[0] != model_.inputs.batch || shape[1] < 1) continue;
      const bool is_expected = traits_.task == Task::segment || model_.mentions("task", "segment");
      for (const int64_t stride : {4, 1, 2, 8}) {
        if ((stride == 4 || is_expected) && shape[2] * stride == height && shape[3] * stride == width) {
          return static_cast<int>(index);
        }
      }
    }
    return -1;
  }

  /// What the model has, even if only its boxes are wanted.
  Task own_task() const {
    const std::optional<Task> told =
        traits_.task != Task::detect ? traits_.task : exported_traits(model_.metadata).task;
    if (told && told != Task::classify) return *told;
    return traits_.keypoint_count ? Task::pose : prototypes() >= 0 ? Task::segment : Task::detect;
  }

  /// How many of the `available` columns after a box are not class scores.
  int64_t extra_columns(int64_t available) const {
    const Task task = own_task();
    if (task == Task::obb) return 1;
    if (task == Task::segment && prototypes() >= 0) {
      const int64_t count = model_.outputs[prototypes()].shape[1];
      return count < available ? count : 0;
    }
    if (task == Task::detect) return 0;
    const int values = exported_keypoint_values(model_.metadata);
    if (traits_.keypoint_count && (values > 0 || model_.names.empty()))
      return int64_t{values > 0 ? values : 3} * *traits_.keypoint_count;
    return model_.names.empty() ? available : available - std::ssize(model_.names);
  }

  /// Returns whether the extra columns can be what `task` adds.
  bool take_extras(Task task, HeadSpec& spec) const {
    const int64_t count = spec.extras ? spec.extras.count : 0;
    if (task == Task::obb) {
      if (spec.coding == BoxCoding::corners) spec.coding = BoxCoding::centred;
      return count == 1;
    }
    if (task == Task::segment) {
      if (spec.maps_output >= 0) return true;
      spec.maps_output = prototypes();
      return spec.maps_output >= 0 && model_.outputs[spec.maps_output].shape[1] == count;
    }
    const int64_t points = traits_.keypoint_count.value_or(count / (count % 3 == 0 ? 3 : 2));
    spec.traits.keypoint_count = static_cast<int>(points);
    return count > 0 && (count == 2 * points || count == 3 * points);
  }

  std::optional<Match> finished(Match match) const {
    HeadSpec& spec = match.spec;
    if (spec.scores && !spec.labels) {
      const bool has_background = spec.score_rule == ScoreRule::softmax_with_background;
      spec.traits.class_count = static_cast<int>(spec.scores.count - (has_background ? 1 : 0));
    } else if (!spec.traits.class_count && model_.graph.class_count > 0) {
      spec.traits.class_count = model_.graph.class_count;
    }
    if (form_.head == Head::classifier) {
      spec.traits.task = Task::classify;
      return traits_.task.value_or(Task::classify) == Task::classify ? std::optional(match) : std::nullopt;
    }
    if (form_.tables.size() == 1 && has_other_boxes(match)) return std::nullopt;

    // An engine may have been cut down to its boxes, whatever its exporter wrote.
    const bool has_extras = spec.extras || spec.maps_output >= 0;
    Task task = spec.traits.task.value_or(has_extras ? own_task() : Task::detect);
    if (task != Task::detect && !take_extras(task, spec)) {
      if (task != Task::segment) return std::nullopt;
      task = Task::detect;
    }
    if (task == Task::detect && spec.extras)
      spec.unread.push_back(counted(spec.extras.count, "column") + " of each box");
    if (traits_.task == Task::detect && task != Task::obb) task = Task::detect;
    if (task == Task::detect) std::tie(spec.extras, spec.maps_output) = std::pair(Columns(), -1);
    spec.traits.task = task;
    if (form_.is_possible != nullptr && !form_.is_possible(match)) return std::nullopt;
    return match;
  }

  /// A table of scores alone, read as boxes and scores, would find nothing.
  bool has_other_boxes(const Match& match) const {
    const Shape& own = model_.outputs[match.spec.boxes.output].shape;
    return own.size() == 3 && std::ranges::any_of(model_.outputs, [&](const Output& other) {
             return std::ranges::any_of(std::array{own[1], own[2]}, [&](int64_t rows) {
               return other.shape == Shape{own[0], rows, 4} || other.shape == Shape{own[0], rows, 1, 4};
             });
           });
  }

  const Form& form_;
  const ModelFacts& model_;
  const DetectorTraits& traits_;
  bool is_flat_;
  std::vector<bool> is_taken_;
};

}  // namespace

std::optional<Match> match_form(const Form& form, const ModelFacts& model, const DetectorTraits& traits) {
  if (form.batching != Batching::flat) {
    if (std::optional<Match> match = Matcher(form, model, traits, false).run()) return match;
  }
  return form.batching == Batching::batched ? std::nullopt : Matcher(form, model, traits, true).run();
}

std::string describe_form(const Form& form) {
  if (form.head == Head::classifier) return "[batch, classes]";
  constexpr std::string_view words[] = {"box", "score", "scores", "objectness", "class", "picture", "extras"};
  std::vector<std::string> tables;
  for (const Table& table : form.tables) {
    if (table.is_optional) continue;
    std::vector<std::string> columns;
    for (const Column column : table.columns) {
      if (column < Column::extras) columns.emplace_back(words[static_cast<size_t>(column)]);
    }
    const char* batch = form.batching == Batching::flat ? "" : "batch, ";
    tables.push_back(columns.empty() ? "a count" : fmt::format("[{}N, {}]", batch, joined(columns, " + ")));
  }
  return joined(tables, ", ");
}

}  // namespace kiln::heads
