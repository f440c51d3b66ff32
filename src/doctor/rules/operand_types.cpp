// Element types that a release lacks, or that it refuses for an operator.

#include "doctor/bounds.h"
#include "doctor/forms/repairs.h"
#include "doctor/limits.h"
#include "doctor/operators.h"
#include "edit/emit.h"
#include "onnx/types.h"

namespace kiln::doctor {
namespace {

/// The inputs that hold an operator's data, as opposed to indices, shapes or a condition.
std::vector<size_t> data_inputs(const Node& node) {
  if (is(&node, "Where")) return {1, 2};
  if (is(&node, "Pad Scatter ScatterElements ScatterND")) return {0, 2};
  if (!is(&node,
          "Add Clip Concat Div Einsum Equal Gemm Greater GreaterOrEqual Less LessOrEqual MatMul Max Mean Min Mod Mul "
          "PRelu Range Sub Sum"))
    return {0};
  std::vector<size_t> all;
  while (all.size() < node.inputs.size()) all.push_back(all.size());
  return all;
}

bool gives_own_type(const Node& node, size_t output) {
  return !is(&node, "ArgMax ArgMin Equal Greater GreaterOrEqual Less LessOrEqual") &&
         (output == 0 || is(&node, "Split"));
}

/// Runs the node in `wide`, and gives its results the type `result`.
void compute_as(Editor& editor, const Node& node, DataType wide, DataType result) {
  Node changed = node;
  for (const size_t input : data_inputs(node)) {
    if (!node.inputs[input].empty()) changed.inputs[input] = emit::as_type(editor, node.inputs[input], wide);
  }
  Names results = editor.add(changed, node.outputs.size());
  for (size_t output = 0; output < results.size(); ++output) {
    if (!gives_own_type(node, output) || result == wide) continue;
    // Some releases have no Cast to bool.
    results[output] = result == DataType::boolean
                          ? editor.add("Greater", {results[output], emit::scalar(editor, wide, 0)})
                          : emit::cast(editor, results[output], result);
  }
  editor.replace(node, results);
}

void compute_as_int32(Editor& editor, const Node& node) {
  if (is(&node, "Expand Where")) emit::require_opset(editor, 9, "comparing integers");
  compute_as(editor, node, DataType::int32, DataType::boolean);
}

void compute_as_float(Editor& editor, const Node& node) {
  constexpr double largest_exact = 1 << 24;
  const DataType type = editor.model().known_type(node.inputs[0]);
  if (!is_float(type) && type != DataType::boolean) {
    const std::optional<Interval> bounds = Bounds(editor.model()).of(node.inputs[0]);
    if (!bounds || bounds->magnitude() > largest_exact) fail("float32 may not hold \"{}\" exactly", node.inputs[0]);
    if (string_of(node, "mode", "nearest") != "nearest") fail("it interpolates integers");
  }
  compute_as(editor, node, DataType::float32, type);
}

void cast_exponent(Editor& editor, const Node& node) {
  const DataType type = editor.model().known_type(node.inputs[0]);
  const std::string exponent = emit::as_type(editor, node.inputs[1], type);
  editor.edit(node).inputs[1] = exponent;
}

void multiply_out(Editor& editor, const Node& node) {
  constexpr double most_factors = 8;
  const auto exponent = editor.model().known_number<double>(node.inputs[1]);
  if (exponent < 1 || exponent > most_factors || exponent != static_cast<int>(exponent))
    fail("its exponent is {}", exponent);
  if (editor.model().known_shape(node.inputs[1]).size() > editor.model().known_shape(node.inputs[0]).size())
    fail("its exponent adds axes");
  std::string product = node.inputs[0];
  for (int factors = 1; factors < static_cast<int>(exponent); ++factors)
    product = editor.add("Mul", {product, node.inputs[0]});
  editor.replace(node, {product});
}

void use_integer_arithmetic(Editor& editor, const Node& node) {
  std::string x = node.inputs[0];
  const DataType type = editor.model().known_type(x);
  const std::string zero = emit::scalar(editor, type, 0);
  // Min and Max take integers only from opset 12.
  const auto bounded = [&](const char* comparison, const std::string& bound) {
    return bound.empty() ? x : editor.add("Where", {editor.add(comparison, {x, bound}), bound, x});
  };
  if (is(&node, "Neg")) {
    x = editor.add("Sub", {zero, x});
  } else if (is(&node, "Clip")) {
    x = bounded("Less", node.inputs[1]);
    x = bounded("Greater", node.inputs[2]);
  } else {
    x = bounded("Less", is(&node, "Abs") ? editor.add("Sub", {zero, x}) : zero);
  }
  editor.replace(node, {x});
}

struct TypeLimit {
  std::string_view op_types, types;
  Releases releases;
  NodeRepair repair = {};
  std::optional<size_t> input = {};  ///< the first of data_inputs(), if not given
  Outcome outcome = refused;
};

const std::vector<TypeLimit>& type_limits() {
  constexpr std::string_view integers = "int32 int64";
  static const NodeRepair as_int32{"compute it in int32", compute_as_int32};
  static const NodeRepair as_float{"compute it in float32, where that is exact", compute_as_float};
  static const NodeRepair arithmetic{"use Sub, Less and Where", use_integer_arithmetic};
  // clang-format off
  static const std::vector<TypeLimit> limits = {
    {"Concat Expand Slice Split Tile", "bool", {{7, 1}, {8, 0}}, as_int32},
    {"Equal Gather GatherElements GatherND Where", "bool", {{7, 1}, {8, 5}}, as_int32},
    {"DepthToSpace SpaceToDepth", "bool", since({7, 1}), as_int32},
    {"ReduceMax ReduceMin", "bool", every_release, as_int32},
    {"Resize Upsample", "bool", every_release, as_float},
    {"Add Div Greater GridSample Less Max Min Mul Sub Sum", "bool", every_release},
    {"And Not Or Xor", "float32 float16 int32 int64", since({7, 1})},
    {"Resize Upsample", integers, before({8, 5}), as_float},
    {"ArgMax ArgMin TopK", integers, before({8, 6}), as_float},
    {"Abs Neg", integers, before({8, 0}), arithmetic},
    {"Clip", integers, before({8, 2}), arithmetic},
    {"Relu", integers, before({9, 0}), arithmetic},
    {"Relu", "int32", {{9, 0}, {10, 11}}, arithmetic},
    {"Sign", integers, {{8, 2}, {9, 0}}, decomposing()},
    {"Ceil Floor Round", integers, every_release, {"remove it", pass_input_on}},
    {"Pow", integers, before({10, 12}), {"multiply, for a small whole exponent", multiply_out}},
    {"Pow", integers, before({10, 8}), {"give the exponent the type of the base", cast_exponent}, 1},
    {"Einsum Erf Exp Gemm Log MatMul PRelu Reciprocal ReduceL2 ReduceLogSum ReduceLogSumExp Sigmoid Sqrt Tanh",
     integers, every_release},
    {"ReduceL1", integers, before({8, 0})},
    {"DeformConv GlobalLpPool HardSwish InstanceNormalization LpNormalization LpPool Mish", "bfloat16",
     {{9, 0}, {10, 11}}},
    {"STFT", "float16 bfloat16", since({10, 5})},
    // The parser reads these constants as float32, whatever their type.
    {"Clip", "float16", before({8, 5}), as_float, 1, miscomputed},
    {"Clip", "float16", before({8, 5}), as_float, 2, miscomputed},
    {"Pad", "float16", {{7, 1}, {8, 4, 1}}, as_float, 2, miscomputed},
  };
  // clang-format on
  return limits;
}

std::string_view code_of(const TypeLimit& limit) {
  return limit.outcome.code == refused.code ? "operand-type" : limit.outcome.code;
}

void check_limit(ReleaseChecker& checker, const Node& node, const TypeLimit& limit) {
  const std::string& name = node.inputs[limit.input.value_or(is(&node, "Where") ? 1 : 0)];
  const std::string type = onnx::type_name(checker.model.type_code(name));
  if (!is_listed(type, limit.types)) return;
  const std::string form = fmt::format("with the {} input \"{}\"", type, name);
  Fault& fault =
      checker.report(std::string(code_of(limit)), Severity::error, &node,
                     fmt::format(fmt::runtime(limit.outcome.sentence), checker.tensorrt(), node.op_type, form));
  fault.remedy(with_later_release("cast it to float32 in the model's code", limit.releases));
  // An exponent is cast to a base of floats only.
  const bool has_integer_base =
      is(&node, "Pow") && limit.input && !is_float(checker.model.type(node.inputs[0]).value_or(DataType::int32));
  offer_repair(fault, checker.model, has_integer_base ? NodeRepair() : limit.repair);
}

/// Before 9, int64 is narrowed to int32, so files that were edited for those releases mix the two.
void check_mixed_integers(ReleaseChecker& checker, const Node& node) {
  std::map<std::optional<DataType>, std::string> by_type;
  for (const size_t input : data_inputs(node)) by_type[checker.model.type(node.inputs[input])] = node.inputs[input];
  if (!by_type.contains(DataType::int32) || !by_type.contains(DataType::int64)) return;
  const auto widen = [](Editor& editor, const Node& mixed) {
    const bool is_declared_narrow =
        std::ranges::any_of(editor.model().graph().outputs, [&](const onnx::ValueInfo& output) {
          return output.name == mixed.outputs[0] && output.element_type == static_cast<int32_t>(DataType::int32);
        });
    compute_as(editor, mixed, DataType::int64, is_declared_narrow ? DataType::int32 : DataType::int64);
    editor.then([](onnx::Model& model) {
      std::erase_if(model.graph.value_infos,
                    [](const auto& info) { return info.element_type == static_cast<int32_t>(DataType::int32); });
    });
  };
  checker
      .report("mixed-integers", Severity::error, &node,
              fmt::format("this {} has \"{}\" in int32 beside \"{}\" in int64, which {} keeps apart", node.op_type,
                          by_type[DataType::int32], by_type[DataType::int64], checker.tensorrt()))
      .remedy("use the file as it was exported, with its constants in int64")
      .repaired_by("widen it to int64", [&node, widen](Editor& editor) {
        if (!editor.has_changed(node)) widen(editor, node);
      });
}

}  // namespace

void find_operand_types(ReleaseChecker& checker) {
  for (const TypeLimit& limit : type_limits()) {
    if (!checker.is_within(limit.releases)) continue;
    for (const Node* node : checker.model.nodes()) {
      if (is(node, limit.op_types)) check_limit(checker, *node, limit);
    }
  }
}

void find_mixed_integers(ReleaseChecker& checker) {
  if (!checker.is_within(since(first_with_int64))) return;
  for (const Node* node : checker.model.nodes()) {
    if (data_inputs(*node).size() > 1) check_mixed_integers(checker, *node);
  }
}

void find_missing_types(ReleaseChecker& checker) {
  if (!checker.release) return;
  const ModelIndex& model = checker.model;
  Names sources = model.constants();
  for (const onnx::ValueInfo& input : onnx::required_inputs(model.graph())) sources.push_back(input.name);
  for (const Node* node : model.nodes()) {
    if (is(node, "Cast ConstantOfShape QuantizeLinear")) sources.push_back(node->outputs[0]);
  }
  std::set<int64_t> reported;
  for (const std::string& name : sources) {
    const int64_t code = model.type_code(name);
    const std::string type = onnx::type_name(code);
    const std::optional<Releases> releases = find_releases(element_types(), type);
    if (code == 0 || type == "uint8" || (releases && checker.is_within(*releases))) continue;
    // find_refused_quantizers() deals with the wider integers of Q/DQ nodes.
    const auto quantizes = [](const Node* node) { return is(node, "QuantizeLinear DequantizeLinear"); };
    const bool is_integer = !is_float(model.type(name).value_or(DataType::float32));
    if (is_integer && !releases && std::ranges::any_of(model.readers(name), quantizes)) continue;
    if (!reported.insert(code).second) continue;
    const std::vector<const Node*>& readers = model.readers(name);
    checker
        .report("missing-type", Severity::error,
                model.producer(name) != nullptr || readers.empty() ? model.producer(name) : readers[0],
                fmt::format("{} lacks {}, the type of \"{}\"", checker.tensorrt(), type, name))
        .tensorrt_logs("Unsupported ONNX data type")
        .remedy(with_later_release("export the model with float32 or int32 in its place",
                                   releases ? before(releases->first) : every_release));
  }
}

std::vector<Limit> operand_type_limits() {
  std::vector<Limit> limits;
  for (const TypeLimit& limit : type_limits()) {
    const std::string what =
        limit.input ? fmt::format("{}, as input {}", limit.types, *limit.input) : std::string(limit.types);
    limits.push_back({limit.op_types, what, limit.releases, code_of(limit), limit.repair.action});
  }
  return limits;
}

}  // namespace kiln::doctor
