#include "compat/ports.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/log.h"
#include "compat/formats.h"
#include "compat/graph_edits.h"
#include "compat/types.h"
#include "edit/model_index.h"
#include "edit/values.h"
#include "heads/preprocessing.h"
#include "onnx/file.h"
#include "ops/linear_input.h"

namespace kiln::trt {
namespace {

/// How a port differs from the model's own tensor.
struct Adaptation {
  std::string name;
  bool is_input = false;
  DataType own_type = DataType::float32, type = DataType::float32;
  float scale = 0;  ///< above 0 where it is quantized
  PortLayout layout;
  size_t rank = 0;  ///< known where the layout is not linear
};

/// Nodes that each read the result of the one before.
class Chain {
 public:
  Chain(onnx::Model& model, FreeNames& names, std::string start)
      : model_(model), names_(names), stem_(start), last_(std::move(start)) {}

  void add(const std::string& op, const std::vector<Tensor>& constants, std::vector<onnx::Attribute> attributes = {}) {
    onnx::Node node{.op_type = op, .inputs = {last_}, .attributes = std::move(attributes)};
    for (const Tensor& constant : constants) {
      node.inputs.push_back(names_.take(stem_ + " constant"));
      model_.graph.initializers.push_back({node.inputs.back(), constant});
    }
    node.name = last_ = names_.take(stem_ + " " + op);
    node.outputs = {last_};
    nodes_.push_back(std::move(node));
  }
  void cast(DataType type) { add("Cast", {}, {onnx::int_attribute("to", static_cast<int64_t>(type))}); }
  void compute(const std::string& op, double number) { add(op, {edit::filled(DataType::float32, {}, number)}); }
  void transpose(const Shape& order) { add("Transpose", {}, {onnx::ints_attribute("perm", order)}); }
  /// Keeps the first `kept` axes, and gives the rest these sizes.
  void reshape(size_t kept, Shape sizes) {
    sizes.insert(sizes.begin(), kept, 0);
    add("Reshape", {list(sizes)});
  }
  void shorten(int64_t axis, int64_t size) {
    using onnx::ints_attribute;
    if (model_.opset() >= 10) return add("Slice", {list({0}), list({size}), list({axis})});
    add("Slice", {}, {ints_attribute("starts", {0}), ints_attribute("ends", {size}), ints_attribute("axes", {axis})});
  }
  void pad_last_axis(size_t rank, int64_t count) {
    Shape pads(2 * rank);
    pads.back() = count;
    model_.opset() >= 11 ? add("Pad", {list(pads)}) : add("Pad", {}, {onnx::ints_attribute("pads", pads)});
  }

  std::vector<onnx::Node> ending_in(const std::string& name) {
    nodes_.back().outputs = {name};
    return std::move(nodes_);
  }

 private:
  static Tensor list(const Shape& values) { return make_tensor<int64_t>({std::ssize(values)}, values); }

  onnx::Model& model_;
  FreeNames& names_;
  std::string stem_, last_;
  std::vector<onnx::Node> nodes_;
};

/// The permutation that moves one axis to another place.
Shape moving_axis(size_t rank, size_t from, size_t to) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + static_cast<std::ptrdiff_t>(from));
  order.insert(order.begin() + static_cast<std::ptrdiff_t>(to), static_cast<int64_t>(from));
  return order;
}

void read_port(Chain& chain, const Adaptation& port) {
  if (port.scale > 0) {
    chain.cast(DataType::float32);
    chain.compute("Mul", port.scale);
  }
  if (port.type != port.own_type) chain.cast(port.own_type);
  if (port.layout.format == 0) return;
  const FormatTraits& traits = traits_of(port.layout);
  const size_t axis = channel_axis(port.layout, port.rank), last = port.rank - 1;
  if (traits.is_planar) {
    chain.transpose(moving_axis(port.rank + 1, axis, last));
    chain.reshape(last, {round_up(port.layout.channels, traits.components)});
  }
  chain.shorten(static_cast<int64_t>(last), port.layout.channels);
  chain.transpose(moving_axis(port.rank, last, axis));
}

void write_port(Chain& chain, const Adaptation& port) {
  if (port.layout.format != 0) {
    const FormatTraits& traits = traits_of(port.layout);
    const size_t axis = channel_axis(port.layout, port.rank), last = port.rank - 1;
    const int64_t vectors = ceil_div(port.layout.channels, traits.components);
    chain.transpose(moving_axis(port.rank, axis, last));
    chain.pad_last_axis(port.rank, vectors * traits.components - port.layout.channels);
    if (traits.is_planar) {
      chain.reshape(last, {vectors, traits.components});
      chain.transpose(moving_axis(port.rank + 1, last, axis));
    }
  }
  if (port.scale > 0) {
    chain.cast(DataType::float32);
    chain.compute("Div", port.scale);
    chain.add("Round", {});
    chain.compute("Max", -int8_limit - 1);
    chain.compute("Min", int8_limit);
  }
  if (port.type != port.own_type) chain.cast(port.type);
}

float scale_of(const edit::ModelIndex& index, const std::string& tensor, const Recipe& recipe, const Ranges& ranges) {
  if (const auto given = ranges.find(tensor); given != ranges.end() && given->second > 0) {
    return given->second / int8_limit;
  }
  std::vector<const edit::Node*> neighbours = index.readers(tensor);
  neighbours.insert(neighbours.begin(), index.producer(tensor));
  for (const edit::Node* node : neighbours) {
    if (!edit::is(node, "QuantizeLinear DequantizeLinear")) continue;
    const Tensor scale = index.folded(node->inputs[1]), zero = index.folded(node->inputs[2]);
    const bool is_symmetric = zero && zero.type() == DataType::int8 && edit::extremes_of(zero).magnitude() == 0;
    if (scale && scale.count() == 1 && is_symmetric) return to_vector<float>(scale)[0];
  }
  const auto measured = recipe.ranges.find(tensor);
  if (measured != recipe.ranges.end() && measured->second.whole > 0) return measured->second.whole / int8_limit;
  throw Error("it is to be INT8, and has no range", "set its dynamic range, or list it in the calibration cache");
}

