#include "ops/attention.h"

#include <algorithm>
#include <numeric>

#include "cuda/codegen/wgmma_code.h"
#include "cuda/tactics/matrix_stack.h"
#include "cuda/tactics/support.h"
#include "cuda/tactics/tile_epilogue.h"
#include "plan/layer_info.h"

namespace kiln::cuda {
namespace {

struct AttentionProblem {
  AttentionProblem(const OpStep& attention, const StepContext& step_context)
      : step(attention),
        context(step_context),
        epilogue(step, context),
        result(operator_shape(step)),
        q(as_stack(step.inputs[0])),
        k(as_stack(step.inputs[1])),
        v(as_stack(step.inputs[2])),
        queries(q.shape[stack_rank - 2]),
        keys(k.shape[stack_rank - 2]),
        heads(element_count(result) / (queries * result.back())),
        depth(static_cast<int>(round_up(q.shape.back(), 16))),
        width(static_cast<int>(round_up(v.shape.back(), 16))) {}

  bool has_bias() const { return step.inputs.size() > 3; }
  bool takes_halves() const {
    return suits_tma(context.plan, q) && suits_tma(context.plan, k) && suits_tma(context.plan, v);
  }
  int64_t tiles(int tile_queries) const { return heads * ceil_div(queries, tile_queries); }

  /// What kernels/attention.cuh needs.
  void add_to(int tile_queries, int block_keys, bool halves, KernelBuilder& kernel) const {
    const Attention& op = *step.op.as<Attention>();
    const bool scales_early = has_bias() || !(op.scale > 0) || !halves;
    epilogue.add_to(width, kernel);
    add_stack_shape(result, kernel);
    kernel.constants({{"KEYS", block_keys},
                      {"DEPTH", depth},
                      {"SCALES_EARLY", scales_early ? 1 : 0},
                      {"ZEROES_NAN", op.zeroes_nan ? 1 : 0}});
    kernel.real("scale", op.scale);
    kernel.size("keys", keys);
    kernel.size("last_keys", (keys - 1) % block_keys + 1);
    kernel.divisor("key_blocks", ceil_div(keys, block_keys));
    kernel.divisor("head_tiles", ceil_div(queries, tile_queries));
    if (!scales_early) kernel.check_range();
    if (!has_bias()) return;
    kernel.code("#define HAS_BIAS\n");
    add_view(kernel, "bias", as_stack(step.inputs[3]));
  }

  /// A multiprocessor's cycles for the softmax of 64 queries and a block of keys.
  double softmax_cycles(int block_keys) const {
    constexpr double per_key = 4.2, per_biased_key = 6, per_block = 60;
    return block_keys * (has_bias() ? per_biased_key : per_key) + width / 2.0 + per_block;
  }

  const OpStep& step;
  const StepContext& context;
  OperatorEpilogue epilogue;
  Shape result;
  View q, k, v;
  int64_t queries, keys, heads;
  int depth, width;  ///< of a key and of a value, in whole instructions
};
using ProblemPtr = std::shared_ptr<const AttentionProblem>;

/// See kernels/wgmma_attention.cuh.
struct WgmmaAttention {
  int warpgroups, blocks_per_sm, keys;
  int stages = 0, query_slots = 0;
  int stages_at = 0, values_at = 0, stage_bytes = 0, staging_at = 0, barriers_at = 0;

  int queries() const { return 64 * warpgroups; }
  int bytes() const { return barriers_at + 12 * stages; }
  int64_t blocks(const AttentionProblem& problem) const {
    return std::min(problem.tiles(queries()), int64_t{problem.context.gpu.multiprocessors} * blocks_per_sm);
  }

