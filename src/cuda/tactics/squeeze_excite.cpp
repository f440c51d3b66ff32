// Squeeze-and-excite, and channel attention with a single layer: see kernels/squeeze_excite.cuh.

#include <algorithm>
#include <cstring>
#include <optional>

#include "cuda/codegen/formula_code.h"
#include "cuda/tactics/support.h"
#include "cuda/tactics/tensor_core.h"
#include "ops/reduce.h"
#include "plan/overlap.h"

namespace kiln::cuda {
namespace {

constexpr int64_t gated_pack = 8;

/// A vector of channels for each picture, whatever the axes of a view of it.
struct ChannelVectors {
  BufferId buffer = -1;
  int64_t offset = 0, channels = 0, pictures = 1, pitch = 0;

  bool operator==(const ChannelVectors&) const = default;
};

/// A view of such vectors. Along its other axes it stands still.
struct VectorView {
  ChannelVectors vectors;
  int channel_axis = -1, picture_axis = -1;
  std::vector<int> pixel_axes;

  static std::optional<VectorView> of(const View& view) {
    VectorView found{{view.buffer, view.offset}};
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.shape[axis] == 1 || view.strides[axis] == 0) {
        found.pixel_axes.push_back(axis);
        continue;
      }
      const bool is_channel = view.strides[axis] == 1;
      if (std::exchange(is_channel ? found.channel_axis : found.picture_axis, axis) >= 0) return std::nullopt;
      (is_channel ? found.vectors.channels : found.vectors.pictures) = view.shape[axis];
      if (!is_channel) found.vectors.pitch = view.strides[axis];
    }
    return found.channel_axis >= 0 ? std::optional(found) : std::nullopt;
  }

  int64_t picture_stride(const View& track) const { return picture_axis >= 0 ? track.strides[picture_axis] : 0; }

  /// Of one rank at every shape, as a dynamic engine needs.
  Walk pixels(const std::vector<View>& tracks) const {
    constexpr int usual_rank = 4;
    std::vector<View> parts;
    for (const View& track : tracks) {
      View& part = parts.emplace_back(only_axes(track, pixel_axes));
      part.shape.resize(std::max(part.rank(), usual_rank), 1);
      part.strides.resize(part.shape.size());
    }
    return Walk(parts);
  }
};

struct SqueezeExcite {
  View input;
  VectorView squeezed, gated;
  std::vector<const ConvStep*> layers;
  const Formula* map = nullptr;
  size_t gate = 0;  ///< among the map's operands

  /// Returns why the group is something else, or else nothing.
  Declined take(const Group& group, const StepContext& context) {
    constexpr const char* unknown =
        "they are not channel means, linear layers on them alone, and a map with the result";
    const Plan& plan = context.plan;
    const auto& first = std::get<OpStep>(plan.steps[group.steps.front()].work);
    const auto* last = std::get_if<MapStep>(&plan.steps[group.steps.back()].work);
    const auto* reduce = first.op.as<Reduce>();
    if (reduce == nullptr || reduce->kind != Reduce::Kind::mean || last == nullptr) return unknown;
    input = first.inputs[0];
    map = &last->formula;
    const auto means = VectorView::of(held_along(first.outputs[0], reduce->axes, input.shape));
    if (!means || !is_float(plan.type(input)) || plan.type(input) == DataType::float64) return unknown;
    squeezed = *means;

    ChannelVectors passed = squeezed.vectors;
    for (const int index : std::span(group.steps).subspan(1, group.steps.size() - 2)) {
      const auto* layer = std::get_if<ConvStep>(&plan.steps[index].work);
      if (layer == nullptr || !takes_layer(*layer, passed, context)) return unknown;
    }
    const auto is_gate = [&](const View& view) {
      const std::optional<VectorView> found = VectorView::of(view);
      return found && found->vectors == passed;
    };
    gate = std::ranges::find_if(map->operands, is_gate) - map->operands.begin();
    if (gate == map->operands.size() || passed.channels != channels()) return unknown;
    gated = *VectorView::of(map->operands[gate]);
    if (group.access.writes.size() > 1 || reads_inner_results(group, plan))
      return "the means or the gates are needed elsewhere";
    const auto packs = [&](const View& view) { return packs_along(view, gated.channel_axis, gated_pack); };
    if (!packs_along(input, squeezed.channel_axis, gated_pack) || !std::ranges::all_of(tracks(), packs))
      return "its channels are not whole packs of 8";
    return "";
  }

