#include "engine/profile.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "base/text.h"

namespace kiln {
namespace {

constexpr int64_t default_picture_size = 640;
constexpr int64_t default_channels = 3;

using Given = std::map<std::string, ShapeRange>;
/// The sizes that the user gave for the model's named dimensions.
using Symbols = std::map<std::string, std::array<int64_t, 3>>;

std::array<Shape*, 3> bounds_of(ShapeRange& range) { return {&range.min, &range.opt, &range.max}; }

/// "?x3x?x?".
std::string with_open_sizes(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(size < 0 || size == unbounded_size ? "?" : std::to_string(size));
  return sizes.empty() ? to_string(shape) : joined(sizes, "x");
}

template <class Named>
std::string quoted_names(const std::vector<Named>& inputs) {
  std::vector<std::string> names;
  for (const Named& input : inputs) names.push_back(fmt::format("\"{}\"", input.name));
  return joined(names, ", ");
}

Given keyed_by_input(const Given& given, const std::vector<onnx::ValueInfo>& inputs) {
  Given result;
  for (const auto& [name, range] : given) {
    if (name.empty() && inputs.size() != 1) {
      throw Error(fmt::format("a shape has no name, and the model's inputs are {}", quoted_names(inputs)),
                  "name the input, as in --shape NAME=1x3x640x640");
    }
    const std::string& key = name.empty() ? inputs[0].name : name;
    if (std::none_of(inputs.begin(), inputs.end(), [&](const onnx::ValueInfo& input) { return input.name == key; })) {
      fail("a shape is given for \"{}\", but the model's inputs are {}", name, quoted_names(inputs));
    }
    // One bound may come with the name and another without.
    ShapeRange& merged = result[key];
    if (!range.min.empty()) merged.min = range.min;
    if (!range.opt.empty()) merged.opt = range.opt;
    if (!range.max.empty()) merged.max = range.max;
  }
  return result;
}

bool lies_within(const Shape& shape, const ShapeRange& range) {
  return std::equal(shape.begin(), shape.end(), range.min.begin(), range.min.end(), std::greater_equal()) &&
         std::equal(shape.begin(), shape.end(), range.max.begin(), range.max.end(), std::less_equal());
}

void check_against_model(const Shape& shape, const std::optional<Shape>& declared) {
  Shape bounded = shape;
  std::erase(bounded, unbounded_size);
  element_count(bounded);
  const auto agrees = [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; };
  if (!declared || std::equal(shape.begin(), shape.end(), declared->begin(), declared->end(), agrees)) return;
  throw Error(
      fmt::format("the shape {} does not fit the model, which takes {}", to_string(shape), with_open_sizes(*declared)),
      "give a shape that fits, or export the model with that size dynamic; kiln fix --dynamic-batch does so for a "
      "batch");
}

ShapeRange completed(ShapeRange range, const std::optional<Shape>& declared) {
  if (range.opt.empty()) range.opt = range.max.empty() ? range.min : range.max;
  for (Shape* bound : bounds_of(range)) {
    if (bound->empty()) *bound = range.opt;
    check_against_model(*bound, declared);
  }
  if (!lies_within(range.opt, range)) {
    fail("min {}, opt {} and max {} are not in rising order on every axis", to_string(range.min), to_string(range.opt),
         to_string(range.max));
  }
  return range;
}

/// Height and width, from the `imgsz` that Ultralytics' exports carry.
std::array<int64_t, 2> picture_size(const std::map<std::string, std::string>& metadata) {
  std::vector<int64_t> sizes;
  if (const auto entry = metadata.find("imgsz"); entry != metadata.end()) {
    for (const std::string_view part : split(entry->second, "[](), x"))
      sizes.push_back(parse_integer(part).value_or(0));
  }
  if (sizes.empty() || sizes.size() > 2 || std::min(sizes.front(), sizes.back()) <= 0) sizes = {default_picture_size};
  return {sizes.front(), sizes.back()};
}

Shape default_sizes(const Shape& declared, const std::map<std::string, std::string>& metadata) {
  const auto counts_colours = [](int64_t size) { return size == 1 || size == 3 || size == 4; };
  if (declared.size() == 4) {
    const auto [height, width] = picture_size(metadata);
    if (counts_colours(declared[1])) return {1, default_channels, height, width};
    if (counts_colours(declared[3])) return {1, height, width, default_channels};
    if (declared[1] < 0) return {1, default_channels, height, width};
  }
  return Shape(declared.size(), 1);
}

ShapeRange chosen_range(const onnx::ValueInfo& input, const Symbols& symbols,
                        const std::map<std::string, std::string>& metadata) {
  const std::optional<Shape> declared = onnx::declared_shape(input);
  if (!declared) throw Error("the model does not declare its shape", "give one with --shape");
  const Shape defaults = default_sizes(*declared, metadata);
  ShapeRange range{*declared, *declared, *declared};
  for (size_t axis = 0; axis < declared->size(); ++axis) {
    if ((*declared)[axis] >= 0) continue;
    const auto known = symbols.find((*input.shape)[axis].symbol);
    for (size_t i = 0; Shape * bound : bounds_of(range)) {
      (*bound)[axis] = known == symbols.end() ? defaults[axis] : known->second[i++];
    }
  }
  return range;
}

void note_symbols(Symbols& symbols, const onnx::ValueInfo& input, const ShapeRange& range) {
  for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    const std::string& symbol = (*input.shape)[axis].symbol;
    if (!symbol.empty()) symbols[symbol] = {range.min[axis], range.opt[axis], range.max[axis]};
  }
}

std::string input_label(const std::string& name) { return fmt::format("input \"{}\"", name); }

Shapes shapes_at(const Profile& profile, Shape ShapeRange::* bound) {
  Shapes shapes;
  for (const TensorInfo& input : profile) shapes.push_back(input.range.*bound);
  return shapes;
}

void check_count(const Profile& profile, size_t count) {
  if (count == profile.size()) return;
  fail("the model has {} input{} ({}), and was given {}", profile.size(), profile.size() == 1 ? "" : "s",
       quoted_names(profile), count);
}

}  // namespace

