#include "plan/in_place.h"

#include <algorithm>
#include <utility>

#include "plan/precedence.h"

namespace kiln {
namespace {

/// Whether the views are all of two scratch buffers, and lie alike.
bool are_twins(const View& result, View operand, const Plan& plan) {
  const Buffer &to = plan.buffers[result.buffer], &from = plan.buffers[operand.buffer];
  const bool is_other = std::exchange(operand.buffer, result.buffer) != result.buffer;
  return is_other && operand == result && to.kind == Buffer::Kind::scratch && from.kind == to.kind &&
         from.type == to.type && from.bytes() == to.bytes() && result.count() == element_count(to.shape);
}

}  // namespace

std::vector<Overwrite> residuals_in_place(const Plan& plan, std::span<const Group> groups) {
  std::vector<Access> touched;
  std::vector<std::vector<int>> readers(plan.buffers.size());  // once for each view
  for (const Group& group : groups) {
    for (const View& view : group.access.reads) readers[view.buffer].push_back(static_cast<int>(touched.size()));
    touched.push_back(group.access);
  }
  const Precedence precedence(data_dependencies(touched));

  std::vector<Overwrite> found;
  for (int i = 0; i < std::ssize(groups); ++i) {
    const auto is_last_read = [&](const View& view) {
      const auto is_earlier = [&](int reader) { return precedence.precedes(reader, i); };
      const std::vector<int>& all = readers[view.buffer];
      return !all.empty() && all.back() == i && std::all_of(all.begin(), all.end() - 1, is_earlier);
    };
    for (auto step = groups[i].steps.rbegin(); step != groups[i].steps.rend(); ++step) {
      const auto* conv = std::get_if<ConvStep>(&plan.steps[*step].work);
      if (conv == nullptr) break;
      const Formula& formula = conv->stores[0].formula;
      const auto residual = std::ranges::find_if(formula.operands, [&](const View& view) {
        return are_twins(formula.destination, view, plan) && is_last_read(view) &&
               std::ranges::count(groups[i].access.reads, view) > 0;
      });
      if (conv->stores.size() == 1 && groups[i].stores(formula.destination) && residual != formula.operands.end())
        found.push_back({formula.destination.buffer, residual->buffer});
      // The layers before a wider window compute a halo, whose residual another tile may have overwritten.
      if (conv->window.kernel != Shape{1, 1}) break;
    }
  }
  return found;
}

}  // namespace kiln
