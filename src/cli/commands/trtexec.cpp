#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "cli/trtexec/log.h"
#include "cli/trtexec/reports.h"
#include "cli/trtexec/setup.h"
#include "cli/trtexec/shapes.h"
#include "cli/trtexec/tensors.h"

namespace kiln::cli::trtexec {
namespace {

class TrtexecCommand : public Command {
 public:
  void declare(Options& options) override { options.take_all(arguments_); }

  int run() override {
    print_banner("RUNNING");
    try {
      const Flags flags(arguments_);
      if (arguments_.empty() || flags.has("help")) {
        print_flag_help();
        return 0;
      }
      build_and_time(flags);
      print_banner("PASSED");
      return 0;
    } catch (const Error& error) {
      log_error(error.what());
      if (!error.hint().empty()) log_error("hint: " + error.hint());
    } catch (const std::exception& error) {
      log_error(error.what());
    }
    if (!is_set_up_) log_error("Engine set up failed");
    print_banner("FAILED");
    return exit_failure;
  }

 private:
  void print_banner(std::string_view outcome) const {
    print_line(
        escaped(fmt::format("&&&& {} TensorRT.trtexec [Kiln] # kiln trtexec {}", outcome, joined(arguments_, " "))));
  }

  void build_and_time(const Flags& flags) {
    constexpr size_t most_profile_runs = 200;
    forward_library_log(flags.has("verbose"));
    log_info("This is Kiln, not TensorRT. For TensorRT itself, or DeepStream, `kiln fix` writes an ONNX file.");
    for (const std::string& note : flags.notes()) log_info(note);
    const TimingOptions timing(flags);
    check_files(flags);
    if (flags.has("helpBuildRoute") || flags.has("dryRun")) return log_info("There are no build routes to list.");
    if (flags.has("getPlanVersionOnly")) return describe_plan(flags);
    const trt::CudaEngine made = set_up_engine(flags);
    const Engine& engine = made.engine();
    is_set_up_ = true;
    report_layers(flags, made);
    report_profiles(flags, made);
    if (flags.has("timeDeserialize")) return time_loading(engine);
    if (flags.has("buildOnly") || flags.has("skipInference"))
      return log_info("Skipped inference phase since --skipInference is added.");

    const std::vector<Shape> shapes = inference_shapes(flags, made);
    const std::vector<Tensor> inputs = inference_inputs(flags, engine, shapes);
    log_info("Starting inference");
    const std::vector<Query> queries = time_queries(engine, inputs, timing);
    log_summary(queries, timing);
    report_times(flags, queries);
    report_outputs(flags, engine, inputs);
    report_profile(flags, engine, shapes, static_cast<int>(std::min(queries.size(), most_profile_runs)));
    dump_raw_bindings(flags, engine, inputs);
    save_debug_tensors(flags, engine, inputs);
    check_accuracy(flags, engine, shapes);
  }

  static void describe_plan(const Flags& flags) {
    if (!flags.has("loadEngine")) fail("--getPlanVersionOnly needs --loadEngine");
    const ModelInfo info = read_model_info(flags.text("loadEngine"));
    if (!info.is_engine) fail("{} is an ONNX model, not an engine", flags.text("loadEngine"));
    log_info(fmt::format("The plan is a Kiln engine for {}, and of no TensorRT version.",
                         info.target.empty() ? info.device : info.target));
  }

  std::vector<std::string> arguments_;
  bool is_set_up_ = false;
};

const Registered<TrtexecCommand> trtexec_command("trtexec",
                                                 "Build and time an engine, with trtexec's flags and output");

}  // namespace
}  // namespace kiln::cli::trtexec
