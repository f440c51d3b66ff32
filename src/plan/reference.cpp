#include "plan/reference.h"

#include <cstring>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "plan/arena.h"
#include "plan/layer_info.h"
#include "plan/views.h"

namespace kiln {
namespace {

/// Gives a step's views their values.
struct Memory {
  const Plan& plan;
  std::span<void* const> bases;

  Tensor read(const View& view) const {
    const DataType type = plan.type(view);
    return converted(read_view(view, type, bases[view.buffer]), computed_type(type));
  }
  void write(const View& view, const Tensor& values) const {
    write_view(view, plan.type(view), bases[view.buffer], values);
  }
};

Tensor constant_of(const Instruction& instruction) {
  if (instruction.type == DataType::float32) return make_tensor<float>({}, {instruction.real});
  return converted(make_tensor<int64_t>({}, {instruction.integer}), instruction.type);
}

Tensor applied(const Instruction& instruction, const std::vector<Tensor>& results) {
  std::vector<Tensor> operands(operand_count(instruction.function.op));
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = results[instruction.args[i]];
  return Op(Elementwise{instruction.function}).eval(operands)[0];
}

Tensor operand_values(const Memory& memory, View view, const Shape& shape) {
  if (view.shape == shape) return memory.read(view);
  for (const int axis : {3, 2}) {  // a coarse operand
    view.shape.insert(view.shape.begin() + axis, 2);
    view.strides.insert(view.strides.begin() + axis, 0);
  }
  const Tensor doubled = memory.read(view);
  return Op(Reshape{shape}).eval({&doubled, 1})[0];
}

void run_formula(const Memory& memory, const Formula& formula, const Tensor& sum) {
  std::vector<Tensor> results;
  for (const Instruction& instruction : formula.code) {
    switch (instruction.kind) {
      case Instruction::Kind::sum:
        results.push_back(sum);
        break;
      case Instruction::Kind::load:
        results.push_back(operand_values(memory, formula.operands[instruction.args[0]], formula.destination.shape));
        break;
      case Instruction::Kind::constant:
        results.push_back(constant_of(instruction));
        break;
      case Instruction::Kind::apply:
        results.push_back(applied(instruction, results));
        break;
    }
  }
  const Tensor& result = results.back();
  const Shape& shape = formula.destination.shape;
  const bool is_whole = result.shape() == shape;
  memory.write(formula.destination, is_whole ? result : Op(Expand{shape}).eval({&result, 1})[0]);
}

/// `view` shows `result` as [N, H, W, K].
void run_stores(const Memory& memory, const std::vector<Store>& stores, const Tensor& result, const View& view) {
  const Shape& shape = view.shape;
  for (const Store& store : stores) {
    const View blocks = reshaped(view, {shape[0], shape[1], shape[2], store.blocks, shape[3] / store.blocks}).value();
    const View taken = narrowed(blocks, 4, store.first, store.formula.destination.shape[4]);
    run_formula(memory, store.formula, read_view(taken, result.type(), result.data()));
  }
}

void run_conv(const Memory& memory, const ConvStep& conv) {
  std::vector<Tensor> inputs = {memory.read(transposed(conv.input, {0, 3, 1, 2})), conv.weights, conv.bias};
  const bool is_int8 = conv.weights.type() == DataType::int8;
  if (is_int8) inputs.push_back(conv.scale);
  if (is_float8(conv.operand)) {
    const Tensor scales = Op(Reshape{{conv.scale.count(), 1, 1, 1}}).eval({&conv.scale, 1})[0];
    inputs[1] = Op(Elementwise{{.op = ScalarOp::mul}}).eval(std::vector{conv.weights, scales})[0];
  }
  const Op op = is_int8 ? Op(Int8Conv{conv.window, conv.groups, conv.input_zero}) : Conv{conv.window, conv.groups};
  const Tensor result = op.eval(inputs)[0];
  run_stores(memory, conv.stores, result, transposed(dense_view(0, result.shape()), {0, 2, 3, 1}));
}

void run_op(const Memory& memory, const OpStep& step) {
  std::vector<Tensor> inputs;
  inputs.reserve(step.inputs.size());
  for (const View& input : step.inputs) inputs.push_back(memory.read(input));
  const std::vector<Tensor> results = step.op.eval(inputs);
  for (size_t i = 0; i < step.outputs.size(); ++i) memory.write(step.outputs[i], results[i]);
  if (!step.stores.empty()) run_stores(memory, step.stores, results[0], dense_view(0, result_shape(step)));
}

}  // namespace

Tensor read_view(const View& view, DataType type, const void* base) {
  Tensor values(type, view.shape);
  visit_type(type, [&]<class T>(T) {
    T* next = values.data<T>();
    for_each_position(view, [&](int64_t position) { *next++ = static_cast<const T*>(base)[position]; });
  });
  return values;
}

void write_view(const View& view, DataType type, void* base, const Tensor& values) {
  KILN_ASSERT(values.count() == view.count());
  const Tensor stored = converted(values, type);
  visit_type(type, [&]<class T>(T) {
    const T* next = stored.data<T>();
    for_each_position(view, [&](int64_t position) { static_cast<T*>(base)[position] = *next++; });
  });
}

void run_reference(const Plan& plan, const Step& step, std::span<void* const> bases) {
  const Memory memory{plan, bases};
  if (const auto* conv = std::get_if<ConvStep>(&step.work)) {
    run_conv(memory, *conv);
  } else if (const auto* map = std::get_if<MapStep>(&step.work)) {
    run_formula(memory, map->formula, {});
  } else {
    const auto& other = std::get<OpStep>(step.work);
    const std::string where = fmt::format("node \"{}\"", step.sources.empty() ? other.op.name() : step.sources[0]);
    with_context(where, [&] { run_op(memory, other); });
  }
}

std::vector<Tensor> run_reference(const Plan& plan, Tensors inputs) {
  const Arena arena = lay_out_arena(plan);
  Tensor scratch(DataType::uint8, {arena.bytes});
  constexpr int nan_byte = 0xff;  // shows a read of what was never written
  std::memset(scratch.data(), nan_byte, scratch.bytes());

  std::vector<Tensor> outputs;
  outputs.reserve(plan.outputs.size());
  for (const BufferId id : plan.outputs) outputs.emplace_back(plan.buffers[id].type, plan.buffers[id].shape);

  std::vector<void*> bases;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.kind == Buffer::Kind::scratch) {
      bases.push_back(scratch.data<char>() + std::max<int64_t>(arena.offsets[bases.size()], 0));
      continue;
    }
    Tensor shared = buffer.constant;
    if (buffer.kind == Buffer::Kind::input) shared = inputs[buffer.port];
    if (buffer.kind == Buffer::Kind::output) shared = outputs[buffer.port];
    KILN_ASSERT(shared.type() == buffer.type && shared.count() == element_count(buffer.shape));
    bases.push_back(shared.data());
  }
  for (const Step& step : plan.steps) run_reference(plan, step, bases);
  return outputs;
}

}  // namespace kiln
