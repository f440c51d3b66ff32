#include "cpu/conv/choices.h"

#include <algorithm>
#include <array>

namespace kiln::cpu {
namespace {

constexpr int many_threads = 8;
constexpr std::array direct_blocks = {48, 160};
constexpr std::array tile_blocks = {64, 320};
constexpr std::array winograd_blocks = {12, 24, 54};

double as_real(int64_t value) { return static_cast<double>(value); }

bool suits_winograd(const ConvProblem& problem, const WinogradForm& form, const Machine& machine) {
  const auto suits = [&](const ConvAxis& axis) {
    return axis.kernel == winograd_filter_size && axis.dilation == 1 && axis.stride == form.stride;
  };
  if (problem.groups != 1 || problem.channel_pitch != 1 || !suits(problem.y) || !suits(problem.x)) return false;
  if (!problem.is_int8()) {
    const bool has_transform =
        problem.type == DataType::float32 || (problem.type == DataType::bfloat16 && machine.isa.bfloat16 != nullptr);
    return has_transform && problem.weight_kind != WeightKind::whole && problem.channels >= machine.lanes();
  }
  const int64_t largest_sum = problem.channels * winograd_filter_size * winograd_filter_size * INT8_MIN * INT8_MIN;
  return machine.isa.int8->winograd != nullptr && form.has_whole_points() && problem.channels >= 2 * machine.lanes() &&
         largest_sum <= INT32_MAX >> form.lost_bits();
}

/// The whole depth is one product, so a panel must fit the second-level cache.
bool suits_pairing(const ConvProblem& problem, const Machine& machine) {
  constexpr int64_t least_channels = 32, most_channels = 3072;
  return machine.isa.paired != nullptr && problem.weight_kind == WeightKind::learned && problem.groups == 1 &&
         problem.channel_pitch == 1 && problem.channels >= least_channels && problem.channels <= most_channels;
}

bool suits_dots(const ConvProblem& problem, const Machine& machine) {
  return !problem.is_int8() && problem.groups == 1 && problem.channel_pitch == 1 &&
         problem.channels % machine.lanes() == 0 && 2 * problem.filters <= machine.lanes();
}

bool suits_halves(const ConvProblem& problem, const Machine& machine) {
  return machine.isa.halves != nullptr && problem.allows_halves && problem.weight_kind == WeightKind::learned &&
         problem.groups == 1 && problem.channel_pitch == 1 && problem.channels % half_lanes == 0 &&
         round_up(problem.filters, machine.lanes()) % half_lanes == 0;
}

/// A wider window would make a patch that is mostly halo.
bool suits_tiles(const ConvProblem& problem, const Machine& machine) {
  constexpr int64_t widest_window = 16, most_channels = 1 << 14;
  const auto suits = [](const ConvAxis& axis) { return std::max(axis.reach(), axis.stride) <= widest_window; };
  return machine.isa.tiles != nullptr && problem.groups == 1 && problem.channel_pitch == 1 && suits(problem.y) &&
         suits(problem.x) && problem.channels <= most_channels &&
         (problem.is_int8() || (problem.allows_bfloat16 && machine.isa.bfloat16 != nullptr));
}

/// The time that one row of input takes to be multiplied by one tap of the weights.
double row_cost(const WeightLayout& layout, const Choice& choice, const Machine& machine) {
  constexpr double narrow_tile_cost = 0.2;  // a tile of one vector spends this share more, on loads
  const double vectors = as_real(layout.columns() / machine.lanes()), panels = as_real(std::ssize(layout.panels));
  const double depth = as_real(layout.depth);
  if (choice.products == Products::plain) return depth * (vectors + narrow_tile_cost * panels);
  constexpr double share_in_halves = 0.65;  // with the conversions
  if (choice.products == Products::halves) return share_in_halves * depth * (vectors + narrow_tile_cost * panels);
  if (choice.products == Products::dots) {
    constexpr double load_cost = 1.5, adding_up_cost = 12;
    return as_real(layout.steps) * load_cost + as_real(layout.panels[0].count) * adding_up_cost / as_real(layout.taps);
  }

  constexpr double balancing_cost = 7, scaling_cost = 2;  // for each vector of input, and of sums
  const bool is_wide = machine.lanes() == max_lanes;
  const double share = !has_separate_adders() ? 1.5 : !is_wide ? 1 : choice.vectors == 4 ? 0.76 : 0.73;
  return (depth * share + scaling_cost) * vectors + (depth / as_real(machine.lanes()) + 1) * balancing_cost;
}

double tiles_cost(const ConvProblem& problem, const WeightLayout& layout) {
  constexpr double product_cost = 3, storing_cost = 3;  // for each row of a tile of sums
  const double halo = as_real(problem.x.reach() - 1) / as_real(problem.x.stride * problem.x.output);
  const double per_row = as_real(layout.taps * layout.steps / layout.tile_steps) * product_cost + storing_cost;
  return as_real(round_up(problem.pixels(), tile_side) * layout.columns() / tile_side) * (1 + halo) * per_row;
}

double winograd_cost(const ConvProblem& problem, const Choice& choice, const WeightLayout& layout,
                     const Machine& machine) {
  constexpr double transform_cost = 6;     // for each vector that goes into or comes out of the products
  constexpr double streaming_cost = 0.25;  // for each byte that comes from beyond the second-level cache
  constexpr int64_t cached_bytes = 768 << 10;
  const WinogradForm form = winograd_forms[choice.form];
  const int64_t tiles =
      problem.batch * ceil_div(problem.y.output, form.outputs) * ceil_div(problem.x.output, form.outputs);
  const int64_t panels = std::ssize(layout.panels);
  const int64_t blocks = winograd_split(tiles, choice, layout, machine).parts;
  const double products = as_real(tiles * form.products() * form.products());
  // Threads that share a block each transform its input.
  const double repeats = as_real(std::min(ceil_div(machine.threads, blocks), panels));
  const double transforms =
      as_real(ceil_div(layout.depth, machine.lanes())) * repeats + as_real(layout.columns() / machine.lanes());
  const int64_t input_bytes = tiles * form.products() * form.products() * layout.depth * step_bytes;
  const double streaming =
      streaming_cost * as_real((layout.bytes() > cached_bytes ? layout.bytes() * blocks : 0) +
                               (input_bytes > 2 * cached_bytes * blocks ? input_bytes * panels : 0));
  return std::max(products * row_cost(layout, choice, machine), streaming) + products * transforms * transform_cost;
}

}  // namespace

Split winograd_split(int64_t tiles, const Choice& choice, const WeightLayout& layout, const Machine& machine) {
  const int64_t fewest_tiles = machine.kernels().tile_rows.by_vectors[layout.widest() / machine.lanes()];
  int64_t count = std::max<int64_t>((tiles + choice.block / 2) / choice.block, 1);
  while (count * std::ssize(layout.panels) % machine.threads != 0 && tiles / (count + 1) >= fewest_tiles) ++count;
  return {tiles, ceil_div(tiles, count)};
}

double estimated_cost(const ConvProblem& problem, const Choice& choice, const Machine& machine, double byte_price) {
  const WeightLayout layout(problem, choice, machine);
  const double weights = as_real(layout.bytes()) * byte_price;
  if (choice.products == Products::tiles) return tiles_cost(problem, layout) + weights;
  if (choice.form != Choice::direct) return winograd_cost(problem, choice, layout, machine) + weights;
  constexpr int64_t fewest_paired_rows = 4;  // fewer would wait for their own sums
  const int64_t rows = std::max(problem.pixels(), choice.products == Products::paired ? fewest_paired_rows : 0);
  return as_real(rows * layout.taps) * row_cost(layout, choice, machine) + weights;
}

std::vector<Choice> all_choices(const ConvProblem& problem, const Machine& machine) {
  const int64_t filters = problem.is_depthwise() ? problem.filters : problem.filters / problem.groups;
  const auto at_most = [&](int vectors) {
    return static_cast<int>(Split(ceil_div(filters, machine.lanes()), vectors).size);
  };
  const int widest =
      at_most(slide_for(problem, machine) != nullptr ? max_panel_vectors : machine.kernels().tile_rows.widest());
  const bool pairs = suits_pairing(problem, machine);

  std::vector<Choice> choices;
  const auto offer = [&](const Choice& choice) {
    if (std::find(choices.begin(), choices.end(), choice) == choices.end()) choices.push_back(choice);
  };
  for (const int block : direct_blocks) offer({Choice::direct, widest, block});
  offer({Choice::direct, at_most(2), direct_blocks.back()});
  if (pairs && problem.type == DataType::float32 && problem.y.is_pointwise() && problem.x.is_pointwise()) {
    for (const int block : direct_blocks) {
      for (const int most : {3, widest})
        offer({Choice::direct, at_most(std::min(most, widest)), block, Products::paired});
    }
  }
  if (suits_dots(problem, machine)) offer({Choice::direct, 1, direct_blocks.back(), Products::dots});
  for (const int block : direct_blocks) {
    if (suits_halves(problem, machine))
      offer({Choice::direct, machine.kernels().tile_rows.widest(), block, Products::halves});
  }
  if (suits_tiles(problem, machine)) {
    for (const int block : tile_blocks) {
      for (const int64_t most : {4, 16}) {
        const auto vectors = static_cast<int>(std::min(most, round_up(ceil_div(filters, tile_side), 4)));
        offer({Choice::direct, vectors, block, Products::tiles});
      }
    }
  }
  for (int form = 0; form < winograd_form_count; ++form) {
    if (!suits_winograd(problem, winograd_forms[form], machine)) continue;
    for (const int block : winograd_blocks) {
      offer({form, widest, block});
      if (pairs) offer({form, widest, block, Products::paired});
      if (pairs) offer({form, at_most(2), block, Products::paired});
    }
    // Narrow panels let many threads share the weights out, where the tiles are few.
    for (int vectors = 2; vectors > 0 && machine.threads >= many_threads; --vectors) {
      offer({form, at_most(vectors), winograd_blocks.back()});
    }
  }
  return choices;
}

std::vector<Choice> shortlist(const ConvProblem& problem, const Machine& machine, double byte_price) {
  const size_t most = machine.threads >= many_threads ? 12 : 8;
  // Many threads are bound by memory in ways that the cost model misses, and are quickly timed.
  const double hopeless = machine.threads >= many_threads ? 1.9 : 1.35;
  constexpr double other_block_cost = 1.05;
  constexpr double variant_cost = 1.06;  // so that variants of the favourite do not crowd the other algorithms out
  std::vector<std::pair<double, Choice>> ranked;
  for (const Choice& choice : all_choices(problem, machine)) {
    const int usual = choice.products == Products::tiles ? tile_blocks.back()
                      : choice.form == Choice::direct    ? direct_blocks.back()
                                                         : winograd_blocks[1];
    const double cost = estimated_cost(problem, choice, machine, byte_price);
    ranked.emplace_back(cost * (choice.block == usual ? 1 : other_block_cost), choice);
  }
  std::vector<Choice> choices;
  double limit = 0;
  while (choices.size() < most && !ranked.empty()) {
    const auto best =
        std::min_element(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
    if (choices.empty()) limit = hopeless * best->first;
    if (best->first > limit) break;
    // Winograd's forms are much alike, so the last place is kept for a direct convolution.
    const auto is_direct = [](const Choice& choice) { return choice.form == Choice::direct; };
    if (choices.size() + 1 == most && !is_direct(best->second) && std::ranges::none_of(choices, is_direct)) {
      ranked.erase(best);
      continue;
    }
    choices.push_back(best->second);
    ranked.erase(best);
    for (auto& [cost, other] : ranked) {
      if (other.form == choices.back().form && other.products == choices.back().products) cost *= variant_cost;
    }
  }
  return choices;
}

}  // namespace kiln::cpu