bool casts_bytes(const Adaptation& port) {
  return port.is_input && port.type == DataType::uint8 && is_float(port.own_type);
}

Adaptation adaptation_of(const Port& port, const edit::ModelIndex& index, const Recipe& recipe, const Ranges& ranges,
                         int release) {
  const auto input = std::ranges::find(recipe.inputs, port.name, &TensorInfo::name);
  Adaptation made{.name = port.name, .is_input = input != recipe.inputs.end()};
  const onnx::ValueInfo* declared = find_value(index.graph().outputs, port.name);
  if (!made.is_input && declared == nullptr) return made;  // options have changed the outputs
  if (made.is_input) {
    made.own_type = input->type;
  } else {
    const bool is_declared = declared->element_type != 0;
    made.own_type = is_declared ? onnx::declared_type(*declared) : index.type(port.name).value_or(DataType::float32);
  }
  made.type = type_in_release(port.type.value_or(made.own_type), release);
  if (made.type == DataType::int8 && is_float(made.own_type)) {
    made.scale = scale_of(index, port.name, recipe, ranges);
    log_note("\"{}\" is INT8, with the scale {}", port.name, made.scale);
  }
  if (casts_bytes(made)) {
    log_warning("\"{}\" is UINT8, and is cast without scaling: the model gets numbers from 0 to 255", port.name);
  }
  if (made.own_type == DataType::int64 && made.type == DataType::int32 && !port.type) {
    log_warning("\"{}\" is INT64 in the model and INT32 in the engine, as in TensorRT {}; release 10 keeps INT64",
                port.name, release);
  }
  made.layout.format = static_cast<int32_t>(chosen_format(port.formats));
  if (made.layout.format == 0) return made;
  const Shape shape = made.is_input ? input->shape : index.known_shape(port.name);
  made.rank = shape.size();
  made.layout.channels = shape[channel_axis(made.layout, made.rank)];
  if (made.layout.channels < 0) fail("the format {} needs a fixed number of channels", traits_of(made.layout).name);
  return made;
}

void redeclare(onnx::ValueInfo& value, const Adaptation& port) {
  value.name = port.name;
  value.element_type = static_cast<int32_t>(port.type);
  if (port.layout.format == 0) return;
  Shape shape = onnx::declared_shape(value).value_or(Shape());
  shape.resize(port.rank, -1);
  shape[channel_axis(port.layout, port.rank)] = port.layout.channels;
  value = onnx::make_value_info(port.name, port.type, stored_shape(port.layout, shape));
}

void redeclare(Profile& inputs, const Adaptation& port) {
  for (TensorInfo& input : inputs) {
    if (input.name != port.name) continue;
    input.type = port.type;
    for (Shape* shape : {&input.shape, &input.range.min, &input.range.opt, &input.range.max}) {
      *shape = stored_shape(port.layout, *shape);
    }
  }
}

/// The model's own tensor leaves its name to the port, and takes its ranges along.
void wrap(Recipe& recipe, onnx::Model& model, FreeNames& names, const Adaptation& port) {
  const std::string inner = names.take(port.name);
  rename_tensors(model.graph, {{port.name, inner}});
  for (const auto& [old_key, key] :
       {std::pair(port.name, inner), std::pair(linear_input_name(port.name), linear_input_name(inner))}) {
    if (const auto range = recipe.ranges.find(old_key); range != recipe.ranges.end())
      recipe.ranges[key] = range->second;
  }
  for (auto* values : {&model.graph.inputs, &model.graph.outputs}) {
    for (onnx::ValueInfo& value : *values) {
      if (value.name == inner && (port.is_input || values == &model.graph.outputs)) redeclare(value, port);
    }
  }
  Chain chain(model, names, port.is_input ? port.name : inner);
  (port.is_input ? read_port : write_port)(chain, port);
  const std::vector<onnx::Node> added = chain.ending_in(port.is_input ? inner : port.name);
  std::vector<onnx::Node>& nodes = model.graph.nodes;
  nodes.insert(port.is_input ? nodes.begin() : nodes.end(), added.begin(), added.end());

  redeclare(recipe.inputs, port);
  for (Profile& profile : recipe.profiles) redeclare(profile, port);
  if (port.layout.format != 0) recipe.layouts[port.name] = port.layout;
  if (casts_bytes(port)) recipe.metadata[heads::cast_input_key] = "1";
}

}  // namespace

void adapt_ports(Recipe& recipe, const std::vector<Port>& ports, const Ranges& ranges, int release) {
  const edit::ModelIndex index(recipe.read_model(), {.given = by_name(recipe.inputs, opt_shapes(recipe.inputs))});
  std::vector<Adaptation> changes;
  for (const Port& port : ports) {
    if (std::ranges::count(changes, port.name, &Adaptation::name) > 0) continue;  // an input that is an output too
    Adaptation change = with_context(fmt::format("tensor \"{}\"", port.name),
                                     [&] { return adaptation_of(port, index, recipe, ranges, release); });
    if (change.type != change.own_type || change.layout.format != 0) changes.push_back(std::move(change));
  }
  if (changes.empty()) return;
  onnx::Model model = index.proto();
  FreeNames names(model.graph);
  for (const Adaptation& change : changes) wrap(recipe, model, names, change);
  recipe.onnx = [bytes = Blob::from(onnx::write(model))] { return bytes; };
}

}  // namespace kiln::trt
