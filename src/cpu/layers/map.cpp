#include "cpu/formula/program.h"
#include "cpu/layers/layers.h"
#include "plan/coalesce.h"

namespace kiln::cpu {
namespace {

/// The axis along which an operand is contiguous, where that is not the destination's last.
int crossing_axis(const std::vector<View>& views) {
  for (const View& view : views) {
    if (view.strides.back() == 0 || view.strides.back() == 1) continue;
    const auto found = std::find(view.strides.begin(), view.strides.end(), 1);
    if (found != view.strides.end()) return static_cast<int>(found - view.strides.begin());
  }
  return MatrixStack::no_axis;
}

class Map final : public ParallelLayer {
 public:
  Map(Program program, bool transposes) : program_(std::move(program)), depth_(program_.stacks()[0].depth()) {
    constexpr int64_t transposed_columns = 64;
    const Extent extent = program_.stacks()[0].extent;
    columns_ = Split(extent.columns, Program::capacity);
    if (transposes && extent.rows >= max_lanes) columns_ = Split::exactly(extent.columns, transposed_columns);
    rows_ = Split::exactly(extent.rows, round_up(ceil_div(task_elements, columns_.size), max_lanes));
    pieces_ = Split(depth_ * rows_.parts * columns_.parts, ceil_div(task_elements, rows_.size * columns_.size));
    scratch().add<char>(program_.scratch_bytes());
  }

  std::string tactic() const override { return "map"; }

  int64_t task_count() const override { return pieces_.parts; }

  void run_task(Bases bases, int64_t task, Worker& worker) const override {
    for (int64_t piece = pieces_.first(task); piece < pieces_.first(task) + pieces_.count(task); ++piece) {
      const int64_t column = piece % columns_.parts;
      const int64_t row = piece / columns_.parts % rows_.parts;
      const Region region{piece / (columns_.parts * rows_.parts),
                          rows_.first(row),
                          columns_.first(column),
                          {rows_.count(row), columns_.count(column)}};
      program_.run(bases, region, {}, worker.scratch);
    }
  }

 private:
  Program program_;
  int64_t depth_;
  Split rows_, columns_, pieces_;
};

}  // namespace

LayerPtr make_map(const Plan& plan, const MapStep& step, const Machine& machine) {
  std::vector<View> views = step.formula.operands;
  views.insert(views.begin(), step.formula.destination);
  views = coalesced(std::move(views));
  const Shape& shape = views[0].shape;
  const int last = views[0].rank() - 1;
  const int crossing = crossing_axis(views);
  int row_axis = crossing == MatrixStack::no_axis ? last - 1 : crossing;
  // A short axis, such as an upsampling's repeats, would make tiny pieces.
  if (crossing == MatrixStack::no_axis && row_axis > 0 && shape[row_axis] * shape[last] < Program::capacity &&
      shape[row_axis - 1] > shape[row_axis]) {
    --row_axis;
  }
  std::vector<MatrixStack> stacks;
  stacks.reserve(views.size());
  for (const View& view : views) stacks.emplace_back(plan, view, row_axis, last);
  return std::make_shared<Map>(Program(step.formula.code, std::move(stacks), machine.kernels()),
                               crossing != MatrixStack::no_axis);
}

}  // namespace kiln::cpu
