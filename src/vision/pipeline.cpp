#include "vision/pipeline.h"

#include <algorithm>

#include "base/log.h"
#include "engine/head.h"
#include "engine/queue.h"
#include "engine/state.h"
#include "vision/results.h"

namespace kiln::vision {
namespace {

constexpr size_t most_stages_kept = 64;

/// Where each tensor starts in a block of them all, and then where the block ends.
std::vector<int64_t> offsets_of(const std::vector<TensorType>& types) {
  constexpr int64_t alignment = 256;
  std::vector<int64_t> offsets{0};
  for (const TensorType& type : types) offsets.push_back(round_up(offsets.back() + type.bytes(), alignment));
  return offsets;
}

/// Whether `work` learns that an inference has overflowed FP16.
template <class Work>
bool overflows(const Work& work) {
  try {
    work();
    return false;
  } catch (const OverflowError&) {
    return true;
  }
}

}  // namespace

Pipeline::Pipeline(const Engine& engine, const heads::HeadSpec& spec, const DetectorOptions& options)
    : engine_(engine),
      spec_(spec),
      options_(options),
      context_(engine),
      queue_(make_queue(EngineAccess::state_of(engine).device())),
      // A CPU engine has threads of its own, and beside its inference this work is slight.
      pool_(queue_->stream() == nullptr ? 1 : 0) {
  device_ = processor_for(queue_->stream() == nullptr ? *host().backend : EngineAccess::state_of(engine).backend());
  stage_for(std::clamp(spec.most_pictures, spec.inputs.min_batch, spec.inputs.batch), spec.inputs.size);
}

Pipeline::Processor Pipeline::processor_for(Backend& backend) {
  return {&backend, backend.make_runner(), backend.make_runner()};
}

Pipeline::Processor& Pipeline::host() {
  if (!host_backend_) {
    host_backend_ = make_backend({}, {.dynamic = true, .threads = pool_.size()});
    host_ = processor_for(*host_backend_);
  }
  return host_;
}

ExecutablePtr Pipeline::compile_for_device(const Graph& graph) {
  if (queue_->stream() == nullptr) return compile_head_graph(graph, *device_.backend);
  try {
    ExecutablePtr executable = compile_head_graph(graph, *device_.backend);
    // The reference evaluator would follow a frame's device address on the host.
    if (std::ranges::count(executable->layers(), "reference", &LayerInfo::tactic) == 0) return executable;
    fail("no GPU kernel takes their shapes");
  } catch (const Error& error) {
    if (!std::exchange(device_lacks_kernels_, true)) {
      log_note("the letterbox or the results run on the CPU, until the engine is built anew: {}", error.what());
    }
    return nullptr;
  }
}

std::shared_ptr<const Pipeline::Stage> Pipeline::stage_for(int batch, heads::Size canvas) {
  const auto known = std::ranges::find_if(stages_, [&](const auto& stage) {
    return stage->shapes.batch == batch && stage->shapes.canvas == canvas &&
           stage->shapes.mask_capacity == mask_capacity_;
  });
  if (known != stages_.end()) {
    stages_.splice(stages_.begin(), stages_, known);
    return stages_.front();
  }
  Stage stage{.shapes = {.batch = batch, .canvas = canvas, .mask_capacity = mask_capacity_},
              .input_shapes = spec_.inputs.shapes(batch, canvas)};
  const Graph letterbox = heads::letterbox_graph(spec_, batch, canvas);
  stage.letterbox = compile_for_device(letterbox);
  stage.letterboxes_on_host = !stage.letterbox;
  if (stage.letterboxes_on_host) {
    stage.letterbox = compile_head_graph(letterbox, *host().backend);
  } else if (EngineAccess::state_of(engine_).first_partition(stage.input_shapes)->has_fixed_outputs()) {
    for (Shape& shape : context_.prepare(stage.input_shapes)) {
      stage.shapes.outputs.push_back({engine_.outputs()[stage.shapes.outputs.size()].type, std::move(shape)});
    }
    stage.results = compile_for_device(heads::result_graph(spec_, options_, stage.shapes));
  }
  if (stages_.size() == most_stages_kept) stages_.pop_back();
  return stages_.emplace_front(std::make_shared<const Stage>(std::move(stage)));
}

void Pipeline::start(std::span<const Frame> frames, std::span<const heads::Placement> placements, void* producer) {
  if (spare_.empty()) spare_.emplace_back();
  std::shared_ptr<const Stage> stage =
      stage_for(std::max(static_cast<int>(frames.size()), spec_.inputs.min_batch), placements.front().canvas);
  Job& job = running_.emplace_back(std::move(spare_.back()));
  spare_.pop_back();
  job.stage = std::move(stage);
  job.placements.assign(placements.begin(), placements.end());
  send_frames(frames, producer, job);
  run(job);
}

void Pipeline::send_frames(std::span<const Frame> frames, void* producer, Job& job) {
  const Stage& stage = *job.stage;
  if (std::ranges::any_of(frames, &Frame::on_gpu)) queue_->follow(producer);
  const bool is_for_gpu = queue_->stream() != nullptr && !stage.letterboxes_on_host;
  FrameUpload upload(stage.shapes.batch);
  job.downloaded_frames.resize(frames.size());
  for (size_t i = 0; i < frames.size(); ++i) {
    const Frame frame =
        frames[i].on_gpu && !is_for_gpu ? downloaded(frames[i], *queue_, job.downloaded_frames[i]) : frames[i];
    upload.add_frame(frame, job.placements[i], spec_.traits.interpolation.value(), is_for_gpu && !frame.on_gpu);
  }
  job.further_inputs.assign(stage.input_shapes.size(), {});
  job.further_inputs_at.resize(stage.input_shapes.size());
  for (size_t i = 0; i < stage.input_shapes.size(); ++i) {
    if (i == spec_.inputs.picture) continue;
    job.further_inputs[i] = heads::further_input(spec_.inputs, i, stage.input_shapes[i], job.placements);
    job.further_inputs_at[i] = upload.add_tensor(job.further_inputs[i]);
  }
  if (upload.bytes() > job.upload.bytes) {
    // Pinning memory takes milliseconds, so leave room for somewhat larger frames.
    job.staging = queue_->allocate_shared(upload.bytes() + upload.bytes() / 2);
    job.upload = queue_->allocate(job.staging.bytes);
  }
  upload.write(job.staging.host, job.upload.device, pool_);
  // With nothing to overlap, a second stream would only add its hand-over.
  queue_->upload(job.upload, job.staging, upload.bytes(), running_.size() > 1);
}

void Pipeline::launch(Job& job) {
  job.stage->results ? run_queued(job) : run_through_host(job);
  queue_->record(job.done);
}

void Pipeline::run(Job& job) {
  if (overflows([&] { launch(job); })) run_all_again();
}

void Pipeline::run_all_again() {
  while (overflows([&] {
    for (Job& job : running_) launch(job);
  })) {
  }
}

std::vector<void*> Pipeline::place_results(const Executable& executable, bool for_host, Job& job) {
  const std::vector<TensorType>& types = executable.output_types();
  const std::vector<int64_t> offsets = offsets_of(types);
  if (offsets.back() > job.memory.bytes) job.memory = queue_->allocate_shared(offsets.back());
  job.results.clear();
  std::vector<void*> addresses;
  for (size_t i = 0; i < types.size(); ++i) {
    job.results.emplace_back(job.memory.host + offsets[i], types[i].type, types[i].shape,
                             dense_strides(types[i].shape));
    addresses.push_back((for_host ? job.memory.host : job.memory.device) + offsets[i]);
  }
  return addresses;
}

void Pipeline::run_queued(Job& job) {
  const Stage& stage = *job.stage;
  std::vector<TensorType> types = stage.shapes.outputs;
  types.push_back(stage.letterbox->output_types()[0]);
  const std::vector<int64_t> offsets = offsets_of(types);
  if (offsets.back() > model_ports_.bytes) {
    queue_->drain();
    model_ports_ = {};
    model_ports_ = queue_->allocate(offsets.back());
  }
  std::vector<void*> outputs;
  for (size_t i = 0; i < stage.shapes.outputs.size(); ++i) outputs.push_back(model_ports_.device + offsets[i]);
  void* const picture = model_ports_.device + offsets[outputs.size()];
  const void* const frames = job.upload.device;
  device_.letterbox->enqueue(stage.letterbox, {&frames, 1}, {&picture, 1}, queue_->stream());

  std::vector<const void*> inputs;
  for (const int64_t offset : job.further_inputs_at) inputs.push_back(job.upload.device + offset);
  inputs[spec_.inputs.picture] = picture;
  context_.prepare(stage.input_shapes);
  context_.enqueue(inputs, outputs, queue_->stream());

  inputs.assign(outputs.begin(), outputs.end());
  inputs.push_back(frames);
  device_.results->enqueue(stage.results, inputs, place_results(*stage.results, false, job), queue_->stream());
}

void Pipeline::run_through_host(Job& job) {
  const Stage& stage = *job.stage;
  const TensorType& type = stage.letterbox->output_types()[0];
  if (type.bytes() > shared_picture_.bytes) shared_picture_ = queue_->allocate_shared(type.bytes());
  const void* const frames = stage.letterboxes_on_host ? job.staging.host : job.upload.device;
  void* const picture = stage.letterboxes_on_host ? shared_picture_.host : shared_picture_.device;
  (stage.letterboxes_on_host ? host() : device_)
      .letterbox->enqueue(stage.letterbox, {&frames, 1}, {&picture, 1}, queue_->stream());
  queue_->record(job.done);
  queue_->wait(job.done);

  std::vector<Tensor> inputs = job.further_inputs;
  inputs[spec_.inputs.picture] =
      Tensor::borrow(type.type, stage.input_shapes[spec_.inputs.picture], shared_picture_.host);
  const std::vector<Tensor> outputs = context_.run(inputs);
  job.results.clear();
  if (outputs[spec_.scores.output].count() == 0) return;

  heads::ResultShapes shapes = stage.shapes;
  shapes.outputs.clear();
  std::vector<const void*> addresses;
  for (const Tensor& output : outputs) {
    shapes.outputs.push_back(type_of(output));
    addresses.push_back(output.data());
  }
  addresses.push_back(job.staging.host);
  // The number of rows changes from picture to picture, and so small a plan is made in no time.
  const ExecutablePtr results = compile_head_graph(heads::result_graph(spec_, options_, shapes), *host().backend);
  host().results->enqueue(results, addresses, place_results(*results, true, job), nullptr);
}

void Pipeline::wait_for_oldest() {
  Job& job = running_.front();
  for (;;) {
    queue_->wait(job.done);
    if (overflows([&] { context_.check(); })) {
      run_all_again();
      continue;
    }
    int64_t edges = 0;
    for (int64_t picture = 0; picture < std::ssize(job.placements); ++picture) {
      edges = std::max(edges, mask_edge_count(job.results, picture));
    }
    const heads::ResultShapes& shapes = job.stage->shapes;
    if (edges <= shapes.mask_capacity) return;
    // The frames are still there, so a batch whose masks did not fit runs again, with room to spare.
    mask_capacity_ = std::max(mask_capacity_, 2 * edges);
    job.stage = stage_for(shapes.batch, shapes.canvas);
    run(job);
  }
}

std::vector<std::vector<Detection>> Pipeline::finish() {
  wait_for_oldest();
  const Job& job = spare_.emplace_back(std::move(running_.front()));
  running_.pop_front();
  std::vector<std::vector<Detection>> found(job.placements.size());
  pool_.run(job.results.empty() ? 0 : std::ssize(found), [&](int64_t picture, int) {
    found[picture] = read_results(spec_, job.results, picture, job.placements[picture]);
  });
  return found;
}

void Pipeline::abandon() noexcept {
  queue_->drain();
  running_.clear();
  try {
    context_.check();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a dropped batch's fault must not fail the next
  }
}

}  // namespace kiln::vision
