#include "ops/custom.h"

#include "ops/import/table.h"

namespace kiln::importing {
namespace {

Terms call_plugin(OnnxNode& node) {
  const onnx::Node& given = node.source();
  Custom op{.source = find_custom_operator(given.domain, given.op_type), .output_count = given.outputs.size()};
  for (const onnx::Attribute& attribute : given.attributes) {
    CustomAttribute& each =
        op.attributes.emplace_back(CustomAttribute{.name = attribute.name, .texts = attribute.strings});
    if (!each.texts.empty()) continue;
    each.integers = node.integers(attribute.name).value();
    each.reals = node.reals(attribute.name);
  }
  Terms inputs;
  for (int i = 0; i < node.input_count(); ++i) {
    op.has_input.push_back(static_cast<bool>(node.optional_input(i)));
    if (op.has_input.back()) inputs.push_back(node.input(i));
  }
  if (inputs.empty()) fail("a custom operator needs an input");
  Terms results = inputs[0].apply_multi(op, {inputs.begin() + 1, inputs.end()});
  results.pop_back();
  return results;
}

}  // namespace

const Operator& custom_operator_entry() {
  static constexpr Operator entry{.name = "custom operator", .import = call_plugin, .domain = Domain::plugin};
  return entry;
}

}  // namespace kiln::importing
