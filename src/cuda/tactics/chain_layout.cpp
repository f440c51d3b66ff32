#include "cuda/tactics/chain_layout.h"

#include <algorithm>
#include <map>

namespace kiln::cuda {
namespace {

int modulo(int value, int divisor) { return (value % divisor + divisor) % divisor; }

constexpr int swizzle_period = 1024;

/// Where one tile spans an axis, the halo is all padding, and as much of it serves as any one window reads.
std::optional<int> border_along(const ConvChain& chain, int axis, int tile_size) {
  const int64_t size = axis == 0 ? chain.sizes().out_height : chain.sizes().out_width;
  if (tile_size < size || chain.layers[0].conv->context.dynamic) return std::nullopt;
  int64_t border = 0;
  for (const ConvChain::Layer& layer : chain.layers) {
    const int64_t stride = layer.window.strides[axis], pad = layer.window.pads_begin[axis];
    if (layer.scale > 1 || layer.step.input.shape[1 + axis] > size * layer.step.window.strides[axis])
      return std::nullopt;
    border = std::max({border, ceil_div(pad, stride), (layer.reach(axis) - pad) / stride});
  }
  return static_cast<int>(border);
}

}  // namespace

void ChainLayout::Region::include(const Region& other) {
  for (int axis = 0; axis < 2; ++axis) {
    begin[axis] = std::min(begin[axis], other.begin[axis]);
    end[axis] = std::max(end[axis], other.end[axis]);
  }
}

ChainLayout::ChainLayout(const ConvChain& chain, std::array<int, 2> tile_size, bool ahead)
    : tile(tile_size), loads_ahead(ahead), layers(chain.layers.size()), tensors(chain.tensors.size()) {
  const std::array size{chain.sizes().out_height, chain.sizes().out_width};
  std::array<std::optional<int>, 2> borders;
  for (int axis = 0; axis < 2; ++axis) {
    borders[axis] = border_along(chain, axis, tile[axis]);
    if (borders[axis]) tile[axis] = static_cast<int>(size[axis]);
    tiles[axis] = ceil_div(size[axis], tile[axis]);
  }
  find_regions(chain, borders);
  // A row's padding on the left is then also the padding on the right of the row before.
  size_planes(chain, borders[1] ? std::optional(tile[1] + *borders[1]) : std::nullopt);
  place_planes(chain);
  constexpr int most_item_rows = 128;
  const int row_bytes = std::ranges::max(chain.tensors, {}, &ConvChain::Tensor::row_bytes).row_bytes;
  const int beyond = borders[0].value_or(0) * layers.back().pitch + borders[1].value_or(0);
  underread = static_cast<int>(round_up(int64_t{beyond} * row_bytes, swizzle_period));
  overread = (beyond + most_item_rows) * row_bytes;
}

void ChainLayout::find_regions(const ConvChain& chain, std::array<std::optional<int>, 2> borders) {
  const auto need = [&](const ConvChain::Part& part, Region region) {
    const ConvChain::Tensor& tensor = chain.tensors[part.tensor];
    for (int axis = 0; axis < 2; ++axis) {
      if (!borders[axis]) continue;
      region.begin[axis] = std::max(region.begin[axis], -*borders[axis] * tensor.strides[axis]);
      region.end[axis] = std::min(region.end[axis], (tile[axis] + *borders[axis]) * tensor.strides[axis]);
    }
    (tensor.producer >= 0 ? layers[tensor.producer].region : tensors[part.tensor].region).include(region);
  };
  for (size_t i = layers.size(); i-- > 0;) {
    const ConvChain::Layer& layer = chain.layers[i];
    Region& own = layers[i].region;
    own.include({{0, 0}, {tile[0] * layer.scale, tile[1] * layer.scale}});
    Region read;
    for (int axis = 0; axis < 2; ++axis) {
      const auto stride = static_cast<int>(layer.window.strides[axis]);
      const auto pad = static_cast<int>(layer.window.pads_begin[axis]);
      read.begin[axis] = own.begin[axis] * stride - pad;
      read.end[axis] = (own.end[axis] - 1) * stride - pad + layer.reach(axis) + 1;
    }
    for (const ConvChain::Part& part : layer.input) need(part, read);
    for (const ConvChain::Operand& operand : layer.operands) need(operand.part, own);
  }
}

void ChainLayout::size_planes(const ConvChain& chain, std::optional<int> shared_pitch) {
  // Layers of one scale have one pitch, so that a tap is a constant offset.
  std::map<int, int> pitches;
  const auto widen = [&](int scale, int columns) {
    pitches[scale] = shared_pitch.value_or(std::max(pitches[scale], columns));
  };
  const auto phase_size = [&](size_t i, int axis) {
    return static_cast<int>(ceil_div(tensors[i].region.size(axis), chain.tensors[i].strides[axis]));
  };
  for (size_t i = 0; i < layers.size(); ++i) widen(chain.layers[i].scale, layers[i].region.size(1));
  for (size_t i = 0; i < tensors.size(); ++i) {
    const ConvChain::Tensor& tensor = chain.tensors[i];
    Planes& planes = tensors[i];
    if (tensor.producer >= 0) planes.region = layers[tensor.producer].region;
    widen(chain.layers[tensor.first_reader].scale, phase_size(i, 1));
  }
  for (size_t i = 0; i < layers.size(); ++i) layers[i].pitch = pitches[chain.layers[i].scale];
  for (size_t i = 0; i < tensors.size(); ++i) {
    const ConvChain::Tensor& tensor = chain.tensors[i];
    Planes& planes = tensors[i];
    planes.pitch = pitches[chain.layers[tensor.first_reader].scale];
    planes.spare_slot = (phase_size(i, 0) - 1) * planes.pitch + phase_size(i, 1);
    planes.rows = static_cast<int>(ceil_div(planes.spare_slot, planes.pitch));
    planes.is_boxed =
        tensor.producer < 0 && !tensor.is_picture && chain.layers[0].conv->context.gpu.has(Feature::wgmma);
    // Neighbouring pixels, which are stored together, lie in different phases and should not share banks.
    const int skew = tensor.producer >= 0 && chain.layers[tensor.producer].conv->row_width() == 16 ? 2 : 1;
    planes.phase_slots = planes.is_boxed
                             ? static_cast<int>(round_up(int64_t{planes.rows} * planes.pitch, 128 / tensor.row_bytes))
                             : planes.spare_slot + 1 + modulo(skew - planes.spare_slot - 1, 4);
    const int slots = tensor.strides[0] * tensor.strides[1] * planes.phase_slots;
    planes.plane_bytes = static_cast<int>(round_up(slots, 8)) * tensor.row_bytes;
  }
}

/// First fit, from the largest tensor on.
void ChainLayout::place_planes(const ConvChain& chain) {
  const auto bytes = [&](size_t i) {
    return chain.tensors[i].units * 16 / chain.tensors[i].row_bytes * tensors[i].plane_bytes;
  };
  const auto life = [&](size_t i) {
    const ConvChain::Tensor& tensor = chain.tensors[i];
    return std::pair(tensor.producer, tensor.producer < 0 && loads_ahead ? std::ssize(layers) : tensor.last_reader);
  };
  std::multimap<int, size_t, std::greater<>> by_size;
  for (size_t i = 0; i < tensors.size(); ++i) by_size.emplace(bytes(i), i);
  std::multimap<int, size_t> placed;
  for (const auto& [size, i] : by_size) {
    int& at = tensors[i].at;
    for (const auto& [start, other] : placed) {
      const bool together = life(i).first <= life(other).second && life(other).first <= life(i).second;
      if (together && start < at + size) at = std::max(at, start + bytes(other));
    }
    placed.emplace(at, i);
    team_bytes = std::max(team_bytes, static_cast<int>(round_up(at + size, swizzle_period)));
  }
}

int ChainLayout::address(const ConvChain::Tensor& tensor, int index, int unit, std::array<int, 2> pixel) const {
  const Planes& planes = tensors[index];
  std::array<int, 2> phase{}, place{};
  for (int axis = 0; axis < 2; ++axis) {
    const int within = pixel[axis] - planes.region.begin[axis];
    phase[axis] = modulo(within, tensor.strides[axis]);
    place[axis] = (within - phase[axis]) / tensor.strides[axis];
  }
  const int slot = (phase[0] * tensor.strides[1] + phase[1]) * planes.phase_slots + place[0] * planes.pitch + place[1];
  return planes.at + unit * 16 / tensor.row_bytes * planes.plane_bytes + slot * tensor.row_bytes +
         unit * 16 % tensor.row_bytes;
}

}  // namespace kiln::cuda
