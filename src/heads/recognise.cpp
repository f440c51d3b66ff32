#include "heads/recognise.h"

#include <algorithm>
#include <set>

#include "base/spellings.h"
#include "heads/contradictions.h"
#include "heads/exporters.h"
#include "heads/grids.h"
#include "heads/labels.h"
#include "heads/match.h"
#include "heads/preprocessing.h"

namespace kiln::heads {
namespace {

struct Reading {
  const Form* form;
  Match match;
  DetectorTraits traits;  ///< all that was given, stored or exported
};

/// `traits`, with what it leaves unset taken from `others`.
DetectorTraits over(const DetectorTraits& traits, DetectorTraits others) {
  // ImageNet's means go with its scales, so a user who gives either replaces both.
  const bool has_means = std::ranges::any_of(others.mean, [](double mean) { return mean != 0; });
  if (has_means && (!traits.mean.empty() || !traits.scale.empty())) others.mean = others.scale = {};
  if (traits.resize && traits.resize != others.resize) others.resize_to.reset();
  others.labels.clear();
  return with_stored_traits(traits, traits_to_metadata(others, given_prefix), given_prefix);
}

std::optional<Reading> first_reading(const ModelFacts& model, const DetectorTraits& traits, std::optional<Head> head) {
  for (const Form& form : all_forms()) {
    if (head ? form.head != *head : form.is_certain == nullptr) continue;
    std::optional<Match> match = match_form(form, model, traits);
    if (!match) continue;
    if (head || form.is_certain(*match)) return Reading{&form, std::move(*match), traits};
  }
  return std::nullopt;
}

/// Empty for the head that is recognised without help.
std::string objection_to(const Match& match, const DetectorTraits& traits) {
  const std::string objection = contradiction_of(match, traits);
  const std::optional<Reading> own = objection.empty() ? std::nullopt : first_reading(match.model, traits, {});
  return own && own->form->head == match.spec.traits.head ? std::string() : objection;
}

enum class Scrutiny { shapes, values };

std::vector<std::string> heads_that_fit(const ModelFacts& model, const DetectorTraits& traits, Scrutiny scrutiny) {
  std::vector<std::string> names;
  std::set<Head> matched;
  for (const Form& form : all_forms()) {
    const std::optional<Match> match = match_form(form, model, traits);
    if (!match || !matched.insert(form.head).second) continue;
    if (scrutiny == Scrutiny::shapes || objection_to(*match, traits).empty()) names.push_back(spelling_of(form.head));
  }
  return names;
}

/// Without an `objection` to the head that was named, its shapes are at fault.
[[noreturn]] void ask_for_head(const ModelFacts& model, const DetectorTraits& traits, std::string objection = {}) {
  const std::string outputs = model.describe_outputs();
  std::string message = fmt::format("cannot tell how to read the outputs ({})", outputs);
  if (traits.head) {
    std::vector<std::string> forms;
    for (const Form& form : all_forms()) {
      if (form.head == traits.head) forms.push_back(describe_form(form));
    }
    if (objection.empty()) objection = "it has " + joined(forms, "; or ");
    message = fmt::format("the outputs ({}) do not fit a {} head: {}", outputs, spelling_of(*traits.head), objection);
  }
  const std::vector<std::string> fitting = heads_that_fit(model, traits, Scrutiny::values);
  if (!fitting.empty()) {
    throw Error(message, fmt::format("name one that could fit with --head: {}; and check --color, --mean, --scale and "
                                     "--resize. docs/heads.md describes each",
                                     joined(fitting, ", ")));
  }
  if (const std::string_view task = entry_of(model.metadata, "task"); task == "semantic" || task == "depth") {
    throw Error(fmt::format("the model's task is \"{}\", which gives a map and no objects", task),
                "`kiln run` gives its outputs as they are");
  }
  const bool has_counts = traits.task || traits.class_count || traits.keypoint_count;
  throw Error(message, has_counts ? "no --head fits them with these: check --task, --class-count and --keypoint-count"
                                  : "no --head fits them: export the model with the decoding of its head, as YOLOv7's "
                                    "--grid does. `kiln run` gives any model's outputs as they are");
}

Reading read_model(const ModelFacts& model, const DetectorTraits& given) {
  const DetectorTraits chosen = with_stored_traits(given, model.metadata, given_prefix);
  const DetectorTraits exported = exported_traits(model.metadata);
  if (exported.task && chosen.task.value_or(Task::detect) != Task::detect && chosen.task != exported.task) {
    throw Error(fmt::format("the model was exported for the task {}, not {}", spelling_of(*exported.task),
                            spelling_of(*chosen.task)),
                "leave out --task");
  }
  DetectorTraits found = with_stored_traits({}, model.metadata, found_prefix);
  const auto differs = [&](auto trait) { return chosen.*trait && chosen.*trait != found.*trait; };
  if (differs(&DetectorTraits::class_count) || differs(&DetectorTraits::keypoint_count)) {
    found.class_count = found.keypoint_count = std::nullopt;
  }
  if (chosen.task != Task::detect && differs(&DetectorTraits::task)) found.class_count.reset();
  const DetectorTraits with_found = over(over(chosen, found), exported), without_found = over(chosen, exported);
  const bool is_overruled = found.head && differs(&DetectorTraits::head) && chosen.head != Head::nms_plugin;

  // The head to which NMS was appended still decides the preprocessing.
  const auto bare = std::ranges::find_if(
      all_forms(), [&](const Form& form) { return form.head == with_found.head && form.selection == Selection::nms; });
  if (bare != all_forms().end() && !first_reading(model, without_found, bare->head)) {
    if (const std::optional<Reading> reading = first_reading(model, with_found, Head::nms_plugin)) {
      return {&*bare, reading->match, with_found};
    }
  }
  // A head that was stored has been checked then.
  const auto checked = [&](const Reading& reading) {
    if (!chosen.head || chosen.head == found.head) return reading;
    std::string objection = objection_to(reading.match, without_found);
    if (!objection.empty()) ask_for_head(model, without_found, std::move(objection));
    return reading;
  };
  if (!is_overruled) {
    if (std::optional<Reading> reading = first_reading(model, with_found, with_found.head)) return checked(*reading);
  }
  // What was stored no longer holds where outputs have been cut off since.
  if (found.head) {
    if (std::optional<Reading> reading = first_reading(model, without_found, chosen.head)) return checked(*reading);
  }
  ask_for_head(model, without_found);
}

void require_usable_scores(const ModelFacts& model, const HeadSpec& spec) {
  if (model.graph.output_step < 1 || spec.scores.output != spec.boxes.output) return;
  throw Error(fmt::format("the model's scores are all rounded to zero: it was quantized with one step, of {:.3g}, for "
                          "boxes and scores together",
                          model.graph.output_step),
              "repair it with `kiln fix MODEL -o FIXED.onnx`");
}

bool gives_probabilities(const ModelFacts& model, int output) {
  const GraphEvidence& graph = model.graph;
  if (graph.ends_in_softmax || graph.ends_in_sigmoid || model.mentions("task", "classify")) return true;
  if (graph.has_convolutions) return false;
  const std::vector<float> values = to_vector<float>(model.probe().at(output));
  const auto [least, most] = std::ranges::minmax(values);
  return least >= 0 && most > 0 && most <= 1;
}

int most_pictures(const ModelFacts& model, const HeadSpec& spec) {
  if (spec.is_flat && !spec.picture && spec.count_output < 0) return 1;
  if (model.mentions("args", "'nms': true")) {
    const int64_t traced = parse_integer(entry_of(model.metadata, "batch")).value_or(0);
    if (traced > 0 && traced < INT32_MAX) return static_cast<int>(traced);
  }
  if (spec.traits.head == Head::paddle && model.graph.has_nms) return 1;
  return model.graph.single_picture_nms_count > 0 ? model.graph.single_picture_nms_count : INT32_MAX;
}

void note_unread_outputs(const ModelFacts& model, int64_t rows, HeadSpec& spec) {
  for (int index = 0; index < std::ssize(model.outputs); ++index) {
    const Output& output = model.outputs[index];
    const bool is_read = index == spec.boxes.output || index == spec.scores.output || index == spec.extras.output ||
                         index == spec.maps_output;
    const size_t row_axis = spec.is_flat ? 0 : 1;
    const bool is_for_each_box = output.shape.size() > row_axis + 2 && output.shape[row_axis] == rows;
    if (!is_read && is_for_each_box) spec.unread.push_back(fmt::format("the output \"{}\"", output.name));
  }
}

HeadSpec layout_of(const ModelFacts& model, const Reading& reading) {
  HeadSpec spec = reading.match.spec;
  spec.inputs = model.inputs;
  if (const std::optional<Task> wanted = reading.traits.task;
      wanted && wanted != spec.task() && wanted != exported_traits(model.metadata).task &&
      wanted != with_stored_traits({}, model.metadata, found_prefix).task) {
    throw Error(fmt::format("the task is to be {}, but the outputs ({}) are those of a {} head for the task {}",
                            spelling_of(*wanted), model.describe_outputs(), spelling_of(*spec.traits.head),
                            spelling_of(spec.task())),
                "check --task, --class-count and --keypoint-count");
  }
  if (spec.task() == Task::classify && gives_probabilities(model, spec.scores.output)) {
    spec.score_rule = ScoreRule::probabilities;
  }
  const bool is_told_sizes = model.inputs.has(InputRole::frame_size) || model.inputs.has(InputRole::scale_factor);
  if (spec.units == BoxUnits::frame_pixels && !is_told_sizes) spec.units = BoxUnits::input_pixels;
  spec.has_own_nms = spec.labels && spec.selection != Selection::nms &&
                     (model.graph.has_nms || !model.graph.is_known || model.graph.built_in.confidence);
  if (spec.selection != Selection::nms) spec.built_in = model.graph.built_in;
  spec.most_pictures = most_pictures(model, spec);
  const std::vector<Grid> grids = grids_with(reading.match.rows, model.inputs.size);
  constexpr int usual_stride = 32, patch = 16;
  const int64_t stride =
      parse_integer(entry_of(model.metadata, "stride")).value_or(grids.empty() ? usual_stride : grids.back().stride);
  spec.stride = static_cast<int>(std::clamp<int64_t>(stride, 1, max_picture_side));
  if (spec.units == BoxUnits::fractions) spec.stride = model.graph.embeds_patches ? patch : 1;
  if (reading.traits.task != Task::detect) {
    note_unread_outputs(model, reading.match.rows, spec);
  } else {
    spec.unread.clear();
  }
  return spec;
}

std::vector<std::string> labels_for(const ModelFacts& model, const DetectorTraits& traits) {
  const std::optional<int> count = traits.class_count;
  if (count && std::ssize(traits.labels) > *count) {
    throw Error(fmt::format("there are {} labels, but the model has {} classes", traits.labels.size(), *count),
                "give the labels that the model was trained with");
  }
  if (!traits.labels.empty()) return traits.labels;
  if (!model.names_fault.empty()) {
    throw Error("the class names in the model's metadata cannot be read: " + model.names_fault,
                "give them with --labels");
  }
  if (!model.names.empty() || traits.task == Task::classify) return model.names;
  if (count == std::ssize(coco_labels())) return coco_labels();
  return count == std::ssize(coco_labels_by_id()) ? coco_labels_by_id() : std::vector<std::string>();
}

}  // namespace

HeadSpec recognise_layout(const ModelFacts& model, const DetectorTraits& given) {
  HeadSpec spec = layout_of(model, read_model(model, given));
  require_usable_scores(model, spec);
  return spec;
}

HeadSpec recognise(const ModelFacts& model, const DetectorTraits& given) {
  const Reading reading = read_model(model, given);
  HeadSpec spec = layout_of(model, reading);
  require_usable_scores(model, spec);
  spec.other_heads = heads_that_fit(model, {}, Scrutiny::shapes);
  std::erase(spec.other_heads, spelling_of(*spec.traits.head));
  DetectorTraits traits = reading.traits;
  const bool was_named = traits.head.has_value();
  traits.head = spec.traits.head;
  traits.task = spec.traits.task;
  traits.class_count = spec.traits.class_count;
  traits.keypoint_count = spec.traits.keypoint_count;
  traits.labels = labels_for(model, traits);
  spec.traits = with_preprocessing(std::move(traits), *reading.form, model, was_named);
  return spec;
}

std::vector<HeadSpec> fitting_layouts(const ModelFacts& model) {
  std::vector<HeadSpec> layouts;
  for (const Form& form : all_forms()) {
    if (const std::optional<Match> match = match_form(form, model, {})) {
      layouts.push_back(layout_of(model, {&form, *match, {}}));
    }
  }
  return layouts;
}

Metadata head_to_metadata(const HeadSpec& spec) {
  DetectorTraits traits = spec.traits;
  traits.labels.clear();  // they are stored already, wherever they came from
  if (traits.task == Task::detect) traits.task.reset();
  return traits_to_metadata(traits, found_prefix);
}

}  // namespace kiln::heads
