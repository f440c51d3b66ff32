#include "cuda/codegen/formula_code.h"

#include <algorithm>

namespace kiln::cuda {
namespace {

using Kind = Instruction::Kind;

/// How many of `alpha` and `beta` follow the operand.
int parameter_count(ScalarOp op) {
  if (op == ScalarOp::clip || op == ScalarOp::hard_sigmoid || op == ScalarOp::round_digits) return 2;
  return op == ScalarOp::leaky_relu || op == ScalarOp::elu ? 1 : 0;
}

bool rounds(ScalarOp op) { return op == ScalarOp::floor || op == ScalarOp::ceil || op == ScalarOp::round; }

/// Whether an error in an operand's last place can change the result by a whole step.
bool jumps(const Instruction& instruction) {
  if (instruction.kind != Kind::apply) return false;
  const ScalarOp op = instruction.function.op;
  if (op == ScalarOp::quantize) return size_of(instruction.type) > 1;
  return rounds(op) || op == ScalarOp::round_digits || op == ScalarOp::sign || op == ScalarOp::mod ||
         op == ScalarOp::fmod ||
         (op == ScalarOp::cast ? !is_float(instruction.type) : instruction.type == DataType::boolean);
}

bool may_be_coarse(const Formula& formula, const Plan& plan) {
  return std::none_of(formula.code.begin(), formula.code.end(), jumps) &&
         size_of(plan.type(formula.destination)) < sizeof(float);
}

bool is_silu(const Instruction& instruction) {
  return instruction.kind == Kind::apply && instruction.function.op == ScalarOp::silu;
}

bool ends_near_byte(const std::vector<Instruction>& code, const FormulaInputs& inputs) {
  const Instruction& last = code.back();
  return !inputs.sum.empty() && last.kind == Kind::apply && last.function.op == ScalarOp::quantize &&
         last.type == DataType::int8 && std::none_of(code.begin(), code.end(), jumps);
}

class FormulaWriter {
 public:
  FormulaWriter(const Formula& formula, const FormulaInputs& inputs, KernelBuilder& kernel)
      : code_(formula.code), inputs_(inputs), kernel_(kernel) {
    const bool smooth = std::none_of(code_.begin(), code_.end(), jumps);
    coarse_ = may_be_coarse(formula, kernel.context().plan);
    follows_sum_ = smooth && !inputs.sum.empty();
  }

  std::string write() {
    std::string text;
    for (size_t i = 0; i < code_.size(); ++i) {
      if (i + 1 == code_.size() && ends_near_byte(code_, inputs_)) {
        return text + fmt::format("      const NearByte result = NearByte::of<{}, {}>(v{});\n",
                                  static_cast<int>(code_[i].function.alpha),
                                  std::none_of(code_.begin(), code_.end(), is_silu), code_[i].args[0]);
      }
      const std::string name = i + 1 == code_.size() ? "result" : fmt::format("v{}", i);
      text += fmt::format("      [[maybe_unused]] const {0} {1} = {0}({2});\n", device_type(code_[i].type), name,
                          expression(code_[i], fmt::format("{}k{}", inputs_.prefix, i)));
    }
    return text;
  }

 private:
  /// `name` is free for the instruction's members of Args.
  std::string expression(const Instruction& instruction, const std::string& name) {
    if (instruction.kind == Kind::sum) return inputs_.sum;
    if (instruction.kind == Kind::load) return inputs_.operands[instruction.args[0]];
    if (instruction.kind == Kind::constant) {
      return is_float(instruction.type) ? kernel_.real(name, instruction.real)
                                        : kernel_.integer(name, instruction.integer);
    }
    const std::string shortcut = special_case(instruction, name);
    return shortcut.empty() ? call(instruction, name) : shortcut;
  }

