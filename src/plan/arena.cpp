#include "plan/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "plan/precedence.h"

namespace kiln {
namespace {

/// A scratch buffer, and the steps that touch it.
struct Block {
  BufferId buffer = -1;
  int64_t bytes = 0;
  std::vector<int> users, writers;

  int first() const { return users.front(); }
  int last() const { return users.back(); }
};

struct Placement {
  std::vector<int> order;  ///< in which the blocks were placed
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
  int64_t work = 0;  ///< pairs of blocks that were compared
};

/// Where thousands of blocks live at once, the search for a better placement ends after this much work.
constexpr int64_t most_placement_work = 10'000'000;

/// Asks that blocks of up to `largest` bytes share no memory with those of independent steps, below `limit`.
struct Separation {
  const Precedence* precedence = nullptr;
  int64_t largest = -1;
  int64_t limit = 0;
};

int64_t arena_limit(int64_t peak_live) { return peak_live + peak_live / 5; }

/// `holders` has for each buffer the one whose block it shares.
std::vector<Block> find_blocks(std::span<const Buffer> buffers, std::span<const Access> launches,
                               const std::vector<BufferId>& holders) {
  std::vector<Block> blocks(buffers.size());
  for (int step = 0; step < static_cast<int>(launches.size()); ++step) {
    for (const View& view : launches[step].reads) blocks[holders[view.buffer]].users.push_back(step);
    for (const View& view : launches[step].writes) {
      blocks[holders[view.buffer]].users.push_back(step);
      blocks[holders[view.buffer]].writers.push_back(step);
    }
  }
  for (BufferId id = 0; id < static_cast<int>(buffers.size()); ++id) {
    blocks[id].buffer = id;
    blocks[id].bytes = round_up(buffers[id].bytes(), arena_alignment);
  }
  std::erase_if(blocks, [&](const Block& block) {
    return block.users.empty() || buffers[block.buffer].kind != Buffer::Kind::scratch;
  });
  return blocks;
}

int64_t peak_live_bytes(const std::vector<Block>& blocks, size_t steps) {
  std::vector<int64_t> change(steps + 1);
  for (const Block& block : blocks) {
    change[block.first()] += block.bytes;
    change[block.last() + 1] -= block.bytes;
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  return *std::max_element(change.begin(), change.end());
}

bool live_together(const Block& a, const Block& b) { return a.first() <= b.last() && b.first() <= a.last(); }

/// Whether the data alone makes every use of one block come before every write of the other.
bool are_ordered(const Block& a, const Block& b, const Precedence& precedence) {
  const auto& [earlier, later] = a.first() < b.first() ? std::tie(a, b) : std::tie(b, a);
  for (const int user : earlier.users) {
    for (const int writer : later.writers) {
      if (!precedence.precedes(user, writer)) return false;
    }
  }
  return true;
}

/// The blocks that have their places, found by when they live.
class Timeline {
 public:
  using Entry = std::pair<int64_t, const Block*>;

  void add(int64_t offset, const Block& block) {
    periods_.resize(std::max<size_t>(periods_.size(), block.last() / period + 1));
    for (int i = block.first() / period; i <= block.last() / period; ++i) periods_[i].emplace_back(offset, &block);
  }

  /// By rising offset, all that live within `margin` steps of `block`, and a few more.
  std::vector<Entry> near(const Block& block, int margin) const {
    std::vector<Entry> entries;
    const int first = std::max(block.first() - margin, 0) / period;
    for (int i = first; i <= (block.last() + margin) / period && i < std::ssize(periods_); ++i) {
      for (const Entry& entry : periods_[i]) {
        if (i == first || entry.second->first() / period == i) entries.push_back(entry);
      }
    }
    std::sort(entries.begin(), entries.end());
    return entries;
  }

 private:
  static constexpr int period = 8;  // steps

  std::vector<std::vector<Entry>> periods_;
};

/// The lowest offset at which `block` meets none of the `placed` blocks, in rising order, for which `avoids` holds.
template <class Avoids>
int64_t lowest_gap(const std::vector<Timeline::Entry>& placed, const Block& block, Avoids avoids) {
  int64_t offset = 0;
  for (const auto& [start, other] : placed) {
    if (start >= offset + block.bytes) break;
    if (start + other->bytes > offset && avoids(*other)) offset = start + other->bytes;
  }
  return offset;
}

Placement place(const std::vector<Block>& blocks, std::vector<int> order, const Separation& separation = {}) {
  Placement placement{.order = std::move(order), .offsets = std::vector<int64_t>(blocks.size())};
  // Steps that lie further apart are not worth running side by side.
  constexpr int horizon = 64;
  Timeline timeline;
  for (const int index : placement.order) {
    const Block& block = blocks[index];
    const auto is_live = [&](const Block& other) { return live_together(block, other); };
    const auto may_be_live = [&](const Block& other) {
      return is_live(other) || !are_ordered(block, other, *separation.precedence);
    };
    const bool separates = block.bytes <= separation.largest;
    const std::vector<Timeline::Entry> placed = timeline.near(block, separates ? horizon : 0);
    int64_t offset = separates ? lowest_gap(placed, block, may_be_live) : 0;
    if (!separates || offset + block.bytes > separation.limit) offset = lowest_gap(placed, block, is_live);

    timeline.add(offset, block);
    placement.work += std::ssize(placed);
    placement.offsets[index] = offset;
    placement.bytes = std::max(placement.bytes, offset + block.bytes);
  }
  return placement;
}

/// Places the largest blocks first. While that leaves gaps, tries again with the topmost block moved to the front.
Placement place_tightly(const std::vector<Block>& blocks, int64_t peak_live) {
  constexpr int usual_tries = 8;
  constexpr int most_tries = 200;
  std::vector<int> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return blocks[a].bytes > blocks[b].bytes; });

