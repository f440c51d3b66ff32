#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "cuda/gpu.h"
#include "cuda/launch.h"
#include "plan/plan.h"

namespace kiln::cuda {

struct StepContext {
  const Plan& plan;
  const Gpu& gpu;
  bool dynamic = false;   ///< the source must not depend on batch, height or width
  bool as_chain = false;  ///< whether a group is to run as a chain: see tactics/conv_chain.h
  /// If not empty, a tactic with very many candidates may offer only those with these names.
  std::span<const std::string> wanted;
};

/// Every buffer starts on a multiple of this many bytes, a caller's too.
constexpr int64_t buffer_alignment = 16;

struct LaunchShape {
  std::array<int64_t, 3> grid{1, 1, 1};
  int threads = 256;
  int shared_bytes = 0;  ///< dynamic shared memory
  Launch::Persistence persistence;
};

/// The type's name in a kernel.
std::string_view device_type(DataType type);

/// Specialises a file of kernels/. The source is common.cuh, the constants, `struct Args`, the added code, the file.
/// Only Kiln's own words may be given as names or code, never a model's.
class KernelBuilder {
 public:
  explicit KernelBuilder(const StepContext& context);
  const StepContext& context() const { return context_; }

  /// `constexpr int NAME`: always compiled in.
  void constant(std::string_view name, int64_t value);
  void constants(std::initializer_list<std::pair<std::string_view, int64_t>> values);
  /// `using Name = type`.
  void alias(std::string_view name, std::string_view type);

  // Members of Args. Each returns its spelling, "args.name".
  /// An Offset (int, or long long in a plan with huge buffers). Compiled in unless the engine is dynamic.
  std::string size(std::string_view name, int64_t value);
  /// Like size(), for a positive int that non-negative ints are divided by: `/` and `%` stay cheap when it is dynamic.
  std::string divisor(std::string_view name, int64_t value);
  /// A number of any type, compiled in unless the engine is dynamic.
  std::string real(std::string_view name, float value);
  std::string integer(std::string_view name, int64_t value);
  /// Points at the view's first element, with its buffer's type.
  std::string pointer(std::string_view name, const View& view);
  std::string pointer(std::string_view name, DataType type, Constant data);
  std::string pointer(std::string_view name, const Tensor& data);
  /// Points `offset` bytes into memory that the launches of this step share. It starts out as garbage.
  std::string workspace(std::string_view name, std::string_view type, int64_t offset, int64_t bytes);
  /// `args.backward`, which asks the kernel to start at its last tile.
  void direction();
  /// `args.status`: see report_bad_index() in common.cuh.
  void status();
  /// Sets CHECKS_RANGE, and adds `args.overflow`: see range_check.cuh. A pointer to a narrowed buffer does so too.
  void check_range() { checks_range_ = true; }
  /// `map.base` is set from `view`.
  void tensor_map(std::string_view name, const View& view, TensorMap map);

  void code(std::string_view text) { code_ += text; }
  /// Code ahead of the namespaces that nest() adds later.
  void common_code(std::string_view text) { nested_ += text; }

  /// Adds `inner`, with `file` after it, as a namespace, and its arguments as a member of the same name.
  void nest(std::string_view name, KernelBuilder inner, std::string_view file);

  LaunchSpec finish(std::string_view file, const LaunchShape& shape);

 private:
  /// Returns the member's place in the arguments.
  int32_t add_member(std::string_view declaration, const void* value, size_t bytes, size_t alignment);
  template <class Number>
  std::string number(std::string_view type, std::string_view name, Number value, const std::string& literal);
  std::string add_pointer(std::string_view name, std::string_view type, const Address& address);
  /// Pads the arguments, and returns all but the source's first line.
  std::string close(std::string_view file);
  Address address_of(const View& view) const;

  StepContext context_;
  bool wide_offsets_ = false, checks_range_ = false;
  size_t alignment_ = 1;
  std::string nested_, constants_, members_, code_;
  LaunchSpec spec_;
};

/// An expression with exactly that value, infinities and NaN included.
std::string float_literal(float value);

/// `data` as it is.
Constant constant_of(const Tensor& data);

}  // namespace kiln::cuda
