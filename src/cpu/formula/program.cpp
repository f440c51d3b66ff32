#include "cpu/formula/program.h"

#include <cstring>

#include "ops/support.h"

namespace kiln::cpu {
namespace {

using Kind = Instruction::Kind;

/// In a plan of thousands of tiny steps, waiting for each one's description would take longer than its work.
template <class T>
void prefetch(const std::vector<T>& items) {
  for (size_t at = 0; at < items.size() * sizeof(T); at += cache_line_bytes) {
    __builtin_prefetch(reinterpret_cast<const char*>(items.data()) + at);
  }
}

/// Wraps around, as a cast between integers does.
int64_t narrowed(int64_t value, DataType type) {
  return visit_type(type, [&]<class T>(T) -> int64_t {
    if constexpr (std::is_integral_v<T>) return static_cast<T>(value);
    return value;
  });
}

int64_t saturated(double value, DataType type) {
  return visit_type(type, [&]<class T>(T) -> int64_t {
    if constexpr (std::is_integral_v<T>) return converted_value<T>(value);
    return 0;
  });
}

template <class T>
T get(const char* values, DataType type, int64_t index) {
  if (fits_floats(type)) return static_cast<T>(reinterpret_cast<const float*>(values)[index]);
  return static_cast<T>(reinterpret_cast<const int64_t*>(values)[index]);
}

void put(char* values, DataType type, int64_t index, int64_t value) {
  if (fits_floats(type)) {
    reinterpret_cast<float*>(values)[index] = static_cast<float>(narrowed(value, type));
  } else {
    reinterpret_cast<int64_t*>(values)[index] = narrowed(value, type);
  }
}

void put(char* values, DataType type, int64_t index, uint64_t value) {
  if (type != DataType::float32) return put(values, type, index, static_cast<int64_t>(value));
  reinterpret_cast<float*>(values)[index] = static_cast<float>(value);
}

void put(char* values, DataType type, int64_t index, double value) {
  if (type != DataType::float32) return put(values, type, index, saturated(value, type));
  reinterpret_cast<float*>(values)[index] = static_cast<float>(value);
}

/// Calls `visit` with each element of a matrix that Kernels::copy does not take, and its place in a register.
template <class Visit>
void for_each_element(const Matrix& matrix, Extent extent, const Visit& visit) {
  visit_type(matrix.type, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T> && sizeof(T) > 1) {
      for (int64_t row = 0; row < extent.rows; ++row) {
        T* line = static_cast<T*>(matrix.data) + row * matrix.row_stride;
        for (int64_t i = 0; i < extent.columns; ++i) visit(line[i * matrix.column_stride], row * extent.columns + i);
      }
    }
  });
}

/// Whether float arithmetic gives the instruction's result, which for bytes rules out whatever may wrap around.
bool suits_vectors(const Instruction& instruction, DataType operand_type) {
  using enum ScalarOp;
  if (!fits_floats(instruction.type) || !fits_floats(operand_type)) return false;
  const ScalarOp op = instruction.function.op;
  if (op == cast) return false;
  return operand_type == DataType::float32 || op == min || op == max || op == equal || op == less || op == less_equal ||
         op == select || op == logical_not || op == relu;
}

/// The float that `instruction` gets back from int32, as after a ConvInteger; -1 if it does something else.
int float_behind_int32(const std::vector<Instruction>& code, const Instruction& instruction) {
  const auto casts_to = [](const Instruction& cast, DataType type) {
    return cast.kind == Kind::apply && cast.function.op == ScalarOp::cast && cast.type == type;
  };
  if (!casts_to(instruction, DataType::float32) || !casts_to(code[instruction.args[0]], DataType::int32)) return -1;
  const int source = code[instruction.args[0]].args[0];
  return code[source].type == DataType::float32 ? source : -1;
}

}  // namespace

Program::Program(const std::vector<Instruction>& code, std::vector<MatrixStack> stacks, const Kernels& kernels)
    : kernels_(&kernels), stacks_(std::move(stacks)) {
  for (const Instruction& instruction : code) {
    Register next{instruction};
    const int64_t bytes = (capacity + max_lanes) * (fits_floats(instruction.type) ? sizeof(float) : sizeof(int64_t));
    if (instruction.kind == Kind::constant) {
      next.constant = allocate(bytes);
      for (int64_t i = 0; i < capacity; ++i) {
        if (instruction.type == DataType::float32) {
          put(next.constant.get(), instruction.type, i, double{instruction.real});
        } else {
          put(next.constant.get(), instruction.type, i, instruction.integer);
        }
      }
    } else {
      next.offset = scratch_.add<char>(bytes);
    }
    if (instruction.kind == Kind::apply) {
      const ScalarOp op = instruction.function.op;
      const DataType operand_type = code[instruction.args[operand_count(op) - 1]].type;
      if (op == ScalarOp::cast && instruction.type == DataType::float32 && fits_floats(operand_type)) {
        next.same_as = instruction.args[0];
      } else if (const int source = float_behind_int32(code, instruction); source >= 0) {
        next.instruction.args[0] = source;
        next.function = kernels.vector_function(op);
      } else if (suits_vectors(instruction, operand_type)) {
        next.function = kernels.vector_function(op);
      }
    }
    registers_.push_back(std::move(next));
    const Instruction& added = registers_.back().instruction;
    for (int i = 0; added.kind == Kind::apply && i < operand_count(added.function.op); ++i) {
      registers_[added.args[i]].is_read = true;
    }
  }
  registers_.back().is_read = true;
}