ResolvedProfile resolve_profile(const onnx::Model& model, const std::map<std::string, ShapeRange>& given,
                                const std::map<std::string, std::string>& metadata) {
  const std::vector<onnx::ValueInfo> inputs = onnx::required_inputs(model.graph);
  Given ranges = keyed_by_input(given, inputs);
  Symbols symbols;
  for (const onnx::ValueInfo& input : inputs) {
    const auto found = ranges.find(input.name);
    if (found == ranges.end()) continue;
    ShapeRange& range = found->second;
    range = with_context(input_label(input.name), [&] { return completed(range, onnx::declared_shape(input)); });
    note_symbols(symbols, input, range);
  }

  ResolvedProfile result;
  for (const onnx::ValueInfo& input : inputs) {
    TensorInfo info{.name = input.name};
    const bool is_given = ranges.contains(input.name);
    with_context(input_label(input.name), [&] {
      info.type = onnx::declared_type(input);
      info.range = is_given ? ranges[input.name] : chosen_range(input, symbols, metadata);
    });
    if (!is_given && info.range.opt != onnx::declared_shape(input)) {
      result.notes.push_back(fmt::format("{} has the dynamic shape {}; using {} (--shape sets another)",
                                         input_label(input.name), with_open_sizes(*onnx::declared_shape(input)),
                                         to_string(info.range.opt)));
    }
    info.shape = info.range.opt;
    for (size_t axis = 0; axis < info.shape.size(); ++axis) {
      if (info.range.min[axis] != info.range.max[axis]) info.shape[axis] = -1;
    }
    result.inputs.push_back(std::move(info));
  }
  return result;
}

bool is_dynamic(const Profile& profile) {
  return std::ranges::any_of(profile, [](const TensorInfo& input) { return input.range.min != input.range.max; });
}

bool is_unbounded(const Profile& profile) {
  return std::ranges::any_of(
      profile, [](const TensorInfo& input) { return std::ranges::count(input.range.max, unbounded_size) > 0; });
}

Shapes opt_shapes(const Profile& profile) { return shapes_at(profile, &ShapeRange::opt); }

std::vector<Shapes> tuned_shapes(const Profile& profile) {
  if (is_unbounded(profile)) return {opt_shapes(profile)};
  std::vector<Shapes> distinct;
  for (const auto bound : {&ShapeRange::opt, &ShapeRange::min, &ShapeRange::max}) {
    Shapes shapes = shapes_at(profile, bound);
    if (std::find(distinct.begin(), distinct.end(), shapes) == distinct.end()) distinct.push_back(std::move(shapes));
  }
  return distinct;
}

std::map<std::string, Shape> by_name(const Profile& profile, const Shapes& shapes) {
  std::map<std::string, Shape> named;
  for (size_t i = 0; i < profile.size(); ++i) named[profile[i].name] = shapes[i];
  return named;
}

Shapes shapes_of(Tensors tensors) {
  Shapes shapes;
  for (const Tensor& tensor : tensors) shapes.push_back(tensor.shape());
  return shapes;
}

void check_shapes(const Profile& profile, const Shapes& shapes) {
  check_count(profile, shapes.size());
  for (size_t i = 0; i < profile.size(); ++i) {
    const ShapeRange& range = profile[i].range;
    if (lies_within(shapes[i], range)) continue;
    const std::string allowed =
        range.min == range.max ? to_string(range.min)
                               : fmt::format("shapes from {} to {}", to_string(range.min), with_open_sizes(range.max));
    throw Error(fmt::format("{} has the shape {}, and the engine takes {}", input_label(profile[i].name),
                            to_string(shapes[i]), allowed),
                "resize the input, or build with --shape, or with --min-shape and --max-shape");
  }
}

void check_types(const Profile& profile, Tensors inputs) {
  check_count(profile, inputs.size());
  for (size_t i = 0; i < profile.size(); ++i) {
    const TensorInfo& wanted = profile[i];
    if (!inputs[i]) fail("{} was given no tensor", input_label(wanted.name));
    if (inputs[i].type() == wanted.type) continue;
    throw Error(fmt::format("{} has the type {}, and the model takes {}", input_label(wanted.name),
                            name_of(inputs[i].type()), name_of(wanted.type)),
                fmt::format("convert it to {}", name_of(wanted.type)));
  }
}

std::vector<Tensor> random_inputs(const Profile& profile, const Shapes& shapes, uint64_t seed) {
  constexpr int fraction_bits = 24;
  constexpr float byte_values = 256;
  std::mt19937_64 generator(seed);
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < profile.size(); ++i) {
    const DataType type = profile[i].type;
    const bool is_byte = type == DataType::uint8 || type == DataType::int8;
    const float span = is_float(type) ? 1 : (is_byte ? byte_values : 2);
    const float lowest = type == DataType::int8 ? -byte_values / 2 : 0;
    Tensor values(DataType::float32, shapes[i]);
    for (float& value : mutable_elements<float>(values)) {
      value = std::ldexp(static_cast<float>(generator() >> (64 - fraction_bits)), -fraction_bits) * span + lowest;
      if (!is_float(type)) value = std::floor(value);
    }
    inputs.push_back(converted(values, type));
  }
  return inputs;
}

}  // namespace kiln
