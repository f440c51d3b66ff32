#include "plan/print.h"

namespace kiln {
namespace {

std::string joined(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return text;
}

std::string listed(const std::vector<View>& views) {
  std::vector<std::string> parts;
  parts.reserve(views.size());
  for (const View& view : views) parts.push_back(to_string(view));
  return joined(parts);
}

std::string call_text(const Instruction& instruction) {
  const ScalarFunction& function = instruction.function;
  std::vector<std::string> arguments(operand_count(function.op));
  for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = fmt::format("%{}", instruction.args[i]);
  if (function.alpha != 0 || function.beta != 0) {
    arguments.push_back(fmt::format("{}, {}", function.alpha, function.beta));
  }
  if (instruction.type != DataType::float32) arguments.emplace_back(name_of(instruction.type));
  return fmt::format("{}({})", name_of(function.op), joined(arguments));
}

std::string instruction_text(const Instruction& instruction, const Formula& formula) {
  switch (instruction.kind) {
    case Instruction::Kind::sum:
      return "sum";
    case Instruction::Kind::load:
      return to_string(formula.operands[instruction.args[0]]);
    case Instruction::Kind::constant:
      return is_float(instruction.type) ? fmt::format("{}", instruction.real) : std::to_string(instruction.integer);
    case Instruction::Kind::apply:
      break;
  }
  return call_text(instruction);
}

std::string step_text(const Step& step) {
  if (const auto* map = std::get_if<MapStep>(&step.work)) return "Map " + to_string(map->formula);
  std::string text;
  if (const auto* other = std::get_if<OpStep>(&step.work)) {
    constexpr size_t longest_description = 80;
    text = fmt::format("{} {} <- {} ({})", other->op.name(), listed(other->outputs), listed(other->inputs),
                       other->op.describe().substr(0, longest_description));
  } else {
    const auto& conv = std::get<ConvStep>(step.work);
    text = fmt::format("Conv {} weights {} groups {} {}", to_string(conv.input), to_string(type_of(conv.weights)),
                       conv.groups, conv.window.describe());
  }
  for (const Store& store : *stores_of(step)) {
    text += fmt::format("\n    blocks {} first {}: {}", store.blocks, store.first, to_string(store.formula));
  }
  return text;
}

}  // namespace

std::string to_string(const View& view) {
  std::string axes;
  for (int axis = 0; axis < view.rank(); ++axis) {
    axes += fmt::format("{}{}:{}", axis > 0 ? " " : "", view.shape[axis], view.strides[axis]);
  }
  return fmt::format("b{}{}[{}]", view.buffer, view.offset != 0 ? fmt::format("+{}", view.offset) : "", axes);
}

std::string to_string(const Formula& formula) {
  std::vector<std::string> code;
  code.reserve(formula.code.size());
  for (const Instruction& instruction : formula.code) code.push_back(instruction_text(instruction, formula));
  return fmt::format("{} <- {}", to_string(formula.destination), joined(code));
}

std::string to_string(const Plan& plan) {
  static constexpr std::string_view kinds[] = {"scratch", "input", "output", "constant"};
  std::string text;
  for (size_t id = 0; id < plan.buffers.size(); ++id) {
    const Buffer& buffer = plan.buffers[id];
    text += fmt::format("b{}: {} {}\n", id, kinds[static_cast<int>(buffer.kind)],
                        to_string(TensorType{buffer.type, buffer.shape}));
  }
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    text += fmt::format("{}: {}\n", index, step_text(plan.steps[index]));
  }
  return text;
}

}  // namespace kiln
