#include "onnx/einsum.h"
#include "doctor/decompose/decompositions.h"
#include "edit/emit.h"

namespace kiln::doctor {
namespace {

/// A tensor, with a letter for each axis.
struct Lettered {
  std::string name, letters;
};

bool has(std::string_view letters, char letter) { return letters.find(letter) != std::string_view::npos; }

std::string those_in(std::string letters, std::string_view others, bool are_in = true) {
  std::erase_if(letters, [&](char letter) { return has(others, letter) != are_in; });
  return letters;
}

/// Sums over the axes that `letters` lacks, and orders the rest as it does.
std::string arranged(Editor& editor, Lettered operand, const std::string& letters) {
  std::vector<int64_t> summed, order;
  for (size_t axis = 0; axis < operand.letters.size(); ++axis) {
    if (!has(letters, operand.letters[axis])) summed.push_back(static_cast<int64_t>(axis));
  }
  if (!summed.empty()) operand.name = emit::reduce(editor, "ReduceSum", operand.name, summed, false);
  const std::string left = those_in(operand.letters, letters);
  for (const char letter : letters) order.push_back(static_cast<int64_t>(left.find(letter)));
  return emit::transpose(editor, operand.name, order);
}

/// One MatMul, with the shared letters that `kept` lacks summed over.
Lettered contract(Editor& editor, const Lettered& a, const Lettered& b, const std::string& kept,
                  const std::map<char, std::string>& sizes) {
  const std::string shared = those_in(a.letters, b.letters);
  const std::string batch = those_in(shared, kept), inner = those_in(shared, kept, false);
  const std::string rows = those_in(those_in(a.letters, shared, false), kept),
                    columns = those_in(those_in(b.letters, shared, false), kept);
  const auto reshaped = [&](const std::string& x, const Names& groups) {
    Names shape;
    for (const std::string& group : groups) {
      std::string size = group.empty() ? emit::ints(editor, {1}) : sizes.at(group[0]);
      for (size_t place = 1; place < group.size(); ++place) size = editor.add("Mul", {size, sizes.at(group[place])});
      shape.push_back(size);
    }
    return editor.add("Reshape", {x, shape.empty() ? emit::ints(editor, {}) : emit::concat(editor, shape, 0)});
  };
  const std::string product =
      editor.add("MatMul", {reshaped(arranged(editor, a, batch + rows + inner), {batch, rows, inner}),
                            reshaped(arranged(editor, b, batch + inner + columns), {batch, inner, columns})});
  const std::string letters = batch + rows + columns;
  Names axes;
  for (const char letter : letters) axes.emplace_back(1, letter);
  return {reshaped(product, axes), letters};
}

}  // namespace

std::string decompose_einsum(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  std::vector<int64_t> ranks;
  for (const std::string& input : node.inputs) ranks.push_back(std::ssize(model.known_shape(input)));
  const auto [terms, result] = onnx::parse_einsum(string_of(node, "equation", ""), ranks);

  std::vector<Lettered> operands;
  std::map<char, std::string> sizes;
  std::map<char, int64_t> extents;
  for (size_t input = 0; input < terms.size(); ++input) {
    const Shape shape = model.known_shape(node.inputs[input]);
    const std::string& letters = terms[input];
    for (size_t axis = 0; axis < letters.size(); ++axis) {
      const char letter = letters[axis];
      if (letters.find(letter) != axis) fail("it takes a diagonal");
      if (extents.try_emplace(letter, shape[axis]).first->second != shape[axis]) fail("it broadcasts its inputs");
      if (!sizes.contains(letter)) sizes[letter] = emit::size(editor, node.inputs[input], static_cast<int64_t>(axis));
    }
    operands.push_back({node.inputs[input], letters});
  }

  Lettered so_far = operands[0];
  for (size_t next = 1; next < operands.size(); ++next) {
    std::string kept = result;
    for (size_t later = next + 1; later < operands.size(); ++later) kept += operands[later].letters;
    so_far = contract(editor, so_far, operands[next], kept, sizes);
  }
  return arranged(editor, so_far, result);
}

}  // namespace kiln::doctor
