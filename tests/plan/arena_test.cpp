#include "plan/arena.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "passes/optimize.h"
#include "plan/lower.h"
#include "plan/precedence.h"
#include "plan/traits.h"
#include "plan/views.h"
#include "support/net.h"
#include "support/suite.h"

namespace kiln::test {
namespace {

/// Replays the steps on the arena's bytes. Each must follow the writer of what it reads, and whoever touched what it
/// overwrites.
void expect_safe_in_any_order(const Plan& plan, const std::vector<Overwrite>& allowed) {
  const Arena arena = lay_out_arena(plan, {.concurrent = true, .overwrites = allowed});
  const auto overwrites = [&](const View& view, BufferId holder) {
    return std::ranges::any_of(allowed,
                               [&](Overwrite each) { return each.result == view.buffer && each.operand == holder; });
  };
  struct Cell {
    BufferId holder = -1;
    int writer = -1;
    std::vector<int> users;
  };
  const Precedence precedence(arena.follows);
  std::vector<Cell> cells(arena.bytes);
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    bool is_safe = true;
    const auto for_each_cell = [&](const View& view, const auto& visit) {
      if (arena.offsets[view.buffer] < 0) return;
      const auto size = static_cast<int64_t>(size_of(plan.type(view)));
      for_each_position(view, [&](int64_t position) {
        for (int64_t i = 0; i < size; ++i) visit(cells.at(arena.offsets[view.buffer] + position * size + i));
      });
    };
    for (const View& view : reads(plan.steps[step])) {
      for_each_cell(view, [&](Cell& cell) {
        is_safe = is_safe && cell.holder == view.buffer && precedence.precedes(cell.writer, step);
        if (cell.users.empty() || cell.users.back() != step) cell.users.push_back(step);
      });
    }
    for (const View& view : writes(plan.steps[step])) {
      for_each_cell(view, [&](Cell& cell) {
        for (const int user : cell.users)
          is_safe = is_safe && (precedence.precedes(user, step) || (user == step && overwrites(view, cell.holder)));
        cell = {view.buffer, step, {step}};
      });
    }
    ASSERT_TRUE(is_safe) << "step " << step;
  }
}

TEST(Arena, IsSafeForStepsThatRunSideBySide) {
  std::vector<Graph> graphs;
  for (const GraphCase& graph_case : graph_suite()) {
    if (graph_case.name.starts_with("yolo")) graphs.push_back(graph_case.make());
  }
  for (uint64_t seed = 0; seed < 60; ++seed) graphs.push_back(random_graph(seed));
  for (const Graph& graph : graphs) {
    const Plan plan = make_plan(optimize(graph), gpu_traits);
    expect_safe_in_any_order(plan, {});
    expect_safe_in_any_order(plan, residuals_in_place(plan, single_groups(plan)));
  }
}

TEST(Arena, OverwritesAResidualOnlyWhereNothingElseMayReadIt) {
  Net net;
  const auto block = [&](ValueId x, int64_t kernel) { return net.add(x, net.conv(net.layer(x, 8), 16, kernel)); };
  const ValueId twice = block(block(net.layer(net.input({1, 8, 9, 7}), 16), 1), 3);
  const ValueId own_input = net.add(twice, net.conv(twice, 16, 3));
  const ValueId beside = net.conv(own_input, 8, 3);  // which may run at the same time as the next block
  const Plan plan = make_plan(optimize(net.finish({beside, net.conv(block(own_input, 1), 8)})), gpu_traits);
  const std::vector<Group> groups = single_groups(plan);
  const std::vector<Overwrite> found = residuals_in_place(plan, groups);
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].result, found[1].operand);
  expect_safe_in_any_order(plan, found);

  // In one kernel with the 3x3 layer after it, the first sum is computed with a halo.
  std::vector<GroupMerge> runs = convolution_runs(plan, groups, 3);
  std::erase_if(runs, [](const GroupMerge& run) { return run.group.steps != std::vector{3, 4, 5}; });
  std::vector<Group> chained = groups;
  chained.erase(chained.begin() + 4, chained.begin() + 6);
  chained[3] = runs.at(0).group;
  chained[3].access.writes.push_back(writes(plan.steps[3])[0]);
  EXPECT_TRUE(residuals_in_place(plan, chained).empty());
}

TEST(Arena, IsAtMostAFifthLargerThanWhatLivesAtOnce) {
  for (const GraphCase& graph_case : graph_suite()) {
    const Plan plan = make_plan(optimize(graph_case.make()), gpu_traits);
    for (const bool concurrent : {false, true}) {
      const Arena arena = lay_out_arena(plan, {concurrent});
      EXPECT_LE(arena.bytes * 5, arena.peak_live * 6) << graph_case.name;
    }
  }
}

TEST(Arena, ReusesMemoryAlongAChain) {
  const std::vector<Buffer> buffers(4, {.shape = {256}});
  const auto whole = [](BufferId id) { return dense_view(id, {256}); };
  const std::vector<Access> chain = {{{}, {whole(0)}}, {{whole(0)}, {whole(1)}}, {{whole(1)}, {whole(2)}}};
  const Arena arena = lay_out_arena(buffers, chain);
  EXPECT_EQ(arena.bytes, 2048);
  EXPECT_EQ(arena.peak_live, 2048);
  EXPECT_EQ(arena.offsets[0], arena.offsets[2]);
  EXPECT_EQ(arena.offsets[3], -1);
}

}  // namespace
}  // namespace kiln::test
