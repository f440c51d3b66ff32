#include "cli/tensor_files.h"

#include <algorithm>
#include <cctype>

#include "base/files.h"
#include "cli/spelling.h"
#include "kiln/npy.h"

namespace kiln::cli {
namespace {

std::string list_of(const std::vector<TensorInfo>& inputs) {
  std::vector<std::string> parts;
  parts.reserve(inputs.size());
  for (const TensorInfo& input : inputs) {
    parts.push_back(fmt::format("\"{}\" ({} {})", input.name, name_of(input.type), format_shape(input.shape)));
  }
  return parts.empty() ? "the model has no inputs" : "the model takes " + joined(parts, ", ");
}

}  // namespace

std::string safe_file_name(std::string_view name) {
  constexpr size_t longest = 120;
  std::string safe(name.substr(0, longest));
  const auto is_unsafe = [](unsigned char letter) {
    return std::isalnum(letter) == 0 && letter != '-' && letter != '.';
  };
  std::replace_if(safe.begin(), safe.end(), is_unsafe, '_');
  return safe;
}

void InputFiles::declare(Options& options, std::string help) {
  const auto take = [this](const std::string& text) {
    const auto [name, file] = file_exists(text) ? std::pair(std::string(), text) : name_and_value(text);
    files_.push_back({name, parse_path(file)});
  };
  options.add("--input [NAME=]FILE.npy", std::move(help), take).repeatable();
}

std::vector<std::filesystem::path> InputFiles::paths() const {
  std::vector<std::filesystem::path> paths;
  for (const NamedFile& given : files_) paths.push_back(given.file);
  return paths;
}

void InputFiles::lend_shapes(ModelOptions& model) const {
  if (!model.build.shapes.empty()) return;
  for (const auto& [name, file] : files_) {
    const Shape shape = read_npy(file).shape();
    if (!shape.empty() && (!name.empty() || files_.size() == 1)) model.build.shapes[name].opt = shape;
  }
}

std::vector<Tensor> InputFiles::read(const std::vector<TensorInfo>& inputs) const {
  std::vector<Tensor> tensors(inputs.size());
  for (const NamedFile& given : files_) {
    const auto input = std::find_if(inputs.begin(), inputs.end(), [&](const TensorInfo& info) {
      return info.name == given.name || (given.name.empty() && inputs.size() == 1);
    });
    if (input == inputs.end()) {
      throw Error(given.name.empty() ? fmt::format("say which input {} is: --input NAME=FILE", given.file.string())
                                     : fmt::format("there is no input \"{}\"", given.name),
                  list_of(inputs));
    }
    Tensor& tensor = tensors[input - inputs.begin()];
    if (tensor) fail("the input \"{}\" is given twice", input->name);
    tensor = read_npy(given.file, input->type);
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!tensors[index]) throw Error(fmt::format("no --input gives \"{}\"", inputs[index].name), list_of(inputs));
  }
  return tensors;
}

}  // namespace kiln::cli
