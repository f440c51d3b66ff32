#include <algorithm>
#include <array>
#include <map>

#include "graph/constants.h"
#include "graph/rewriter.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resample.h"
#include "plan/formulas.h"
#include "plan/layer_info.h"
#include "plan/phases.h"
#include "plan/stores.h"
#include "plan/views.h"

namespace kiln {
namespace {

constexpr int picture_rank = 4;

/// Whether the operator's results are best laid out as its first input is.
bool keeps_layout(const Op& op) {
  return op.as<Pool>() || op.as<Resample>() || op.as<GridSample>() || op.as<Reduce>() || op.as<Softmax>() ||
         op.as<SoftmaxMean>() || op.as<Normalize>();
}

/// What has another type runs on the reference evaluator. FP8 has its own only at a model's inputs and outputs.
bool suits_formulas(DataType type) { return type != DataType::float64 && !is_float8(type); }

/// Where the node adds two branches that end in INT8 convolutions, the one that is ready first must wait in memory.
/// Returns the bytes that it is rounded to on its way, or -1.
ValueId waiting_codes(const Graph& graph, const Node& add) {
  std::array<std::pair<ValueId, ValueId>, 2> branches;  // the convolution's input, and the bytes
  for (size_t side = 0; side < branches.size(); ++side) {
    ValueId codes = -1;
    const Node* node = graph.producer(add.inputs[side]);
    for (; node != nullptr && node->op.as<Elementwise>() != nullptr; node = graph.producer(node->inputs[0])) {
      if (node->inputs.size() > 1 && !graph.constant(node->inputs[1])) return -1;
      if (codes < 0 && graph.type(node->outputs[0]).type == DataType::int8) codes = node->outputs[0];
    }
    if (node == nullptr || node->op.as<Int8Conv>() == nullptr) return -1;
    branches[side] = {node->inputs[0], codes};
  }
  return branches[0].first != branches[1].first ? std::ranges::min(branches).second : -1;
}

class Translator {
 public:
  Translator(const Graph& graph, const PlanTraits& traits)
      : graph_(graph),
        draft_(traits),
        views_(graph.value_count()),
        moved_by_(graph.value_count()),
        half_(half_values(graph, traits)) {}

  Draft run() && {
    int port = 0;
    for (const Port& input : graph_.inputs()) views_[input.value] = port_view(Buffer::Kind::input, input, port++);
    const std::vector<int> uses = use_counts(graph_);
    for (const Node& node : graph_.nodes()) {
      const auto is_needed = [&](ValueId id) { return uses[id] > 0; };
      if (std::any_of(node.outputs.begin(), node.outputs.end(), is_needed)) translate_node(node);
    }
    port = 0;
    for (const Port& output : graph_.outputs()) {
      sources_ = moved_by_[output.value];
      copy_early(view_of(output.value), port_view(Buffer::Kind::output, output, port++));
    }
    return std::move(draft_);
  }

 private:
  bool multiplies_float16() const { return draft_.traits().half && draft_.traits().half_type == DataType::float16; }

  bool may_round_operands(const Node& node) const {
    const PlanTraits& traits = draft_.traits();
    const auto holds = [&](const auto& test) { return test && test(node); };
    return traits.half_operands && !holds(traits.needs_float32) && !holds(traits.computes_in_float32);
  }

  View port_view(Buffer::Kind kind, const Port& port, int index) {
    const TensorType& type = graph_.type(port.value);
    return dense_view(draft_.add_buffer({kind, type.type, type.shape, index}), type.shape);
  }

  const View& view_of(ValueId id) {
    if (views_[id].buffer < 0) {
      const Tensor& constant = graph_.constant(id);
      KILN_ASSERT(constant);
      const Buffer buffer{Buffer::Kind::constant, constant.type(), constant.shape(), -1, constant};
      views_[id] = dense_view(draft_.add_buffer(buffer), constant.shape());
    }
    return views_[id];
  }

  View scratch(DataType type, const Shape& shape, const AxisOrder& order) {
    return dense_view(draft_.add_buffer({.type = type, .shape = permuted(shape, order)}), shape, order);
  }

