#include "ops/custom.h"

#include <algorithm>

#include "base/hash.h"
#include "base/limits.h"
#include "ops/support.h"

namespace kiln {
namespace {

static_assert(KILN_MAX_RANK == limits::rank);

TensorType inferred_type(const kiln_operand& operand, size_t index, const std::string& name) {
  const auto type = static_cast<DataType>(operand.type);
  if (operand.type < 1 || operand.type > KILN_TYPE_UINT64 || name_of(type).empty() || is_narrow_float(type)) {
    fail("{} gave output {} the type {}, which is no KILN_TYPE", name, index, operand.type);
  }
  if (operand.rank < 0 || operand.rank > KILN_MAX_RANK) fail("{} gave output {} {} axes", name, index, operand.rank);
  const Shape shape(operand.shape, operand.shape + operand.rank);
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    throw Error(fmt::format("{} gave output {} the shape {}", name, index, list_text(shape)),
                "where the data decides a size, give its bound, and the count as another output");
  }
  return {type, shape};
}

}  // namespace

std::string Custom::describe() const {
  std::string values;
  for (const CustomAttribute& each : attributes) {
    values += fmt::format("{:d}:{}{}", each.name.size(), each.name, list_text(each.integers));
    for (const float real : each.reals) values += fmt::format("{} ", real);
    for (const std::string& text : each.texts) values += fmt::format("{:d}:{}", text.size(), text);
  }
  for (const bool is_present : has_input) values += is_present ? '+' : '-';
  return fmt::format("{} {} {}", source->name, output_count, digest_of(values).hex());
}

std::vector<TensorType> Custom::infer(TensorTypes inputs) const { return CustomCall(*this, inputs).output_types(); }

void Custom::eval(Tensors inputs, std::span<Tensor> outputs) const {
  std::vector<TensorType> types;
  std::vector<void*> addresses;
  for (const Tensor& input : inputs) {
    types.push_back(type_of(input));
    addresses.push_back(const_cast<void*>(input.data()));
  }
  for (Tensor& output : outputs) addresses.push_back(output.data());
  CustomCall(*this, types).run_on_cpu(addresses);
}

CustomCall::CustomCall(const Custom& op, TensorTypes inputs) : op_(op) {
  for (const CustomAttribute& each : op.attributes) {
    std::vector<const char*>& texts = texts_.emplace_back();
    for (const std::string& text : each.texts) texts.push_back(text.c_str());
    attributes_.push_back(
        texts.empty() ? kiln_attribute{each.name.c_str(), each.reals.size(), each.integers.data(), each.reals.data()}
                      : kiln_attribute{each.name.c_str(), texts.size(), nullptr, nullptr, texts.data()});
  }
  require_input_count(inputs, std::count(op.has_input.begin(), op.has_input.end(), true));
  operands_.resize(op.has_input.size() + op.output_count);
  auto input = inputs.begin();
  for (size_t i = 0; i < op.has_input.size(); ++i) {
    if (!op.has_input[i]) continue;
    operands_[i] = {.type = static_cast<int32_t>(input->type), .rank = input->rank()};
    std::ranges::copy((input++)->shape, operands_[i].shape);
  }
  kiln_call call = call_on(operands_);
  const std::string& name = op.source->name;
  if (const char* fault = op.source->functions.infer(&call)) fail("{}: {}", name, fault);
  for (size_t i = 0; i < op.output_count; ++i) {
    output_types_.push_back(inferred_type(operands_[op.has_input.size() + i], i, name));
  }
  if (call.workspace_bytes > limits::tensor_bytes)
    fail("{} asks for a workspace of {} bytes", name, call.workspace_bytes);
  // No buffer of a plan is empty.
  output_types_.push_back({DataType::uint8, {std::max<int64_t>(static_cast<int64_t>(call.workspace_bytes), 1)}});
}

kiln_call CustomCall::call_on(std::vector<kiln_operand>& operands) const {
  return {.size = sizeof(kiln_call),
          .inputs = operands.data(),
          .input_count = op_.has_input.size(),
          .outputs = operands.data() + op_.has_input.size(),
          .output_count = op_.output_count,
          .attributes = attributes_.data(),
          .attribute_count = attributes_.size()};
}

void CustomCall::run(const char* (*function)(const kiln_call*), std::span<void* const> addresses, void* stream) const {
  std::vector<kiln_operand> operands = operands_;
  auto address = addresses.begin();
  for (kiln_operand& operand : operands) {
    if (operand.type != 0) operand.data = *address++;
  }
  kiln_call call = call_on(operands);
  call.workspace = addresses.back();
  call.workspace_bytes = output_types_.back().count();
  call.stream = stream;
  if (const char* fault = function(&call)) fail("{}: {}", op_.source->name, fault);
}

void CustomCall::run_on_cpu(std::span<void* const> addresses) const {
  if (op_.source->functions.run_cpu == nullptr) {
    throw Error(fmt::format("{} runs only on a GPU", op_.source->name), "give the operator a run_cpu");
  }
  run(op_.source->functions.run_cpu, addresses, nullptr);
}

void CustomCall::run_on_gpu(std::span<void* const> addresses, void* stream) const {
  run(op_.source->functions.run_cuda, addresses, stream);
}

}  // namespace kiln
