#include "engine/calibrate.h"

#include <algorithm>

#include "base/tensor_copy.h"
#include "engine/device.h"
#include "ops/import.h"
#include "ops/movement.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "quant/calibrator.h"

namespace kiln {
namespace {

constexpr size_t most_kept_batches = 8;

bool needs_stacking(const TensorInfo& input, const Tensor& sample) {
  return !sample.shape().empty() && sample.shape()[0] == 1 && !input.range.min.empty() && input.range.min[0] > 1;
}

/// Whether the sample is a stack of several, and the model's batch is fixed at another size.
bool needs_splitting(const Profile& profile, const Batch& sample) {
  for (size_t i = 0; i < sample.size(); ++i) {
    const Shape &shape = sample[i].shape(), &least = profile[i].range.min;
    if (shape.empty() || least.empty() || shape[0] <= 1 || shape[0] != sample[0].shape()[0] || shape[0] == least[0] ||
        least[0] != profile[i].range.max[0])
      return false;
  }
  return !sample.empty();
}

std::deque<Batch> rows_of(const Batch& sample) {
  std::deque<Batch> rows(sample[0].shape()[0]);
  for (const Tensor& tensor : sample) {
    Shape shape = tensor.shape();
    shape[0] = 1;
    for (size_t row = 0; row < rows.size(); ++row) {
      Tensor& part = rows[row].emplace_back(tensor.type(), shape);
      std::copy_n(tensor.data<char>() + row * part.bytes(), part.bytes(), part.data<char>());
    }
  }
  return rows;
}

/// Whether a picture has one colour, with or without a letterbox around it; or anything else, one value.
bool is_blank(const Tensor& sample) {
  const std::vector<float> values = to_vector<float>(sample);
  const Shape& shape = sample.shape();
  if (shape.size() != 4) return values.size() > 1 && std::ranges::count(values, values[0]) == std::ssize(values);
  // Only the first pixel of a filled rectangle differs from both its left and its upper neighbour.
  const bool channels_last = shape[3] <= 4 && shape[1] > 4;
  const int64_t left = channels_last ? shape[3] : 1, row = left * shape[channels_last ? 2 : 3];
  const int64_t plane = row * shape[channels_last ? 1 : 2];
  if (row < 4 * left || plane < 4 * row) return false;
  int64_t corners = 0;
  for (int64_t at = 0; at < sample.count(); ++at) {
    if (at % plane < row || at % row < left) continue;
    corners += values[at] != values[at - left] && values[at] != values[at - row] ? 1 : 0;
    if (corners > sample.count() / plane * left) return false;
  }
  return true;
}

/// The float model at one shape, with the values to be measured as further outputs.
struct Probe {
  Shapes shapes;
  Graph graph;
  std::vector<ValueId> values;
  ExecutablePtr executable;
};

Probe make_probe(const onnx::Model& model, const Profile& profile, const Shapes& shapes, Backend& backend) {
  Probe probe{.shapes = shapes, .graph = float_graph(model, profile, shapes)};
  probe.values = values_to_calibrate(probe.graph);
  for (const ValueId id : probe.values) probe.graph.add_output(probe.graph.value(id).names[0], id);
  probe.executable = backend.compile(make_plan(optimize(probe.graph), backend.traits()), {});
  return probe;
}

}  // namespace

Graph float_graph(const onnx::Model& model, const Profile& profile, const Shapes& shapes) {
  return optimize(import_model(model, {.shapes = by_name(profile, shapes)}).graph, {.keep_quantization = true});
}

Profile with_single_samples(const onnx::Model& model, const Profile& profile) {
  Profile single = profile;
  for (const onnx::ValueInfo& declared : onnx::required_inputs(model.graph)) {
    if (declared.shape && (declared.shape->empty() || declared.shape->front().size >= 0)) continue;
    for (TensorInfo& input : single) {
      if (input.name == declared.name && !input.range.min.empty()) input.range.min[0] = input.range.opt[0] = 1;
    }
  }
  try {
    if (opt_shapes(single) != opt_shapes(profile)) import_model(model, {.shapes = by_name(single, opt_shapes(single))});
  } catch (const Error&) {
    return profile;  // the batch is open in name only
  }
  return single;
}

Batch Samples::read_one() {
  Batch sample = ended_ ? Batch() : source_(count_);
  ended_ = sample.empty();
  if (ended_ && count_ == 0) throw Error("there is nothing to calibrate on", "give at least one sample");
  if (ended_ && !saw_content_) {
    throw Error("every calibration sample is blank, so the ranges would suit no real input",
                "calibrate on some dozens of typical inputs, and check that the buffers are filled");
  }
  if (ended_) return sample;
  with_context(fmt::format("calibration sample {}", count_++), [&] { check_types(profile_, sample); });
  saw_content_ = saw_content_ || !is_blank(*std::ranges::max_element(sample, {}, &Tensor::count));
  // The source may fill the same memory again.
  for (Tensor& tensor : sample) tensor = copy_of(tensor);
  return sample;
}

Batch Samples::next_part() {
  if (rows_.empty()) {
    Batch sample = read_one();
    if (!needs_splitting(profile_, sample)) return sample;
    rows_ = rows_of(sample);
  }
  Batch row = std::move(rows_.front());
  rows_.pop_front();
  return row;
}

Batch Samples::next() {
  std::vector<Batch> parts = {next_part()};
  Batch batch = parts[0];
  for (size_t i = 0; i < batch.size(); ++i) {
    if (!needs_stacking(profile_[i], batch[i])) continue;
    const auto wanted = static_cast<size_t>(profile_[i].range.min[0]);
    while (parts.size() < wanted && !ended_) {
      if (Batch part = next_part(); !part.empty()) parts.push_back(std::move(part));
    }
    std::vector<Tensor> rows;
    for (size_t row = 0; row < wanted; ++row) rows.push_back(parts[row % parts.size()][i]);
    batch[i] = with_context("the calibration samples", [&] { return Op(Concat{0}).eval(rows)[0]; });
  }
  const bool is_like_the_others = kept_.empty() || shapes_of(batch) == shapes_of(kept_[0]);
  if (keeps_first_few_ && !batch.empty() && is_like_the_others && kept_.size() < most_kept_batches) {
    kept_.push_back(batch);
  }
  return batch;
}

const std::vector<Batch>& Samples::first_few() {
  KILN_ASSERT(keeps_first_few_);
  while (!ended_ && kept_.size() < most_kept_batches) next();
  return kept_;
}

RangeTable calibrate(const onnx::Model& model, const Profile& profile, Samples& samples, const BuildOptions& options) {
  const std::unique_ptr<Backend> backend = make_backend({}, {.threads = options.threads});
  const std::unique_ptr<Runner> runner = backend->make_runner();
  Calibrator calibrator(options.int8);
  Probe probe;
  for (Batch batch = samples.next(); !batch.empty(); batch = samples.next()) {
    if (const Shapes shapes = shapes_of(batch); !probe.executable || shapes != probe.shapes) {
      probe = with_context("a calibration sample", [&] { return make_probe(model, profile, shapes, *backend); });
    }
    const std::vector<Tensor> results = runner->run(probe.executable, batch);
    calibrator.observe(probe.graph, probe.values, Tensors(results).last(probe.values.size()), options.threads);
  }
  return calibrator.finish(probe.graph);
}

}  // namespace kiln