char* Program::values(int index, char* scratch) const {
  while (registers_[index].same_as >= 0) index = registers_[index].same_as;
  const Register& held = registers_[index];
  return held.constant ? held.constant.get() : scratch + held.offset;
}

void Program::load(const Matrix& from, Extent extent, char* to) const {
  if (fits_floats(from.type)) return kernels_->copy(from, float_matrix(part_at<float>(to, 0), extent.columns), extent);
  for_each_element(from, extent, [&]<class T>(T element, int64_t at) {
    part_at<int64_t>(to, 0)[at] = static_cast<int64_t>(element);
  });
}

void Program::store(char* from, Extent extent, const Matrix& to) const {
  if (fits_floats(to.type)) return kernels_->copy(float_matrix(part_at<float>(from, 0), extent.columns), to, extent);
  for_each_element(to, extent,
                   [&]<class T>(T& element, int64_t at) { element = static_cast<T>(part_at<int64_t>(from, 0)[at]); });
}

void Program::apply_each(const Register& result, int64_t count, char* scratch) const {
  const Instruction& instruction = result.instruction;
  const int last = operand_count(instruction.function.op) - 1;
  std::array<const char*, 3> operands{};
  std::array<DataType, 3> types{};
  for (int i = 0; i < 3; ++i) {
    operands[i] = values(instruction.args[std::min(i, last)], scratch);
    types[i] = registers_[instruction.args[std::min(i, last)]].instruction.type;
  }
  const auto apply_as = [&]<class T>(T) {
    for (int64_t i = 0; i < count; ++i) {
      const auto operand = [&](int which) { return get<T>(operands[which], types[which], i); };
      put(scratch + result.offset, instruction.type, i,
          apply(instruction.function, operand(0), operand(1), operand(2)));
    }
  };
  visit_wide_type(types[last], apply_as);
}

void Program::run_piece(Bases bases, const Region& region, const Matrix& sums, char* scratch) const {
  const int64_t count = region.extent.rows * region.extent.columns;
  const auto matrix = [&](int stack) { return stacks_[stack].at(bases, region.outer, region.row, region.column); };
  for (const Register& next : registers_) {
    const Instruction& instruction = next.instruction;
    if (instruction.kind == Kind::sum) {
      load(sums, region.extent, scratch + next.offset);
    } else if (instruction.kind == Kind::load) {
      load(matrix(instruction.args[0] + 1), region.extent, scratch + next.offset);
    } else if (next.function != nullptr) {
      const int last = operand_count(instruction.function.op) - 1;
      const auto operand = [&](int i) {
        return part_at<float>(values(instruction.args[std::min(i, last)], scratch), 0);
      };
      const std::array<const float*, 3> operands = {operand(0), operand(1), operand(2)};
      next.function(instruction.function, operands.data(), part_at<float>(scratch, next.offset), count);
    } else if (instruction.kind == Kind::apply && next.same_as < 0 && next.is_read) {
      apply_each(next, count, scratch);
    }
  }
  store(values(static_cast<int>(registers_.size()) - 1, scratch), region.extent, matrix(0));
}

bool Program::try_plain_copy(const Matrix& from, const Matrix& to, Extent extent) const {
  if ((from.type == DataType::float32 || to.type == DataType::float32) && fits_floats(from.type) &&
      fits_floats(to.type)) {
    kernels_->copy(from, to, extent);
    return true;
  }
  if (from.type != to.type || from.column_stride != 1 || to.column_stride != 1) return false;
  const int64_t bytes = stacks_[0].element_bytes;
  for (int64_t row = 0; row < extent.rows; ++row) {
    std::memcpy(static_cast<char*>(to.data) + row * to.row_stride * bytes,
                static_cast<const char*>(from.data) + row * from.row_stride * bytes, extent.columns * bytes);
  }
  return true;
}

void Program::run(Bases bases, Region region, Matrix sums, char* scratch) const {
  prefetch(registers_);
  prefetch(stacks_);
  if (const Instruction& first = registers_[0].instruction; registers_.size() == 1 && first.kind != Kind::constant) {
    const auto matrix = [&](int stack) { return stacks_[stack].at(bases, region.outer, region.row, region.column); };
    if (try_plain_copy(first.kind == Kind::sum ? sums : matrix(first.args[0] + 1), matrix(0), region.extent)) return;
  }
  for (; region.extent.columns > capacity; region.extent.columns -= capacity, region.column += capacity) {
    run(bases, {region.outer, region.row, region.column, {region.extent.rows, capacity}}, sums, scratch);
    if (sums.data != nullptr) sums.data = static_cast<float*>(sums.data) + capacity;
  }
  const int64_t fitting = capacity / region.extent.columns;
  const int64_t piece =
      fitting > max_lanes ? fitting / max_lanes * max_lanes : fitting;  // whole squares transpose best
  for (int64_t left = region.extent.rows; left > 0; left -= piece, region.row += piece) {
    region.extent.rows = std::min(left, piece);
    run_piece(bases, region, sums, scratch);
    if (sums.data != nullptr) sums.data = static_cast<float*>(sums.data) + region.extent.rows * sums.row_stride;
  }
}

}  // namespace kiln::cpu
