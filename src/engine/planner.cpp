#include "engine/planner.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "engine/bounding.h"
#include "engine/pins.h"
#include "engine/plugins.h"
#include "engine/weight_check.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "quant/lower.h"

namespace kiln {
namespace {

constexpr size_t most_recent_partitions = 32;
/// A partition that depends on larger values than these, such as a picture's boxes, will hardly be reached twice.
constexpr size_t most_key_bytes = 1024;
/// In elements and flops. The reference evaluator does less than this in the time that planning takes.
constexpr int64_t least_planned_work = 1 << 16;

bool uses_half(const Recipe& recipe, const Device& device) {
  return (device.cuda ? recipe.precision != Precision::fp32 : recipe.precision == Precision::fp16) &&
         !recipe.needs_fp32;
}

bool asks_for_bfloat16(const Recipe& recipe, const Device& device) {
  return !device.cuda && recipe.precision == Precision::bf16 && !recipe.needs_fp32;
}

/// A smaller model takes about a millisecond at any precision.
bool is_worth_a_hint(const Partition& partition) {
  constexpr int64_t least_flops = 200'000'000;
  int64_t flops = 0;
  for (const LayerInfo& layer : partition.executable->layers()) flops += layer.op == "Conv" ? layer.flops : 0;
  return flops >= least_flops;
}

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

std::shared_ptr<Partition> partition_for(const Imported& imported) {
  return std::make_shared<Partition>(Partition{.inputs = names_of(imported.graph.inputs()),
                                               .outputs = names_of(imported.graph.outputs()),
                                               .model_outputs = imported.outputs,
                                               .remainder = imported.remainder});
}

std::vector<std::string> handed_on(const Partition& partition) {
  return partition.remainder ? partition.outputs : std::vector<std::string>();
}

std::string describe(const std::map<std::string, Shape>& shapes) {
  std::vector<std::string> parts;
  for (const auto& [name, shape] : shapes) parts.push_back(fmt::format("{}={}", name, to_string(shape)));
  return joined(parts, ", ");
}

void check_patterns(const Graph& graph, const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(graph.nodes(), [&](const Node& node) { return matches_layer(node, pattern); })) continue;
    log_warning("no node matches \"{}\"; kiln inspect lists the layers", pattern);
  }
}

bool is_worth_planning(const Graph& graph) {
  int64_t work = 0;
  for (const Node& node : graph.nodes()) {
    work += node.op.flops(graph.types(node.inputs));
    for (const ValueId id : node.outputs) work += graph.type(id).count();
    if (work >= least_planned_work) return true;
  }
  return false;
}

std::optional<Digest> key_after(const Partition& last, const ImportOptions& options) {
  if (!last.key) return std::nullopt;
  ByteWriter key;
  key.put_string(last.key->hex());
  for (const auto& [name, shape] : options.shapes) key.put_list(shape);
  for (const auto& [name, value] : options.values) {
    if (value.bytes() > most_key_bytes) return std::nullopt;
    key.put_list(value.shape());
    key.put_string({value.data<char>(), value.bytes()});
  }
  return digest_of(key.take());
}

/// Makes dynamic the sizes in which `seen` differs.
void merge_shapes(std::vector<TensorInfo>& outputs, const std::vector<ImportedOutput>& seen) {
  for (size_t i = 0; i < seen.size(); ++i) {
    if (i == outputs.size()) outputs.push_back({.name = seen[i].name, .type = seen[i].type, .shape = seen[i].shape});
    Shape& shape = outputs[i].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (seen[i].shape.size() != shape.size() || seen[i].shape[axis] != shape[axis]) shape[axis] = -1;
    }
  }
}

void merge_data_axes(Shapes& axes, const std::vector<ImportedOutput>& seen) {
  axes.resize(seen.size());
  for (size_t i = 0; i < seen.size(); ++i) {
    for (int64_t axis = 0; axis < std::ssize(seen[i].shape); ++axis) {
      if (seen[i].shape[axis] < 0 && std::ranges::count(axes[i], axis) == 0) axes[i].push_back(axis);
    }
  }
}

/// One plan does not show which sizes vary, so only those stay fixed that the model declares too.
void keep_declared_sizes(std::vector<TensorInfo>& outputs, const onnx::Graph& graph) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Shape declared = onnx::declared_shape(graph.outputs.at(i)).value_or(Shape());
    Shape& shape = outputs[i].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (declared.size() != shape.size() || declared[axis] != shape[axis]) shape[axis] = -1;
    }
  }
}

}  // namespace

