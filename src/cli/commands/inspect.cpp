#include <fmt/core.h>

#include "cli/command.h"
#include "cli/model_options.h"
#include "cli/summary.h"
#include "cli/terminal.h"

namespace kiln::cli {
namespace {

void print_as_json(const ModelInfo& info) {
  std::vector<Json> layers;
  layers.reserve(info.layers.size());
  for (const LayerInfo& layer : info.layers) layers.push_back(Json::object(layer_members(layer)));
  Json::Members members = summary_members(info);
  members.emplace_back("metadata", Json::object({info.metadata.begin(), info.metadata.end()}));
  members.emplace_back("layers", layers);
  print_line(Json::object(members).text());
}

void print_as_table(const ModelInfo& info, bool with_notes) {
  Table table({"op", "precision", "tactic", ">MFLOP", ">traffic", "layer"});
  for (const LayerInfo& layer : info.layers) {
    table.add({layer.op, layer.precision, layer.tactic, fmt::format("{:.1f}", static_cast<double>(layer.flops) / 1e6),
               format_bytes(layer.bytes), layer.name});
  }
  table.print();
  for (const LayerInfo& layer : info.layers) {
    for (const std::string& note : layer.notes) {
      if (with_notes) print_line(escaped(fmt::format("{}: {}", layer.name, note)));
    }
  }
  print_line("");
  print_summary(info);
}

class InspectCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add_flag("--json", "Print JSON, with the metadata too", json_);
    options_ = &options;
    model_.declare(options, ModelOptions::Use::tensors);
  }

  int run() override {
    // An engine is described as its file has it, so that this machine need not be able to run it.
    const ModelInfo info = model_.is_onnx() ? info_of(model_.open(), model_.build) : model_.stored_info();
    if (json_) {
      print_as_json(info);
    } else {
      print_as_table(info, options_->verbose);
    }
    return 0;
  }

 private:
  const Options* options_ = nullptr;
  ModelOptions model_;
  bool json_ = false;
};

const Registered<InspectCommand> inspect_command("inspect", "List an engine's layers, inputs, outputs and memory",
                                                 {"best.kiln", "best.kiln --verbose"});

}  // namespace
}  // namespace kiln::cli
