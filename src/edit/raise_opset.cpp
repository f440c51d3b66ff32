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

void raise_to_13(Editor& editor, const Node& node) {
  if (is(&node, "Squeeze Unsqueeze ReduceSum")) move_attribute_to_input(editor, node, "axes");
  if (is(&node, "Split")) move_attribute_to_input(editor, node, "split");
  if (is(&node, "Softmax LogSoftmax Hardmax")) raise_softmax(editor, node);
  if (is(&node, "Dropout")) erase_attribute(editor.edit(node), "ratio");  // it plays no part in inference
}

void require_form_in_13(const Node& node) {
  if (is(&node, "Resize") && string_of(node, "coordinate_transformation_mode", "") == "tf_half_pixel_for_nn") {
    throw Error(fmt::format("node \"{}\": opset 13 is needed, and lacks tf_half_pixel_for_nn", node.label()),
                "export the model with opset 13 or later");
  }
}

}  // namespace

void raise_opset(Editor& editor, int64_t version) {
  const int64_t old = editor.opset();
  if (old >= version) return;
  emit::require_opset(editor, 11, "raising the opset");
  for (const Node* node : editor.model().nodes()) {
    if (old < 13) require_form_in_13(*node);
  }
  editor.set_opset(version);
  for (const Node* node : editor.model().nodes()) {
    editor.move_to(node);
    if (old < 13) raise_to_13(editor, *node);
    if (old < 16 && version >= 16 && is(node, "RoiAlign"))
      editor.edit(*node).set(onnx::string_attribute("coordinate_transformation_mode", "output_half_pixel"));
  }
  const int64_t its_ir_version = version < 15 ? 7 : 8;
  editor.then([=](onnx::Model& model) { model.ir_version = std::max(model.ir_version, its_ir_version); });
}

onnx::Model raised_to_opset_13(onnx::Model model) {
  onnx::inline_functions(model);
  const ModelIndex index(std::move(model), {});
  Editor editor(index);
  raise_opset(editor, 13);
  return editor.result();
}

}  // namespace kiln::edit
