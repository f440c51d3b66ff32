#include "cuda/tactics/tactic.h"

#include <algorithm>
#include <limits>

#include "ops/reduce.h"

namespace kiln::cuda {
namespace {

/// Kernels number elements with an int, and may count a little past the end. None is made for an empty tensor.
bool can_be_numbered(const std::vector<View>& views) {
  constexpr int64_t most = std::numeric_limits<int32_t>::max() - (1 << 20);
  return std::all_of(views.begin(), views.end(),
                     [](const View& view) { return view.count() > 0 && view.count() <= most; });
}

bool has_doubles(const std::vector<View>& views, const Plan& plan) {
  return std::any_of(views.begin(), views.end(),
                     [&](const View& view) { return plan.type(view) == DataType::float64; });
}

void note(Offers& offers, Declined reason) {
  const bool is_new = std::find(offers.declined.begin(), offers.declined.end(), reason) == offers.declined.end();
  if (!reason.empty() && is_new) offers.declined.push_back(std::move(reason));
}

void offer_convolution(const Group& group, const StepContext& context, Offers& offers) {
  FusedConv fused{std::get<ConvStep>(context.plan.steps[group.steps[0]].work)};
  if (const Declined reason = fused.take_rest(group, context.plan); !reason.empty()) return note(offers, reason);
  if (is_float8(fused.step.operand)) return note(offers, offer_wgmma_conv(fused, context, offers.candidates));
  int preference = 0;
  for (const auto tactic : {offer_stem_conv, offer_wgmma_conv, offer_mma_conv, offer_plain_conv}) {
    const size_t first = offers.candidates.size();
    note(offers, tactic(fused, context, offers.candidates));
    for (size_t i = first; i < offers.candidates.size(); ++i) offers.candidates[i].preference = preference;
    ++preference;
  }
}

void offer_normalized_conv(const Group& group, const StepContext& context, Offers& offers) {
  if (!context.gpu.has(Feature::wgmma)) return note(offers, "a LayerNorm joins a linear layer only on sm_90");
  auto found = as_normalized_conv(group, context.plan);
  if (const auto* reason = std::get_if<std::string>(&found)) return note(offers, *reason);
  const auto both = std::make_shared<const NormalizedConv>(std::move(std::get<NormalizedConv>(found)));
  note(offers, offer_wgmma_conv({.step = both->step, .normalized = both}, context, offers.candidates));
}

void offer_operator(const OpStep& step, const StepContext& context, Candidates& candidates) {
  offer_indexing(step, context, candidates);
  offer_heads(step, context, candidates);
  offer_bounded(step, context, candidates);
  if (has_doubles(step.inputs, context.plan)) return;
  for (const auto tactic : {offer_pool, offer_resample, offer_rows, offer_cumulative, offer_top_k, offer_matmul,
                            offer_attention, offer_deformable_attention, offer_nms}) {
    tactic(step, context, candidates);
  }
}

}  // namespace

Offers offers_for(const Group& group, const StepContext& context) {
  if (!can_be_numbered(group.access.reads) || !can_be_numbered(group.access.writes)) {
    return {.declined = {"a tensor is empty, or has over 2^31 elements"}};
  }
  Offers offers;
  const Step& first = context.plan.steps[group.steps[0]];
  const auto* other = std::get_if<OpStep>(&first.work);
  if (context.as_chain) {
    const bool squeezes = other != nullptr && other->op.as<Reduce>() != nullptr;
    note(offers, (squeezes ? offer_squeeze_excite : offer_conv_chain)(group, context, offers.candidates));
    return offers;
  }
  if (std::holds_alternative<ConvStep>(first.work)) offer_convolution(group, context, offers);
  if (group.steps.size() == 1) {
    if (const auto* map = std::get_if<MapStep>(&first.work)) offer_map(*map, context, offers.candidates);
    if (other != nullptr) offer_operator(*other, context, offers.candidates);
  } else if (other != nullptr && other->op.as<Normalize>() != nullptr &&
             std::holds_alternative<ConvStep>(context.plan.steps[group.steps[1]].work)) {
    offer_normalized_conv(group, context, offers);
  }
  if (!has_doubles(group.access.reads, context.plan)) note(offers, offer_pool_chain(group, context, offers.candidates));
  std::stable_sort(offers.candidates.begin(), offers.candidates.end(), [](const Candidate& a, const Candidate& b) {
    return std::pair(a.preference, a.cost) < std::pair(b.preference, b.cost);
  });
  return offers;
}

}  // namespace kiln::cuda
