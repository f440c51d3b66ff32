#include "cli/trtexec/tensors.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

#include "base/files.h"
#include "base/tensor.h"
#include "base/text.h"
#include "cli/tensor_files.h"
#include "cli/trtexec/io_formats.h"
#include "cli/trtexec/log.h"
#include "engine/profile.h"
#include "kiln/npy.h"

namespace kiln::cli::trtexec {
namespace {

enum class Loss { l0, l1, l2, linf, cos };

std::map<std::string, std::string> files_for(const Flags& flags, const std::string& flag,
                                             const std::vector<TensorInfo>& tensors, std::string_view kind) {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : tensors) names.push_back(tensor.name);
  return values_by_tensor(flags, flag, names, kind);
}

Tensor read_raw(const std::string& path, const std::string& name, const TensorType& type) {
  const Blob file = read_file(path);
  if (std::ssize(file.bytes) != type.bytes()) {
    throw Error(fmt::format("{} has {} bytes, and {} ({}) takes {}", path, file.bytes.size(), name, to_string(type),
                            type.bytes()),
                "write the raw elements, as NumPy's tofile() does");
  }
  Tensor tensor(type.type, type.shape);
  file.bytes.copy(tensor.data<char>(), tensor.bytes());
  return tensor;
}

void write_raw(const std::string& path, const Tensor& tensor) {
  write_file(path, std::string_view(tensor.data<char>(), tensor.bytes()));
}

std::vector<Tensor> inputs_of_pair(const Flags& pair, const Engine& engine, const std::vector<Shape>& shapes) {
  const std::map<std::string, std::string> files = files_for(pair, "loadInputs", engine.inputs(), "input");
  std::vector<Tensor> tensors = random_inputs(engine.inputs(), shapes);
  for (size_t index = 0; index < tensors.size(); ++index) {
    const std::string& name = engine.inputs()[index].name;
    if (files.contains(name)) tensors[index] = read_raw(files.at(name), name, type_of(tensors[index]));
  }
  return tensors;
}

/// A NaN among the results counts against them.
double loss_between(const Flags& flags, const std::vector<double>& got, const std::vector<double>& wanted) {
  const std::string name = flags.has("accuracyAlgorithm") ? flags.text("accuracyAlgorithm") : "l0";
  const auto loss = static_cast<Loss>(
      with_context("--accuracyAlgorithm", [&] { return index_of_choice(name, {"l0", "l1", "l2", "linf", "cos"}); }));
  const double atol = flags.number("atol", 1e-5, 0, 1e30), rtol = flags.number("rtol", 1e-5, 0, 1e30);
  if (got == wanted) return 0;
  if (loss == Loss::cos) {
    const auto dot = [](const auto& a, const auto& b) {
      return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    };
    return 1 - dot(got, wanted) / std::sqrt(dot(got, got) * dot(wanted, wanted));
  }
  double total = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const double error = got[i] == wanted[i] ? 0 : std::abs(got[i] - wanted[i]);
    if (loss == Loss::l0) total += error <= atol + rtol * std::abs(wanted[i]) ? 0 : 1;
    if (loss == Loss::l1) total += error;
    if (loss == Loss::l2) total += error * error;
    if (loss == Loss::linf && (error > total || std::isnan(error))) total = error;
  }
  return loss == Loss::linf ? total : total / static_cast<double>(got.size());
}

void save_in_format(std::string_view format, const std::string& name, const Tensor& tensor) {
  const size_t kind = with_context("--saveAllDebugTensors",
                                   [&] { return index_of_choice(format, {"raw", "numpy", "string", "summary"}); });
  if (kind == 0) return write_raw(safe_file_name(name) + ".raw", tensor);
  if (kind == 1) return write_npy(safe_file_name(name) + ".npy", tensor);
  const std::vector<double> values = to_vector<double>(tensor);
  if (kind == 2) {
    std::string text;
    for (const double value : values) text += fmt::format("{:.9g}\n", value);
    return write_file(safe_file_name(name) + ".str", text);
  }
  const auto [least, most] = values.empty() ? std::ranges::minmax_result<double>() : std::ranges::minmax(values);
  log_info(fmt::format("{}: {}, from {:.6g} to {:.6g}", name, to_string(type_of(tensor)), least, most));
}

}  // namespace

