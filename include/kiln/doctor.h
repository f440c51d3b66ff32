#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/engine.h"
#include "kiln/export.h"
#include "kiln/finding.h"

namespace kiln {

struct DoctorOptions {
  std::string tensorrt;                 ///< a release such as "8.2"; empty for the faults of the file itself
  std::map<std::string, Shape> shapes;  ///< by input name, or "" for the only input; guessed where not given
  std::optional<Ranges> ranges;         ///< INT8 ranges that go with the model
};

struct Diagnosis {
  std::vector<Finding> findings;  ///< errors first
  std::string tensorrt;           ///< the release that was named, or that the log names
  std::string oldest_tensorrt;    ///< with no release named: the oldest that takes the file, if any does
};

/// The TensorRT release that a JetPack ships: "8.2.1" for "4.6.1". Throws Error for an unknown JetPack.
KILN_API std::string tensorrt_of_jetpack(std::string_view jetpack);

/// The releases that the rules were written for: "7.0 to 11.1".
KILN_API std::string covered_tensorrt_releases();

/// Finds every known fault of an ONNX file. A file that is no model at all is a finding too.
KILN_API Diagnosis diagnose(const std::filesystem::path& model, const DoctorOptions& options = {});

/// Explains the errors in the text that trtexec, or another program that uses TensorRT, printed.
KILN_API Diagnosis explain_log(std::string_view log);

/// `ranges`, if set, are written into the model as Q/DQ nodes.
struct FixOptions : DoctorOptions {
  std::vector<std::string> outputs;  ///< the tensors to keep; empty for the model's own outputs
  bool dynamic_batch = false;
  std::optional<NmsForm> nms_form;  ///< appends NMS to a bare YOLO head, or converts the plugin that is there
  NmsOptions nms;                   ///< for NMS that is appended
  bool compare = true;              ///< whether to run both files through the reference evaluator
};

/// Both files on one seeded random input.
struct Comparison {
  std::map<std::string, Shape> shapes;
  double largest_difference = 0;  ///< infinite where an output's shape differs
  std::string output;             ///< where it is
};

struct FixReport {
  std::vector<Finding> repaired;   ///< each `remedy` says what was done
  std::vector<Finding> remaining;  ///< the findings of the file that was written
  std::vector<Comparison> comparisons;
};

/// Writes `fixed`, with every certain repair made, even where faults remain. Never changes `model`.
KILN_API FixReport fix(const std::filesystem::path& model, const std::filesystem::path& fixed,
                       const FixOptions& options = {});

}  // namespace kiln
