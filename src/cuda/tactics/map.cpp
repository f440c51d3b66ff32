#include <algorithm>
#include <optional>

#include "cuda/codegen/formula_code.h"
#include "cuda/tactics/support.h"
#include "plan/coalesce.h"

namespace kiln::cuda {
namespace {

constexpr int transpose_side = 32, transpose_threads = 256;

/// The destination is track 0, and operand i is track i + 1.
std::vector<View> tracks_of(const Formula& formula) {
  std::vector<View> tracks{formula.destination};
  tracks.insert(tracks.end(), formula.operands.begin(), formula.operands.end());
  // A formula's rank varies with the sizes, and a dynamic engine's kernel must not.
  constexpr int usual_rank = 5;
  tracks = coalesced(std::move(tracks));
  for (View& track : tracks) {
    track.shape.resize(std::max(track.rank(), usual_rank), 1);
    track.strides.resize(track.shape.size());
  }
  return tracks;
}

/// Adds the type Result, `Operands<V>`, `compute(args, operands, i)`, and `for_each_operand(args, operands, visit)`,
/// which calls `visit(track, pointer, values, layout...)` with what `layout` gives for the operand's track.
void add_formula(const Formula& formula, KernelBuilder& kernel, const std::function<Shape(size_t)>& layout) {
  FormulaInputs inputs;
  std::string members, visits;
  for (size_t i = 0; i < formula.operands.size(); ++i) {
    const View& view = formula.operands[i];
    const std::string name = fmt::format("in{}", i);
    members += fmt::format("  Wide<{}> {}[V];\n", device_type(kernel.context().plan.type(view)), name);
    visits += fmt::format("  visit({}, {}, operands.{}", i + 1, kernel.pointer(name, view), name);
    int part = 0;
    for (const int64_t value : layout(i + 1)) visits += ", " + kernel.size(fmt::format("{}_{}", name, part++), value);
    visits += ");\n";
    inputs.operands.push_back(fmt::format("operands.{}[i]", name));
  }
  kernel.pointer("output", formula.destination);
  kernel.alias("Result", device_type(formula.code.back().type));
  kernel.code(
      fmt::format("#include \"scalar.cuh\"\n"
                  "template <int V> struct Operands {{\n{}}};\n"
                  "template <int V, class Visit>\n"
                  "DEVICE void for_each_operand(const Args& args, Operands<V>& operands, Visit visit) {{\n{}}}\n"
                  "template <int V> DEVICE Result compute(const Args& args, const Operands<V>& operands, int i) {{\n"
                  "{}  return result;\n}}\n",
                  members, visits, formula_code(formula, inputs, kernel)));
}

LaunchSpec make_map(const Formula& formula, const StepContext& context, bool singly, int packs) {
  KernelBuilder kernel(context);
  const std::vector<View> tracks = tracks_of(formula);
  const Walk elements(tracks);
  const int width =
      add_width(kernel, singly ? 1 : most_packed(context.plan, tracks), [&](int v) { return elements.packs(0, v); });
  Walk walk = elements;
  walk.step_by(width);
  walk.write("element", kernel);
  add_formula(formula, kernel,
              [&](size_t track) { return Shape{elements.inner_stride(track), elements.packs(track, width) ? 1 : 0}; });
  kernel.constant("PACKS", packs);
  return kernel.finish("map.cuh", thread_for_each(ceil_div(walk.count(), packs), kernel));
}

/// An axis along which an operand lies together in memory while it is scattered along the destination's inner axis.
std::optional<int> crossing_axis(const Walk& walk) {
  for (const View& track : walk.tracks()) {
    if (std::abs(track.strides.back()) <= 1) continue;
    for (int axis = 0; axis + 1 < track.rank(); ++axis) {
      if (track.strides[axis] == 1) return axis;
    }
  }
  return std::nullopt;
}

LaunchSpec make_transpose(const Formula& formula, const StepContext& context, int row_axis) {
  KernelBuilder kernel(context);
  const Walk elements(tracks_of(formula));
  const View& destination = elements.tracks()[0];
  const int64_t rows = destination.shape[row_axis], columns = elements.inner_size();
  Walk planes = elements;
  planes.skip_axis(row_axis);
  planes.skip_axis(destination.rank() - 1);
  planes.write("plane", kernel);
  add_formula(formula, kernel, [&](size_t track) {
    return Shape{elements.tracks()[track].strides[row_axis], elements.inner_stride(track)};
  });
  kernel.constant("SIDE", transpose_side);
  kernel.constant("THREADS", transpose_threads);
  kernel.size("rows", rows);
  kernel.size("columns", columns);
  kernel.size("output_row", destination.strides[row_axis]);
  kernel.size("output_column", destination.strides.back());
  kernel.divisor("row_tiles", ceil_div(rows, transpose_side));
  kernel.divisor("column_tiles", ceil_div(columns, transpose_side));
  const int64_t tiles = planes.count() * ceil_div(rows, transpose_side) * ceil_div(columns, transpose_side);
  return kernel.finish("map_transpose.cuh", {.grid = {tiles, 1, 1}, .threads = transpose_threads});
}

}  // namespace

void offer_map(const MapStep& step, const StepContext& context, Candidates& candidates) {
  const Formula& formula = step.formula;
  const std::string precision = precision_of(context.plan, formula.destination);
  const Walk walk(tracks_of(formula));
  const std::optional<int> row_axis = crossing_axis(walk);
  constexpr double element_instructions = 20, scattered_instructions = 80;

  const auto is_strided = [](const View& track) { return std::abs(track.strides.back()) > 1; };
  const bool strided = std::any_of(walk.tracks().begin(), walk.tracks().end(), is_strided);
  const bool scattered = row_axis && walk.inner_size() > 4;
  const double singles =
      issue_cycles(context.gpu, walk.count(), scattered ? scattered_instructions : element_instructions);
  // Packs of a strided operand put each lane's load in another cache line.
  const double packed = strided ? 2 * singles : walk.packs(0, 4) ? singles / 3 : singles;
  candidates.push_back(
      single_launch("map", precision, load_cycles + packed, [&] { return make_map(formula, context, false, 1); }));
  if (context.dynamic || strided || !walk.packs(0, 4)) {
    // Single elements need several loads in flight to fill the memory bus.
    for (const int packs : {1, 4}) {
      const double cost = packs == 1 ? load_cycles + singles : 1.5 * load_cycles + 0.7 * singles;
      candidates.push_back(single_launch(fmt::format("map singly x{}", packs), precision, cost,
                                         [&, packs] { return make_map(formula, context, true, packs); }));
    }
  }
  if (!row_axis) return;

  const int64_t rows = walk.tracks()[0].shape[*row_axis], columns = walk.inner_size();
  const int64_t padded =
      walk.count() / (rows * columns) * round_up(rows, transpose_side) * round_up(columns, transpose_side);
  candidates.push_back(single_launch("transpose", precision,
                                     load_cycles + issue_cycles(context.gpu, padded, element_instructions),
                                     [&, row_axis] { return make_transpose(formula, context, *row_axis); }));
}

}  // namespace kiln::cuda