  View allocate(ValueId id, const AxisOrder& order) {
    const TensorType& type = graph_.type(id);
    views_[id] = scratch(half_.stored[id] ? draft_.traits().half_type : type.type, type.shape, order);
    if (type.type == DataType::float16) draft_.keep_rounding(views_[id]);
    return views_[id];
  }

  /// Later than every step so far. The odd times are left for those that are put back.
  int now() const { return 2 * draft_.step_count(); }

  template <class Work>
  void emit(Work work, int time) {
    draft_.add({std::move(work), sources_, std::is_same_v<Work, MapStep> ? "" : note_}, time);
  }

  void copy(const View& from, const View& to, int time) {
    if (to.count() == 0) return;
    const DataType type = draft_.buffer(from).type;
    if (!suits_formulas(type)) return emit(OpStep{Reshape{to.shape}, {from}, {to}}, time);
    FormulaBuilder builder;
    const Tensor& constant = draft_.buffer(from).constant;
    constant&& is_uniform(constant) ? builder.constant(first_element(constant)) : builder.load(from, type);
    emit(MapStep{std::move(builder).finish(to)}, time);
  }

  /// Copies as soon as `from` is written, so that the parts of a long Concat do not all wait in memory.
  void copy_early(const View& from, const View& to) {
    int last = -1;
    for (const Use& writer : draft_.writers(from)) last = std::max(last, draft_.time(writer.step));
    copy(from, to, last < 0 ? now() : last + 1);
  }

  /// The memory order of the input with the most elements, where constants come last.
  AxisOrder leading_order(const Node& node) {
    const int rank = graph_.type(node.outputs[0]).rank();
    const auto weight = [&](ValueId id) { return graph_.constant(id) ? 0 : distinct_count(view_of(id)); };
    const ValueId lead = *std::max_element(node.inputs.begin(), node.inputs.end(),
                                           [&](ValueId a, ValueId b) { return weight(a) < weight(b); });
    return graph_.type(lead).rank() == rank ? memory_order(view_of(lead)) : row_major(rank);
  }

  void translate_node(const Node& node) {
    sources_ = node.sources;
    note_ = node.note;
    const auto is_empty = [&](ValueId id) { return graph_.type(id).count() == 0; };
    if (std::all_of(node.outputs.begin(), node.outputs.end(), is_empty)) {
      for (const ValueId id : node.outputs) allocate(id, row_major(graph_.type(id).rank()));
    } else if (std::optional<View> view = moved_view(node)) {
      views_[node.outputs[0]] = std::move(*view);
      moved_by_[node.outputs[0]] = node.sources;
    } else if (const auto* reshape = node.op.as<Reshape>()) {
      translate_reshape(node, reshape->shape);
    } else if (const auto* concat = node.op.as<Concat>()) {
      translate_concat(node, concat->axis);
    } else if (!translate_elementwise(node) && !translate_conv(node) && !translate_heavy(node)) {
      translate_other(node);
    }
  }

  std::optional<View> moved_view(const Node& node) {
    const ValueId x = node.inputs[0];
    if (const auto* transpose = node.op.as<Transpose>()) return transposed(view_of(x), transpose->order);
    if (const auto* slice = node.op.as<Slice>()) return sliced(view_of(x), *slice);
    if (const auto* expand = node.op.as<Expand>()) return broadcast(view_of(x), expand->shape);
    if (const auto* reshape = node.op.as<Reshape>()) return reshaped(view_of(x), reshape->shape);
    const auto* elementwise = node.op.as<Elementwise>();
    const bool widens = elementwise != nullptr && elementwise->function == ScalarFunction{ScalarOp::cast} &&
                        graph_.type(x).type == DataType::float16;
    if (widens && multiplies_float16()) return view_of(x);
    return std::nullopt;
  }

  void translate_reshape(const Node& node, const Shape& shape) {
    const View& from = view_of(node.inputs[0]);
    AxisOrder order = order_after_reshape(from, shape);
    if (!reshaped(dense_view(0, shape, order), from.shape)) order = row_major(static_cast<int>(shape.size()));
    copy(from, reshaped(allocate(node.outputs[0], order), from.shape).value(), now());
  }

