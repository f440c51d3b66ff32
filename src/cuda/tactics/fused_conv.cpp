#include "cuda/tactics/fused_conv.h"

#include <algorithm>

#include "base/error.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "plan/overlap.h"
#include "plan/views.h"

namespace kiln::cuda {
namespace {

constexpr const char* not_in_registers = "its input is not whole packs of one store of that layer";

/// Which of `lead`'s results are the whole of `input`, [N, H, W, C], pixel for pixel.
std::optional<Forwarded> find_forwarded(const ConvStep& lead, const View& input) {
  if (input.strides[3] != 1 || store_pattern(lead.stores, lead.weights.shape()[0]) != StorePattern::packs) return {};
  for (size_t i = 0; i < lead.stores.size(); ++i) {
    const View& stored = lead.stores[i].formula.destination;
    const int64_t skipped = input.offset - stored.offset, channels = input.shape[3];
    bool feeds = lead.stores[i].blocks == 1 && stored.buffer == input.buffer && skipped >= 0 &&
                 skipped + channels <= stored.shape[4] && skipped % 8 == 0 && channels % 8 == 0;
    for (int axis = 0; axis < 3; ++axis) {
      feeds &= stored.shape[axis] == input.shape[axis] &&
               (input.shape[axis] == 1 || stored.strides[axis] == input.strides[axis]);
    }
    if (feeds) return Forwarded{i, lead.stores[i].first + skipped, channels};
  }
  return {};
}

bool halves_by_maximum(const OpStep& step) {
  const Pool* pool = step.op.as<Pool>();
  const Shape twos{2, 2};
  if (pool == nullptr || pool->kind != Pool::Kind::max) return false;
  if (pool->window != Window{twos, twos, {1, 1}, {0, 0}, pool->window.pads_end}) return false;
  const Shape &from = step.inputs[0].shape, &to = step.outputs[0].shape;
  return to[2] <= ceil_div(from[2], 2) && to[3] <= ceil_div(from[3], 2);
}

bool stores_read(const ConvStep& conv, const std::vector<View>& views) {
  for (const Store& store : conv.stores) {
    for (const View& operand : store.formula.operands) {
      if (std::any_of(views.begin(), views.end(), [&](const View& view) { return may_meet(view, operand); }))
        return true;
    }
  }
  return false;
}

}  // namespace

std::variant<NormalizedConv, std::string> as_normalized_conv(const Group& group, const Plan& plan) {
  constexpr int64_t least_channels = 64;
  const auto& norm = std::get<OpStep>(plan.steps[group.steps[0]].work);
  NormalizedConv fused{std::get<ConvStep>(plan.steps[group.steps[1]].work), norm.op.as<Normalize>()->epsilon};
  View& input = fused.step.input;
  if (group.steps.size() > 2 || !is_pointwise(fused.step.window) || fused.step.operand != DataType::float16)
    return "a LayerNorm joins only one linear layer, in FP16";
  if (norm.stores.size() != 1 || norm.stores[0].formula.code.size() > 1 ||
      group.stores(norm.stores[0].formula.destination) || stores_read(fused.step, writes(plan.steps[group.steps[0]])))
    return "the LayerNorm's results are needed elsewhere";
  const View &raw = norm.inputs[0], &unit = norm.stores[0].formula.destination;
  // The variance is found in one pass, which has digits enough for what could be rounded to halves.
  if (!plan.buffers[raw.buffer].narrowed) return "the LayerNorm's input is not in FP16";
  const auto has_the_rows = [&](const View& view) {
    return view.count() == raw.count() && view.shape.back() == raw.shape.back() &&
           are_equivalent(view, dense_view(view.buffer, view.shape));
  };
  if (input.buffer != unit.buffer || !has_the_rows(raw) || !has_the_rows(unit) || !has_the_rows(input) ||
      raw.shape.back() < least_channels)
    return "the LayerNorm's rows are short, or move on their way to the linear layer";
  input.buffer = raw.buffer;
  return fused;
}

std::string FusedConv::take_rest(const Group& group, const Plan& plan) {
  std::vector<View> written;
  std::vector<Forwarded> taken;
  for (const int index : group.steps) {
    for (View& view : writes(plan.steps[index])) written.push_back(std::move(view));
  }
  for (const int index : std::span(group.steps).subspan(1)) {
    const auto* conv = std::get_if<ConvStep>(&plan.steps[index].work);
    const auto* other = std::get_if<OpStep>(&plan.steps[index].work);
    const bool pools = other != nullptr && halves_by_maximum(*other);
    if (pools ? pooling.has_value() : conv == nullptr || !is_pointwise(conv->window) || pointwise) {
      return "a convolution's epilogue takes only a 2x2 maximum and a 1x1 convolution, one of each";
    }
    const View input = pools ? transposed(other->inputs[0], {0, 2, 3, 1}) : conv->input;
    const std::optional<Forwarded> found = find_forwarded(step, input);
    if (!found) return not_in_registers;
    taken.push_back(*found);
    if (pools) {
      pooling = {found->first_channel, transposed(other->outputs[0], {0, 2, 3, 1})};
      const View& pooled = pooling->destination;
      if (plan.type(input) != plan.type(pooled) || !takes_packs(pooled)) return "the maxima cannot be stored in packs";
    } else {
      pointwise = {found->first_channel, conv};
      if (stores_read(*conv, written)) return "its epilogue reads that layer's results";
    }
  }
  if (taken.empty()) return "";

  forwarded = taken.back();
  const Store& store = step.stores[forwarded->store];
  const int64_t channels = store.formula.destination.shape[4];
  const bool both_take_all =
      taken[0].store == taken.back().store && pointwise && pointwise->step->input.shape[3] == channels;
  if (taken.size() > 1 && !both_take_all) return not_in_registers;
  if (pooling) forwarded = {forwarded->store, store.first, channels};
  forwarded->is_stored = group.stores(store.formula.destination);
  return "";
}

bool is_pointwise(const Window& window) {
  const Shape ones{1, 1}, zeros{0, 0};
  return window.kernel == ones && window.strides == ones && window.pads_begin == zeros && window.pads_end == zeros;
}

ConvSizes::ConvSizes(const ConvStep& step)
    : batch(step.input.shape[0]),
      in_height(step.input.shape[1]),
      in_width(step.input.shape[2]),
      channels(step.input.shape[3]),
      out_height(step.stores[0].formula.destination.shape[1]),
      out_width(step.stores[0].formula.destination.shape[2]),
      filters(step.weights.shape()[0]),
      taps(step.window.kernel[0] * step.window.kernel[1]) {}

void add_conv_geometry(const ConvStep& step, KernelBuilder& kernel) {
  const ConvSizes sizes(step);
  kernel.alias("Input", device_type(kernel.context().plan.type(step.input)));
  kernel.constants({{"CHANNELS", sizes.channels},
                    {"FILTERS", sizes.filters},
                    {"GROUPS", step.groups},
                    {"INPUT_ZERO", step.input_zero}});
  for (int axis = 0; axis < 2; ++axis) {
    const std::string suffix = axis == 0 ? "_Y" : "_X";
    kernel.constant("KERNEL" + suffix, step.window.kernel[axis]);
    kernel.constant("STRIDE" + suffix, step.window.strides[axis]);
    kernel.constant("DILATION" + suffix, step.window.dilations[axis]);
    kernel.constant("PAD" + suffix, step.window.pads_begin[axis]);
  }
  kernel.size("batch", sizes.batch);
  kernel.size("in_height", sizes.in_height);
  kernel.size("in_width", sizes.in_width);
  kernel.divisor("out_height", sizes.out_height);
  kernel.divisor("out_width", sizes.out_width);
}

void add_conv_input(const ConvStep& step, KernelBuilder& kernel) {
  kernel.pointer("input", step.input);
  const char* const names[] = {"input_n", "input_y", "input_x", "input_c"};
  for (int axis = 0; axis < step.input.rank(); ++axis) kernel.size(names[axis], step.input.strides[axis]);
}

}  // namespace kiln::cuda