  /// Lays out shared memory, and tells whether that and the registers suffice.
  bool fit(const AttentionProblem& problem) {
    constexpr int other_registers = 34, most_stages = 4, reserved_by_driver = 1024, swizzle_period = 1024;
    const int registers =
        keys / 2 + keys / 4 + problem.width / 2 + (problem.has_bias() ? keys / 2 : 0) + other_registers;
    if (registers > std::min(512 / (warpgroups * blocks_per_sm) / 8 * 8, 255)) return false;
    const Gpu& gpu = problem.context.gpu;
    const int room = std::min(gpu.shared_per_block, gpu.shared_per_multiprocessor / blocks_per_sm - reserved_by_driver);
    const bool dynamic = problem.context.dynamic;
    const int64_t key_blocks = dynamic ? 1 : ceil_div(problem.keys, keys);
    const int64_t rounds = dynamic ? most_stages : ceil_div(problem.tiles(queries()), blocks(problem));
    values_at = static_cast<int>(round_up(int64_t{2} * keys * problem.depth, swizzle_period));
    stage_bytes = values_at + static_cast<int>(round_up(int64_t{2} * keys * problem.width, swizzle_period));
    for (stages = static_cast<int>(std::min<int64_t>(rounds * key_blocks + 1, most_stages)); stages >= 2; --stages) {
      query_slots = static_cast<int>(1 + ceil_div(stages - 1, key_blocks));
      stages_at = query_slots * queries() * problem.depth * 2;
      staging_at = stages_at + stages * stage_bytes;
      barriers_at = staging_at + 4 * warpgroups * problem.epilogue.staging_bytes();
      if (bytes() <= room) return true;
    }
    return false;
  }

  double cost(const AttentionProblem& problem) const {
    constexpr double turn_latency = 260, tile_cycles = 200, l2_rate = 56, start = 3000;
    const int64_t sms = problem.context.gpu.multiprocessors, tiles = problem.tiles(queries());
    const auto turns = static_cast<double>(ceil_div(problem.keys, keys));
    const double softmax = problem.softmax_cycles(keys), tensor = keys * (problem.depth + problem.width) / 32.0;
    const double finish = tile_cycles + 2.0 * problem.width;
    const double serial = static_cast<double>(ceil_div(tiles, blocks(problem))) *
                          (turns * (softmax + tensor / 2 + turn_latency) + 2 * finish);
    const auto sm_tiles = static_cast<double>(ceil_div(tiles, sms));
    return start + four_norm({serial, sm_tiles * warpgroups * (turns * softmax + finish),
                              sm_tiles * warpgroups * turns * tensor, sm_tiles * turns * stage_bytes / l2_rate});
  }

  LaunchSpec launch(const AttentionProblem& problem) const {
    KernelBuilder kernel(problem.context);
    const int key_row = std::gcd(2 * problem.depth, 128), value_row = std::gcd(2 * problem.width, 128);
    problem.add_to(queries(), keys, true, kernel);
    add_stack_copy("q", problem.q, queries(), key_row, kernel);
    add_stack_copy("k", problem.k, keys, key_row, kernel);
    add_stack_copy("v", problem.v, keys, value_row, kernel);
    kernel.constants({{"WARPGROUPS", warpgroups},
                      {"BLOCKS_PER_SM", blocks_per_sm},
                      {"KEY_ROW_BYTES", key_row},
                      {"VALUE_ROW_BYTES", value_row},
                      {"STAGES", stages},
                      {"QUERY_SLOTS", query_slots},
                      {"STAGES_AT", stages_at},
                      {"VALUES_AT", values_at},
                      {"STAGE_BYTES", stage_bytes},
                      {"STAGING_AT", staging_at},
                      {"BARRIERS_AT", barriers_at}});
    const int64_t tiles = problem.tiles(queries());
    kernel.size("tiles", tiles);
    kernel.direction();
    kernel.code(wgmma_function(keys, {}) +
                wgmma_function(problem.width, {.a_in_registers = true, .b_transposed = true}));
    return kernel.finish("wgmma_attention.cuh", {.threads = 128 * warpgroups,
                                                 .shared_bytes = bytes(),
                                                 .persistence = {0, blocks_per_sm, static_cast<int32_t>(tiles)}});
  }
};

void offer_wgmma_attention(const ProblemPtr& problem, Candidates& candidates) {
  static constexpr std::pair<int, int> layouts[] = {{1, 2}, {1, 3}, {1, 4}, {2, 1}, {2, 2}, {3, 1}, {4, 1}};
  for (const auto& [warpgroups, blocks_per_sm] : layouts) {
    for (const int keys : {32, 48, 64, 80, 96, 112, 128, 144, 176, 208}) {
      WgmmaAttention config{warpgroups, blocks_per_sm, keys};
      if (!config.fit(*problem)) continue;
      candidates.push_back({fmt::format("wgmma-attention {}x{} blocks={}", config.queries(), keys, blocks_per_sm),
                            "fp16", config.cost(*problem),
                            [problem, config] { return std::vector{config.launch(*problem)}; },
                            fmt::format("wgmma {} {}", warpgroups, blocks_per_sm)});
    }
  }
}

/// See kernels/warp_attention.cuh.
struct WarpAttention {
  int warps, m_tiles, keys;
  bool halves = false, wmma = false;
  int stages = 1;