  void translate_concat(const Node& node, int axis) {
    const View whole = allocate(node.outputs[0], leading_order(node));
    int64_t start = 0;
    for (const ValueId part : node.inputs) {
      const int64_t size = graph_.shape(part)[axis];
      copy_early(view_of(part), narrowed(whole, axis, start, size));
      start += size;
    }
  }

  bool translate_elementwise(const Node& node) {
    const auto* elementwise = node.op.as<Elementwise>();
    if (elementwise == nullptr) return false;
    const TensorType& result = graph_.type(node.outputs[0]);
    const DataType operand_type = graph_.type(node.inputs.back()).type;
    if (!suits_formulas(result.type) || !suits_formulas(operand_type)) return false;

    if (const ValueId codes = elementwise->function.op == ScalarOp::add ? waiting_codes(graph_, node) : -1; codes >= 0)
      draft_.keep_rounding(views_[codes]);

    FormulaBuilder builder;
    Instruction call{.kind = Instruction::Kind::apply, .type = computed_type(result.type)};
    call.function = elementwise->function;
    call.function.to = computed_type(call.function.to);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      const Tensor& constant = graph_.constant(id);
      call.args[i] = constant && constant.count() == 1
                         ? builder.constant(constant)
                         : builder.load(broadcast(view_of(id), result.shape), graph_.type(id).type);
    }
    if (call.function.op != ScalarOp::cast || computed_type(operand_type) != call.type) builder.add(call);
    emit(MapStep{std::move(builder).finish(allocate(node.outputs[0], leading_order(node)))}, now());
    return true;
  }

  /// A row-major copy whose rows are padded to the backend's alignment.
  View aligned_copy(const View& given, DataType type) {
    Shape padded = given.shape;
    padded.back() =
        round_up(padded.back(), ceil_div(draft_.traits().pixel_alignment, static_cast<int64_t>(size_of(type))));
    View result = narrowed(scratch(type, padded, row_major(given.rank())), given.rank() - 1, 0, given.shape.back());
    copy(given, result, now());
    return result;
  }

  /// `id` as [N, H, W, C], where a convolution can read it.
  View conv_input(ValueId id, DataType operand) {
    const View given = transposed(view_of(id), channels_last(picture_rank));
    if (suits_conv_input(draft_, given, operand)) return given;
    const auto [entry, is_new] = conv_inputs_.try_emplace({id, operand});
    if (is_new) {
      const bool narrows = is_narrow_float(operand) && graph_.type(id).type == DataType::float32;
      entry->second = aligned_copy(given, narrows ? operand : graph_.type(id).type);
    }
    return entry->second;
  }

  bool translate_conv(const Node& node) {
    ConvStep conv;
    if (const auto* plain = node.op.as<Conv>()) {
      conv = {.window = plain->window, .groups = plain->groups};
    } else if (const auto* int8 = node.op.as<Int8Conv>()) {
      conv = {.window = int8->window, .groups = int8->groups, .input_zero = int8->input_zero};
      conv.scale = graph_.constant(node.inputs[3]);
    } else {
      return false;
    }
    const TensorType& x = graph_.type(node.inputs[0]);
    const auto is_constant = [&](ValueId id) { return bool(graph_.constant(id)); };
    const bool has_weights = std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant);
    if (!has_weights || x.rank() != picture_rank || x.count() == 0) return false;

    conv.weights = graph_.constant(node.inputs[1]);
    conv.bias = graph_.constant(node.inputs[2]);
    conv.operand = conv.scale                          ? DataType::int8
                   : half_.multiplied[node.outputs[0]] ? draft_.traits().half_type
                                                       : DataType::float32;
    conv.input = conv_input(node.inputs[0], conv.operand);
    if (conv.operand == DataType::float32 && may_round_operands(node) && fits_half(conv.weights))
      conv.operand = DataType::float16;
    const AxisOrder order = channels_last(picture_rank);
    const View result = transposed(allocate(node.outputs[0], order), order);
    const Shape& shape = result.shape;
    const View destination = dense_view(result.buffer, {shape[0], shape[1], shape[2], 1, shape[3]});
    conv.stores = {{.formula = {.code = {{.kind = Instruction::Kind::sum}}, .destination = destination}}};
    emit(std::move(conv), now());
    return true;
  }

