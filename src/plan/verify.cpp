#include "plan/verify.h"

#include "ops/elementwise.h"
#include "plan/layer_info.h"
#include "plan/lower.h"
#include "plan/print.h"
#include "plan/step_views.h"
#include "plan/views.h"

namespace kiln {
namespace {

void require(bool condition, std::string_view promise) {
  if (!condition) fail("expected {}", promise);
}

void verify_bounds(const Plan& plan, const View& view) {
  require(view.buffer >= 0 && view.buffer < static_cast<int>(plan.buffers.size()), "a buffer of the plan");
  require(view.strides.size() == view.shape.size(), "a stride for each axis");
  const Span span = span_of(view);
  if (view.count() > 0 && (span.low < 0 || span.high >= element_count(plan.buffers[view.buffer].shape))) {
    fail("{} is out of bounds", to_string(view));
  }
}

DataType result_type(const Plan& plan, const Formula& formula, int index) {
  const Instruction& instruction = formula.code[index];
  if (instruction.kind == Instruction::Kind::sum) return DataType::float32;
  if (instruction.kind == Instruction::Kind::constant) return instruction.type;
  if (instruction.kind == Instruction::Kind::load) {
    return computed_type(plan.type(formula.operands.at(instruction.args[0])));
  }
  std::vector<TensorType> types;
  for (int i = 0; i < operand_count(instruction.function.op); ++i) {
    require(instruction.args[i] >= 0 && instruction.args[i] < index, "arguments that come earlier");
    types.push_back({.type = formula.code[instruction.args[i]].type});
  }
  return Elementwise{instruction.function}.infer(types)[0].type;
}

void verify_formula(const Plan& plan, const Formula& formula, bool may_be_coarse = false) {
  require(!formula.code.empty() && formula.destination.count() > 0, "a formula that computes something");
  const Shape& shape = formula.destination.shape;
  for (const View& operand : formula.operands) {
    const Shape& own = operand.shape;
    const bool is_coarse =
        may_be_coarse && own.size() == 5 && shape == Shape{own[0], 2 * own[1], 2 * own[2], own[3], own[4]};
    require(own == shape || is_coarse, "views of one shape");
  }
  for (int index = 0; index < static_cast<int>(formula.code.size()); ++index) {
    const DataType type = formula.code[index].type;
    require(type == result_type(plan, formula, index), "an instruction of its result's type");
    require(type != DataType::float16 && type != DataType::float64, "no instruction in float16 or float64");
  }
  require(formula.code.back().type == computed_type(plan.type(formula.destination)), "a result of the buffer's type");
}

void verify_conv_input(const Plan& plan, const ConvStep& conv, const PlanTraits& traits) {
  const View& input = conv.input;
  const Buffer& buffer = plan.buffers[input.buffer];
  require(input.rank() == 4 && buffer.kind != Buffer::Kind::output, "an input of rank 4 outside the outputs");
  if (buffer.kind == Buffer::Kind::input && input.shape[3] <= most_picture_channels) return;
  require(has_adjacent_channels(input), "an input with channel stride 1");
  require(!is_narrow_float(conv.operand) || buffer.type != DataType::float32, "no float32 input");
  require(has_aligned_pixels(input, buffer.type, traits.pixel_alignment), "an input with aligned pixels");
}

void verify_stores(const Plan& plan, const std::vector<Store>& stores, const Shape& result,
                   bool may_be_coarse = false) {
  for (const Store& store : stores) {
    verify_formula(plan, store.formula, may_be_coarse);
    const View& destination = store.formula.destination;
    const int64_t taken = destination.shape.back();
    require(destination.shape == Shape{result[0], result[1], result[2], store.blocks, taken}, "a store for each pixel");
    require(result[3] % store.blocks == 0 && store.first >= 0 && store.first + taken <= result[3] / store.blocks,
            "a store within the channels");
    for (const View& operand : store.formula.operands) {
      require(plan.buffers[operand.buffer].kind != Buffer::Kind::output, "operands outside the outputs");
    }
  }
}

void verify_conv(const Plan& plan, const ConvStep& conv, const PlanTraits& traits) {
  verify_conv_input(plan, conv, traits);
  require(conv.weights.type() == computed_type(plan.type(conv.input)), "weights of the input's type");
  require(conv.weights.shape()[1] * conv.groups == conv.input.shape[3], "weights for the input's channels");
  require(!conv.stores.empty(), "a store");
  verify_stores(plan, conv.stores, result_shape(conv), traits.coarse_operands_from > 0);
}

void verify_op(const Plan& plan, const OpStep& step) {
  const std::vector<TensorType> types = step.op.infer(operand_types(plan, step));
  if (!step.stores.empty()) {
    require(step.outputs.empty() && types.size() == 1, "stores in the place of one output");
    return verify_stores(plan, step.stores, result_shape(step));
  }
  require(types.size() == step.outputs.size(), "a view for each result");
  for (size_t i = 0; i < types.size(); ++i) {
    require(types[i].shape == step.outputs[i].shape, "views of the results' shapes");
    require(computed_type(types[i].type) == computed_type(plan.type(step.outputs[i])), "buffers of the results' types");
  }
}

void verify_step(const Plan& plan, const Step& step, const PlanTraits& traits) {
  for_each_view(step, [&](const View& view) { verify_bounds(plan, view); });
  if (const auto* conv = std::get_if<ConvStep>(&step.work)) {
    verify_conv(plan, *conv, traits);
  } else if (const auto* map = std::get_if<MapStep>(&step.work)) {
    verify_formula(plan, map->formula);
    for (const Instruction& instruction : map->formula.code) {
      require(instruction.kind != Instruction::Kind::sum, "no sum outside a store");
    }
  } else {
    verify_op(plan, std::get<OpStep>(step.work));
  }
}

/// For each element of each buffer, whether it has its value.
using Written = std::vector<std::vector<bool>>;

void track_elements(const Step& step, Written& written) {
  for_each_read(step, [&](const View& view) {
    for_each_position(view, [&](int64_t position) {
      if (!written[view.buffer][position]) fail("{} is read before it is written", to_string(view));
    });
  });
  for_each_write(step, [&](const View& view) {
    for_each_position(view, [&](int64_t position) {
      if (written[view.buffer][position]) fail("{} is written twice", to_string(view));
      written[view.buffer][position] = true;
    });
  });
}

}  // namespace

void verify_plan(const Plan& plan, const PlanTraits& traits) {
  Written written;
  for (const Buffer& buffer : plan.buffers) {
    const bool is_given = buffer.kind == Buffer::Kind::input || buffer.kind == Buffer::Kind::constant;
    written.emplace_back(element_count(buffer.shape), is_given);
  }
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    with_context(fmt::format("step {}", index), [&] {
      verify_step(plan, plan.steps[index], traits);
      track_elements(plan.steps[index], written);
    });
  }
  for (const BufferId output : plan.outputs) {
    for (const bool is_written : written[output]) require(is_written, "outputs that are written in full");
  }
}

}  // namespace kiln