  int64_t channels() const { return squeezed.vectors.channels; }
  int64_t hidden() const { return layers[0]->weights.shape()[0]; }
  DataType weight_type() const { return layers[0]->operand; }

  /// The map's destination, and its operands but the gate.
  std::vector<View> tracks() const {
    std::vector<View> all = map->operands;
    all.erase(all.begin() + static_cast<std::ptrdiff_t>(gate));
    all.insert(all.begin(), map->destination);
    return all;
  }

 private:
  /// Whether the layer reads `passed`, which then becomes its result.
  bool takes_layer(const ConvStep& layer, ChannelVectors& passed, const StepContext& context) {
    const Formula& formula = layer.stores[0].formula;
    const auto from = VectorView::of(layer.input), to = VectorView::of(formula.destination);
    const bool has_floats =
        layer.operand == DataType::float32 ||
        (layer.operand == DataType::float16 && TensorCoreConv::operand_obstacle({layer}, context).empty());
    layers.push_back(&layer);
    if (!has_floats || layer.operand != weight_type() || !is_pointwise(layer.window) || layer.groups != 1 ||
        layer.stores.size() > 1 || !formula.operands.empty() || formula.code.back().type != DataType::float32)
      return false;
    if (!from || !to || from->vectors != passed || from->channel_axis != 3 || to->channel_axis != 4 ||
        layer.input.count() != passed.pictures * passed.channels || to->vectors.channels != layer.weights.shape()[0])
      return false;
    passed = to->vectors;
    return true;
  }

  bool reads_inner_results(const Group& group, const Plan& plan) const {
    return std::ranges::any_of(std::span(group.steps).first(group.steps.size() - 1), [&](int step) {
      const View result = writes(plan.steps[step])[0];
      return std::ranges::any_of(tracks(), [&](const View& track) { return may_meet(track, result); });
    });
  }
};

/// The sizes of the kernel's Constants and Memory.
struct GateLayout {
  GateLayout(const SqueezeExcite& block, int cluster, int thread_count)
      : ranks(cluster),
        threads(thread_count),
        channels_each(round_up(ceil_div(block.channels(), ranks), gated_pack)),
        hidden_pitch(round_up(block.hidden(), gated_pack)),
        weight_bytes(static_cast<int64_t>(size_of(block.weight_type()))),
        padding(4 / weight_bytes),
        first_count(block.hidden() * (channels_each + padding)),
        second_count((block.layers.size() == 2 ? channels_each : 1) * (hidden_pitch + padding)),
        constant_bytes(round_up(4 * (hidden_pitch + channels_each) + weight_bytes * (first_count + second_count), 16)),
        shared_bytes(round_up(
            constant_bytes + 4 * (2 * channels_each + (1 + ranks) * hidden_pitch + lanes() * (channels_each + 1)),
            16)) {}

  int64_t lanes() const { return threads / (channels_each / gated_pack); }

  int ranks, threads;
  int64_t channels_each, hidden_pitch, weight_bytes, padding, first_count, second_count, constant_bytes, shared_bytes;
};