  Placement best = place(blocks, order);
  Placement last = best;
  for (int tries = 0; tries < most_tries && (tries + 1) * best.work < most_placement_work; ++tries) {
    if (best.bytes <= (tries < usual_tries ? peak_live : arena_limit(peak_live))) break;
    const auto top = std::find_if(order.begin(), order.end(),
                                  [&](int index) { return last.offsets[index] + blocks[index].bytes == last.bytes; });
    std::rotate(order.begin(), top, top + 1);
    last = place(blocks, order);
    if (last.bytes < best.bytes) best = last;
  }
  return best;
}

/// Keeps as many blocks apart as the limit allows, the small ones first.
Placement place_apart(const std::vector<Block>& blocks, Placement tight, int64_t limit, const Precedence& precedence) {
  constexpr int shrink = 4;
  if (tight.work > most_placement_work) return tight;
  for (int64_t largest = limit; largest >= arena_alignment; largest /= shrink) {
    Placement placement = place(blocks, tight.order, {.precedence = &precedence, .largest = largest, .limit = limit});
    if (placement.bytes <= limit) return placement;
  }
  return tight;
}

/// A block's writers follow the users of the blocks that last held its memory.
void add_reuse_dependencies(const std::vector<Block>& blocks, const std::vector<int64_t>& offsets,
                            std::vector<std::vector<int>>& follows) {
  std::vector<int> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int a, int b) { return blocks[a].first() < blocks[b].first(); });
  std::map<int64_t, const Block*> holders = {{0, nullptr}};  // each up to the next offset
  const auto cut_at = [&](int64_t offset) {
    return holders.emplace(offset, std::prev(holders.upper_bound(offset))->second).first;
  };
  for (const int index : order) {
    const Block& block = blocks[index];
    if (block.bytes == 0) continue;
    const auto begin = cut_at(offsets[index]);
    const auto end = cut_at(offsets[index] + block.bytes);
    for (auto holder = begin; holder != end; ++holder) {
      if (holder->second == nullptr) continue;
      const std::vector<int>& users = holder->second->users;
      for (const int writer : block.writers) follows[writer].insert(follows[writer].end(), users.begin(), users.end());
    }
    holders.erase(std::next(begin), end);
    begin->second = &block;
  }
}

}  // namespace

Arena lay_out_arena(std::span<const Buffer> buffers, std::span<const Access> launches, const ArenaOptions& options) {
  std::vector<BufferId> holders(buffers.size());
  std::iota(holders.begin(), holders.end(), 0);
  for (const auto [result, operand] : options.overwrites) holders[result] = holders[operand];
  const std::vector<Block> blocks = find_blocks(buffers, launches, holders);
  Arena arena{.offsets = std::vector<int64_t>(buffers.size(), -1),
              .peak_live = peak_live_bytes(blocks, launches.size())};
  Placement placement = place_tightly(blocks, arena.peak_live);
  if (options.concurrent) {
    std::vector<std::vector<int>> follows = data_dependencies(launches);
    placement = place_apart(blocks, std::move(placement), arena_limit(arena.peak_live), Precedence(follows));
    add_reuse_dependencies(blocks, placement.offsets, follows);
    arena.follows = Precedence(std::move(follows)).direct();
  }
  arena.bytes = placement.bytes;
  for (size_t index = 0; index < blocks.size(); ++index) arena.offsets[blocks[index].buffer] = placement.offsets[index];
  for (const auto [result, operand] : options.overwrites) arena.offsets[result] = arena.offsets[operand];
  return arena;
}

Arena lay_out_arena(const Plan& plan, const ArenaOptions& options) {
  return lay_out_arena(plan.buffers, accesses(plan), options);
}

}  // namespace kiln
