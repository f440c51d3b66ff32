#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cuda/codegen/kernel_builder.h"
#include "cuda/tactics/fused_conv.h"
#include "plan/groups.h"

namespace kiln::cuda {

/// One way to run a group of steps.
struct Candidate {
  /// The tactic and its configuration, which must not depend on batch, height or width: "wgmma 128x64 halo".
  std::string name;
  std::string precision = "fp32";
  /// Roughly how many cycles it takes.
  double cost = 0;
  /// Its launches, in order. May refer to the steps and their context.
  std::function<std::vector<LaunchSpec>()> make;
  /// Candidates that are alike share a family, so that the autotuner's shortlist can have some of each.
  std::string family;
  /// Costs compare well only within one preference. Where nothing is timed, the lowest preference wins.
  int preference = 0;
};
using Candidates = std::vector<Candidate>;

struct Offers {
  Candidates candidates;              ///< by preference, and then by cost
  std::vector<std::string> declined;  ///< the reasons of the tactics for this kind of work that offer nothing
};
/// Asks every tactic. A step without candidates runs on the host.
Offers offers_for(const Group& group, const StepContext& context);

// A tactic adds its candidates. One that can take several steps returns why it declines, or else nothing.
using Declined = std::string;
Declined offer_stem_conv(const FusedConv& fused, const StepContext& context, Candidates& candidates);
Declined offer_wgmma_conv(const FusedConv& fused, const StepContext& context, Candidates& candidates);
Declined offer_mma_conv(const FusedConv& fused, const StepContext& context, Candidates& candidates);
Declined offer_plain_conv(const FusedConv& fused, const StepContext& context, Candidates& candidates);
Declined offer_conv_chain(const Group& group, const StepContext& context, Candidates& candidates);
Declined offer_squeeze_excite(const Group& group, const StepContext& context, Candidates& candidates);
Declined offer_pool_chain(const Group& group, const StepContext& context, Candidates& candidates);
void offer_map(const MapStep& step, const StepContext& context, Candidates& candidates);
void offer_pool(const OpStep& step, const StepContext& context, Candidates& candidates);
void offer_resample(const OpStep& step, const StepContext& context, Candidates& candidates);
void offer_indexing(const OpStep& step, const StepContext& context, Candidates& candidates);
void offer_rows(const OpStep& step, const StepContext& context, Candidates& candidates);
void offer_cumulative(const OpStep& step, const StepContext& context, Candidates& candidates);
void offer_top_k(const OpStep& step, const StepContext& context, Candidates& candidates);
void offer_matmul(const OpStep& step, const StepContext& context, Candidates& candidates);
void offer_heads(const OpStep& step, const StepContext& context, Candidates& candidates);
void offer_attention(const OpStep& step, const StepContext& context, Candidates& candidates);
void offer_deformable_attention(const OpStep& step, const StepContext& context, Candidates& candidates);
void offer_bounded(const OpStep& step, const StepContext& context, Candidates& candidates);
void offer_nms(const OpStep& step, const StepContext& context, Candidates& candidates);

}  // namespace kiln::cuda
