#include "cuda/stored.h"

#include <algorithm>

#include "base/archive.h"

namespace kiln::cuda {
namespace {

/// Version 1 has the same records, without their lengths and their appended fields.
constexpr uint32_t version = 2;

/// The order of the fields is the file format. A new field goes last in `appended`, with a default that suits old
/// plans.
struct PlanSchema {
  using Stored = Archive<PlanSchema>;

  static void fields(Stored& archive, StoredPlans& x) {
    archive(x.target.sm, x.target.ptx, x.target.cuda_major, x.gpu, x.kernels, x.constants, x.choices.made, x.programs);
  }
  static void fields(Stored& archive, Gpu& x) {
    archive(x.name, x.sm, x.multiprocessors, x.shared_per_block, x.shared_per_multiprocessor);
    archive.appended(x.nvrtc_version, x.fp16_sums);
  }
  static void fields(Stored& archive, Program& x) {
    archive(x.inputs, x.outputs, x.layers, x.memory.weights, x.memory.arena, x.memory.peak_live, x.constants,
            x.launches, x.side_by_side);
    archive.appended(x.nodes);
  }
  static void fields(Stored& archive, LayerInfo& x) {
    archive(x.name, x.op, x.precision, x.tactic, x.flops, x.bytes);
    archive.appended(x.notes);
  }
  static void fields(Stored& archive, Launch& x) {
    archive(x.kernel, x.grid, x.threads, x.shared_bytes, x.makes_room, x.arguments, x.pointers, x.tensor_maps);
    archive.appended(x.persistence.axis, x.persistence.blocks_per_sm, x.persistence.tiles);
  }
  static void fields(Stored& archive, TensorMap& x) {
    archive(x.base, x.element_bytes, x.swizzle_bytes, x.sizes, x.strides, x.box, x.steps, x.lower_corner,
            x.upper_corner);
  }
  static void fields(Stored& archive, Digest& x) { archive(x.high, x.low); }
  static void fields(Stored& archive, TensorType& x) { archive(x.type, x.shape); }
  static void fields(Stored& archive, ScheduledLaunch& x) {
    archive(x.launch, x.layer, x.follows);
    archive.appended(x.starts_early);
  }
  static void fields(Stored& archive, Address& x) { archive(x.space, x.index, x.offset); }
  template <class Value>
  static void fields(Stored& archive, Launch::Patch<Value>& x) {
    archive(x.at, x.value);
  }
};

/// Version 1 called a wgmma tactic's consumers teams.
void rename_tactics(Choices& choices) {
  constexpr std::string_view old_word = "teams=";
  for (auto& [key, by_size] : choices.made) {
    for (auto& [size, name] : by_size) {
      if (const size_t at = name.find(old_word); at != std::string::npos)
        name.replace(at, old_word.size(), "consumers=");
    }
  }
}

void require(bool holds) {
  if (!holds) fail("the CUDA plan is damaged");
}

bool indexes(int64_t index, size_t count) { return index >= 0 && static_cast<size_t>(index) < count; }

void check_launch(const Launch& launch, const Program& program) {
  const auto check_patch = [&](int32_t at, size_t bytes, const Address& address) {
    require(at >= 0 && at + bytes <= launch.arguments.size() && address.space <= Address::Space::status);
    const std::array<size_t, 5> counts{1, program.inputs.size(), program.outputs.size(), program.constants.size(), 1};
    require(indexes(address.index, counts[static_cast<size_t>(address.space)]));
  };
  const auto [axis, blocks_per_sm, tiles] = launch.persistence;
  require(axis < 0 || (axis < 3 && tiles > 0 && std::ranges::min(launch.grid) > 0));
  for (const auto& [at, address] : launch.pointers) check_patch(at, sizeof(uint64_t), address);
  for (const auto& [at, map] : launch.tensor_maps) {
    check_patch(at, tensor_map_bytes, map.base);
    const size_t rank = map.sizes.size();
    const bool im2col = !map.lower_corner.empty();
    require(map.strides.size() + 1 == rank && map.steps.size() == rank && map.box.size() == (im2col ? 2 : rank));
    require(!im2col || (map.lower_corner.size() + 2 == rank && map.upper_corner.size() + 2 == rank));
  }
}

/// Keeps the host inside its arrays. What the kernels do is taken on trust.
void check_program(const Program& program, const StoredPlans& plans) {
  for (const auto* ports : {&program.inputs, &program.outputs}) {
    for (const TensorType& port : *ports) require(port.count() < (int64_t{1} << 56) && port.bytes() >= 0);
  }
  require(program.memory.arena >= 0);
  for (const Digest& key : program.constants) require(plans.constants.contains(key));
  for (size_t i = 0; i < program.launches.size(); ++i) {
    const ScheduledLaunch& each = program.launches[i];
    require(plans.kernels.contains(each.launch.kernel) && indexes(each.layer, program.layers.size()));
    for (const int32_t earlier : each.follows) require(indexes(earlier, i));
    check_launch(each.launch, program);
  }
}

}  // namespace

std::string write_plans(StoredPlans plans) {
  Archive<PlanSchema> archive;
  uint32_t written = version;
  archive(written);
  archive.frame_records();
  archive(plans);
  return archive.take();
}

StoredPlans read_plans(const Blob& saved) {
  Archive<PlanSchema> archive(saved);
  uint32_t found = 0;
  archive(found);
  if (found == 0 || found > version)
    fail("its CUDA plan has version {}, and this release reads 1 to {}", found, version);
  if (found > 1) archive.frame_records();
  StoredPlans plans;
  archive(plans);
  plans.version = found;
  if (found == 1) rename_tactics(plans.choices);
  plans.gpu.costs = cost_model_for(plans.gpu);
  require(plans.gpu.multiprocessors > 0);
  for (const Program& program : plans.programs) check_program(program, plans);
  return plans;
}

}  // namespace kiln::cuda