std::vector<Tensor> inference_inputs(const Flags& flags, const Engine& engine, const std::vector<Shape>& shapes) {
  return inputs_of_pair(flags.groups("refPair", "loadInputs loadRefOutputs")[0], engine, shapes);
}

void check_accuracy(const Flags& flags, const Engine& engine, const std::vector<Shape>& shapes) {
  const double threshold = flags.number("accuracyThreshold", 0, 0, 1e30);
  std::vector<std::string> faulty;
  for (const Flags& pair : flags.groups("refPair", "loadInputs loadRefOutputs")) {
    const std::map<std::string, std::string> files = files_for(pair, "loadRefOutputs", engine.outputs(), "output");
    if (files.empty()) continue;
    const std::vector<Tensor> outputs = Context(engine).run(inputs_of_pair(pair, engine, shapes));
    for (size_t index = 0; index < outputs.size(); ++index) {
      const std::string& name = engine.outputs()[index].name;
      if (!files.contains(name)) continue;
      const Tensor wanted = read_raw(files.at(name), name, type_of(outputs[index]));
      const double loss = loss_between(flags, to_vector<double>(outputs[index]), to_vector<double>(wanted));
      log_info(fmt::format("Accuracy loss of {} against {}: {:.6g}", name, files.at(name), loss));
      if (!(loss <= threshold)) faulty.push_back(files.at(name));
    }
  }
  if (faulty.empty()) return;
  fail("The accuracy loss against {} is above --accuracyThreshold, which is {}", joined(faulty, ", "), threshold);
}

void dump_raw_bindings(const Flags& flags, const Engine& engine, const std::vector<Tensor>& inputs) {
  if (!flags.has("dumpRawBindingsToFile")) return;
  std::vector<std::filesystem::path> files;
  std::vector<Tensor> tensors = inputs;
  std::ranges::copy(Context(engine).run(inputs), std::back_inserter(tensors));
  for (const auto* ports : {&engine.inputs(), &engine.outputs()}) {
    for (const TensorInfo& port : *ports) {
      std::string sizes = to_string(tensors[files.size()].shape());
      std::ranges::replace(sizes, 'x', '.');
      files.emplace_back(fmt::format("{}.{}.{}.{}.raw", safe_file_name(port.name),
                                     ports == &engine.inputs() ? "input" : "output", sizes, type_spelling(port.type)));
    }
  }
  check_outputs(files, {});
  for (size_t index = 0; index < files.size(); ++index) {
    write_raw(files[index], tensors[index]);
    log_info("Wrote " + files[index].string());
  }
}

void save_debug_tensors(const Flags& flags, const Engine& engine, const std::vector<Tensor>& inputs) {
  const std::vector<Item> files = flags.items("saveDebugTensors");
  const std::string marked = flags.text("markDebug"), formats = flags.text("saveAllDebugTensors");
  BuildOptions options{.device = engine.device(), .effort = 0};
  for (const Item& file : files) options.outputs.push_back(file.name);
  for (const std::string_view name : split(formats.empty() ? "" : std::string_view(marked), ",")) {
    if (std::ranges::count(options.outputs, name) == 0) options.outputs.emplace_back(name);
  }
  if (options.outputs.empty() && !formats.empty())
    log_warning("--saveAllDebugTensors writes nothing without --markDebug.");
  if (options.outputs.empty()) return;
  // An engine of its own gives them, so that the one that is timed and saved keeps its fusions.
  for (size_t i = 0; i < inputs.size(); ++i) options.shapes[engine.inputs()[i].name].opt = inputs[i].shape();
  const std::vector<std::byte> recipe = engine.serialize();
  const std::vector<Tensor> tensors = Context(Engine::build(recipe.data(), recipe.size(), options)).run(inputs);
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (index < files.size()) write_raw(files[index].value, tensors[index]);
    for (const std::string_view format : split(formats, ","))
      save_in_format(format, options.outputs[index], tensors[index]);
  }
}

}  // namespace kiln::cli::trtexec
