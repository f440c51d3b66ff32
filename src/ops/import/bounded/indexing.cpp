#include <algorithm>

#include "ops/import/bounded/rules.h"
#include "ops/indexing.h"
#include "ops/support.h"

namespace kiln::importing::bounded {
namespace {

Sizes spliced(Sizes head, const Sizes& tail, size_t first) {
  head.insert(head.end(), tail.begin() + static_cast<int64_t>(first), tail.end());
  return head;
}

Terms gather_rule(const Site& site) {
  const Term data = site.node.input(0), indices = site.node.input(1);
  require_indices(indices.tensor_type());
  const int axis = site.node.axis(data, 0);
  const Sizes sizes = sizes_of(data);
  const Sizes leading = spliced({sizes.begin(), sizes.begin() + axis}, sizes_of(indices), 0);
  const Sizes result = spliced(leading, sizes, axis + 1);
  bound_of(result);
  return {site.bounds.sized(data.gather(axis, site.bounds.safe_indices(indices, sizes[axis])), result)};
}

/// The axis of GatherElements or ScatterElements. Makes the stored data reach as far as the stored indices do.
int element_axis(const Site& site) {
  Term data = site.node.input(0);
  const Term indices = site.node.input(1);
  const int axis = site.node.axis(data, 0);
  require_indices(indices.tensor_type());
  if (data.rank() != indices.rank()) fail("the data and the indices differ in rank");
  const Sizes sizes = sizes_of(data), reach = sizes_of(indices);
  for (int other = 0; other < data.rank(); ++other) {
    if (other == axis) continue;
    site.bounds.require(1 - is_below(sizes[other], reach[other]), "the indices reach further than the data");
    data = data.padded(other, 0, std::max<int64_t>(indices.size(other) - data.size(other), 0), data.like(0));
  }
  site.node.replace_input(0, data);
  return axis;
}

Terms gather_elements_rule(const Site& site) {
  const Sizes sizes = sizes_of(site.node.input(0));
  const Term indices = site.node.input(1);
  site.node.replace_input(1, site.bounds.safe_indices(indices, sizes[element_axis(site)]));
  return {site.bounds.sized(site.plain()[0], sizes_of(indices))};
}

/// The columns of the tuples that index the data's axes from `first` on.
Terms tuple_columns(const Site& site, int first) {
  const Term data = site.node.input(0), indices = site.node.input(1);
  require_indices(indices.tensor_type());
  Sizes sizes = sizes_of(indices);
  if (sizes.empty() || !sizes.back().known() || sizes.back() == 0 || first + indices.shape().back() > data.rank()) {
    fail("the indices do not suit the data");
  }
  sizes.back() = 1;
  Terms columns;
  for (int64_t i = 0; i < indices.shape().back(); ++i) {
    columns.push_back(site.bounds.sized(indices.slice(indices.rank() - 1, {i, 1}), sizes));
  }
  return columns;
}

Terms gather_nd_rule(const Site& site) {
  Bounds& bounds = site.bounds;
  const Term data = site.node.input(0), indices = site.node.input(1);
  const int batch_axes = checked_axis(site.node.integer("batch_dims", 0), std::min(data.rank(), indices.rank()));
  Terms columns = tuple_columns(site, batch_axes);
  Sizes sizes = sizes_of(data), result = sizes_of(indices);
  std::copy_n(result.begin(), batch_axes, sizes.begin());
  for (size_t i = 0; i < columns.size(); ++i) columns[i] = bounds.safe_indices(columns[i], sizes[batch_axes + i]);
  result.pop_back();
  result = spliced(result, sizes, batch_axes + columns.size());
  bound_of(result);
  site.node.replace_input(0, bounds.conformed(data, sizes));
  site.node.replace_input(1, concat(columns, indices.rank() - 1));
  return {bounds.sized(site.plain()[0], result)};
}

/// Gives the data a spare position along `axis`, and returns `indices` with their padding sent there.
Term with_spare_position(const Site& site, int axis, Term indices, const Size& size) {
  const Term data = site.node.input(0);
  const int64_t spare = data.size(axis);
  site.node.replace_input(0, data.padded(axis, 0, 1, data.like(0)));
  const Term checked = from_start(indices, size, spare + 1);
  return site.bounds.where_real(indices, checked, checked.like(static_cast<double>(spare)));
}

Terms scatter_elements_rule(const Site& site) {
  const Sizes sizes = sizes_of(site.node.input(0));
  const Term indices = site.node.input(1);
  const int axis = element_axis(site);
  site.node.replace_input(1, with_spare_position(site, axis, indices, sizes[axis]));
  site.node.replace_input(2, site.bounds.conformed(site.node.input(2), sizes_of(indices)));
  return {site.bounds.sized(site.plain()[0], sizes)};
}

Terms scatter_nd_rule(const Site& site) {
  const Sizes sizes = sizes_of(site.node.input(0));
  const Term indices = site.node.input(1);
  Terms columns = tuple_columns(site, 0);
  Sizes tuples = sizes_of(indices);
  tuples.pop_back();
  site.node.replace_input(2, site.bounds.conformed(site.node.input(2), spliced(tuples, sizes, columns.size())));
  const bool is_plain = indices.extents() == nullptr && !site.bounds.speculates() &&
                        std::all_of(sizes.begin(), sizes.begin() + std::ssize(columns), is_fixed);
  if (!is_plain) {
    columns[0] = with_spare_position(site, 0, columns[0], sizes[0]);
    for (size_t i = 1; i < columns.size(); ++i) columns[i] = site.bounds.safe_indices(columns[i], sizes[i]);
    site.node.replace_input(1, concat(columns, indices.rank() - 1));
  }
  return {site.bounds.sized(site.plain()[0], sizes)};
}

Terms roi_align_rule(const Site& site) {
  OnnxNode& node = site.node;
  Bounds& bounds = site.bounds;
  if (node.input(0).extents() != nullptr || node.input(2).rank() != 1) fail("the pictures' shape depends on the data");
  const Size count = sizes_of(node.input(2))[0];
  const Term regions = bounds.conformed(node.input(1), {count, 4});
  node.replace_input(1, bounds.where_real(regions, regions, regions.like(0)));
  node.replace_input(2, bounds.safe_indices(node.input(2), node.input(0).size(0)));
  const Term result = site.plain()[0];
  return {bounds.sized(result, spliced({count}, sizes_of(result), 1))};
}

}  // namespace

std::span<const Rule> indexing_rules() {
  static constexpr Rule rules[] = {
      {"Gather", gather_rule},        {"GatherElements", gather_elements_rule},
      {"GatherND", gather_nd_rule},   {"Scatter ScatterElements", scatter_elements_rule},
      {"ScatterND", scatter_nd_rule}, {"RoiAlign", roi_align_rule},
  };
  return rules;
}

}  // namespace kiln::importing::bounded
