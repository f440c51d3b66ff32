#include "plan/groups.h"

#include <algorithm>
#include <map>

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

/// `readers` are the groups that read the first one's results.
GroupMerge merged(const Plan& plan, std::span<const Group> groups, int first, int second,
                  const std::vector<int>& readers) {
  const Group &a = groups[first], &b = groups[second];
  Group both{.access = {a.access.reads, {}}};
  std::merge(a.steps.begin(), a.steps.end(), b.steps.begin(), b.steps.end(), std::back_inserter(both.steps));
  for (const View& view : b.access.reads) {
    if (!any_holds(a.access.writes, view)) both.access.reads.push_back(view);
  }
  for (const View& view : a.access.writes) {
    const auto needs = [&](int reader) { return reader != second && any_meets(groups[reader].access.reads, view); };
    const bool is_inner = plan.buffers[view.buffer].kind == Buffer::Kind::scratch && any_meets(b.access.reads, view) &&
                          std::none_of(readers.begin(), readers.end(), needs);
    if (!is_inner) both.access.writes.push_back(view);
  }
  both.access.writes.insert(both.access.writes.end(), b.access.writes.begin(), b.access.writes.end());
  return {first, second, std::move(both)};
}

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
  std::vector<Access> touched;
  for (const Group& group : groups) touched.push_back(group.access);
  const std::vector<std::vector<int>> producers = data_dependencies(touched);
  std::vector<std::vector<int>> readers(groups.size());
  for (int i = 0; i < std::ssize(groups); ++i) {
    for (const int producer : producers[i]) readers[producer].push_back(i);
  }

  // The second group moves up to the first, so all that it reads must be ready by then.
  std::vector<GroupMerge> merges;
  std::map<std::pair<BufferId, int64_t>, int> last_readers;
  for (int i = 0; i < std::ssize(groups); ++i) {
    const int producer = producers[i].empty() ? -1 : producers[i].back();
    if (producer >= 0) merges.push_back(merged(plan, groups, producer, i, readers[producer]));
    if (touched[i].reads.empty()) continue;
    const View& input = touched[i].reads[0];
    const int sibling = std::exchange(last_readers.try_emplace({input.buffer, input.offset}, -1).first->second, i);
    if (sibling > producer && touched[sibling].reads[0] == input) {
      merges.push_back(merged(plan, groups, sibling, i, readers[sibling]));
    }
  }
  return merges;
}

}  // namespace kiln
