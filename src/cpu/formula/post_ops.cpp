#include "cpu/formula/post_ops.h"

#include <cmath>
#include <optional>

namespace kiln::cpu {
namespace {

using Kind = Instruction::Kind;
using Values = std::vector<float>;

constexpr int none = -1;
constexpr int byte_values = 256;

bool is_byte(DataType type) { return type == DataType::int8 || type == DataType::uint8; }
float lowest_of(DataType byte) { return byte == DataType::int8 ? INT8_MIN : 0; }

bool applies(const Instruction& instruction, ScalarOp op) {
  return instruction.kind == Kind::apply && instruction.function.op == op;
}

bool all_equal(const Values& values, float value) {
  return std::all_of(values.begin(), values.end(), [&](float other) { return other == value; });
}

Values mapped(const ScalarFunction& function, const Values& a, const Values& b) {
  Values result(a.size());
  for (size_t i = 0; i < a.size(); ++i) result[i] = static_cast<float>(apply(function, double{a[i]}, double{b[i]}));
  return result;
}

/// `scale * base + residual_scale * residual + shift`, with factors for each channel. Every result is one, if only with
/// itself as the base.
struct Linear {
  int base = none;      ///< an instruction
  int residual = none;  ///< a stack
  Values scale, residual_scale, shift;

  bool is_constant() const { return base == none && residual == none; }
};

/// A result that depends on nothing but the byte that instruction `origin` quantizes to.
struct Tabulated {
  int origin = none;
  Values values;
};

class Matcher {
 public:
  Matcher(const Plan& plan, const std::vector<Instruction>& code, const std::vector<MatrixStack>& stacks)
      : plan_(plan), code_(code), stacks_(stacks), zeros_(stacks[0].extent.columns), ones_(zeros_.size(), 1) {
    for (const Instruction& instruction : code) {
      const auto index = static_cast<int>(linear_.size());
      linear_.push_back(as_linear(instruction).value_or(Linear{index, none, ones_, zeros_, zeros_}));
      tabulated_.push_back(as_table(instruction, index));
    }
  }

  /// Peels the post-ops off, from the last to the first.
  bool match(MatchedPostOps& matched) const {
    PostOps& post_ops = matched.post_ops;
    int at = static_cast<int>(code_.size()) - 1;
    post_ops.type = stacks_[0].type;
    if (!holds_features(post_ops.type) && post_ops.type != DataType::int8) return false;
    if (applies(code_[at], ScalarOp::quantize) && tabulated_[at].origin == at) {
      post_ops.zero = code_[at].function.alpha;
      at = code_[at].args[0];
    }
    if (applies(code_[at], ScalarOp::relu) && code_[code_[at].args[0]].kind != Kind::sum) {
      post_ops.relu = true;
      at = code_[at].args[0];
    }

    if (is_activation(at) && holds_features(post_ops.type)) {
      const Linear& inner = linear_[code_[at].args[0]];
      post_ops.activates_late = inner.residual != none && holds_features(stacks_[inner.residual].type) &&
                                inner.base != none && code_[inner.base].kind == Kind::sum;
      if (post_ops.activates_late) {
        post_ops.activation = code_[at].function;
        at = code_[at].args[0];
      }
    }

    Linear outer = linear_[at];
    if ((at = outer.base) == none) return false;
    if (const int origin = tabulated_[at].origin; origin != none && is_byte(code_[at].type)) {
      const float excess = lowest_of(code_[at].type) - INT8_MIN;
      for (int i = 0; i < byte_values; ++i) {
        matched.table.floats[i] = tabulated_[at].values[i] - excess;
        matched.table.bytes[i] = static_cast<int8_t>(matched.table.floats[i]);
      }
      for (size_t i = 0; i < outer.shift.size(); ++i) outer.shift[i] += excess * outer.scale[i];
      post_ops.table = &matched.table;
      post_ops.table_zero = code_[origin].function.alpha - lowest_of(code_[origin].type);
      const Linear& inner = linear_[code_[origin].args[0]];
      if ((at = inner.base) == none || inner.residual != none) return false;
      post_ops.before_table = affine_of(inner, matched);
    }
    post_ops.affine = affine_of(outer, matched);
    if ((matched.residual = outer.residual) != none) {
      post_ops.residual_scale = kept(outer.residual_scale, matched);
      post_ops.residual_type = stacks_[outer.residual].type;
    }

    if (is_activation(at)) {
      post_ops.activation = code_[at].function;
      at = code_[at].args[0];
    }
    return code_[at].kind == Kind::sum;
  }

 private:
  bool is_activation(int at) const {
    return code_[at].kind == Kind::apply && operand_count(code_[at].function.op) == 1 &&
           code_[at].type == DataType::float32;
  }

  Linear constant(Values values) const { return {none, none, zeros_, zeros_, std::move(values)}; }

