#pragma once

#include <deque>
#include <functional>

#include "edit/editor.h"
#include "kiln/finding.h"

namespace kiln::repair {

using namespace edit;
using edit::Node;

/// Throws Error, saying why, where the repair rounds out not to be certain.
using Repair = std::function<void(Editor&)>;

struct Fault {
  Finding finding;  ///< its remedy is what a person can do
  const Node* node = nullptr;
  std::string action;  ///< what `repair` does, as a command: "fold it into a constant"
  Repair repair;       ///< starts with the editor at `node`

  Fault& tensorrt_logs(std::string message);
  Fault& remedy(std::string text);
  Fault& repaired_by(std::string what, Repair how);
};

/// What a rule reads, and where it reports.
struct Checker {
  const ModelIndex& model;
  std::deque<Fault>& faults;

  /// `node` is null for the file as a whole.
  Fault& report(std::string code, Severity severity, const Node* node, std::string message);
};

// The faults that every build repairs.
void find_bad_scales(Checker& checker);
void find_squeezed_constants(Checker& checker);

}  // namespace kiln::repair