bool Partition::has_fixed_outputs() const {
  return !remainder && std::ranges::all_of(model_outputs, [](const auto& each) { return each.shape == each.bound; });
}

std::vector<LayerInfo> layers_of(const Partition& partition) {
  std::vector<LayerInfo> layers = partition.executable->layers();
  if (partition.remainder) {
    const onnx::Node& first = partition.remainder->model.graph.nodes.at(0);
    layers.push_back({.name = first.label() + " onward",
                      .op = first.op_type,
                      .precision = "fp32",
                      .tactic = "staged",
                      .notes = {partition.why_staged}});
  }
  return layers;
}

Planner::Planner(Recipe recipe, const Device& device, int threads)
    : recipe_(std::move(recipe)),
      device_(device),
      options_{.half = uses_half(recipe_, device),
               .dynamic = is_dynamic(recipe_.inputs),
               .threads = threads,
               .bfloat16 = asks_for_bfloat16(recipe_, device)},
      backend_(make_backend(device, options_)),
      recent_(most_recent_partitions),
      recent_later_(most_recent_partitions) {
  for (const Shapes& shapes : recipe_.tuned_shapes()) tuned_[shapes] = nullptr;
}

void Planner::tune(const ProgressCallback& progress) {
  if (device_.cuda && recipe_.needs_fp32 && recipe_.precision == Precision::automatic) {
    log_note("the model has BF16 values, and runs in FP32 to keep their range; --precision fp16 is much faster");
  }
  if (!device_.cuda && recipe_.precision == Precision::fp16 && precision() != Precision::fp16)
    log_note("{}, and computes in FP32", options_.half ? "this CPU has no FP16 kernels" : "the model sums integers");
  if (recipe_.precision == Precision::bf16 && precision() != Precision::bf16) {
    log_note("{}, and computes in {}",
             device_.cuda        ? "the GPU has no BF16 kernels"
             : options_.bfloat16 ? "this CPU has no BF16 instructions"
                                 : "the model sums integers",
             options_.half ? "FP16" : "FP32");
  }
  for (const Shapes& shapes : recipe_.tuned_shapes()) {
    tuned_[shapes] = plan_first_partition(shapes, {.effort = recipe_.effort, .progress = progress});
    merge_shapes(outputs_, tuned_[shapes]->model_outputs);
    merge_data_axes(data_axes_, tuned_[shapes]->model_outputs);
  }
  if (is_unbounded(recipe_.inputs)) keep_declared_sizes(outputs_, model()->graph);
  first_partition_outputs_ = handed_on(*tuned_[opt_shapes(recipe_.inputs)]);
  if (recipe_.precision == Precision::automatic && !recipe_.needs_fp32 &&
      backend_->faster_precision() == Precision::bf16 && is_worth_a_hint(*tuned_[opt_shapes(recipe_.inputs)])) {
    log_note("this CPU has AMX, on which --precision bf16 is much faster than FP32, with fewer digits");
  }
  if (device_.cuda && options_.half && recipe_.effort > 0 && device_.target().empty()) avoid_overflow();
}

/// What overflows even on numbers from 0 to 1 is widened now, and so in the saved engine.
void Planner::avoid_overflow() {
  const Shapes shapes = opt_shapes(recipe_.inputs);
  const std::vector<Tensor> inputs = random_inputs(recipe_.inputs, shapes);
  for (;;) {
    const PartitionPtr partition = first_partition(shapes);
    try {
      backend_->make_runner()->run(partition->executable, inputs);
      return;
    } catch (const Overflow& overflow) {
      widen(pinpointed(overflow, shapes, inputs), *partition);
    } catch (const Error& error) {
      return log_debug("random input shows nothing of overflow: {}", error.what());
    }
  }
}

/// The layers of a fused kernel share one flag, so the inference is repeated without fusion.
Overflow Planner::pinpointed(const Overflow& overflow, const Shapes& shapes, Tensors inputs) const {
  Planner unfused(recipe_, device_, options_.threads);
  unfused.widened_ = widened_;
  try {
    unfused.backend_->make_runner()->run(unfused.plan_first_partition(shapes, {.fuses = false})->executable, inputs);
  } catch (const Overflow& exact) {
    return exact;
  } catch (const Error& error) {
    log_debug("the plan does not run without fusion: {}", error.what());
  }
  return overflow;
}

