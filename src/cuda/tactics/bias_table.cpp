#include "cuda/tactics/bias_table.h"

#include <algorithm>

#include "cuda/codegen/formula_code.h"
#include "cuda/tactics/fused_conv.h"

namespace kiln::cuda {

BiasTable::BiasTable(const ConvStep& step, DataType operand, const Plan& plan)
    : step_(step), plan_(plan), shifts_(operand == DataType::int8 && step.input_zero != 0) {
  find_vectors();
  const Window& window = step.window;
  for (int axis = 0; axis < 2 && shifts_; ++axis) {
    const auto classes = [&](int64_t pad) {
      return 1 + static_cast<int>(std::clamp<int64_t>(ceil_div(pad, window.dilations[axis]), 0, window.kernel[axis]));
    };
    before_[axis] = classes(window.pads_begin[axis]);
    after_[axis] = classes(window.pads_end[axis]);
  }
}

bool BiasTable::is_halved() const {
  return std::ranges::all_of(step_.stores, [&](const Store& store) { return takes_halved_sum(store.formula, plan_); });
}

void BiasTable::find_vectors() {
  constexpr size_t most = 4;
  if (store_pattern(step_.stores, step_.weights.shape()[0]) != StorePattern::packs) return;
  for (const Store& store : step_.stores) {
    for (const View& view : store.formula.operands) {
      const auto uses_it_otherwise = [&](const Store& other) {
        return (other.blocks > 1 || other.first != store.first) && std::ranges::count(other.formula.operands, view) > 0;
      };
      const bool by_channel = view.strides[0] == 0 && view.strides[1] == 0 && view.strides[2] == 0;
      if (!by_channel || !plan_.buffers[view.buffer].constant || plan_.type(view) != DataType::float32 ||
          vectors_.size() == most || std::ranges::count(vectors_, view) > 0 ||
          std::ranges::any_of(step_.stores, uses_it_otherwise))
        continue;
      vectors_.push_back(view);
      first_filters_.push_back(store.first);
    }
  }
}

Tensor BiasTable::values(const std::vector<int64_t>& filters) const {
  const ConvSizes sizes(step_);
  const auto padded_filters = static_cast<int64_t>(filters.size());
  Tensor result(DataType::float32, {rows(), padded_filters});
  const int64_t height = step_.window.kernel[0], width = step_.window.kernel[1], channels = step_.weights.shape()[1];
  const double share = is_halved() ? 0.5 : 1;
  std::vector<int64_t> tap_sums(shifts_ ? sizes.taps : 0);
  for (int64_t place = 0; place < padded_filters; ++place) {
    const int64_t filter = filters[place];
    if (filter < 0) continue;
    float* column = result.data<float>() + place;
    const double scale = step_.scale ? step_.scale.data<float>()[filter] : 1;
    if (step_.scale) column[classes() * padded_filters] = static_cast<float>(share * scale);
    for (int64_t i = 0; i < std::ssize(vectors_); ++i) {
      const View& view = vectors_[i];
      const int64_t channel = filter - first_filters_[i];
      if (channel < 0 || channel >= view.shape.back()) continue;
      column[(rows() - std::ssize(vectors_) + i) * padded_filters] =
          plan_.buffers[view.buffer].constant.data<float>()[view.offset + channel * view.strides.back()];
    }
    for (size_t tap = 0; tap < tap_sums.size(); ++tap) {
      const int8_t* weights = step_.weights.data<int8_t>() + filter * channels * sizes.taps + tap;
      tap_sums[tap] = 0;
      for (int64_t channel = 0; channel < channels; ++channel) tap_sums[tap] += weights[channel * sizes.taps];
    }
    for (int each = 0; each < classes(); ++each) {
      const int row = each / (before_[1] * after_[1]), across = each % (before_[1] * after_[1]);
      int64_t inside = 0;
      for (int64_t y = row / after_[0]; shifts_ && y < height - row % after_[0]; ++y) {
        for (int64_t x = across / after_[1]; x < width - across % after_[1]; ++x) inside += tap_sums[y * width + x];
      }
      const double shift = scale * static_cast<double>(inside * step_.input_zero);
      column[each * padded_filters] = static_cast<float>(share * (step_.bias.data<float>()[filter] - shift));
    }
  }
  return result;
}

void BiasTable::add_to(KernelBuilder& kernel, const std::vector<int64_t>& filters) const {
  kernel.constants({{"BIAS_CLASSES", classes()},
                    {"SCALED", step_.scale ? 1 : 0},
                    {"HALVED", is_halved() ? 1 : 0},
                    {"VECTORS", std::ssize(vectors_)},
                    {"BEFORE_Y", before_[0]},
                    {"AFTER_Y", after_[0]},
                    {"BEFORE_X", before_[1]},
                    {"AFTER_X", after_[1]}});
  Constant table = constant_of(values(filters));
  table.only_numbers = true;
  kernel.pointer("table", DataType::float32, std::move(table));
  kernel.code("#include \"bias_class.cuh\"\n");
}

}  // namespace kiln::cuda