Tensor gate_constants(const SqueezeExcite& block, const GateLayout& layout) {
  const int64_t hidden = block.hidden(), channels = block.channels(), each = layout.channels_each;
  const ConvStep &first = *block.layers.front(), &second = *block.layers.back();
  Tensor packed(DataType::uint8, {layout.ranks * layout.constant_bytes});
  std::memset(packed.data(), 0, packed.bytes());
  for (int64_t rank = 0; rank < layout.ranks; ++rank) {
    std::vector<float> biases(layout.hidden_pitch + each), weights(layout.first_count + layout.second_count);
    std::copy_n(first.bias.data<float>(), hidden, biases.begin());
    for (int64_t c = 0, channel = rank * each; c < each && channel < channels; ++c, ++channel) {
      for (int64_t h = 0; h < hidden; ++h)
        weights[h * (each + layout.padding) + c] = first.weights.data<float>()[h * channels + channel];
      if (block.layers.size() == 1) continue;
      biases[layout.hidden_pitch + c] = second.bias.data<float>()[channel];
      std::copy_n(second.weights.data<float>() + channel * hidden, hidden,
                  &weights[layout.first_count + c * (layout.hidden_pitch + layout.padding)]);
    }
    const Tensor rounded = converted(make_tensor({std::ssize(weights)}, weights), block.weight_type());
    char* const to = packed.data<char>() + rank * layout.constant_bytes;
    std::memcpy(to, biases.data(), biases.size() * sizeof(float));
    std::memcpy(to + biases.size() * sizeof(float), rounded.data(), rounded.bytes());
  }
  return packed;
}

void add_gated_map(const SqueezeExcite& block, KernelBuilder& kernel) {
  const std::vector<View> tracks = block.tracks();
  block.gated.pixels(tracks).write("gated", kernel);
  kernel.pointer("output", tracks[0]);
  kernel.size("output_n", block.gated.picture_stride(tracks[0]));
  FormulaInputs inputs{.prefix = "map_"};
  std::string members, loads;
  for (size_t i = 1; i < tracks.size(); ++i) {
    const std::string name = fmt::format("in{}", i), pointer = kernel.pointer(name, tracks[i]);
    members += fmt::format(" Pack<{}, {}> {};", device_type(kernel.context().plan.type(tracks[i])), gated_pack, name);
    loads += fmt::format("load_pack<{}>({} + (blockIdx.y * {} + at[{}] + channel)), ", gated_pack, pointer,
                         kernel.size(name + "_n", block.gated.picture_stride(tracks[i])), i);
    inputs.operands.push_back(fmt::format("operands.{}[i]", name));
  }
  inputs.operands.insert(inputs.operands.begin() + static_cast<std::ptrdiff_t>(block.gate), "gate");
  kernel.alias("Result", device_type(block.map->code.back().type));
  kernel.constant("BATCH", tracks.size() > 2 ? 2 : 4);
  kernel.code(
      fmt::format("struct Operands {{{} }};\n"
                  "DEVICE Operands load_operands(const Args& args, Offsets<{}> at, int channel) {{ return {{{}}}; }}\n"
                  "DEVICE Result compute(const Args& args, const Operands& operands, float gate, int i) {{\n{}  return "
                  "result;\n}}\n",
                  members, tracks.size(), loads, formula_code(*block.map, inputs, kernel)));
}

