#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/options.h"
#include "heads/model_facts.h"
#include "kiln/detector.h"
#include "kiln/engine.h"

namespace kiln::cli {

/// The MODEL argument, and the options that say how its engine is built or loaded.
class ModelOptions {
 public:
  /// What a command does with the model, which decides the options that it has a use for.
  enum class Use { detect, classify, build, tensors };

  /// Pointers to this object go into `options`.
  void declare(Options& options, Use use = Use::detect);

  /// Throws Error unless `outputs` can be written, and replace neither these options' files nor `other_inputs`.
  void check_outputs(const std::vector<std::filesystem::path>& outputs,
                     std::vector<std::filesystem::path> other_inputs = {}) const;

  /// Loads an engine file, or builds an ONNX file through the cache.
  Engine open();
  /// Builds anew, and stores the detector's traits in the engine.
  Engine build_anew();

  /// An engine as its file has it, without loading it. Throws UsageError as open() does.
  ModelInfo stored_info() const;

  /// Whether build_anew() would take an engine, and keep all of its model.
  bool only_retunes() const;
  /// Whether open() would build.
  bool is_onnx() const;
  /// For an engine file, where --shape cannot build: its values, to choose among the shapes that the engine takes.
  std::map<std::string, Shape> take_shapes_for_engine();

  std::filesystem::path model;
  BuildOptions build;
  LoadOptions load;
  /// Its thresholds also serve --nms.
  DetectorOptions detector;
  heads::Thresholds given_thresholds;

 private:
  void declare_device(Options& options);
  void declare_build(Options& options);
  void declare_int8(Options& options);
  void declare_detector(Options& options, Use use);
  void declare_thresholds(Options& options, const std::vector<std::string>& needed);
  /// An option that means nothing to an engine that is built already.
  Option& add_for_build(Options& options, const std::string& spelling, std::string help, Options::Take take);

  void refuse_late_options() const;
  /// Throws UsageError for an option that turned out to mean nothing to `engine`.
  Engine checked(Engine engine) const;
  /// `build`, with what the other options add to it.
  BuildOptions completed_build();
  void add_scales(BuildOptions& options) const;
  /// Nothing for a model that has no known head, unless one was named.
  std::optional<heads::ModelFacts> facts_if_known(const BuildOptions& wanted) const;

  std::vector<std::string> given_for_build_;
  std::filesystem::path labels_file_, ranges_file_, calibration_folder_;
  std::optional<CalibrationMethod> method_;
  bool appends_nms_ = false, has_percentile_ = false;
};

/// Adds --plugins, which loads each library as it is read.
void declare_plugins(Options& options);

/// Cuts "NAME=VALUE" at its last '='. The name is empty where there is none.
std::pair<std::string, std::string> name_and_value(const std::string& text);

}  // namespace kiln::cli
