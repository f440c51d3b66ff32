#include "cuda/fp8_products.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/tensor.h"
#include "cuda/tactics/tactic.h"
#include "plan/step_views.h"

namespace kiln::cuda {
namespace {

constexpr DataType e4m3 = DataType::float8e4m3fn;

/// A formula that ends by quantizing to E4M3 and dequantizing.
struct Fp8Ending {
  int clip;  ///< the instruction whose result is rounded
  float scale;
};

std::optional<Fp8Ending> fp8_ending(const std::vector<Instruction>& code) {
  const auto applies = [](const Instruction& each, ScalarOp op) {
    return each.kind == Instruction::Kind::apply && each.function.op == op;
  };
  const Instruction* last = &code.back();
  float scale = 1;
  if (applies(*last, ScalarOp::mul)) {
    const int side = code[last->args[0]].kind == Instruction::Kind::constant ? 0 : 1;
    if (code[last->args[side]].kind != Instruction::Kind::constant) return std::nullopt;
    scale = code[last->args[side]].real;
    last = &code[last->args[1 - side]];
  }
  const Float8Format& format = float8_format(e4m3);
  if (!applies(*last, ScalarOp::round_digits) || last->function.alpha != static_cast<float>(format.fraction_bits) ||
      last->function.beta != format.least_normal)
    return std::nullopt;
  const Instruction& clip = code[last->args[0]];
  if (!applies(clip, ScalarOp::clip) || clip.function.alpha < -format.largest || clip.function.beta > format.largest)
    return std::nullopt;
  return Fp8Ending{last->args[0], scale};
}

/// Writes the E4M3 numbers that give `weights` when multiplied by `scale`, if there are such.
bool find_e4m3_levels(std::span<const float> weights, float scale, float* levels) {
  // Folding other factors into the weights has rounded them a few times.
  constexpr float tolerance = 0x1p-20F, least_normal = 0x1p-6F, subnormal_step = 0x1p-9F;
  constexpr uint32_t last_place = 1U << 20;
  for (const float weight : weights) {
    const float exact = weight / scale;
    const float level = std::abs(exact) < least_normal
                            ? std::round(exact / subnormal_step) * subnormal_step
                            : std::bit_cast<float>((std::bit_cast<uint32_t>(exact) + last_place / 2) & -last_place);
    const bool is_near = std::abs(level - exact) <= tolerance * std::abs(level);
    if (!is_near) return false;
    *levels++ = level;
  }
  return true;
}

/// What a step in FP8 and one in FP16 differ in.
struct Fp8Factors {
  Tensor weights, scale;
  DataType operand = e4m3;

  void swap_with(ConvStep& step) {
    std::swap(weights, step.weights);
    std::swap(scale, step.scale);
    std::swap(operand, step.operand);
  }
};

/// For an input that is still to be multiplied by `input_scale`.
std::optional<Fp8Factors> fp8_factors(const Tensor& weights, float input_scale) {
  // A filter's largest weight has one of eight fractions, and doubling all its levels keeps them E4M3 numbers.
  constexpr float top_levels[] = {448, 416, 384, 352, 320, 288, 256, 240};
  const int64_t filters = weights.shape()[0], depth = weights.count() / filters;
  Fp8Factors factors{Tensor(DataType::float32, weights.shape()), Tensor(DataType::float32, {filters})};
  for (int64_t filter = 0; filter < filters; ++filter) {
    const std::span<const float> own = elements<float>(weights).subspan(filter * depth, depth);
    float most = 0;
    for (const float weight : own) most = std::max(most, std::abs(weight));
    if (most == 0) most = 1;
    const auto* top = std::ranges::find_if(top_levels, [&](float level) {
      return find_e4m3_levels(own, most / level, factors.weights.data<float>() + filter * depth);
    });
    if (top == std::end(top_levels)) return std::nullopt;
    factors.scale.data<float>()[filter] = most / *top * input_scale;
  }
  return factors;
}

/// Smaller layers wait for memory more than for products, and may gain more by joining a chain.
bool is_large_enough_for_fp8(const ConvStep& step, const Gpu& gpu) {
  constexpr int64_t least_channels = 128, least_depth = 384;
  const int64_t count = step.weights.count();
  return step.operand == DataType::float16 && step.groups == 1 && step.input.shape[3] >= least_channels &&
         count >= least_depth * step.weights.shape()[0] && 2 * count >= gpu.shared_per_block;
}

/// Infinite if one of the steps has no wgmma kernel.
double least_wgmma_cost(const std::vector<ConvStep*>& steps, const StepContext& context) {
  double total = 0;
  for (const ConvStep* step : steps) {
    Candidates candidates;
    offer_wgmma_conv({*step}, context, candidates);
    if (candidates.empty()) return std::numeric_limits<double>::infinity();
    total += std::ranges::min_element(candidates, {}, &Candidate::cost)->cost;
  }
  return total;
}

struct Fp8Uses {
  std::vector<Formula*> writers;
  std::vector<ConvStep*> readers;  ///< that have it as their input
  size_t views = 0;                ///< of any kind
};

void store_in_fp8(Buffer& buffer, const Fp8Uses& uses, const StepContext& context) {
  std::vector<Fp8Ending> endings;
  for (const Formula* writer : uses.writers) {
    const std::optional<Fp8Ending> ending = fp8_ending(writer->code);
    if (!ending || (!endings.empty() && ending->scale != endings[0].scale)) return;
    endings.push_back(*ending);
  }
  std::vector<Fp8Factors> others;
  for (const ConvStep* reader : uses.readers) {
    if (!is_large_enough_for_fp8(*reader, context.gpu)) return;
    std::optional<Fp8Factors> other = fp8_factors(reader->weights, endings[0].scale);
    if (!other) return;
    others.push_back(std::move(*other));
  }
  Buffer other_buffer{.type = e4m3, .shape = buffer.shape};
  const auto switch_over = [&] {
    std::swap(buffer, other_buffer);
    for (size_t i = 0; i < others.size(); ++i) others[i].swap_with(*uses.readers[i]);
  };
  const double before =
      context.dynamic ? std::numeric_limits<double>::infinity() : least_wgmma_cost(uses.readers, context);
  switch_over();
  if (least_wgmma_cost(uses.readers, context) >= before) return switch_over();
  // The store itself rounds.
  for (size_t i = 0; i < endings.size(); ++i) uses.writers[i]->code.resize(endings[i].clip + 1);
}

}  // namespace

Plan with_fp8_products(Plan plan, const Gpu& gpu, bool dynamic) {
  if (!gpu.has(Feature::wgmma)) return plan;
  std::vector<Fp8Uses> uses(plan.buffers.size());
  const auto note_writer = [&](Formula& formula) { uses[formula.destination.buffer].writers.push_back(&formula); };
  for (Step& step : plan.steps) {
    for_each_view(step, [&](const View& view) { ++uses[view.buffer].views; });
    if (auto* conv = std::get_if<ConvStep>(&step.work)) uses[conv->input.buffer].readers.push_back(conv);
    if (auto* map = std::get_if<MapStep>(&step.work)) {
      note_writer(map->formula);
    } else {
      for (Store& store : *stores_of(step)) note_writer(store.formula);
    }
  }
  for (size_t id = 0; id < uses.size(); ++id) {
    const Fp8Uses& own = uses[id];
    if (plan.buffers[id].narrowed && !own.writers.empty() && !own.readers.empty() &&
        own.views == own.writers.size() + own.readers.size())
      store_in_fp8(plan.buffers[id], own, {plan, gpu, dynamic});
  }
  return plan;
}

}  // namespace kiln::cuda
