#include "cuda/assemble.h"

#include <algorithm>
#include <map>
#include <optional>

#include "graph/graph.h"
#include "plan/arena.h"
#include "plan/custom_steps.h"

namespace kiln::cuda {
namespace {

class Assembler {
 public:
  Assembler(const Plan& plan, const std::vector<Task>& tasks) : plan_(plan), tasks_(tasks), buffers_(plan.buffers) {
    std::vector<Group> groups;
    std::vector<Access> touched;
    for (const Task& task : tasks) {
      groups.push_back(task.group);
      touched.push_back(task.group.access);
      int64_t bytes = 0;
      for (const LaunchSpec& each : task.chosen.launches) bytes = std::max(bytes, each.workspace_bytes);
      workspaces_.push_back(static_cast<BufferId>(buffers_.size()));
      if (bytes == 0) continue;
      buffers_.push_back({.type = DataType::uint8, .shape = {bytes}});
      touched.back().writes.push_back({workspaces_.back(), 0, {bytes}, {1}});
    }
    // A layer starts at the end where its producer stopped, which the cache still holds.
    for (const std::vector<int>& producers : data_dependencies(touched)) {
      backward_.push_back(!producers.empty() && !backward_[producers.back()]);
    }
    arena_ = lay_out_arena(buffers_, touched, {.concurrent = true, .overwrites = residuals_in_place(plan, groups)});
    places_.resize(buffers_.size());
  }

  Assembly finish() {
    Program& program = result_.program;
    for (const BufferId id : plan_.inputs) program.inputs.push_back({buffers_[id].type, buffers_[id].shape});
    for (const BufferId id : plan_.outputs) program.outputs.push_back({buffers_[id].type, buffers_[id].shape});
    for (size_t i = 0; i < tasks_.size(); ++i) add_task(static_cast<int32_t>(i));
    program.memory.arena = arena_.bytes;
    program.memory.peak_live = arena_.peak_live;
    if (!program.host_steps.empty()) {
      program.host_plan.buffers = plan_.buffers;
      for (BufferId id = 0; id < static_cast<BufferId>(plan_.buffers.size()); ++id) {
        const bool stays_on_host = buffers_[id].kind == Buffer::Kind::constant && !places_[id];
        program.places.push_back(stays_on_host ? Address{} : place_of(id));
      }
    }
    return std::move(result_);
  }

 private:
  Address place_constant(const Constant& constant) {
    const auto [entry, is_new] = constant_indices_.emplace(constant.key, result_.constants.size());
    if (is_new) {
      result_.constants.push_back(constant);
      result_.program.constants.push_back(constant.key);
      result_.program.memory.weights += constant.bytes;
    }
    return {Address::Space::constant, entry->second};
  }

  Address place_of(BufferId id) {
    const Buffer& buffer = buffers_[id];
    if (buffer.kind == Buffer::Kind::scratch) return {Address::Space::arena, 0, arena_.offsets[id]};
    if (buffer.kind == Buffer::Kind::input) return {Address::Space::input, buffer.port};
    if (buffer.kind == Buffer::Kind::output) return {Address::Space::output, buffer.port};
    std::optional<Address>& place = places_[id];
    if (!place) place = place_constant(constant_of(buffer.constant));
    return *place;
  }

  void add_task(int32_t layer) {
    Program& program = result_.program;
    const Task& task = tasks_[layer];
    const bool on_host = task.chosen.launches.empty();
    program.layers.push_back(task.layer);
    program.layers.back().tactic = on_host ? "reference" : task.chosen.tactic;
    program.layers.back().precision = on_host ? "fp32" : task.chosen.precision;
    std::vector<std::string>& nodes = program.nodes.emplace_back();
    for (const int step : task.group.steps) add_sources(nodes, plan_.steps[step].sources);
    const Step& first = plan_.steps[task.group.steps[0]];
    if (on_host) program.host_steps.push_back({program.launches.size(), layer, first});
    if (plugin_on_stream(first) != nullptr) {
      program.layers.back().tactic = "plugin";
      for (const View& input : reads(first)) {
        if (input.count() > 0) place_of(input.buffer);  // puts a constant on the device
      }
    }

    std::vector<int32_t> follows;
    for (const int earlier : arena_.follows[layer]) {
      if (!tasks_[earlier].chosen.launches.empty()) follows.push_back(last_launches_[earlier]);
    }
    for (const LaunchSpec& spec : task.chosen.launches) {
      Launch launch = spec.heading(backward_[layer]);
      launch.for_each_address([&](Address& address) {
        if (address.space == Address::Space::buffer) {
          address = place_of(address.index).plus(address.offset);
        } else if (address.space == Address::Space::workspace) {
          address = place_of(workspaces_[layer]).plus(address.offset);
        } else if (address.space == Address::Space::status && address.offset == first_overflow_flag) {
          address.offset += std::min<int64_t>(layer, overflow_flags - 1);
        } else if (address.space == Address::Space::constant) {
          address = place_constant(spec.constants[address.index]).plus(address.offset);
        }
      });
      program.launches.push_back({std::move(launch), layer, follows, task.starts_early});
      follows = {static_cast<int32_t>(program.launches.size()) - 1};
    }
    last_launches_.push_back(static_cast<int32_t>(program.launches.size()) - 1);
  }

  const Plan& plan_;
  const std::vector<Task>& tasks_;
  std::vector<Buffer> buffers_;
  std::vector<BufferId> workspaces_;    ///< by task
  std::vector<int32_t> last_launches_;  ///< by task
  std::vector<bool> backward_;          ///< by task
  Arena arena_;
  std::vector<std::optional<Address>> places_;  ///< of the constant buffers
  std::map<Digest, int32_t> constant_indices_;
  Assembly result_;
};

}  // namespace

Assembly assemble(const Plan& plan, const std::vector<Task>& tasks) { return Assembler(plan, tasks).finish(); }

}  // namespace kiln::cuda
