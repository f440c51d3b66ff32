#pragma once

#include <span>

#include "doctor/rules.h"

// Forms of operators that a release has, but refuses or gets wrong.
namespace kiln::doctor {

constexpr std::string_view reductions =
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare";

using Condition = std::function<bool(const ModelIndex&, const Node&)>;

struct NodeRepair {
  std::string_view action;
  /// Throws Error, before it changes anything, where the repair is not certain.
  std::function<void(Editor&, const Node&)> apply;
};

/// What a release does with a form.
struct Outcome {
  std::string_view code;
  Severity severity;
  std::string_view sentence;  ///< with a place for the release, the operator and the form
};

constexpr Outcome refused{"refused-form", Severity::error, "{} refuses {} {}"};
constexpr Outcome miscomputed{"wrong-result", Severity::error, "{} takes {} {}, and silently computes something else"};
constexpr Outcome doubtful{"doubtful-form", Severity::warning, "{} may refuse or miscompute {} {}"};

struct Form {
  std::string_view op_types;
  Releases releases;
  Outcome outcome;
  std::string_view what;  ///< follows the operator's name
  Condition applies;
  NodeRepair repair = {};
  std::string_view remedy = {};  ///< what a person can do, besides moving to a later release
  std::string_view tensorrt_message = {};
};

// The tables.
std::span<const Form> miscomputed_forms();
std::span<const Form> refused_forms();
std::span<const Form> resize_forms();
/// Their repair changes the whole model, so it cannot share a round with others.
std::span<const Form> opset_forms();

/// Offers `repair`, or better, folds the node. Only one repair of a node is made in a round.
void offer_repair(Fault& fault, const ModelIndex& model, const NodeRepair& repair);
/// `remedy`, and a move to the release at which `releases` end.
std::string with_later_release(std::string_view remedy, Releases releases);

/// Empty where it is not constant.
std::vector<int64_t> folded_ints(const ModelIndex& model, const std::string& name);
/// -1 where it varies or is unknown.
int64_t size_along(const ModelIndex& model, const std::string& name, int64_t axis);

// Conditions, and functions that make them.
bool always(const ModelIndex& model, const Node& node);
bool has_empty_axes(const ModelIndex& model, const Node& node);
bool reduces_nothing(const ModelIndex& model, const Node& node);
Condition both(Condition a, Condition b);
Condition negated(Condition condition);
Condition has_attribute(std::string_view name);
/// `values` are words or whole numbers, with a space between each two. Neither holds where the attribute is absent.
Condition attribute_in(std::string_view name, std::string_view values);
Condition attribute_not(std::string_view name, std::string_view values);
Condition has_input(size_t input);
Condition opset_from(int64_t version);
/// Of the first input. None of these holds where its shape is unknown.
Condition rank_outside(int64_t least, int64_t most);
Condition is_dynamic_from_axis(size_t axis);

}  // namespace kiln::doctor
