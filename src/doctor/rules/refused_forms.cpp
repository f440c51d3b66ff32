// Forms of operators that a release has, but refuses or gets wrong.

#include "doctor/rules.h"
#include "edit/emit.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

Fault& refuse(ReleaseChecker& checker, const Node& node, std::string_view what) {
  return checker.report("refused-form", Severity::error, &node,
                        fmt::format("{} in {} {}", node.op_type, checker.tensorrt(), what));
}

void check_top_k(ReleaseChecker& checker, const Node& node) {
  constexpr int64_t largest_k = 3840;
  const Tensor given = checker.model.folded(node.inputs[1]);
  const int64_t k = given.count() == 1 ? to_vector<int64_t>(given)[0] : int_of(node, "k", 0);
  if (k > largest_k) {
    refuse(checker, node, fmt::format("gives at most {} elements, and {} are asked for", largest_k, k))
        .tensorrt_logs("Parameter check failed at: addTopK, condition: k > 0 && k <= MAX_TOPK_K")
        .remedy("export with a smaller K, such as the number of boxes kept ahead of NMS");
  }
  if (checker.is_before({8, 6}) && !is_float(checker.model.type(node.inputs[0]).value_or(DataType::float32))) {
    refuse(checker, node, "takes no integers")
        .remedy("cast to float in the model's code, or use TensorRT 8.6 or later");
  } else if (checker.is_before({8, 5}) && int_of(node, "largest", 1) == 0) {
    refuse(checker, node, "ignores largest=0, and gives the largest elements in silence")
        .repaired_by("take the largest of the negated values", [&node](Editor& editor) {
          Node largest = node;
          erase_attribute(largest, "largest");
          largest.inputs[0] = editor.add("Neg", {node.inputs[0]});
          const Names results = editor.add(largest, 2);
          editor.replace(node, {editor.add("Neg", {results[0]}), results[1]});
        });
  }
}

std::string is_nonzero(Editor& editor, const std::string& x, DataType type) {
  if (type == DataType::boolean) return x;
  return editor.add("Not", {editor.add("Equal", {x, emit::scalar(editor, type, 0)})});
}

void check_cast(ReleaseChecker& checker, const Node& node) {
  if (!checker.is_within({8, 2}, {8, 5}) || int_of(node, "to", 0) != static_cast<int64_t>(DataType::boolean)) return;
  if (checker.model.type(node.inputs[0]) == DataType::boolean) return;
  refuse(checker, node, "cannot make booleans")
      .remedy("compare with zero in the model's code")
      .repaired_by("compare with zero", [&node](Editor& editor) {
        emit::require_opset(editor, 11, "comparing floats");
        editor.replace(node, {is_nonzero(editor, node.inputs[0], editor.model().known_type(node.inputs[0]))});
      });
}

void check_gather(ReleaseChecker& checker, const Node& node) {
  const std::string data = node.inputs[0];
  const int64_t axis = int_of(node, "axis", 0);
  if (checker.is_within({8, 2}, {8, 5}) && checker.model.type(data) == DataType::boolean) {
    refuse(checker, node, "takes no booleans")
        .repaired_by("gather them as integers", [&node, data, axis](Editor& editor) {
          const std::string numbers =
              emit::gather(editor, emit::cast(editor, data, DataType::int32), node.inputs[1], axis);
          editor.replace(node, {is_nonzero(editor, numbers, DataType::int32)});
        });
  }
  const Tensor indices = checker.is_within({8, 0}, {8, 2}) ? checker.model.folded(node.inputs[1]) : Tensor();
  if (!indices || extremes_of(indices).least >= 0) return;
  refuse(checker, node, "takes no negative indices")
      .remedy("index from the start in the model's code")
      .repaired_by("count them from the start", [&node, data, axis, indices](Editor& editor) {
        const int64_t size = editor.model().known_size(data, axis);
        std::vector<int64_t> places = to_vector<int64_t>(indices);
        for (int64_t& place : places) {
          if (place < -size) fail("an index is out of range");
          if (place < 0) place += size;
        }
        editor.edit(node).inputs[1] = editor.constant(make_tensor(indices.shape(), places), node.inputs[1]);
      });
}

struct Padding {
  std::string mode;
  std::vector<int64_t> amounts;  ///< ahead of each axis, then behind each
  double value = 0;

  int64_t rank() const { return std::ssize(amounts) / 2; }
};

/// Nothing where it is not constant.
std::optional<Padding> padding_of(const ModelIndex& model, const Node& node) {
  Padding padding{string_of(node, "mode", "constant"), ints_of(node, "pads"), float_of(node, "value", 0)};
  if (model.opset() < 11) return padding;
  const Tensor amounts = model.folded(node.inputs[1]), value = model.folded(node.inputs[2]);
  if (!amounts || (!value && !node.inputs[2].empty()) || !node.inputs[3].empty()) return std::nullopt;
  padding.amounts = to_vector<int64_t>(amounts);
  if (value.count() > 0) padding.value = to_vector<double>(value)[0];
  return padding;
}

/// What `amount` elements of padding hold, at one end of an axis.
std::string margin(Editor& editor, const std::string& x, const Padding& padding, DataType type, int64_t axis,
                   bool is_ahead) {
  const int64_t amount = padding.amounts[axis + (is_ahead ? 0 : padding.rank())];
  if (padding.mode == "reflect")
    return is_ahead ? emit::slice(editor, x, axis, amount, 0, -1) : emit::slice(editor, x, axis, -2, -2 - amount, -1);
  if (padding.mode == "wrap")
    return is_ahead ? emit::slice(editor, x, axis, -amount, emit::to_the_end) : emit::slice(editor, x, axis, 0, amount);
  std::string edge = is_ahead ? emit::slice(editor, x, axis, 0, 1) : emit::slice(editor, x, axis, -1, emit::to_the_end);
  Shape copies(padding.rank(), 1);
  if (padding.mode == "constant")
    edge = editor.add("Expand", {editor.constant(filled(type, copies, padding.value)), editor.add("Shape", {edge})});
  copies[axis] = amount;
  return editor.add("Expand", {edge, emit::ints(editor, copies)});
}

