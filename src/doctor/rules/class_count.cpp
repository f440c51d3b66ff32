// A head whose class count is not that of the names in the metadata.

#include "doctor/rules.h"
#include "heads/append_nms.h"
#include "heads/exporters.h"
#include "heads/recognise.h"

namespace kiln::doctor {
namespace {

using namespace heads;

/// Nothing where the outputs do not tell.
std::optional<int64_t> class_count(const ModelIndex& model) {
  for (const Node* node : model.nodes()) {
    const KnownTensor* scores = plugin_form(*node) ? model.inference().find(node->inputs[1]) : nullptr;
    if (scores != nullptr && scores->type.rank() > 2) return scores->type.shape[2];
  }
  try {
    return recognise_layout(facts_of(model)).traits.class_count;
  } catch (const Error&) {
    return std::nullopt;
  }
}

int64_t class_name_count(const onnx::Model& model) {
  try {
    return metadata_of(model, "names").empty() ? 0 : std::ssize(exported_names(metadata_in(model)));
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

void find_wrong_class_count(ReleaseChecker& checker) {
  const int64_t names = class_name_count(checker.model.proto());
  const std::optional<int64_t> classes =
      names > 0 && !checker.model.graph().outputs.empty() ? class_count(checker.model) : std::nullopt;
  if (!classes || *classes == names) return;
  checker
      .report("class-count", Severity::warning, nullptr,
              fmt::format("the head scores {} classes, and the metadata names {}", *classes, names))
      .remedy(fmt::format(
          "size your program's buffers for {} classes, and ignore those that were never trained; or train a head of {}",
          *classes, names));
}

}  // namespace kiln::doctor
