#include "plan/groups.h"

#include <algorithm>
#include <map>

#include "ops/pool.h"
#include "ops/reduce.h"
#include "plan/overlap.h"

namespace kiln {
namespace {

bool any_meets(const std::vector<View>& views, const View& view) {
  return std::any_of(views.begin(), views.end(), [&](const View& each) { return may_meet(each, view); });
}

bool any_holds(const std::vector<View>& views, const View& part) {
  return std::any_of(views.begin(), views.end(), [&](const View& each) {
    const std::optional<Overlap> overlap = locate(part, each);
    return each.buffer == part.buffer && overlap && overlap->count == part.count();
  });
}

/// `members` rise. `readers` has, for each group, those that read its results.
Group joined(const Plan& plan, std::span<const Group> groups, const std::vector<int>& members,
             const std::vector<std::vector<int>>& readers) {
  Group all;
  std::vector<View> written;
  for (const int member : members) {
    const Group& group = groups[member];
    all.steps.insert(all.steps.end(), group.steps.begin(), group.steps.end());
    for (const View& view : group.access.reads) {
      if (!any_holds(written, view)) all.access.reads.push_back(view);
    }
    for (const View& view : group.access.writes) {
      bool inside = false, outside = plan.buffers[view.buffer].kind != Buffer::Kind::scratch;
      for (const int reader : readers[member]) {
        (std::ranges::binary_search(members, reader) ? inside : outside) |=
            any_meets(groups[reader].access.reads, view);
      }
      if (outside || !inside) all.access.writes.push_back(view);
      written.push_back(view);
    }
  }
  std::ranges::sort(all.steps);
  return all;
}

struct Dataflow {
  explicit Dataflow(std::span<const Group> groups) : readers(groups.size()) {
    std::vector<Access> touched;
    for (const Group& group : groups) touched.push_back(group.access);
    producers = data_dependencies(touched);
    for (int i = 0; i < std::ssize(groups); ++i) {
      for (const int producer : producers[i]) readers[producer].push_back(i);
    }
  }

  std::vector<std::vector<int>> producers, readers;
};

}  // namespace

bool Group::stores(const View& written) const {
  return std::find(access.writes.begin(), access.writes.end(), written) != access.writes.end();
}

std::vector<Group> single_groups(const Plan& plan) {
  std::vector<Group> groups;
  for (Access& access : accesses(plan)) groups.push_back({{static_cast<int>(groups.size())}, std::move(access)});
  return groups;
}

std::vector<GroupMerge> legal_merges(const Plan& plan, std::span<const Group> groups) {
  const auto [producers, readers] = Dataflow(groups);

  // The second group moves up to the first, so all that it reads must be ready by then.
  std::vector<GroupMerge> merges;
  std::map<std::pair<BufferId, int64_t>, int> last_readers;
  for (int i = 0; i < std::ssize(groups); ++i) {
    const int producer = producers[i].empty() ? -1 : producers[i].back();
    if (producer >= 0) merges.push_back({producer, i, joined(plan, groups, {producer, i}, readers)});
    if (groups[i].access.reads.empty()) continue;
    const View& input = groups[i].access.reads[0];
    const int sibling = std::exchange(last_readers.try_emplace({input.buffer, input.offset}, -1).first->second, i);
    if (sibling > producer && groups[sibling].access.reads[0] == input) {
      merges.push_back({sibling, i, joined(plan, groups, {sibling, i}, readers)});
    }
  }
  return merges;
}

std::vector<GroupMerge> convolution_runs(const Plan& plan, std::span<const Group> groups, size_t most_steps) {
  constexpr size_t longest_squeeze = 4;
  const Dataflow flow(groups);
  const auto has_window = [&](int step) {
    const auto* other = std::get_if<OpStep>(&plan.steps[step].work);
    return other != nullptr ? other->op.as<Pool>() != nullptr : std::holds_alternative<ConvStep>(plan.steps[step].work);
  };
  std::vector<GroupMerge> runs;
  for (int first = 0; first < std::ssize(groups); ++first) {
    std::vector<int> members;
    size_t steps = 0;
    const auto* other = std::get_if<OpStep>(&plan.steps[groups[first].steps[0]].work);
    const bool squeezes = other != nullptr && other->op.as<Reduce>() != nullptr;
    for (int last = first; last < std::ssize(groups); ++last) {
      steps += groups[last].steps.size();
      const bool excites = squeezes && last > first + 1 && steps <= longest_squeeze &&
                           std::holds_alternative<MapStep>(plan.steps[groups[last].steps[0]].work);
      const bool fits = excites || (squeezes && last == first) || std::ranges::all_of(groups[last].steps, has_window);
      if (steps > most_steps || !fits) break;
      members.push_back(last);
      const auto feeds_a_member = [&](int member) {
        return member == last || (!flow.readers[member].empty() && flow.readers[member].front() <= last);
      };
      if (squeezes == excites && std::ranges::all_of(members, feeds_a_member))
        runs.push_back({first, last, joined(plan, groups, members, flow.readers)});
      if (excites) break;
    }
  }
  return runs;
}

}  // namespace kiln