  std::optional<Linear> loaded(int index) const {
    const MatrixStack& stack = stacks_[index];
    const Buffer& buffer = plan_.buffers[stack.buffer];
    const bool varies_by_pixel =
        stack.row_stride != 0 ||
        std::any_of(stack.outer_strides.begin(), stack.outer_strides.end(), [](int64_t stride) { return stride != 0; });
    if (buffer.kind == Buffer::Kind::constant && stack.type == DataType::float32 && !varies_by_pixel) {
      Values values = zeros_;
      const float* first = buffer.constant.data<float>() + stack.offset;
      for (int64_t i = 0; i < stack.extent.columns; ++i) values[i] = first[i * stack.column_stride];
      return constant(values);
    }
    if (stack.column_stride != 1 || (!holds_features(stack.type) && stack.type != DataType::int8)) return std::nullopt;
    return Linear{none, index, zeros_, ones_, zeros_};
  }

  std::optional<Linear> as_linear(const Instruction& instruction) const {
    if (instruction.kind == Kind::load) return loaded(instruction.args[0] + 1);
    if (instruction.kind == Kind::sum || instruction.type != DataType::float32) return std::nullopt;
    if (instruction.kind == Kind::constant) return constant(Values(zeros_.size(), instruction.real));
    const ScalarFunction& function = instruction.function;
    if (function.op == ScalarOp::cast) return linear_[instruction.args[0]];
    if (operand_count(function.op) != 2) return std::nullopt;

    const Linear* a = &linear_[instruction.args[0]];
    const Linear* b = &linear_[instruction.args[1]];
    if (function.op == ScalarOp::add || function.op == ScalarOp::sub) {
      if ((a->base != none && b->base != none) || (a->residual != none && b->residual != none)) return std::nullopt;
      return Linear{std::max(a->base, b->base), std::max(a->residual, b->residual),
                    mapped(function, a->scale, b->scale), mapped(function, a->residual_scale, b->residual_scale),
                    mapped(function, a->shift, b->shift)};
    }
    if (function.op == ScalarOp::mul && a->is_constant()) std::swap(a, b);
    if ((function.op != ScalarOp::mul && function.op != ScalarOp::div) || !b->is_constant()) return std::nullopt;
    const Values factors = mapped(function, ones_, b->shift);
    if (!std::all_of(factors.begin(), factors.end(), [](float factor) { return std::isfinite(factor); }))
      return std::nullopt;
    return Linear{a->base, a->residual, mapped(function, a->scale, b->shift),
                  mapped(function, a->residual_scale, b->shift), mapped(function, a->shift, b->shift)};
  }

  Tabulated as_table(const Instruction& instruction, int index) const {
    const bool quantizes = applies(instruction, ScalarOp::quantize) && is_byte(instruction.type);
    const int count = operand_count(instruction.function.op);
    if (instruction.kind != Kind::apply || count > 2 || (instruction.type != DataType::float32 && !quantizes))
      return {};
    if (quantizes && tabulated_[instruction.args[0]].origin == none) {
      Values bytes(byte_values);
      for (int i = 0; i < byte_values; ++i) bytes[i] = lowest_of(instruction.type) + static_cast<float>(i);
      return {index, bytes};
    }
    int origin = none;
    std::array<Values, 2> operands;
    for (int i = 0; i < count; ++i) {
      const Linear& linear = linear_[instruction.args[i]];
      const Tabulated& table = tabulated_[instruction.args[i]];
      if (linear.is_constant() && all_equal(linear.shift, linear.shift[0])) {
        operands[i] = Values(byte_values, linear.shift[0]);
      } else if (table.origin != none && (origin == none || origin == table.origin)) {
        origin = table.origin;
        operands[i] = table.values;
      } else {
        return {};
      }
    }
    return {origin, mapped(instruction.function, operands[0], operands[count - 1])};
  }

  static const float* kept(Values values, MatchedPostOps& matched) {
    values.resize(values.size() + max_lanes);
    return matched.arrays.emplace_back(std::move(values)).data();
  }

  static Affine affine_of(const Linear& linear, MatchedPostOps& matched) {
    if (all_equal(linear.scale, 1) && all_equal(linear.shift, 0)) return {};
    return {kept(linear.scale, matched), kept(linear.shift, matched)};
  }

  const Plan& plan_;
  const std::vector<Instruction>& code_;
  const std::vector<MatrixStack>& stacks_;
  Values zeros_, ones_;
  std::vector<Linear> linear_;
  std::vector<Tabulated> tabulated_;
};

}  // namespace

std::shared_ptr<const MatchedPostOps> match_post_ops(const Plan& plan, const std::vector<Instruction>& code,
                                                     const std::vector<MatrixStack>& stacks, const Isa& isa) {
  auto matched = std::make_shared<MatchedPostOps>();
  if (stacks[0].column_stride != 1 || !Matcher(plan, code, stacks).match(*matched)) return nullptr;
  const PostOps& post_ops = matched->post_ops;
  if (post_ops.type != DataType::bfloat16 && post_ops.residual_type != DataType::bfloat16) {
    matched->finish = isa.kernels->finish(post_ops);
  } else if (isa.bfloat16 != nullptr && post_ops.table == nullptr && holds_features(post_ops.type) &&
             holds_features(post_ops.residual_type)) {
    matched->finish = isa.bfloat16->finish(post_ops);
  }
  return matched->finish != nullptr ? matched : nullptr;
}

}  // namespace kiln::cpu
