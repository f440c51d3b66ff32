#pragma once

#include "doctor/release.h"
#include "kiln/doctor.h"
#include "repair/checker.h"

namespace kiln::doctor {

using namespace repair;

/// A checker that also knows the target release, and what else the user asked for.
struct ReleaseChecker : Checker {
  const FixOptions& options;
  std::optional<Release> release;

  /// False where no release is named.
  bool is_before(Release other) const { return release && *release < other; }
  bool is_within(Release first, Release end) const { return is_before(end) && !is_before(first); }
  bool is_within(Releases releases) const { return release && releases.contains(*release); }
  /// "TensorRT 8.2".
  std::string tensorrt() const { return release ? "TensorRT " + release->name() : "TensorRT"; }
};

// Each is in the file for its kind of fault, under rules/.
void find_collapsed_scores(ReleaseChecker& checker);
void find_local_functions(ReleaseChecker& checker);
void find_unchosen_outputs(ReleaseChecker& checker);
void find_spare_outputs(ReleaseChecker& checker);
void find_slice_assignments(ReleaseChecker& checker);
void find_baked_batch(ReleaseChecker& checker);
void find_baked_size(ReleaseChecker& checker);
void find_nms_traps(ReleaseChecker& checker);
void find_unsupported_nms(ReleaseChecker& checker);
void find_range_faults(ReleaseChecker& checker);
void find_refused_quantizers(ReleaseChecker& checker);
void find_uint8(ReleaseChecker& checker);
void find_missing_operators(ReleaseChecker& checker);
void find_computed_constants(ReleaseChecker& checker);
void find_reused_names(ReleaseChecker& checker);
void find_branches(ReleaseChecker& checker);
void find_sequences(ReleaseChecker& checker);
void find_missing_types(ReleaseChecker& checker);
void find_operand_types(ReleaseChecker& checker);
void find_mixed_integers(ReleaseChecker& checker);
void find_decomposed_layer_norms(ReleaseChecker& checker);
void find_refused_forms(ReleaseChecker& checker);
void find_newer_opset(ReleaseChecker& checker);
void find_clamped_int64(ReleaseChecker& checker);
void find_fp16_overflow(ReleaseChecker& checker);
void find_wrong_class_count(ReleaseChecker& checker);
void find_invalid_nodes(ReleaseChecker& checker);
void find_unchecked(ReleaseChecker& checker);

/// Whether import refused the node for want of something in Kiln, and not for a fault in it.
bool is_beyond_kiln(const ModelIndex& model, const ImportFault& fault);
/// Whether find_slice_assignments() deals with a ScatterND node.
bool is_slice_assignment(const ModelIndex& model, const Node& node);

}  // namespace kiln::doctor