void Planner::widen(const Overflow& overflow, const Partition& partition) {
  const Executable& executable = *overflow.executable;
  const std::vector<std::string> culprit = executable.nodes_of(overflow.layers[0]);
  const std::string remedy = fmt::format("build the engine with --layer-precision '{}=fp32', or with --precision fp32",
                                         culprit.empty() ? "*" : culprit[0]);
  std::shared_ptr<const onnx::Model> kept;
  try {
    if (const std::string obstacle = obstacle_to_building(device_); !obstacle.empty()) throw Error(obstacle);
    kept = model();
  } catch (const Error& error) {
    throw Error(fmt::format("{}, and the engine cannot be rebuilt: {}", overflow.what(), error.what()), remedy);
  }

  const std::lock_guard lock(mutex_);
  if (!is_current(partition)) return;
  model_ = kept;
  const size_t before = widened_.size();
  // An infinity soon turns into NaN, which hides the overflows after it. So where they go on, each round takes twice as
  // many of the following layers.
  const size_t reach = size_t{1} << std::clamp(widenings_ - 2, 0, 16);
  for (const size_t first : overflow.layers) {
    for (size_t layer = first; layer < std::min(first + reach, executable.layers().size()); ++layer) {
      add_sources(widened_, executable.nodes_of(layer));
    }
  }
  if (widened_.size() == before) add_sources(widened_, {"*"});
  if (widened_.size() == before) throw Error(overflow.what(), remedy);
  ++widenings_;
  log_note("{}; it now runs in FP32. To start that way, {}", overflow.what(), remedy);
}

std::vector<std::string> Planner::fp32_layers() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> patterns = recipe_.fp32_layers;
  add_sources(patterns, widened_);
  return patterns;
}

PlanTraits Planner::traits() {
  PlanTraits traits = backend_->traits();
  traits.needs_float32 = std::not_fn(all_layers_but(fp32_layers()));
  traits.computes_in_float32 = [this](const Node& node) {
    return pinned_precision(recipe_.pins, node) == Precision::fp32;
  };
  return traits;
}

void Planner::restore(const Blob& plans, const Summary& summary) {
  restored_ = backend_->restore(plans);
  outputs_ = summary.info.outputs;
  is_restored_ = true;
  first_partition_outputs_ = summary.first_partition_outputs;
  data_axes_ = summary.data_axes;
  data_axes_.resize(outputs_.size());
  if (!first_partition_outputs_.empty()) return;
  // Such a plan is the whole model, so it runs without an import.
  for (auto& [shapes, tuned] : tuned_) {
    Partition partition{.executable = restored_for(shapes)};
    if (!partition.executable) continue;
    const std::vector<TensorType>& types = partition.executable->output_types();
    if (types.size() < outputs_.size()) fail("its plans are for another model");
    int64_t sizes = 1;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Shape shape = types[i].shape;
      sizes += std::ssize(shape);
      for (const int64_t axis : data_axes_[i]) {
        if (types.size() > outputs_.size() && axis >= 0 && axis < std::ssize(shape)) shape[axis] = -1;
      }
      partition.model_outputs.push_back({outputs_[i].name, types[i].type, shape, types[i].shape});
    }
    const bool ends_in_sizes =
        types.size() == outputs_.size() + 1 && types.back() == TensorType{DataType::int64, {sizes}};
    if (partition.gives_sizes() && !ends_in_sizes) fail("its plans are for another model");
    tuned = std::make_shared<const Partition>(std::move(partition));
  }
}

std::string Planner::save() {
  std::vector<ExecutablePtr> executables;
  for (const Shapes& shapes : recipe_.tuned_shapes()) {
    const PartitionPtr partition = first_partition(shapes);
    if (handed_on(*partition) == first_partition_outputs_) executables.push_back(partition->executable);
  }
  return backend_->save(executables);
}

PartitionPtr Planner::first_partition(const Shapes& shapes) {
  check_shapes(recipe_.inputs, shapes);
  std::unique_lock lock(mutex_);
  const auto tuned = tuned_.find(shapes);
  PartitionPtr partition = tuned != tuned_.end() ? tuned->second : recent_.find(shapes);
  if (partition && is_current(*partition)) return partition;

  lock.unlock();
  partition = plan_first_partition(shapes, {});
  if (tuned == tuned_.end()) {
    recent_.insert(shapes, partition);
    return partition;
  }
  lock.lock();
  if (!tuned->second || tuned->second->widenings < partition->widenings) tuned->second = partition;
  return tuned->second;
}

PartitionPtr Planner::tuned_partition(const Shapes& shapes) {
  const std::lock_guard lock(mutex_);
  const auto tuned = tuned_.find(shapes);
  return tuned != tuned_.end() ? tuned->second : nullptr;
}

