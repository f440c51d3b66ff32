#include <chrono>

#include "base/error.h"
#include "base/files.h"
#include "cli/command.h"
#include "cli/model_options.h"
#include "cli/summary.h"
#include "cli/terminal.h"
#include "kiln/ranges.h"

namespace kiln::cli {
namespace {

class BuildCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("-o,--output FILE", "The engine to write (default: MODEL, ending in .kiln)", output_);
    options.add("--no-recipe", "Leave the ONNX out of a fixed-shape CUDA engine",
                [this](auto&) { model_.build.recipe = false; });
    options.add("--save-ranges FILE", "Write the INT8 ranges as a TensorRT calibration cache", ranges_file_);
    options.add_flag("--json", "Print the summary as JSON", json_);
    model_.declare(options, ModelOptions::Use::build);
  }

  int run() override {
    if (output_.empty()) output_ = std::filesystem::path(model_.model).replace_extension(".kiln");
    check_outputs({output_, ranges_file_}, {});
    const bool is_in_place = resolved(output_) == resolved(model_.model) && model_.only_retunes();
    model_.check_outputs({is_in_place ? "" : output_, ranges_file_});
    const auto start = std::chrono::steady_clock::now();
    const Engine engine = model_.build_anew();
    if (!ranges_file_.empty() && engine.ranges().empty()) {
      throw Error("the engine has no ranges for --save-ranges", "they come from --calibrate or --ranges");
    }
    engine.save(output_);
    if (!ranges_file_.empty()) write_file(ranges_file_, format_calibration_cache(engine.ranges()));
    const double seconds = seconds_since(start);

    const ModelInfo info = info_of(engine, model_.build);
    if (json_) {
      Json::Members members = summary_members(info);
      members.insert(members.begin(), {{"engine", output_.string()}, {"seconds", Json::rounded(seconds, 3)}});
      print_line(Json::object(members).text());
    } else {
      print_line(fmt::format("Built {} in {:.1f} s", escaped(output_.string()), seconds));
      print_summary(info);
    }
    return 0;
  }

 private:
  ModelOptions model_;
  std::filesystem::path output_, ranges_file_;
  bool json_ = false;
};

const Registered<BuildCommand> build_command("build", "Build an engine from an ONNX model, or retune an engine",
                                             {"best.onnx -o best.kiln", "best.onnx -o int8.kiln --calibrate photos/",
                                              "dynamic.onnx --min-shape 1x3x320x320 --max-shape 8x3x640x640",
                                              "best.onnx -o orin.kiln --target sm_87 --jetpack 6"});

}  // namespace
}  // namespace kiln::cli
