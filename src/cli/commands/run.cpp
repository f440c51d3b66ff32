#include "base/error.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/spelling.h"
#include "cli/tensor_files.h"
#include "cli/terminal.h"
#include "kiln/npy.h"
#include "media/folder.h"

namespace kiln::cli {
namespace {

class RunCommand : public Command {
 public:
  void declare(Options& options) override {
    inputs_.declare(options, "An input's values; once for each input");
    options.add("--output-dir DIR", "Where to write INDEX_NAME.npy for each output", folder_).required();
    options.add_flag("--json", "List the outputs as JSON", json_);
    model_.declare(options, ModelOptions::Use::tensors);
  }

  int run() override {
    inputs_.lend_shapes(model_);
    const Engine engine = model_.open();
    const std::vector<Tensor> outputs = Context(engine).run(inputs_.read(engine.inputs()));

    media::make_folder(folder_);
    std::vector<std::filesystem::path> files;
    for (const TensorInfo& output : engine.outputs()) {
      files.push_back(folder_ / fmt::format("{}_{}.npy", files.size(), safe_file_name(output.name)));
    }
    model_.check_outputs(files, inputs_.paths());
    Table table({"output", "type", "shape", "file"});
    std::vector<Json> items;
    for (size_t index = 0; index < outputs.size(); ++index) {
      const Tensor& tensor = outputs[index];
      const std::string& name = engine.outputs()[index].name;
      const std::string file = files[index];
      const std::string type(name_of(tensor.type()));
      write_npy(file, tensor);
      table.add({name, type, format_shape(tensor.shape()), file});
      items.push_back(Json::object({{"name", name}, {"type", type}, {"shape", tensor.shape()}, {"file", file}}));
    }
    if (json_) {
      print_line(Json::object({{"outputs", items}}).text());
    } else {
      table.print();
    }
    return 0;
  }

 private:
  ModelOptions model_;
  InputFiles inputs_;
  std::filesystem::path folder_;
  bool json_ = false;
};

const Registered<RunCommand> run_command("run", "Run a model on .npy files",
                                         {"best.onnx --input images=batch.npy --output-dir out/"});

}  // namespace
}  // namespace kiln::cli
