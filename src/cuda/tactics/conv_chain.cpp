#include "cuda/tactics/conv_chain.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ops/pool.h"
#include "plan/overlap.h"
#include "plan/views.h"

namespace kiln::cuda {
namespace {

constexpr int64_t most_picture_channels = 4;

/// A store's view of one block, as [N, H, W, C].
View as_pixels(View view) {
  view.shape.erase(view.shape.begin() + 3);
  view.strides.erase(view.strides.begin() + 3);
  return view;
}

/// Whether the views differ in their channels at most.
bool have_same_pixels(const View& a, const View& b) {
  bool same = a.buffer == b.buffer && a.strides[3] == 1 && b.strides[3] == 1;
  const int64_t extent = std::max(a.offset + a.shape[3], b.offset + b.shape[3]) - std::min(a.offset, b.offset);
  for (int axis = 0; axis < 3; ++axis) {
    same &= a.shape[axis] == b.shape[axis] &&
            (a.shape[axis] == 1 || (a.strides[axis] == b.strides[axis] && a.strides[axis] >= extent));
  }
  return same;
}

bool holds_first_channel(const View& whole, const View& part) {
  return have_same_pixels(whole, part) && part.offset >= whole.offset && part.offset < whole.offset + whole.shape[3];
}

/// A layer in groups as one whose filters each read `unit` channels, mostly with zeros.
Tensor spread_over_unit(const ConvStep& step, int64_t unit) {
  const Shape& shape = step.weights.shape();
  Tensor spread(step.weights.type(), {shape[0], unit, shape[2], shape[3]});
  const int64_t channel_bytes = shape[2] * shape[3] * static_cast<int64_t>(size_of(spread.type()));
  std::memset(spread.data(), 0, spread.bytes());
  for (int64_t filter = 0; filter < shape[0]; ++filter) {
    std::memcpy(spread.data<char>() + (filter * unit + filter % unit / shape[1] * shape[1]) * channel_bytes,
                step.weights.data<char>() + filter * shape[1] * channel_bytes, shape[1] * channel_bytes);
  }
  return spread;
}

std::optional<ConvStep> pooling_as_convolution(const Step& step, const Plan& plan) {
  const auto* other = std::get_if<OpStep>(&step.work);
  const Pool* pool = other != nullptr ? other->op.as<Pool>() : nullptr;
  if (pool == nullptr || pool->kind != Pool::Kind::max || pool->output_sizes.size() != 2) return std::nullopt;
  const DataType type = plan.type(other->inputs[0]);
  View output = transposed(other->outputs[0], {0, 2, 3, 1});
  const bool is_narrow = type == DataType::float16 || type == DataType::int8;
  if (!is_narrow || plan.type(output) != type || output.strides[3] != 1 || !has_aligned_pixels(output, type, 16))
    return std::nullopt;
  const int64_t channels = output.shape[3];
  output.shape.insert(output.shape.begin() + 3, 1);
  output.strides.insert(output.strides.begin() + 3, 0);
  return ConvStep{.input = transposed(other->inputs[0], {0, 2, 3, 1}),
                  .window = pool->window,
                  .weights = kiln::Tensor(DataType::float32, {channels, 0, 1, 1}),
                  .stores = {{.formula = {.destination = output}}},
                  .operand = type};
}

}  // namespace

Declined ConvChain::take(const Group& group, const StepContext& context) {
  int64_t weight_bytes = 0;
  for (const int index : group.steps) {
    const auto* step = std::get_if<ConvStep>(&context.plan.steps[index].work);
    if (step != nullptr) weight_bytes += step->weights.count() * static_cast<int64_t>(size_of(step->operand));
  }
  if (weight_bytes >= context.gpu.shared_per_block) return "their weights do not fit shared memory";
  for (const int index : group.steps) {
    const Step& step = context.plan.steps[index];
    const auto* conv = std::get_if<ConvStep>(&step.work);
    const std::optional<ConvStep> pooling = layers.empty() ? std::nullopt : pooling_as_convolution(step, context.plan);
    if (conv != nullptr && !layers.empty() && conv->operand != layers[0].step.operand) return "their precisions differ";
    if (conv == nullptr && !pooling) return "a chain takes only convolutions, and max poolings after them";
    Declined reason = add_layer(pooling ? *pooling : *conv, pooling.has_value(), group, context);
    if (!reason.empty()) return reason;
    if (pooling) layers.back().is_stored = {group.stores(writes(step)[0])};
  }
  for (int i = 0; i < std::ssize(layers); ++i) {
    if (Declined reason = connect_input(i, context.plan); !reason.empty()) return reason;
  }
  for (int i = 0; i < std::ssize(layers); ++i) {
    if (Declined reason = connect_operands(i, context.plan); !reason.empty()) return reason;
  }
  return find_scales();
}

Declined ConvChain::add_layer(const ConvStep& step, bool pools, const Group& group, const StepContext& context) {
  constexpr int64_t most_reach = 8;
  if (is_float8(step.operand)) return "a chain has no FP8 products";
  Layer& layer =
      layers.emplace_back(Layer{.step = step, .in_groups = step.groups > 1, .pools = pools, .window = step.window});
  const int64_t channels = step.input.shape[3], unit = 16 / static_cast<int64_t>(size_of(step.operand));
  const bool is_picture = channels <= most_picture_channels;
  if (layer.in_groups) {
    if (step.weights.shape()[0] != channels || unit % step.weights.shape()[1] != 0 || channels % unit != 0 ||
        store_pattern(step.stores, channels) != StorePattern::packs)
      return "its groups do not divide 16 bytes of channels";
    layer.step.weights = spread_over_unit(step, channels % (2 * unit) == 0 ? 2 * unit : unit);
    layer.step.groups = 1;
  }
  if (context.gpu.fp16_sums == Fp16Sums::on && step.operand == DataType::float16) return "a chain has no FP16 sums";
  if (Declined obstacle = TensorCoreConv::obstacle({layer.step}, context); !obstacle.empty()) return obstacle;
  layer.conv = std::make_unique<TensorCoreConv>(FusedConv{layer.step}, context, is_picture);
  for (const Store& store : step.stores) layer.is_stored.push_back(group.stores(store.formula.destination));

  Window& window = layer.window;
  for (int axis = 0; axis < 2; ++axis) {
    if (window.strides[axis] > std::min<int64_t>(2, window.kernel[axis]) || layer.reach(axis) > most_reach ||
        window.pads_begin[axis] < 0 || window.pads_begin[axis] > layer.reach(axis))
      return "its window skips pixels, or is too wide for a halo";
  }
  if (!is_picture) {
    const bool whole_units = layer.conv->has_aligned_pixels() && channels % unit == 0;
    return whole_units ? "" : "its pixels are not whole units of 16 bytes";
  }
  if (window.strides[1] != 2 || window.dilations[1] != 1) return "a picture joins a chain only at a stride of 2";
  window.kernel[1] = ceil_div(window.kernel[1] + window.pads_begin[1] % 2, 2);
  window.pads_begin[1] = ceil_div(window.pads_begin[1], 2);
  window.strides[1] = 1;
  return "";
}

bool ConvChain::lines_up(const View& read) const {
  for (const Layer& layer : layers) {
    for (const Store& store : layer.step.stores) {
      const View& written = store.formula.destination;
      if (written.buffer != read.buffer || !may_meet(written, read)) continue;
      if (store.blocks > 1 || !have_same_pixels(as_pixels(written), read) ||
          store_pattern(layer.step.stores, layer.conv->sizes.filters) != StorePattern::packs)
        return false;
    }
  }
  return true;
}

std::optional<ConvChain::Part> ConvChain::part_at(const View& view, int reader, const Plan& plan) {
  const int64_t unit = 16 / static_cast<int64_t>(size_of(plan.type(view)));
  auto found = std::ranges::find_if(tensors, [&](const Tensor& each) { return holds_first_channel(each.view, view); });
  if (found == tensors.end()) {
    // An input ends where anything else in the chain starts or ends.
    Tensor added{.view = view};
    const auto cut = [&](const View& other) {
      for (const int64_t edge : {other.offset, other.offset + other.shape[3]}) {
        if (have_same_pixels(other, view) && edge > view.offset && added.producer < 0)
          added.view.shape[3] = std::min(added.view.shape[3], edge - view.offset);
      }
    };
    for (int i = 0; i < std::ssize(layers); ++i) {
      const ConvStep& step = layers[i].step;
      cut(step.input);
      for (size_t store = 0; store < step.stores.size() && i < reader; ++store) {
        if (step.stores[store].blocks > 1) continue;
        const View written = as_pixels(step.stores[store].formula.destination);
        cut(written);
        if (holds_first_channel(written, view)) added = {written, i, store};
      }
    }
    if (added.view.shape[3] % unit != 0) return std::nullopt;
    added.units = static_cast<int>(added.view.shape[3] / unit);
    // A warp stores 64 bytes of each pixel at a time, which would clash in the banks of wider rows.
    added.row_bytes = std::gcd(added.units * 16, added.producer >= 0 ? 64 : 128);
    found = tensors.insert(tensors.end(), std::move(added));
  }
  const int64_t skipped = view.offset - found->view.offset;
  const int64_t channels = std::min(view.shape[3], found->view.shape[3] - skipped);
  if (skipped % unit != 0 || channels % unit != 0) return std::nullopt;
  return Part{static_cast<int>(found - tensors.begin()), static_cast<int>(skipped / unit),
              static_cast<int>(channels / unit)};
}

/// A tensor is laid out for one stride, and so are all results of one layer.
bool ConvChain::note_reader(const Part& part, int reader, std::array<int, 2> strides) {
  Tensor& tensor = tensors[part.tensor];
  std::array<int, 2>& wanted = tensor.producer >= 0 ? layers[tensor.producer].phases : tensor.strides;
  if (wanted[0] != 0 && wanted != strides) return false;
  tensor.strides = wanted = strides;
  tensor.first_reader = tensor.first_reader < 0 ? reader : std::min(tensor.first_reader, reader);
  tensor.last_reader = std::max(tensor.last_reader, reader);
  return true;
}

Declined ConvChain::connect_input(int index, const Plan& plan) {
  Layer& layer = layers[index];
  const View& input = layer.step.input;
  const std::array strides{static_cast<int>(layer.window.strides[0]), static_cast<int>(layer.window.strides[1])};
  const int64_t taps = layer.window.kernel[0] * layer.window.kernel[1];
  if (input.shape[3] <= most_picture_channels) {
    if (index > 0) return "only its first layer may read a picture";
    tensors.push_back({.view = input, .units = 1, .is_picture = true});
    note_reader(layer.input.emplace_back(Part{0, 0, 1}), index, strides);
    layer.steps = static_cast<int>(ceil_div(taps, 2));
    return "";
  }
  if (!lines_up(input)) return "pixels move between its layers";
  for (int64_t first = 0; first < input.shape[3];) {
    const std::optional<Part> part = part_at(narrowed(input, 3, first, input.shape[3] - first), index, plan);
    if (!part) return "its pixels are not whole units of 16 bytes";
    if (!note_reader(*part, index, strides)) return "its layers read one tensor at different strides";
    tensors[part->tensor].is_padded |= !layer.pools && !is_pointwise(layer.window);
    layer.input.push_back(*part);
    first += int64_t{part->units} * layer.unit_channels();
  }
  if (layer.pools) {
    const bool takes_all = layer.input.size() == 1 && layer.input[0].units == tensors[layer.input[0].tensor].units;
    return takes_all ? "" : "a pooling does not read all of one tensor";
  }
  int64_t halves = 0;
  for (const Part& part : layer.input) {
    const bool is_narrow = tensors[part.tensor].row_bytes == 16;
    if (layer.in_groups &&
        (layer.input.size() > 1 || part.first % layer.piece_units() != 0 || is_narrow != (layer.piece_units() == 1)))
      return "a layer in groups does not read whole rows of one tensor";
    const int64_t units = is_narrow ? part.units : round_up(part.first % 2 + part.units, 2);
    halves += taps * (layer.in_groups ? layer.piece_units() : units);
  }
  layer.steps = static_cast<int>(ceil_div(halves, 2));
  return "";
}

Declined ConvChain::connect_operands(int index, const Plan& plan) {
  Layer& layer = layers[index];
  const auto is_result = [&](const View& view) {
    return std::ranges::any_of(layers, [&](const Layer& each) {
      return std::ranges::any_of(each.step.stores, [&](const Store& store) {
        return store.formula.destination.buffer == view.buffer && may_meet(store.formula.destination, view);
      });
    });
  };
  const bool packs = store_pattern(layer.step.stores, layer.conv->sizes.filters) == StorePattern::packs;
  for (const Store& store : layer.step.stores) {
    for (const View& operand : store.formula.operands) {
      const View pixels = as_pixels(operand);
      const bool is_inner = is_result(operand);
      const auto holds = [&](const Tensor& each) { return !each.is_picture && holds_first_channel(each.view, pixels); };
      if (!is_inner && std::ranges::none_of(tensors, holds)) continue;
      const bool may_stay = packs && operand.shape == store.formula.destination.shape && store.blocks == 1 &&
                            layer.phases[0] * layer.phases[1] <= 1 && size_of(plan.type(operand)) <= 2 &&
                            lines_up(pixels);
      const std::optional<Part> part = may_stay ? part_at(pixels, index, plan) : std::nullopt;
      const bool is_whole = part && int64_t{part->units} * 16 == pixels.shape[3] * size_of(plan.type(operand));
      if (is_whole && note_reader(*part, index, {1, 1})) {
        layer.operands.push_back({operand, *part});
      } else if (is_inner) {
        return "an epilogue reads results that are not whole units on chip";
      }
    }
  }
  return "";
}

Declined ConvChain::find_scales() {
  constexpr const char* uneven = "its layers' tiles do not cover their pictures together";
  std::vector<int> tensor_scales(tensors.size());  // of their readers
  const ConvSizes& last = sizes();
  for (int i = static_cast<int>(layers.size()) - 1; i >= 0; --i) {
    Layer& layer = layers[i];
    if (layer.scale == 0) layer.scale = 1;
    if (layer.phases[0] == 0) layer.phases = {1, 1};
    const ConvSizes& own = layer.conv->sizes;
    if (own.batch != last.batch || own.out_height > last.out_height * layer.scale ||
        own.out_width > last.out_width * layer.scale || layer.phases[0] != layer.phases[1])
      return uneven;
    std::vector<Part> parts = layer.input;
    for (const Operand& operand : layer.operands) parts.push_back(operand.part);
    for (const Part& part : parts) {
      const Tensor& tensor = tensors[part.tensor];
      int& scale = tensor.producer >= 0 ? layers[tensor.producer].scale : tensor_scales[part.tensor];
      const int wanted = layer.scale * (tensor.producer >= 0 ? tensor.strides[0] : 1);
      if (scale != 0 && scale != wanted) return uneven;
      // A window that may leave a row or column unread does so only at some of a dynamic engine's sizes.
      for (int axis = 0; axis < 2 && tensor.producer >= 0 && layer.conv->context.dynamic; ++axis) {
        if (layer.window.pads_begin[axis] + layer.window.pads_end[axis] < layer.reach(axis)) return uneven;
      }
      scale = wanted;
    }
  }
  return "";
}

}  // namespace kiln::cuda
