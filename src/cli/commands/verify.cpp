#include "kiln/verify.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/command.h"
#include "cli/json.h"
#include "cli/tensor_files.h"
#include "cli/terminal.h"

namespace kiln::cli {
namespace {

Json deviation_json(const Deviation& deviation) {
  return Json::object({{"name", deviation.name}, {"error", deviation.error}});
}

Json deviations_json(const std::vector<Deviation>& deviations) {
  std::vector<Json> items(deviations.size());
  std::transform(deviations.begin(), deviations.end(), items.begin(), deviation_json);
  return items;
}

void print_deviations(const std::string& heading, const std::vector<Deviation>& deviations, size_t most) {
  Table table({">relative error", heading});
  for (size_t index = 0; index < std::min(most, deviations.size()); ++index) {
    table.add({fmt::format("{:.2e}", deviations[index].error), deviations[index].name});
  }
  table.print();
  print_line("");
}

void print_verification(const Verification& result) {
  constexpr size_t most_layers = 15;
  if (!result.int8_layers.empty()) print_deviations("added by INT8 in layer", result.int8_layers, most_layers);
  print_deviations("output", result.outputs, result.outputs.size());
  if (const auto& layer = result.first_layer) {
    print_line(fmt::format("They first part at {}, by {:.2e}.", escaped(layer->name), layer->error));
  }
  print_line(fmt::format("{}: the engine is {} {:g} of the reference evaluator.", result.passed ? "PASSED" : "FAILED",
                         result.passed ? "within" : "not within", result.tolerance));
}

class VerifyCommand : public Command {
 public:
  void declare(Options& options) override {
    inputs_.declare(options, "An input's values (default: random ones)");
    options
        .add("--seed N", "For the random inputs (default 0)",
             [this](auto& text) { options_.seed = integer_within(text, 0, INT32_MAX); })
        .excludes({"--input"});
    options.add("--tolerance E", "The relative error allowed (default: by the precision)",
                [this](auto& text) { options_.tolerance = number_within(text, 1e-30, 1e6); });
    options.add_flag("--json", "Print JSON", json_);
    model_.declare(options, ModelOptions::Use::tensors);
  }

  int run() override {
    inputs_.lend_shapes(model_);
    const Engine engine = model_.open();
    if (!inputs_.empty()) options_.inputs = inputs_.read(engine.inputs());
    ProgressBar bar;
    bar.show("running the reference evaluator", 0, 0);
    const Verification result = verify(engine, options_);
    if (json_) {
      print_line(Json::object({{"passed", result.passed},
                               {"tolerance", result.tolerance},
                               {"outputs", deviations_json(result.outputs)},
                               {"first_layer", result.first_layer ? deviation_json(*result.first_layer) : Json()},
                               {"int8_layers", deviations_json(result.int8_layers)}})
                     .text());
    } else {
      print_verification(result);
    }
    return result.passed ? 0 : exit_failure;
  }

 private:
  ModelOptions model_;
  InputFiles inputs_;
  VerifyOptions options_;
  bool json_ = false;
};

const Registered<VerifyCommand> verify_command("verify", "Check an engine against the reference evaluator",
                                               {"best.kiln", "best.onnx --input batch.npy --tolerance 0.01"});

}  // namespace
}  // namespace kiln::cli