PartitionPtr Planner::next_partition(const Partition& last, const NamedTensors& known) {
  const Remainder& remainder = last.remainder.value();
  ImportOptions options;
  for (const onnx::ValueInfo& input : onnx::required_inputs(remainder.model.graph)) {
    options.shapes[input.name] = known.at(input.name).shape();
  }
  for (const std::string& name : remainder.needed_values) options.values[name] = known.at(name);
  const std::optional<Digest> key = key_after(last, options);
  if (PartitionPtr partition = key ? recent_later_.find(*key) : nullptr) return partition;

  Imported imported = import_model(remainder.model, options);
  const std::shared_ptr<Partition> partition = partition_for(imported);
  partition->key = key;
  if (is_worth_planning(imported.graph)) {
    partition->executable = host_backend().compile(make_plan(lowered(imported.graph), host_backend().traits()), {});
  } else {
    partition->graph = std::move(imported.graph);
  }
  if (key) recent_later_.insert(*key, partition);
  return partition;
}

Graph Planner::lowered(const Graph& imported) const {
  if (recipe_.precision != Precision::int8) return optimize(imported);
  const Graph floats = optimize(imported, {.keep_quantization = true});
  const PictureInput picture = device_.cuda ? PictureInput::raw : PictureInput::quantized;
  std::vector<std::string> float_layers = recipe_.float_layers;
  add_sources(float_layers, recipe_.fp32_layers);
  const auto allowed = [this, is_unlisted = all_layers_but(float_layers)](const Node& node) {
    const Precision pinned = pinned_precision(recipe_.pins, node);
    return is_unlisted(node) && (pinned == Precision::automatic || pinned == Precision::int8);
  };
  return optimize(lower_to_int8(floats, recipe_.ranges, allowed, picture));
}

Precision Planner::precision() const {
  if (recipe_.precision == Precision::int8) return Precision::int8;
  if (options_.bfloat16 && backend_->traits().half) return Precision::bf16;
  return options_.half && (device_.cuda || backend_->traits().half_operands) ? Precision::fp16 : Precision::fp32;
}

Backend& Planner::host_backend() {
  if (!device_.cuda) return *backend_;
  const std::lock_guard lock(mutex_);
  if (!host_backend_) host_backend_ = make_backend({}, {.dynamic = true, .threads = options_.threads});
  return *host_backend_;
}

/// An engine of fixed shapes imports once, and so does not keep the model.
std::shared_ptr<const onnx::Model> Planner::model() {
  const std::lock_guard lock(mutex_);
  auto model = model_ ? model_ : std::make_shared<const onnx::Model>(recipe_.read_model());
  if (options_.dynamic) model_ = model;
  return model;
}

PartitionPtr Planner::plan_first_partition(const Shapes& shapes, const CompileOptions& options) {
  const ImportOptions import_options{.shapes = by_name(recipe_.inputs, shapes)};
  const std::string where = describe(import_options.shapes);
  std::shared_ptr<const onnx::Model> source = model();
  const auto import = [&] { return import_model(*source, import_options); };
  const bool shapes_may_be_at_fault = shapes != opt_shapes(recipe_.inputs);
  Imported imported = shapes_may_be_at_fault ? with_context("at " + where, import) : import();
  // Plans that were stored for stages are run that way.
  const std::string why_staged =
      imported.remainder ? bound_shapes(imported, *source, import_options, device_, !first_partition_outputs_.empty())
                         : "";
  source.reset();
  if (recipe_.metadata.contains(custom_operators_key))
    check_custom_operators(imported, device_, is_restored_ ? outputs_ : std::vector<TensorInfo>());

  const std::shared_ptr<Partition> partition = partition_for(imported);
  partition->why_staged = why_staged;
  partition->key = digest_of(where);
  partition->widenings = widenings_;
  if (partition->widenings == 0 && handed_on(*partition) == first_partition_outputs_)
    partition->executable = restored_for(shapes);
  if (!partition->executable) {
    if (!shapes_may_be_at_fault) {
      check_weights(imported.graph);
      check_patterns(imported.graph, recipe_.fp32_layers);
    }
    const Plan plan = make_plan(lowered(std::exchange(imported.graph, {})), traits());
    partition->executable = backend_->compile(plan, options);
  }
  return partition;
}

ExecutablePtr Planner::restored_for(const Shapes& shapes) const {
  std::vector<TensorType> types;
  for (size_t i = 0; i < shapes.size(); ++i) types.push_back({recipe_.inputs[i].type, shapes[i]});
  const auto found = std::find_if(restored_.begin(), restored_.end(),
                                  [&](const ExecutablePtr& executable) { return executable->input_types() == types; });
  return found != restored_.end() ? *found : nullptr;
}

}  // namespace kiln
