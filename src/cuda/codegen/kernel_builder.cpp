#include "cuda/codegen/kernel_builder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "cuda/codegen/kernel_files.h"

namespace kiln::cuda {
namespace {

constexpr size_t tensor_map_alignment = 64;

std::string member(std::string_view name) { return fmt::format("args.{}", name); }

}  // namespace

std::string_view device_type(DataType type) {
  // clang-format off
  switch (type) {
    case DataType::float32: return "float";
    case DataType::float16: return "Half";
    case DataType::float64: return "double";
    case DataType::bfloat16: return "BFloat16";
    case DataType::float8e4m3fn: return "E4m3";
    case DataType::float8e4m3fnuz: case DataType::float8e5m2: case DataType::float8e5m2fnuz:  // only moved
    case DataType::uint8: return "uint8_t";
    case DataType::int8: return "int8_t";
    case DataType::int16: return "int16_t";
    case DataType::int32: return "int32_t";
    case DataType::int64: return "int64_t";
    case DataType::uint16: return "uint16_t";
    case DataType::uint32: return "uint32_t";
    case DataType::uint64: return "uint64_t";
    case DataType::boolean: return "bool";
  }
  // clang-format on
  return {};
}

std::string float_literal(float value) {
  if (std::isfinite(value)) return fmt::format("{:.9e}f", value);
  return fmt::format("__uint_as_float({:#x}u)", std::bit_cast<uint32_t>(value));
}

Constant constant_of(const Tensor& data) {
  const std::string_view bytes(data.data<char>(), data.bytes());
  return {digest_of(bytes), static_cast<int64_t>(bytes.size()),
          [data, bytes] { return Blob{bytes, std::make_shared<Tensor>(data)}; }};
}

KernelBuilder::KernelBuilder(const StepContext& context) : context_(context) {
  // Half the range, since a kernel may compute the offset of a masked element past the end.
  constexpr int64_t most_narrow = std::numeric_limits<int32_t>::max() / 2;
  wide_offsets_ = std::any_of(context.plan.buffers.begin(), context.plan.buffers.end(),
                              [](const Buffer& buffer) { return element_count(buffer.shape) > most_narrow; });
  alias("Offset", wide_offsets_ ? "int64_t" : "int32_t");
}

void KernelBuilder::constant(std::string_view name, int64_t value) {
  KILN_ASSERT(value == static_cast<int32_t>(value));
  constants_ += fmt::format("constexpr int {} = {};\n", name, value);
}

void KernelBuilder::constants(std::initializer_list<std::pair<std::string_view, int64_t>> values) {
  for (const auto& [name, value] : values) constant(name, value);
}

void KernelBuilder::alias(std::string_view name, std::string_view type) {
  constants_ += fmt::format("using {} = {};\n", name, type);
}

int32_t KernelBuilder::add_member(std::string_view declaration, const void* value, size_t bytes, size_t alignment) {
  members_ += fmt::format("  {};\n", declaration);
  alignment_ = std::max(alignment_, alignment);
  std::string& arguments = spec_.launch.arguments;
  const size_t at = round_up(static_cast<int64_t>(arguments.size()), static_cast<int64_t>(alignment));
  arguments.resize(at + bytes);
  if (value != nullptr) std::memcpy(&arguments[at], value, bytes);
  return static_cast<int32_t>(at);
}

template <class Number>
std::string KernelBuilder::number(std::string_view type, std::string_view name, Number value,
                                  const std::string& literal) {
  if (context_.dynamic || literal.empty()) {
    add_member(fmt::format("{} {}", type, name), &value, sizeof value, alignof(Number));
  } else {
    members_ += fmt::format("  static constexpr {} {} = {};\n", type, name, literal);
  }
  return member(name);
}

std::string KernelBuilder::size(std::string_view name, int64_t value) {
  if (wide_offsets_) return integer(name, value);
  return number("int32_t", name, static_cast<int32_t>(value), std::to_string(static_cast<int32_t>(value)));
}

std::string KernelBuilder::divisor(std::string_view name, int64_t value) {
  KILN_ASSERT(value > 0 && value <= std::numeric_limits<int32_t>::max());
  const auto shift = static_cast<uint32_t>(std::bit_width(static_cast<uint32_t>(value - 1)));
  const auto multiplier = static_cast<uint32_t>((((uint64_t{1} << shift) - value) << 32) / value + 1);
  const std::array<uint32_t, 3> parts{static_cast<uint32_t>(value), multiplier, shift};
  return number(context_.dynamic ? "Divisor" : "int32_t", name, parts, std::to_string(value));
}

std::string KernelBuilder::real(std::string_view name, float value) {
  return number("float", name, value, std::isfinite(value) ? float_literal(value) : "");
}

std::string KernelBuilder::integer(std::string_view name, int64_t value) {
  return number("int64_t", name, value, fmt::format("int64_t({:#x}ull)", static_cast<uint64_t>(value)));
}

Address KernelBuilder::address_of(const View& view) const {
  return {Address::Space::buffer, view.buffer, view.offset * static_cast<int64_t>(size_of(context_.plan.type(view)))};
}

std::string KernelBuilder::add_pointer(std::string_view name, std::string_view type, const Address& address) {
  const int32_t at = add_member(fmt::format("{}* {}", type, name), nullptr, sizeof(uint64_t), sizeof(uint64_t));
  spec_.launch.pointers.push_back({at, address});
  return member(name);
}

std::string KernelBuilder::pointer(std::string_view name, const View& view) {
  checks_range_ |= context_.plan.buffers[view.buffer].narrowed;
  return add_pointer(name, device_type(context_.plan.type(view)), address_of(view));
}

std::string KernelBuilder::pointer(std::string_view name, DataType type, Constant data) {
  const Address address{Address::Space::constant, static_cast<int32_t>(spec_.constants.size())};
  spec_.constants.push_back(std::move(data));
  return add_pointer(name, fmt::format("const {}", device_type(type)), address);
}

std::string KernelBuilder::pointer(std::string_view name, const Tensor& data) {
  return pointer(name, data.type(), constant_of(data));
}

std::string KernelBuilder::workspace(std::string_view name, std::string_view type, int64_t offset, int64_t bytes) {
  spec_.workspace_bytes = std::max(spec_.workspace_bytes, offset + bytes);
  return add_pointer(name, type, {Address::Space::workspace, 0, offset});
}

void KernelBuilder::direction() {
  spec_.direction_at = add_member("int backward", nullptr, sizeof(int32_t), sizeof(int32_t));
}

void KernelBuilder::status() { add_pointer("status", "uint32_t", {Address::Space::status}); }

void KernelBuilder::tensor_map(std::string_view name, const View& view, TensorMap map) {
  map.base = address_of(view);
  const int32_t at = add_member(fmt::format("TensorMap {}", name), nullptr, tensor_map_bytes, tensor_map_alignment);
  spec_.launch.tensor_maps.push_back({at, std::move(map)});
}

std::string KernelBuilder::close(std::string_view file) {
  constant("CHECKS_RANGE", checks_range_ ? 1 : 0);
  if (checks_range_) add_pointer("overflow", "uint8_t", {Address::Space::status, 0, first_overflow_flag});
  if (!checks_range_) members_ += "  static constexpr uint8_t* overflow = nullptr;\n";
  std::string& arguments = spec_.launch.arguments;
  arguments.resize(round_up(static_cast<int64_t>(arguments.size()), static_cast<int64_t>(alignment_)));
  return fmt::format("{}{}struct Args {{\n{}}};\n{}#include \"{}\"\n", nested_, constants_, members_, code_, file);
}

void KernelBuilder::nest(std::string_view name, KernelBuilder inner, std::string_view file) {
  // These files are included once, so that must happen outside.
  nested_ += fmt::format("#include \"range_check.cuh\"\n#include \"scalar.cuh\"\nnamespace {} {{\n{}}}\n", name,
                         inner.close(file));
  const Launch& launch = inner.spec_.launch;
  KILN_ASSERT(launch.tensor_maps.empty() && inner.spec_.workspace_bytes == 0);
  if (launch.arguments.empty()) {
    members_ += fmt::format("  static constexpr ::{0}::Args {0}{{}};\n", name);
    return;
  }
  const int32_t start = add_member(fmt::format("::{0}::Args {0}", name), launch.arguments.data(),
                                   launch.arguments.size(), inner.alignment_);
  for (auto [at, address] : launch.pointers) {
    if (address.space == Address::Space::constant) address.index += static_cast<int32_t>(spec_.constants.size());
    spec_.launch.pointers.push_back({start + at, address});
  }
  spec_.constants.insert(spec_.constants.end(), inner.spec_.constants.begin(), inner.spec_.constants.end());
}

LaunchSpec KernelBuilder::finish(std::string_view file, const LaunchShape& shape) {
  Launch& launch = spec_.launch;
  spec_.source = "#include \"common.cuh\"\n" + close(file);
  launch.kernel = digest_of(kernel_files_digest().hex() + spec_.source);
  for (size_t axis = 0; axis < launch.grid.size(); ++axis) {
    KILN_ASSERT(shape.grid[axis] > 0 && shape.grid[axis] <= std::numeric_limits<int32_t>::max());
    launch.grid[axis] = static_cast<int32_t>(shape.grid[axis]);
  }
  launch.persistence = shape.persistence;
  launch.size_grid(context_.gpu.multiprocessors);
  launch.threads = shape.threads;
  launch.shared_bytes = shape.shared_bytes;
  return std::move(spec_);
}

}  // namespace kiln::cuda
