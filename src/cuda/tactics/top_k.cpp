#include <algorithm>
#include <bit>
#include <cmath>

#include "cuda/tactics/support.h"
#include "ops/reduce.h"

namespace kiln::cuda {
namespace {

/// As many keys, and as many ranks, as fit the shared memory of every GPU.
constexpr int64_t most_top_k = 4096, longest_counted_row = 12288;

/// What top_k_row.cuh needs.
KernelBuilder top_k_kernel(const TopK& op, int threads, const OpStep& step, const StepContext& context) {
  KernelBuilder kernel(context);
  const std::vector<int> row_axes = other_axes(step.inputs[0].rank(), {op.axis});
  std::vector<View> tracks;
  for (const auto& [name, view] :
       {std::pair{"input", step.inputs[0]}, {"values", step.outputs[0]}, {"positions", step.outputs[1]}}) {
    kernel.pointer(name, view);
    kernel.size(fmt::format("{}_step", name), view.strides[op.axis]);
    tracks.push_back(only_axes(view, row_axes));
  }
  Walk(tracks).write("row", kernel);
  kernel.size("length", step.inputs[0].shape[op.axis]);
  kernel.size("k", op.k);
  kernel.constants({{"LARGEST", op.largest ? 1 : 0}, {"THREADS", threads}});
  return kernel;
}

void offer_pruned_top_k(const TopK& op, const OpStep& step, const StepContext& context, Candidates& candidates) {
  constexpr int threads = 1024, static_bytes = 256;
  constexpr int64_t most_each = 24, elements_of_block = 64;
  const int64_t length = step.inputs[0].shape[op.axis], rows = step.inputs[0].count() / length;
  const int64_t bytes = length * static_cast<int64_t>(sizeof(uint64_t)), each = ceil_div(length, threads);
  // A longer row of a dynamic engine would need another kernel.
  if (context.dynamic || each <= 2 || each > most_each || op.k > threads / 2 ||
      bytes + static_bytes > context.gpu.shared_per_block)
    return;
  const int64_t slices = std::clamp(context.gpu.multiprocessors / rows, each, ceil_div(length, elements_of_block));
  constexpr double key_instructions = 20, other_instructions = 200, survivors_for_k = 3, compare_instructions = 4;
  const double survivors = survivors_for_k * static_cast<double>(op.k);
  const double cost = 3 * load_cycles +
                      issue_cycles(context.gpu, rows * slices * threads,
                                   key_instructions * static_cast<double>(each) + other_instructions) +
                      issue_cycles(context.gpu, rows, survivors * survivors * compare_instructions);
  candidates.push_back(
      single_launch("top-k pruned", precision_of(context.plan, step.inputs[0]), cost, [=, &step, &context] {
        KernelBuilder kernel = top_k_kernel(op, threads, step, context);
        kernel.constant("MOST_EACH", each);
        kernel.divisor("slices", slices);
        return kernel.finish("top_k_pruned.cuh", {{rows * slices, 1, 1}, threads, static_cast<int>(bytes)});
      }));
}

}  // namespace

void offer_top_k(const OpStep& step, const StepContext& context, Candidates& candidates) {
  const auto* op = step.op.as<TopK>();
  if (op == nullptr || size_of(context.plan.type(step.inputs[0])) > sizeof(uint32_t)) return;
  const int64_t length = step.inputs[0].shape[op->axis], rows = step.inputs[0].count() / length;
  const std::string precision = precision_of(context.plan, step.inputs[0]);

  for (const int threads : {128, 1024}) {
    if (op->k > most_top_k) break;
    constexpr double key_instructions = 50, sort_instructions = 500, barrier_cycles = 6000;
    const auto keys = static_cast<double>(ceil_div(length, threads));
    const double cost = barrier_cycles + keys * load_cycles +
                        issue_cycles(context.gpu, rows * threads, keys * key_instructions + sort_instructions);
    candidates.push_back(single_launch(fmt::format("top-k {}", threads), precision, cost, [=, &step, &context] {
      KernelBuilder kernel = top_k_kernel(*op, threads, step, context);
      // With room to spare, fewer passes find a threshold.
      const auto roomy = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(op->k + op->k / 4)));
      const int64_t capacity = std::clamp<int64_t>(roomy, 128, most_top_k);
      kernel.size("capacity", capacity);
      return kernel.finish("top_k.cuh", {{rows, 1, 1}, threads, static_cast<int>(capacity * sizeof(uint64_t))});
    }));
  }

  offer_pruned_top_k(*op, step, context, candidates);

  struct Counting {
    int lanes, packs, threads;
  };
  for (const Counting config : {Counting{1, 1, 64}, {32, 4, 256}, {32, 4, 1024}}) {
    if (length > longest_counted_row) break;
    const int64_t step_keys = int64_t{4} * config.lanes * config.packs, padded = round_up(length, step_keys);
    const int64_t places = int64_t{context.gpu.multiprocessors} * 1024 / config.threads;
    const int64_t slices = std::clamp<int64_t>(places / rows, 1, ceil_div(length * config.lanes, config.threads));
    // An element is dropped once k better ones are found.
    constexpr double key_instructions = 5, load_instructions = 12, serial_cycles = 8;
    const double spread = 1 + std::log(static_cast<double>(length) / static_cast<double>(op->k));
    const double seen =
        std::min(static_cast<double>(op->k) * spread + static_cast<double>(step_keys), static_cast<double>(padded));
    const double cost = 2 * load_cycles + serial_cycles * static_cast<double>(padded) / config.lanes +
                        issue_cycles(context.gpu, rows * length, seen * key_instructions) +
                        issue_cycles(context.gpu, rows * slices * padded, load_instructions);
    const std::string name = fmt::format("top-k counting {}x{}", config.threads / config.lanes, config.lanes);
    candidates.push_back(single_launch(name, precision, cost, [=, &step, &context] {
      KernelBuilder kernel = top_k_kernel(*op, config.threads, step, context);
      kernel.constants({{"LANES", config.lanes}, {"PACKS", config.packs}});
      kernel.size("padded", padded);
      kernel.divisor("slices", slices);
      return kernel.finish("top_k_counting.cuh",
                           {{rows * slices, 1, 1}, config.threads, static_cast<int>(padded * sizeof(uint32_t))});
    }));
  }
}

}  // namespace kiln::cuda
