#include "edit/raise_opset.h"

#include "edit/emit.h"
#include "onnx/functions.h"

namespace kiln::edit {
namespace {

void move_attribute_to_input(Editor& editor, const Node& node, std::string_view name) {
  if (node.attribute(name) == nullptr) return;
  Node& edited = editor.edit(node);
  edited.inputs.push_back(emit::ints(editor, ints_of(node, name)));
  erase_attribute(edited, name);
}

/// The old Softmax works on all axes from its own on, as one.
void raise_softmax(Editor& editor, const Node& node) {
  const int64_t axis = int_of(node, "axis", 1);
  if (axis == -1 || node.inputs.empty()) return;
  const std::string rows = editor.add("Flatten", node.inputs, {onnx::int_attribute("axis", axis)});
  editor.replace(node, {editor.add("Reshape", {editor.add(node.op_type, {rows}), editor.add("Shape", node.inputs)})});
}

void raise_node(Editor& editor, const Node& node) {
  if (is(&node, "Squeeze Unsqueeze ReduceSum")) move_attribute_to_input(editor, node, "axes");
  if (is(&node, "Split")) move_attribute_to_input(editor, node, "split");
  if (is(&node, "Softmax LogSoftmax Hardmax")) raise_softmax(editor, node);
  if (is(&node, "Dropout")) erase_attribute(editor.edit(node), "ratio");  // it plays no part in inference
  if (is(&node, "Resize") && string_of(node, "coordinate_transformation_mode", "") == "tf_half_pixel_for_nn") {
    throw Error(fmt::format("node \"{}\": opset 13 is needed, and lacks tf_half_pixel_for_nn", node.label()),
                "export the model with opset 13 or later");
  }
}

}  // namespace

onnx::Model raised_to_opset_13(onnx::Model model) {
  constexpr int64_t its_ir_version = 7;
  onnx::inline_functions(model);
  model.ir_version = std::max(model.ir_version, its_ir_version);
  const ModelIndex index(std::move(model), {});
  Editor editor(index);
  editor.set_opset(13);
  for (const Node* node : index.nodes()) {
    editor.move_to(node);
    raise_node(editor, *node);
  }
  return editor.result();
}

}  // namespace kiln::edit