void pad_by_concat(Editor& editor, const Node& node, const Padding& padding) {
  std::string x = node.inputs[0];
  const DataType type = editor.model().known_type(x);
  for (int64_t axis = 0; axis < padding.rank(); ++axis) {
    const int64_t ahead = padding.amounts[axis], behind = padding.amounts[axis + padding.rank()];
    if (std::min(ahead, behind) < -emit::to_the_end || std::max(ahead, behind) > emit::to_the_end)
      fail("its pads do not fit INT32");
    if (ahead < 0 || behind < 0)
      x = emit::slice(editor, x, axis, std::max<int64_t>(-ahead, 0), behind < 0 ? behind : emit::to_the_end);
    Names parts = {x};
    if (ahead > 0) parts.insert(parts.begin(), margin(editor, x, padding, type, axis, true));
    if (behind > 0) parts.push_back(margin(editor, x, padding, type, axis, false));
    x = emit::concat(editor, parts, axis);
  }
  editor.replace(node, {x});
}

void check_pad(ReleaseChecker& checker, const Node& node) {
  const std::optional<Padding> padding = checker.is_before({10, 0}) ? padding_of(checker.model, node) : std::nullopt;
  if (!padding) return;
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < padding->rank(); ++axis) {
    if (padding->amounts[axis] != 0 || padding->amounts[axis + padding->rank()] != 0) axes.push_back(axis);
  }
  const bool is_7 = checker.is_before({8, 0});
  const bool is_plain = padding->mode == "constant" && padding->value == 0 && axes.size() <= 2 &&
                        (!is_7 || axes.empty() || axes[0] >= padding->rank() - 2);
  if (padding->mode != "wrap" && (is_plain || !checker.is_before({8, 2}))) return;
  refuse(checker, node,
         padding->mode == "wrap" ? "does not wrap around"
         : is_7                  ? "pads only with zeros, on the last two axes"
                                 : "pads only with zeros, on two axes")
      .remedy("pad with torch.cat in the model's code")
      .repaired_by("pad with Concat", [&node, padding](Editor& editor) { pad_by_concat(editor, node, *padding); });
}

void check_range(ReleaseChecker& checker, const Node& node) {
  const ModelIndex& model = checker.model;
  const bool is_stored = std::all_of(node.inputs.begin(), node.inputs.end(),
                                     [&](const auto& name) { return static_cast<bool>(model.stored(name)); });
  const DataType type = model.type(node.outputs[0]).value_or(DataType::int64);
  if (!checker.is_before({8, 4}) || is_stored || !is_float(type)) return;
  refuse(checker, node, "takes floats only as stored constants")
      .tensorrt_logs("For range operator with dynamic inputs, this version of TensorRT only supports INT32!")
      .repaired_by("count in integers, and scale the result", [&node, type](Editor& editor) {
        const std::string start = node.inputs[0], step = node.inputs[2];
        const std::string count =
            editor.add("Ceil", {editor.add("Div", {editor.add("Sub", {node.inputs[1], start}), step})});
        const std::string places =
            editor.add("Range", {emit::scalar(editor, DataType::int64, 0), emit::cast(editor, count, DataType::int64),
                                 emit::scalar(editor, DataType::int64, 1)});
        editor.replace(node, {editor.add("Add", {editor.add("Mul", {emit::cast(editor, places, type), step}), start})});
      });
}

void check_scatter(ReleaseChecker& checker, const Node& node) {
  if (!checker.is_within({8, 0}, {10, 2}) || string_of(node, "reduction", "none") == "none") return;
  refuse(checker, node,
         checker.is_before({10, 0}) ? "ignores `reduction`, and overwrites in silence" : "refuses `reduction`")
      .remedy("sum by other means in the model's code, such as a product with a one-hot matrix");
}

void check_nms(ReleaseChecker& checker, const Node& node) {
  if (!checker.is_within({8, 0}, {8, 5})) return;
  checker
      .report("padded-nms", Severity::warning, &node,
              fmt::format("{} runs NonMaxSuppression as a plugin, whose limit counts for all classes together and "
                          "whose spare rows repeat the last box",
                          checker.tensorrt()))
      .remedy("drop repeated rows in your program, or export without NMS and run `kiln fix --nms efficient`");
}

void check_resize(ReleaseChecker& checker, const Node& node) {
  if (!checker.is_before({8, 0}) || is_float(checker.model.type(node.inputs[0]).value_or(DataType::float32))) return;
  refuse(checker, node, "takes only floats").remedy("cast to float in the model's code");
}

}  // namespace

void find_refused_forms(ReleaseChecker& checker) {
  static const std::map<std::string, void (*)(ReleaseChecker&, const Node&)> checks = {
      {"Cast", check_cast},   {"Gather", check_gather}, {"NonMaxSuppression", check_nms}, {"Pad", check_pad},
      {"Range", check_range}, {"Resize", check_resize}, {"ScatterND", check_scatter},     {"TopK", check_top_k}};
  if (!checker.release) return;
  for (const Node* node : checker.model.nodes()) {
    const auto check = checks.find(node->op_type);
    if (check != checks.end() && !node->inputs.empty() && onnx::is_standard_domain(node->domain))
      check->second(checker, *node);
  }
}

}  // namespace kiln::doctor
