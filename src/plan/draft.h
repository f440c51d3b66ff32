#pragma once

#include <deque>
#include <optional>
#include <set>
#include <vector>

#include "plan/backend.h"

namespace kiln {

/// A step's place in a draft.
using StepId = int;

/// A view that a step reads or writes. The pointers last until the step is changed.
struct Use {
  StepId step = -1;
  const View* view = nullptr;
  const Formula* formula = nullptr;  ///< that holds the view, if one does
  const Store* store = nullptr;      ///< that holds the formula, if one does
};

/// A plan while it is being improved. Knows which steps touch each buffer.
class Draft {
 public:
  explicit Draft(const PlanTraits& traits) : traits_(traits) {}

  const PlanTraits& traits() const { return traits_; }

  BufferId add_buffer(Buffer buffer);
  int buffer_count() const { return static_cast<int>(buffers_.size()); }
  const Buffer& buffer(const View& view) const { return buffers_[view.buffer].buffer; }
  /// Marks a buffer that fusion may not skip: the model asks for its rounding to float16, or it holds a waiting
  /// shortcut in bytes.
  void keep_rounding(const View& view) { buffers_[view.buffer].keeps_rounding = true; }
  bool keeps_rounding(const View& view) const { return buffers_[view.buffer].keeps_rounding; }

  /// Steps run by rising `time`, and those of one time in the order in which they were added.
  StepId add(Step step, int time);
  void replace(StepId id, Step step);
  void remove(StepId id);
  void set_time(StepId id, int time) { steps_[id].time = time; }

  int step_count() const { return static_cast<int>(steps_.size()); }
  const Step& step(StepId id) const { return *steps_[id].step; }
  int time(StepId id) const { return steps_[id].time; }
  bool runs_before(StepId a, StepId b) const { return std::pair(time(a), a) < std::pair(time(b), b); }
  /// The steps that have not been removed, as they run.
  std::vector<StepId> order() const;
  /// Null for a step of another kind, or one that was removed.
  template <class Work>
  const Work* get(StepId id) const {
    return steps_[id].step ? std::get_if<Work>(&steps_[id].step->work) : nullptr;
  }

  /// The uses that may share an element with `view`.
  std::vector<Use> readers(const View& view) const;
  std::vector<Use> writers(const View& view) const;
  /// Removes the maps and stores that write `views` for no reader, and then whatever only they read.
  void remove_unread(std::vector<View> views);

  /// Leaves out the scratch and constant buffers that nothing touches.
  Plan finish() &&;

 private:
  struct BufferEntry {
    Buffer buffer;
    bool keeps_rounding = false;
    std::set<StepId> readers, writers;
  };

  struct StepEntry {
    std::optional<Step> step;
    int time = 0;
  };

  bool is_unread(const View& view) const;

  PlanTraits traits_;
  std::deque<BufferEntry> buffers_;
  std::deque<StepEntry> steps_;
};

/// Whether a convolution that multiplies `operand` can read `input`, [N, H, W, C], where it lies.
bool suits_conv_input(const Draft& draft, const View& input, DataType operand);
/// Whether tensor cores can take queries, keys or values where they lie.
bool suits_attention_input(const Draft& draft, const View& input);
bool suits_store(const Draft& draft, const Store& store);

}  // namespace kiln
