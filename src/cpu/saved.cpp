#include "cpu/saved.h"

#include "base/archive.h"
#include "ops/assertion.h"
#include "ops/attention.h"
#include "ops/detection_nms.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/non_zero.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resample.h"

namespace kiln::cpu {
namespace {

template <class Visit>
void for_each_saved_op(const Visit& visit) {
  [&]<class... Kinds>(Kinds... kinds) { (visit(kinds), ...); }(
      Pool{}, Resample{}, GridSample{}, Reduce{}, Softmax{}, SoftmaxMean{}, Normalize{}, MatMul{}, Attention{},
      DeformableAttention{}, Gather{}, GatherElements{}, GatherND{}, TopK{}, ArgExtreme{}, DetectionNms{}, NonZero{},
      Assertion{});
}

bool can_save(const Step& step) {
  const auto* other = std::get_if<OpStep>(&step.work);
  bool is_known = other == nullptr;
  for_each_saved_op([&](const auto& kind) { is_known = is_known || other->op.name() == kind.op_name; });
  return is_known;
}

/// A generous guess.
size_t expected_bytes(const Saved& saved) {
  constexpr size_t bytes_for_a_step = 4096;
  size_t bytes = 0;
  for (const Blueprint& blueprint : saved.blueprints) {
    for (const Buffer& buffer : blueprint.plan.buffers) bytes += buffer.constant.bytes();
    for (const Step& step : blueprint.plan.steps) {
      const auto* conv = std::get_if<ConvStep>(&step.work);
      bytes += bytes_for_a_step + (conv != nullptr ? conv->weights.bytes() + 2 * conv->bias.bytes() : 0);
    }
  }
  return bytes;
}

struct AnyMember {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

template <class T, class... Members>
constexpr int member_count() {
  if constexpr (requires { T{Members()..., AnyMember()}; }) {
    return member_count<T, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

/// Only one release reads the data, so a struct is simply all of its members.
struct SavedSchema {
  using Stored = Archive<SavedSchema>;

  static void fields(Stored& archive, Op& op) {
    std::string name(op.name());
    archive(name);
    for_each_saved_op([&]<class Kind>(Kind kind) {
      if (name != Kind::op_name) return;
      if (!archive.reads()) kind = *op.as<Kind>();
      archive(kind);
      op = std::move(kind);
    });
  }

  static void fields(Stored& archive, decltype(Step::work)& work) {
    size_t kind = work.index();
    archive(kind);
    if (archive.reads() && kind == 1) work = MapStep{};
    if (archive.reads() && kind == 2) work = OpStep{MatMul{}};
    std::visit(std::ref(archive), work);
  }

  template <class T>
  static void fields([[maybe_unused]] Stored& archive, [[maybe_unused]] T& value) {
    constexpr int count = member_count<T>();
    static_assert(std::is_aggregate_v<T> && count <= 14);
#define KILN_MEMBERS(n, ...)     \
  if constexpr (count == (n)) {  \
    auto& [__VA_ARGS__] = value; \
    archive(__VA_ARGS__);        \
  }
    KILN_MEMBERS(1, a)
    KILN_MEMBERS(2, a, b)
    KILN_MEMBERS(3, a, b, c)
    KILN_MEMBERS(4, a, b, c, d)
    KILN_MEMBERS(5, a, b, c, d, e)
    KILN_MEMBERS(6, a, b, c, d, e, f)
    KILN_MEMBERS(7, a, b, c, d, e, f, g)
    KILN_MEMBERS(8, a, b, c, d, e, f, g, h)
    KILN_MEMBERS(9, a, b, c, d, e, f, g, h, i)
    KILN_MEMBERS(10, a, b, c, d, e, f, g, h, i, j)
    KILN_MEMBERS(11, a, b, c, d, e, f, g, h, i, j, k)
    KILN_MEMBERS(12, a, b, c, d, e, f, g, h, i, j, k, l)
    KILN_MEMBERS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
    KILN_MEMBERS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
#undef KILN_MEMBERS
  }
};

}  // namespace

std::string encode(Saved saved, const Isa& isa) {
  std::erase_if(saved.blueprints, [](const Blueprint& blueprint) {
    return !std::all_of(blueprint.plan.steps.begin(), blueprint.plan.steps.end(), can_save);
  });
  std::string version = kernel_version();
  std::string name(isa.name);
  Archive<SavedSchema> archive(expected_bytes(saved));
  archive(version, name, saved);
  return archive.take();
}

Saved decode(const Blob& bytes, const Isa& isa) {
  Archive<SavedSchema> archive(bytes);
  std::string version;
  std::string name;
  archive(version, name);
  if (version != kernel_version()) fail("the CPU plan was made by another release of Kiln");
  if (name != isa.name) fail("the CPU plan was made for the instruction set {}, not {}", name, isa.name);
  Saved saved;
  archive(saved);
  return saved;
}

}  // namespace kiln::cpu
