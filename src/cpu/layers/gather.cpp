#include "ops/gather.h"

#include <cstring>
#include <optional>
#include <type_traits>

#include "base/narrow_floats.h"
#include "cpu/layers/layers.h"
#include "ops/support.h"
#include "plan/coalesce.h"

namespace kiln::cpu {
namespace {

/// Any of the family: the data and the indices as they would be read along the output's axes if every index were 0.
struct Lookup {
  Shape data_strides, index_strides;
  Shape sizes, strides;      ///< of the data's axes that a tuple of indices picks from
  int64_t tuple_stride = 0;  ///< from one index of a tuple to the next
};

Shape part_of(const Shape& shape, int64_t first, int64_t last) { return {shape.begin() + first, shape.begin() + last}; }

/// The output has the data's axes before `axis`, then `own` axes of the indices, then the data's after the picked ones.
Lookup picking(const View& data, const View& indices, int axis, int picked, int batch_axes, int own) {
  const Shape inner = part_of(data.strides, axis + picked, data.rank());
  const Shape outer = joined(Shape(axis - batch_axes), part_of(indices.strides, 0, batch_axes + own));
  return {joined(joined(part_of(data.strides, 0, axis), Shape(own)), inner), joined(outer, Shape(inner.size())),
          part_of(data.shape, axis, axis + picked), part_of(data.strides, axis, axis + picked),
          indices.rank() > 0 ? indices.strides.back() : 0};
}

std::optional<Lookup> lookup_of(const OpStep& step) {
  if (step.inputs.size() != 2) return std::nullopt;
  const View& data = step.inputs[0];
  const View& indices = step.inputs[1];
  if (const auto* op = step.op.as<Gather>()) return picking(data, indices, op->axis, 1, 0, indices.rank());
  if (const auto* op = step.op.as<GatherND>()) {
    return picking(data, indices, op->batch_axes, static_cast<int>(indices.shape.back()), op->batch_axes,
                   indices.rank() - 1 - op->batch_axes);
  }
  if (const auto* op = step.op.as<GatherElements>()) {
    return Lookup{
        with_size(data.strides, op->axis, 0), indices.strides, {data.shape[op->axis]}, {data.strides[op->axis]}};
  }
  return std::nullopt;
}

class GatherLayer final : public ParallelLayer {
 public:
  GatherLayer(const Plan& plan, const OpStep& step, Lookup lookup) : lookup_(std::move(lookup)) {
    const View& output = step.outputs[0];
    const auto along_output = [&](const View& view, const Shape& strides) {
      return View{view.buffer, view.offset, output.shape, strides};
    };
    const std::vector<View> views = coalesced({output, along_output(step.inputs[0], lookup_.data_strides),
                                               along_output(step.inputs[1], lookup_.index_strides)});
    const auto stack = [&](const View& view) { return MatrixStack(plan, view, MatrixStack::no_axis, view.rank() - 1); };
    output_ = stack(views[0]);
    data_ = stack(views[1]);
    indices_ = stack(views[2]);
    rows_ = Split(output_.depth(), ceil_div(task_elements, output_.extent.columns));
  }

  std::string tactic() const override { return "gather"; }

  int64_t task_count() const override { return rows_.parts; }

  void run_task(Bases bases, int64_t task, Worker& /*worker*/) const override {
    for (int64_t row = rows_.first(task); row < rows_.first(task) + rows_.count(task); ++row) {
      if (data_.type != output_.type) {
        output_.type == DataType::float32 ? run_row<BFloat16, float>(bases, row) : run_row<float, BFloat16>(bases, row);
        continue;
      }
      switch (output_.element_bytes) {
        case sizeof(int8_t):
          run_row<int8_t>(bases, row);
          break;
        case sizeof(int16_t):
          run_row<int16_t>(bases, row);
          break;
        case sizeof(int32_t):
          run_row<int32_t>(bases, row);
          break;
        default:
          run_row<int64_t>(bases, row);
      }
    }
  }

 private:
  int64_t picked_offset(const void* indices, int64_t at) const {
    int64_t offset = 0;
    for (size_t i = 0; i < lookup_.sizes.size(); ++i, at += lookup_.tuple_stride) {
      const int64_t index = indices_.type == DataType::int64 ? static_cast<const int64_t*>(indices)[at]
                                                             : static_cast<const int32_t*>(indices)[at];
      offset += checked_index(index, lookup_.sizes[i]) * lookup_.strides[i];
    }
    return offset;
  }

  template <class From, class To = From>
  void run_row(Bases bases, int64_t row) const {
    auto* to = static_cast<To*>(output_.at(bases, row).data);
    const auto* from = static_cast<const From*>(data_.at(bases, row).data);
    const void* indices = indices_.at(bases, row).data;
    int64_t offset = 0;
    for (int64_t i = 0; i < output_.extent.columns; ++i) {
      if (i == 0 || indices_.column_stride != 0) offset = picked_offset(indices, i * indices_.column_stride);
      const From* element = from + offset + i * data_.column_stride;
      if constexpr (std::is_same_v<From, To>) {
        std::memcpy(to + i * output_.column_stride, element, sizeof(To));
      } else {
        to[i * output_.column_stride] = static_cast<To>(*element);
      }
    }
  }

  Lookup lookup_;
  MatrixStack output_, data_, indices_;
  Split rows_;
};

}  // namespace

LayerPtr make_gather(const Plan& plan, const OpStep& step, const Machine& /*machine*/) {
  std::optional<Lookup> lookup = lookup_of(step);
  if (!lookup) return nullptr;
  const DataType from = plan.type(step.inputs[0]), to = plan.type(step.outputs[0]);
  if (from != to && !(holds_features(from) && holds_features(to))) return nullptr;
  return std::make_shared<GatherLayer>(plan, step, std::move(*lookup));
}

}  // namespace kiln::cpu
