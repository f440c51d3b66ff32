#include "engine/models.h"

#include <cmath>
#include <cstdlib>

#include "onnx/file.h"
#include "ops/import.h"
#include "support/random.h"

namespace kiln::test {
namespace {

using Names = std::vector<std::string>;

class Sketch {
 public:
  explicit Sketch(const Shape& input) { model_.graph.inputs = {onnx::make_value_info("x", DataType::float32, input)}; }

  std::string constant(const std::string& name, Tensor value) {
    model_.graph.initializers.push_back({.name = name, .value = std::move(value)});
    return name;
  }

  std::string add(const std::string& name, std::string type, Names inputs,
                  std::vector<onnx::Attribute> attributes = {}) {
    model_.graph.nodes.push_back({std::move(type), std::move(inputs), {name}, std::move(attributes), name});
    return name;
  }

  std::string conv(const std::string& name, const std::string& x, const Shape& filters, double gain = 1) {
    const double bound = gain * std::sqrt(6.0 / static_cast<double>(filters[1] * filters[2] * filters[3]));
    return add(name, "Conv",
               {x, constant(name + ".w", random_.tensor(DataType::float32, filters, -bound, bound)),
                constant(name + ".b", random_.tensor(DataType::float32, {filters[0]}, -0.1, 0.1))},
               {onnx::ints_attribute("pads", Shape(4, filters[2] / 2))});
  }

  std::string silu(const std::string& x) { return add(x + ".out", "Mul", {x, add(x + ".gate", "Sigmoid", {x})}); }

  onnx::Model finish(const Names& outputs) {
    for (const std::string& name : outputs) model_.graph.outputs.push_back({.name = name});
    return model_;
  }

 private:
  onnx::Model model_{.ir_version = 8, .opsets = {{"", 17}}};
  Random random_{7};
};

}  // namespace

onnx::Model small_network() {
  Sketch net({-1, 3, -1, -1});
  const std::string stem = net.silu(net.conv("stem", "x", {16, 3, 1, 1}));
  const std::string a = net.silu(net.conv("a", stem, {16, 16, 3, 3}));
  const std::string sum = net.add("sum", "Add", {stem, a});
  const std::string b = net.silu(net.conv("b", sum, {16, 16, 1, 1}, 8));
  const std::string pool = net.add(
      "pool", "MaxPool", {b}, {onnx::ints_attribute("kernel_shape", {2, 2}), onnx::ints_attribute("strides", {2, 2})});
  const std::string up =
      net.add("up", "Resize", {pool, "", net.constant("twice", make_tensor<float>({4}, {1, 1, 2, 2}))});
  const std::string both = net.add("both", "Concat", {sum, up}, {onnx::int_attribute("axis", 1)});
  return net.finish({net.conv("head", net.silu(net.conv("mix", both, {16, 32, 3, 3})), {5, 16, 1, 1})});
}

onnx::Model one_convolution() {
  Sketch net({-1, 2, -1, -1});
  return net.finish({net.silu(net.conv("conv", "x", {4, 2, 3, 3}))});
}

onnx::Model positive_elements(bool in_stages) {
  Sketch net({6});
  const std::string above = net.add("above", "Greater", {"x", net.constant("zero", make_tensor<float>({}, {0}))});
  const std::string places = net.add("places", "NonZero", {above});
  const std::string picked =
      net.add("picked", "Gather", {"x", in_stages ? net.add("once", "Unique", {places}) : places});
  return net.finish({net.add("doubled", "Add", {picked, picked}), net.add("negated", "Neg", {"x"})});
}

BuildOptions options_for(const ShapeRange& shapes) {
  const char* device = std::getenv("KILN_TEST_DEVICE");
  BuildOptions options{.device = device != nullptr ? device : "cpu", .precision = Precision::fp32, .effort = 0};
  if (!shapes.opt.empty()) options.shapes["x"] = shapes;
  return options;
}

Engine build(const onnx::Model& model, const BuildOptions& options) {
  const std::string file = onnx::write(model);
  return Engine::build(file.data(), file.size(), options);
}

Engine load(const std::vector<std::byte>& file, const LoadOptions& options) {
  return Engine::load(file.data(), file.size(), options);
}

Tensor picture(const Shape& shape, uint64_t seed) { return Random(seed).tensor(DataType::float32, shape, 0, 1); }

std::vector<Tensor> expected(const onnx::Model& model, const Tensor& x) { return evaluate(model, {{"x", x}}); }

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return fmt::format("{}; {}", error.what(), error.hint());
  }
  return {};
}

Log::Log() {
  set_log_callback([this](LogLevel level, std::string_view message) {
    if (level != LogLevel::debug) text += fmt::format("{}\n", message);
  });
}

Folder::Folder() {
  std::string name = std::filesystem::temp_directory_path() / "kiln test é XXXXXX";
  KILN_ASSERT(mkdtemp(name.data()) != nullptr);
  path = name;
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

}  // namespace kiln::test