  /// Empty where the function of the same name is the way to go.
  std::string special_case(const Instruction& instruction, const std::string& name) {
    const ScalarFunction& function = instruction.function;
    const std::string a = fmt::format("v{}", instruction.args[0]);
    const std::string_view type = device_type(instruction.type);
    if (function.op == ScalarOp::cast) {
      const Instruction& source = code_[instruction.args[0]];
      if (function.to == DataType::float32 && source.kind == Kind::load && source.type == DataType::int8) {
        const auto pack = inputs_.packs.find(source.args[0]);
        if (pack != inputs_.packs.end()) return pack->second + ".as_float(i)";
      }
      if (function.to == DataType::float16) return fmt::format("widen(narrow<Half>({}))", a);
      return fmt::format("scalar::cast<{}>({})", type, a);
    }
    if (function.op == ScalarOp::quantize) {
      return fmt::format("scalar::{}<{}, {}>({})", follows_sum_ ? "quantize_number" : "quantize", type,
                         static_cast<int64_t>(function.alpha), a);
    }
    if (!is_float(instruction.type)) return rounds(function.op) ? a : "";
    if (function.op == ScalarOp::silu && coarse_) {
      const bool is_halved = inputs_.sum_is_halved && code_[instruction.args[0]].kind == Kind::sum;
      return fmt::format("scalar::coarse_silu{}({})", is_halved ? "_of_half" : "", a);
    }
    if (function.op == ScalarOp::gelu && coarse_) return fmt::format("scalar::coarse_gelu({})", a);
    if (function.op == ScalarOp::gelu_tanh && coarse_) return fmt::format("scalar::coarse_gelu_tanh({})", a);
    if (operand_count(function.op) != 2) return "";

    const Instruction& b = code_[instruction.args[1]];
    if (function.op == ScalarOp::pow && b.kind == Kind::constant && b.real == 2) return fmt::format("{0} * {0}", a);
    // A sum's last place depends on the order of its terms already, so an exact quotient would buy nothing.
    if (function.op != ScalarOp::div || !follows_sum_) return "";
    if (b.kind == Kind::constant) return fmt::format("{} * {}", a, kernel_.real(name, 1 / b.real));
    return fmt::format("{} * scalar::quick_reciprocal(v{})", a, instruction.args[1]);
  }

  std::string call(const Instruction& instruction, const std::string& name) {
    const ScalarFunction& function = instruction.function;
    std::string arguments = fmt::format("v{}", instruction.args[0]);
    for (int i = 1; i < operand_count(function.op); ++i) arguments += fmt::format(", v{}", instruction.args[i]);
    if (parameter_count(function.op) > 0) arguments += ", " + kernel_.real(name + "_alpha", function.alpha);
    if (parameter_count(function.op) > 1) arguments += ", " + kernel_.real(name + "_beta", function.beta);
    return fmt::format("scalar::{}({})", name_of(function.op), arguments);
  }

  const std::vector<Instruction>& code_;
  const FormulaInputs& inputs_;
  KernelBuilder& kernel_;
  bool coarse_ = false;
  bool follows_sum_ = false;
};

}  // namespace

bool takes_halved_sum(const Formula& formula, const Plan& plan) {
  const std::vector<Instruction>& code = formula.code;
  const auto reads_sum_otherwise = [&](const Instruction& each) {
    for (int i = 0; each.kind == Kind::apply && i < operand_count(each.function.op); ++i) {
      if (code[each.args[i]].kind == Kind::sum && !is_silu(each)) return true;
    }
    return false;
  };
  return may_be_coarse(formula, plan) && code.back().kind != Kind::sum &&
         std::none_of(code.begin(), code.end(), reads_sum_otherwise);
}

std::string_view result_type(const Formula& formula, const FormulaInputs& inputs) {
  return ends_near_byte(formula.code, inputs) ? "NearByte" : device_type(formula.code.back().type);
}

std::string formula_code(const Formula& formula, const FormulaInputs& inputs, KernelBuilder& kernel) {
  return FormulaWriter(formula, inputs, kernel).write();
}

}  // namespace kiln::cuda