LaunchSpec squeeze_excite_launch(const SqueezeExcite& block, const GateLayout& layout, const StepContext& context) {
  KernelBuilder kernel(context);
  kernel.code("#include \"scalar.cuh\"\n");
  kernel.code(layout.ranks > 1 ? fmt::format("#define CLUSTER __cluster_dims__({}, 1, 1)\n", layout.ranks)
                               : "#define CLUSTER\n");
  kernel.alias("Input", device_type(context.plan.type(block.input)));
  kernel.alias("Weight", device_type(block.weight_type()));
  kernel.constants({{"THREADS", layout.threads},
                    {"RANKS", layout.ranks},
                    {"LAYERS", std::ssize(block.layers)},
                    {"CHANNELS", block.channels()},
                    {"CHANNELS_EACH", layout.channels_each},
                    {"HIDDEN", block.hidden()},
                    {"HIDDEN_PITCH", layout.hidden_pitch},
                    {"PADDING", layout.padding},
                    {"CONSTANT_BYTES", layout.constant_bytes},
                    {"SHARED_BYTES", layout.shared_bytes}});
  kernel.pointer("constants", gate_constants(block, layout));
  kernel.pointer("input", block.input);
  kernel.size("input_n", block.squeezed.picture_stride(block.input));
  block.squeezed.pixels({block.input}).write("squeezed", kernel);
  for (const size_t i : {0, 1}) {
    const Formula& formula = (i == 0 ? block.layers.front() : block.layers.back())->stores[0].formula;
    kernel.code(fmt::format("DEVICE float activate{}(const Args& args, float sum) {{\n{}  return result;\n}}\n", i,
                            formula_code(formula, {.prefix = fmt::format("layer{}_", i), .sum = "sum"}, kernel)));
  }
  add_gated_map(block, kernel);
  return kernel.finish("squeeze_excite.cuh", {.grid = {layout.ranks, block.squeezed.vectors.pictures, 1},
                                              .threads = layout.threads,
                                              .shared_bytes = static_cast<int>(layout.shared_bytes)});
}

double squeeze_excite_cycles(const SqueezeExcite& block, const GateLayout& layout, const StepContext& context) {
  constexpr double gate_cycles = 1500, bytes_a_cycle = 40, loads_in_flight = 6;
  const Gpu& gpu = context.gpu;
  const int64_t pictures = block.squeezed.vectors.pictures,
                pixels = block.input.count() / (pictures * block.channels());
  const int64_t passes = 1 + std::ssize(block.tracks()), blocks = pictures * layout.ranks;
  const auto element_bytes = static_cast<int64_t>(size_of(context.plan.type(block.input)));
  // A block that takes less than a sector of each pixel pays for a whole one.
  const int64_t bytes = layout.constant_bytes + passes * pixels * round_up(layout.channels_each * element_bytes, 32);
  const int64_t sm_blocks = ceil_div(blocks, gpu.multiprocessors);
  const int64_t resident =
      std::min<int64_t>(1024 / layout.threads, gpu.shared_per_multiprocessor / layout.shared_bytes);
  const double alone = gate_cycles + layout.threads + (layout.ranks > 1 ? gpu.costs.cluster_sync : 0) +
                       2 * load_cycles * static_cast<double>(ceil_div(pixels, layout.lanes())) / loads_in_flight;
  return launch_gap_cycles + four_norm({static_cast<double>(ceil_div(sm_blocks, resident)) * alone,
                                        static_cast<double>(sm_blocks * bytes) / bytes_a_cycle});
}

}  // namespace

Declined offer_squeeze_excite(const Group& group, const StepContext& context, Candidates& candidates) {
  constexpr int64_t most_grid_rows = 65535;
  SqueezeExcite block;
  if (Declined reason = block.take(group, context); !reason.empty()) return reason;
  if (block.squeezed.vectors.pictures > most_grid_rows) return "it has too many pictures";
  for (const int ranks : {1, 2, 4, 8}) {
    for (const int threads : {256, 512, 1024}) {
      const GateLayout layout(block, ranks, threads);
      if ((ranks > 1 && !context.gpu.has(Feature::st_async)) || layout.lanes() == 0 ||
          layout.channels_each * (ranks / 2) >= block.channels() || layout.shared_bytes > context.gpu.shared_per_block)
        continue;
      candidates.push_back(single_launch(fmt::format("squeeze-excite {}x{}", ranks, threads),
                                         precision_of(context.plan, block.input),
                                         squeeze_excite_cycles(block, layout, context),
                                         [&, block, layout] { return squeeze_excite_launch(block, layout, context); }));
    }
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::cost);
  return candidates.empty() ? "their weights do not fit shared memory" : "";
}

}  // namespace kiln::cuda