  int queries() const { return 16 * warps * m_tiles; }
  int bytes(const AttentionProblem& problem) const {
    const auto row = [&](int width) { return width * (halves ? 2 : 4) + 16; };
    return queries() * row(problem.depth) + stages * keys * (row(problem.depth) + row(problem.width)) +
           warps * problem.epilogue.staging_bytes();
  }

  double cost(const AttentionProblem& problem) const {
    constexpr double block_latency = 700, start = 3000, fma_cycles = 1.2;
    const Gpu& gpu = problem.context.gpu;
    const double terms = 1.0 * keys * (problem.depth + problem.width), reloads = 1 + 0.5 / m_tiles;
    const double term_cycles =
        halves ? gpu.costs.mma_instruction * gpu.costs.fp32_sums_slowdown / 32 : fma_cycles * 64 / gpu.costs.lanes;
    const double unit = problem.softmax_cycles(keys) + reloads * terms * term_cycles;
    const auto blocks = static_cast<double>(ceil_div(problem.keys, keys));
    const auto sm_tiles = static_cast<double>(ceil_div(problem.tiles(queries()), gpu.multiprocessors));
    return start +
           blocks * four_norm({m_tiles * unit + block_latency, sm_tiles * (unit * queries() / 64 + terms / 32)});
  }

  LaunchSpec launch(const AttentionProblem& problem) const {
    KernelBuilder kernel(problem.context);
    problem.add_to(queries(), keys, halves, kernel);
    for (const auto& [name, view] : {std::pair{"q", problem.q}, {"k", problem.k}, {"v", problem.v}})
      add_view(kernel, name, view);
    if (wmma) kernel.code("#define WMMA\n");
    kernel.alias("Staged", halves ? "Half" : "float");
    kernel.constants({{"WARPS", warps}, {"M_TILES", m_tiles}, {"STAGES", stages}});
    kernel.size("depth", problem.q.shape.back());
    kernel.size("width", problem.v.shape.back());
    return kernel.finish(
        "warp_attention.cuh",
        {.grid = {problem.tiles(queries()), 1, 1}, .threads = 32 * warps, .shared_bytes = bytes(problem)});
  }
};

void offer_warp_attention(const ProblemPtr& problem, bool halves, Candidates& candidates) {
  constexpr int most_accumulators = 160;
  const Gpu& gpu = problem->context.gpu;
  for (WarpAttention config :
       {WarpAttention{4, 1, 64}, {4, 2, 64}, {4, 2, 32}, {8, 1, 64}, {4, 1, 128}, {2, 1, 64}, {4, 1, 32}, {2, 1, 16}}) {
    config.halves = halves;
    config.wmma = halves && !gpu.has(Feature::mma);
    if (config.wmma && config.m_tiles > 1) continue;
    config.stages = halves && gpu.has(Feature::cp_async) ? 2 : 1;
    const bool fits =
        config.bytes(*problem) + (config.wmma ? config.warps * wmma_scratch_bytes : 0) <= gpu.shared_per_block &&
        config.m_tiles * (config.keys + problem->width) / 2 <= most_accumulators;
    if (!fits || (!halves && config.m_tiles * config.keys > 64)) continue;
    const std::string name = fmt::format("{}-attention {}x{}x{}",
                                         config.wmma ? "wmma"
                                         : halves    ? "mma"
                                                     : "plain",
                                         config.warps, 16 * config.m_tiles, config.keys);
    candidates.push_back({name, halves ? "fp16" : "fp32", config.cost(*problem),
                          [problem, config] { return std::vector{config.launch(*problem)}; }, name, halves ? 1 : 2});
  }
}

}  // namespace

void offer_attention(const OpStep& step, const StepContext& context, Candidates& candidates) {
  if (step.op.as<Attention>() == nullptr || step.stores.empty()) return;
  const auto problem = std::make_shared<const AttentionProblem>(step, context);
  const bool halves = context.gpu.has(Feature::wmma) && problem->takes_halves();
  if (halves && context.gpu.has(Feature::wgmma)) offer_wgmma_attention(problem, candidates);
  offer_warp_attention(problem, halves, candidates);
}

}  // namespace kiln::cuda