  /// Makes the step write `id`, through one plain store. Axis i of its result is axis `axes[i]` of the value, and lies
  /// in memory by `order` where stores can express that.
  void emit_heavy(OpStep step, ValueId id, const AxisOrder& axes, AxisOrder order) {
    const Shape shape = permuted(graph_.shape(id), axes);
    Shape stored = with_four_axes(shape);
    stored.insert(stored.begin() + store_block_axis, 1);
    if (!reshaped(dense_view(0, shape, order), stored)) order = row_major(std::ssize(shape));
    for (int& axis : order) axis = axes[axis];
    const View destination = reshaped(transposed(allocate(id, order), axes), stored).value();
    step.stores = {{.formula = {.code = {{.kind = Instruction::Kind::sum}}, .destination = destination}}};
    emit(std::move(step), now());
  }

  bool translate_heavy(const Node& node) {
    const auto is_plain = [&](ValueId id) {
      return graph_.type(id).type == DataType::float32 && graph_.type(id).count() > 0;
    };
    if (!std::all_of(node.inputs.begin(), node.inputs.end(), is_plain)) return false;
    OpStep step{.op = node.op};
    for (const ValueId id : node.inputs) step.inputs.push_back(view_of(id));
    const ValueId result = node.outputs[0];
    const int rank = graph_.type(result).rank();
    AxisOrder axes = row_major(rank), order = axes;
    if (const auto* normalize = node.op.as<Normalize>()) {
      axes = memory_order(step.inputs[0]);
      if (normalize->axes.size() != 1 || step.inputs[0].strides[normalize->axes[0]] != 1) return false;
      std::erase(axes, normalize->axes[0]);
      axes.push_back(normalize->axes[0]);
      step = {Normalize{{rank - 1}, normalize->epsilon}, {transposed(step.inputs[0], axes)}};
    } else if (node.op.as<Attention>() != nullptr || node.op.as<DeformableAttention>() != nullptr) {
      // A token's heads lie side by side, as the next layer takes them.
      if (rank > 2) std::swap(order[rank - 3], order[rank - 2]);
      if (rank == 3 && step.inputs[0].strides[0] > step.inputs[0].strides[1]) order = axes;
      for (size_t i = 0;
           i < 3 && node.op.as<Attention>() != nullptr && half_.multiplied[result] && multiplies_float16(); ++i) {
        if (!suits_attention_input(draft_, step.inputs[i]))
          step.inputs[i] = aligned_copy(step.inputs[i], DataType::float16);
      }
    } else if (node.op.as<MatMul>() == nullptr) {
      return false;
    }
    emit_heavy(std::move(step), result, axes, order);
    return true;
  }

  void translate_other(const Node& node) {
    OpStep step{.op = node.op};
    for (const ValueId id : node.inputs) step.inputs.push_back(view_of(id));
    for (const ValueId id : node.outputs) {
      const int rank = graph_.type(id).rank();
      const bool follows = keeps_layout(node.op) && step.inputs[0].rank() == rank;
      step.outputs.push_back(allocate(id, follows ? memory_order(step.inputs[0]) : row_major(rank)));
    }
    emit(std::move(step), now());
  }

  const Graph& graph_;
  Draft draft_;
  std::vector<View> views_;
  std::vector<std::vector<std::string>> moved_by_;  ///< names the copy of a value that is only a view
  HalfValues half_;
  std::map<std::pair<ValueId, DataType>, View> conv_inputs_;
  std::vector<std::string> sources_;
  std::string note_;
};

}  // namespace

Draft translate(const Graph& graph, const PlanTraits& traits) { return Translator(graph, traits).run(); }

}  // namespace kiln
