// Finds softmax(scale * Q K^T + masks) V, from its last product backward.

#include <algorithm>
#include <cmath>

#include "ops/attention.h"
#include "ops/build.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/support.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

/// The widest head that the kernels keep in registers.
constexpr int64_t most_head_size = 128;

Shape leading_sizes(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

ValueId with_last_axes_swapped(Graph& graph, ValueId x) {
  return build::move_axis(graph, x, graph.type(x).rank() - 1, graph.type(x).rank() - 2);
}

bool has_same_matrices(const Shape& a, const Shape& b) {
  return a.size() >= 2 && b.size() >= 2 && std::equal(a.end() - 2, a.end(), b.end() - 2);
}

/// The sizes that `own`, which broadcasts to `coarse`, has once the axes of that are split into those of `fine`.
std::optional<Shape> refined(const Shape& own, const Shape& coarse, const Shape& fine) {
  Shape result;
  for (size_t axis = 0; axis < coarse.size(); ++axis) {
    const bool varies = axis + own.size() >= coarse.size() && own[axis + own.size() - coarse.size()] > 1;
    int64_t product = 1;
    while (product < coarse[axis] && result.size() < fine.size()) {
      product *= fine[result.size()];
      result.push_back(varies ? fine[result.size()] : 1);
    }
    if (product != coarse[axis]) return std::nullopt;
  }
  result.resize(fine.size(), 1);
  return result;
}

/// Whether a Softmax makes `value`, a few nodes back.
bool follows_softmax(const Graph& graph, ValueId value, int depth = 5) {
  const Node* node = graph.producer(value);
  if (node == nullptr || depth == 0 || node->op.as<MatMul>() != nullptr) return false;
  return node->op.as<Softmax>() != nullptr || std::any_of(node->inputs.begin(), node->inputs.end(), [&](ValueId id) {
           return follows_softmax(graph, id, depth - 1);
         });
}

/// A tensor that meets the scores, or the weights that the softmax makes of them.
struct Side {
  ValueId value;
  Shape leading;  ///< of the scores, there
  bool swapped;   ///< whether the keys run along the rows there
};

/// What is done to the scores.
struct ScoreEdit {
  enum class Kind { add, multiply, keep_where, mask_where } kind;
  Side side;
  double number = 1;  ///< the factor of what is added, or the score of what is masked
};

class AttentionMatcher {
 public:
  AttentionMatcher(Rewriter& rewriter, ValueId weights, bool swapped)
      : rewriter_(rewriter), at_(weights), swapped_(swapped) {}

  /// Returns what is in the way, or else nothing.
  std::string match(ValueId values) {
    const Shape& result = rewriter_.result_shape();
    v_ = {values, leading_sizes(result), swapped_};
    if (leading_sizes(rewriter_.shape(at_)) != v_.leading) return "its weights are shared between heads";
    while (skip_move() || skip_guard()) {
    }
    const auto softmax = has_one_reader() ? rewriter_.producer<Softmax>(at_) : Match<Softmax>();
    if (!softmax) return obstacle("the softmax and the second product");
    if (softmax->log || softmax->axis != rank() - (swapped_ ? 2 : 1)) return "its softmax is not over the keys";
    step_to(softmax.inputs[0]);
    while (skip_move() || take_edit()) {
    }
    const auto product = has_one_reader() ? rewriter_.producer<MatMul>(at_) : Match<MatMul>();
    if (!product) return obstacle("the first product and the softmax");
    q_ = side(product.inputs[swapped_ ? 1 : 0]);
    k_ = side(product.inputs[swapped_ ? 0 : 1]);
    k_.swapped = !swapped_;
    if (std::max(matrix_width(q_), matrix_width(v_)) > most_head_size)
      return fmt::format("its heads are wider than {}", most_head_size);
    return choose_leading_axes() ? "" : "its batch has more than three axes, or is reshaped across them";
  }

  ValueId build() {
    std::vector<ValueId> inputs{upright(unscaled(q_)), upright(unscaled(k_)), upright(v_)};
    Graph& graph = rewriter_.builder();
    ValueId bias = -1;
    for (auto edit = edits_.rbegin(); edit != edits_.rend(); ++edit) {
      const ValueId x = upright(edit->side);
      if (edit->kind == ScoreEdit::Kind::multiply) {
        inputs[0] = build::binary(graph, ScalarOp::mul, inputs[0], x);
      } else if (edit->kind == ScoreEdit::Kind::add) {
        const ValueId term = edit->number == 1 ? x : build::with_scalar(graph, ScalarOp::mul, x, edit->number);
        bias = bias < 0 ? term : build::binary(graph, ScalarOp::add, bias, term);
      } else {
        const ValueId kept = bias < 0 ? build::scalar(graph, 0) : bias, masked = build::scalar(graph, edit->number);
        bias = edit->kind == ScoreEdit::Kind::keep_where ? build::select(graph, x, kept, masked)
                                                         : build::select(graph, x, masked, kept);
      }
    }
    if (bias >= 0) inputs.push_back(bias);
    ValueId y = graph.add(Attention{static_cast<float>(scale_), zeroes_nan_}, inputs);
    for (const Side& rows : zeroed_rows_) y = build::select(graph, upright(rows), build::scalar(graph, 0), y);
    return build::reshape(graph, v_.swapped ? with_last_axes_swapped(graph, y) : y, rewriter_.result_shape());
  }

 private:
  int rank() const { return rewriter_.type(at_).rank(); }
  bool has_one_reader() const { return rewriter_.use_count(at_) <= readers_; }
  Side side(ValueId value) const { return {value, leading_sizes(rewriter_.shape(at_)), swapped_}; }

  /// A side's size along the keys or the depth.
  int64_t matrix_width(const Side& x) const {
    const Shape& shape = rewriter_.shape(x.value);
    const size_t from_end = x.swapped ? 2 : 1;
    return shape.size() < from_end ? 1 : shape[shape.size() - from_end];
  }

  bool step_to(ValueId value, int readers = 1) {
    at_ = value;
    readers_ = readers;
    return true;
  }

  std::string obstacle(std::string_view place) const {
    const Node* node = rewriter_.graph().producer(at_);
    if (node == nullptr || !has_one_reader()) return fmt::format("something else reads what lies between {}", place);
    const auto* elementwise = node->op.as<Elementwise>();
    return fmt::format("there is a {} between {}",
                       elementwise != nullptr ? name_of(elementwise->function.op) : node->op.name(), place);
  }

  bool skip_move() {
    if (!has_one_reader()) return false;
    if (const auto reshape = rewriter_.producer<Reshape>(at_)) {
      return has_same_matrices(rewriter_.shape(reshape.inputs[0]), reshape->shape) && step_to(reshape.inputs[0]);
    }
    if (const auto transpose = rewriter_.producer<Transpose>(at_)) {
      std::vector<int> order = axes_between(0, rank());
      std::swap(order[rank() - 2], order[rank() - 1]);
      if (transpose->order != order) return false;
      swapped_ = !swapped_;
      return step_to(transpose.inputs[0]);
    }
    // Half models widen the scores for the softmax, and round the weights again.
    const auto rounding = rewriter_.producer<Elementwise>(at_);
    if (rounding && rounding->function.op == ScalarOp::round_digits) {
      return rounding->function.alpha == BFloat16::fraction_bits && step_to(rounding.inputs[0]);
    }
    const std::vector<ValueId> cast = operands_of(rewriter_, at_, ScalarOp::cast);
    return !cast.empty() && is_float(rewriter_.type(cast[0]).type) && step_to(cast[0]);
  }

  /// where(isnan(p), 0, p), or where(a condition for each query, 0, p).
  bool skip_guard() {
    const std::vector<ValueId> select = operands_of(rewriter_, at_, ScalarOp::select);
    if (!has_one_reader() || select.empty() || scalar_of(rewriter_, select[1]) != 0) return false;
    if (operands_of(rewriter_, select[0], ScalarOp::is_nan) == std::vector{select[2]}) {
      zeroes_nan_ = true;
      return step_to(select[2], 2);
    }
    if (matrix_width(side(select[0])) != 1 || rewriter_.shape(select[2]) != rewriter_.shape(at_)) return false;
    zeroed_rows_.push_back(side(select[0]));
    return step_to(select[2]);
  }

  /// Whether a product of the scores' size makes `value`, a few elementwise steps back.
  bool leads_to_scores(ValueId value, int depth = 8) const {
    const Node* node = rewriter_.graph().producer(value);
    if (node == nullptr || depth == 0 || rewriter_.type(value).count() != rewriter_.type(at_).count()) return false;
    if (node->op.as<MatMul>() != nullptr) return true;
    const bool passes_on = node->op.as<Elementwise>() || node->op.as<Reshape>() || node->op.as<Transpose>();
    return passes_on && std::any_of(node->inputs.begin(), node->inputs.end(),
                                    [&](ValueId id) { return leads_to_scores(id, depth - 1); });
  }

  bool take_edit() {
    const auto call = has_one_reader() ? rewriter_.producer<Elementwise>(at_) : Match<Elementwise>();
    if (!call || call.inputs.size() < 2 || rewriter_.type(at_).type != DataType::float32) return false;
    const ScalarOp op = call->function.op;
    const size_t first = call.inputs.size() - 2;
    const bool scores_first = leads_to_scores(call.inputs[first]);
    const ValueId scores = call.inputs[scores_first ? first : first + 1],
                  other = call.inputs[scores_first ? first + 1 : first];
    const std::optional<double> number = scalar_of(rewriter_, other);
    if (rewriter_.shape(scores) != rewriter_.shape(at_)) return false;
    if (number && (op == ScalarOp::mul || (op == ScalarOp::div && scores_first))) {
      scale_ *= op == ScalarOp::mul ? *number : 1 / *number;
    } else if (op == ScalarOp::mul && matrix_width(side(other)) == 1) {
      edits_.push_back({ScoreEdit::Kind::multiply, side(other)});
    } else if (!edits_.empty() && edits_.back().kind == ScoreEdit::Kind::multiply) {
      return false;  // its factor would have to scale the masks too
    } else if (op == ScalarOp::add || (op == ScalarOp::sub && scores_first)) {
      edits_.push_back({ScoreEdit::Kind::add, side(other), op == ScalarOp::add ? scale_ : -scale_});
    } else if (op == ScalarOp::select && number && *number * scale_ <= (edits_.empty() ? -1e4 : -1e30)) {
      // A bias this low swallows the score, so a wholly masked row is as even as where the score is replaced.
      const auto kind = scores_first ? ScoreEdit::Kind::keep_where : ScoreEdit::Kind::mask_where;
      edits_.push_back({kind, side(call.inputs[0]), std::min(*number * scale_, -1e30)});
    } else {
      return false;
    }
    return step_to(scores);
  }

  /// Takes the finest leading axes that anything has, so that no head need be copied to merge them.
  bool choose_leading_axes() {
    std::vector<Side> sides{q_, k_, v_};
    for (const ScoreEdit& edit : edits_) sides.push_back(edit.side);
    sides.insert(sides.end(), zeroed_rows_.begin(), zeroed_rows_.end());
    std::vector<Shape> choices;
    for (const Side& each : sides) choices.push_back(each.leading);
    if (const auto merge = rewriter_.producer<Reshape>(v_.value);
        merge && has_same_matrices(merge->shape, rewriter_.shape(merge.inputs[0]))) {
      choices.push_back(leading_sizes(rewriter_.shape(merge.inputs[0])));
    }
    bool found = false;
    for (Shape& choice : choices) {
      std::erase(choice, 1);
      const auto fits = [&](const Side& each) { return refined({}, each.leading, choice).has_value(); };
      const bool is_finer = !found || choice.size() > leading_.size();
      if (!is_finer || std::ssize(choice) > Attention::most_rank - 2 ||
          element_count(choice) != element_count(v_.leading))
        continue;
      if (!std::all_of(sides.begin(), sides.end(), fits)) continue;
      leading_ = choice;
      found = true;
    }
    return found;
  }

  /// Takes a scalar factor into the scale.
  Side unscaled(Side x) {
    const Trail trail(rewriter_, x.value, -1);
    for (const ScalarOp op : {ScalarOp::mul, ScalarOp::div}) {
      std::vector<ValueId> operands = operands_of(rewriter_, trail.origin(), op);
      if (operands.empty() || rewriter_.use_count(trail.origin()) > 1) continue;
      if (op == ScalarOp::mul && scalar_of(rewriter_, operands[0])) std::swap(operands[0], operands[1]);
      const std::optional<double> number = scalar_of(rewriter_, operands[1]);
      if (!number || rewriter_.shape(operands[0]) != rewriter_.shape(trail.origin())) continue;
      scale_ *= op == ScalarOp::mul ? *number : 1 / *number;
      x.value = trail.replay(rewriter_, operands[0]);
    }
    return x;
  }

  /// With the operator's leading axes, and a query or a key in each row.
  ValueId upright(const Side& x) {
    Shape shape = rewriter_.shape(x.value);
    if (shape.size() < 2) shape.insert(shape.begin(), 2 - shape.size(), 1);
    const Shape leading = refined(leading_sizes(shape), x.leading, leading_).value();
    Graph& graph = rewriter_.builder();
    const ValueId reshaped = build::reshape(graph, x.value, joined(leading, {shape.end() - 2, shape.end()}));
    return x.swapped ? with_last_axes_swapped(graph, reshaped) : reshaped;
  }

  Rewriter& rewriter_;
  ValueId at_;
  int readers_ = 1;  ///< of `at_`, among the nodes that have been passed
  bool swapped_, zeroes_nan_ = false;
  double scale_ = 1;
  Side q_{}, k_{}, v_{};
  std::vector<ScoreEdit> edits_;  ///< the last first
  std::vector<Side> zeroed_rows_;
  Shape leading_;
};

}  // namespace

Replacement recognize_attention(Rewriter& rewriter, const Node& node) {
  if (node.op.as<MatMul>() == nullptr) return {};
  for (const ValueId input : node.inputs) {
    if (rewriter.type(input).type != DataType::float32 || rewriter.type(input).count() == 0) return {};
  }
  for (const int side : {0, 1}) {
    if (!follows_softmax(rewriter.graph(), node.inputs[side])) continue;
    AttentionMatcher matcher(rewriter, node.inputs[side], side == 1);
    const std::string obstacle = matcher.match(node.inputs[1 - side]);
    if (obstacle.empty()) return {matcher.build()};
    rewriter.note("not fused as attention: " + obstacle);
  }
  return {};
}

}  // namespace kiln::rules
