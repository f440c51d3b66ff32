#include "compat/formats.h"

#include <iterator>

#include "base/shape.h"

namespace kiln::trt {
namespace {

constexpr FormatTraits format_traits[] = {{"chw"},
                                          {"chw2", 2, 2, true},
                                          {"hwc8", 2, 8},
                                          {"chw4", 2, 4, true},
                                          {"chw16", 2, 16, true},
                                          {"chw32", 2, 32, true},
                                          {"dhwc8", 3, 8},
                                          {"cdhw32", 3, 32, true},
                                          {"hwc"},
                                          {"dla_linear"},
                                          {"dla_hwc4"},
                                          {"hwc16", 2, 16},
                                          {"dhwc", 3}};

bool is_linear(const PortLayout& layout) { return layout.format == 0; }

}  // namespace

const FormatTraits& traits_of(const PortLayout& layout) {
  if (layout.format < 0 || layout.format >= std::ssize(format_traits)) fail("there is no format {}", layout.format);
  return format_traits[layout.format];
}

std::string_view format_name(Format format) { return traits_of({static_cast<int32_t>(format)}).name; }

Format chosen_format(uint32_t allowed) {
  for (int code = 0; code < std::ssize(format_traits); ++code) {
    if ((allowed >> code & 1) != 0 && !format_traits[code].name.starts_with("dla")) return static_cast<Format>(code);
  }
  throw Error("Kiln has none of the formats that are allowed for it",
              "allow the linear one: Kiln does not use the DLA");
}

int channel_axis(const PortLayout& layout, size_t logical_rank) {
  const FormatTraits& traits = traits_of(layout);
  const int axis = static_cast<int>(logical_rank) - traits.spatial_axes - 1;
  if (axis >= 0) return axis;
  throw Error(fmt::format("the format {} needs {} dimensions or more", traits.name, traits.spatial_axes + 1),
              "allow the linear format, chw");
}

Shape stored_shape(const PortLayout& layout, Shape logical) {
  if (is_linear(layout)) return logical;
  const FormatTraits& traits = traits_of(layout);
  const auto channels = logical.begin() + channel_axis(layout, logical.size());
  const int64_t vectors = ceil_div(*channels, traits.components);
  if (traits.is_planar) {
    *channels = vectors;
  } else {
    logical.erase(channels);
  }
  logical.push_back(traits.components * (traits.is_planar ? 1 : vectors));
  return logical;
}

Shape logical_shape(const PortLayout& layout, Shape stored) {
  if (is_linear(layout)) return stored;
  const bool is_planar = traits_of(layout).is_planar;
  const int axis = channel_axis(layout, stored.size() - (is_planar && !stored.empty() ? 1 : 0));
  stored.pop_back();
  if (!is_planar) stored.insert(stored.begin() + axis, 0);
  stored[axis] = layout.channels;
  return stored;
}

Shape logical_strides(const PortLayout& layout, const Shape& logical) {
  Shape strides = dense_strides(stored_shape(layout, logical));
  if (is_linear(layout)) return strides;
  const FormatTraits& traits = traits_of(layout);
  strides.pop_back();
  for (int64_t& stride : strides) stride /= traits.components;
  if (!traits.is_planar) strides.insert(strides.begin() + channel_axis(layout, logical.size()), 1);
  return strides;
}

}  // namespace kiln::trt
