#include "vision/gpu_pipeline.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "vision/gpu_suppress.h"

namespace kiln::vision {
namespace {

using cuda::driver;

cuda::Owned make_event(const cuda::Device& device) {
  constexpr unsigned untimed = 2;
  cuda::Handle event = nullptr;
  driver().create_event(&event, untimed);
  return cuda::own(device, event, driver().destroy_event);
}

void* as_pointer(cuda::DevicePointer address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// The first and the last row of each plane.
std::vector<std::pair<const uint8_t*, const uint8_t*>> planes_of(const Frame& frame) {
  const int last = frame.height - 1;
  std::vector planes{std::pair(pixel_row(frame, 0), pixel_row(frame, last))};
  if (frame.format == PixelFormat::nv12) planes.emplace_back(chroma_row(frame, 0), chroma_row(frame, last));
  return planes;
}

}  // namespace

std::unique_ptr<GpuPipeline> GpuPipeline::make(const Parts& parts) {
  const cuda::Device* device = gpu_of(parts.engine);
  if (device == nullptr) return nullptr;
  try {
    const cuda::DeviceScope scope(*device);
    auto pipeline = std::make_unique<GpuPipeline>(parts, *device);
    // An empty batch compiles the kernels, and finds out whether the engine takes buffers.
    pipeline->start({}, nullptr);
    pipeline->finish();
    return pipeline;
  } catch (const Error& error) {
    log_note("letterbox and NMS run on the CPU: {}", error.what());
    return nullptr;
  }
}

GpuPipeline::GpuPipeline(const Parts& parts, const cuda::Device& device)
    : parts_(parts), device_(device), target_(cuda::choose_target(device.gpu.sm, 0)), work_(device), uploads_(device) {}

GpuPipeline::Stage& GpuPipeline::stage_for(int batch, const std::vector<Shape>& output_shapes) {
  if (const auto known = stages_.find(batch); known != stages_.end()) return known->second;
  Stage stage;
  for (size_t i = 0; i < output_shapes.size(); ++i) {
    stage.types.push_back({parts_.engine.outputs()[i].type, output_shapes[i]});
  }
  const HeadLayout& layout = parts_.layout;
  if (gpu_suppresses(layout)) {
    GpuSuppression suppression = gpu_suppression(layout, parts_.options, stage.types, device_.gpu);
    stage.suppression.emplace(device_, target_, std::move(suppression.launches), work_);
    stage.first_read = stage.types.size();
    stage.types.insert(stage.types.end(), suppression.results.begin(), suppression.results.end());
  } else if (!layout.reads_several()) {
    stage.first_read = layout.output;
  }
  stage.end_read = stage.suppression || layout.reads_several() ? stage.types.size() : layout.output + 1;
  const PictureInput& input = parts_.preprocessor.input();
  stage.types.push_back({input.type, input.shape(batch)});
  stage.letterbox.emplace(device_, target_, std::vector{letterbox_launch(parts_.preprocessor, batch, device_.gpu)},
                          work_);

  constexpr int64_t alignment = 256;
  stage.offsets = {0};
  for (const TensorType& type : stage.types)
    stage.offsets.push_back(round_up(stage.offsets.back() + type.bytes(), alignment));
  return stages_.emplace(batch, std::move(stage)).first->second;
}

GpuPipeline::Job GpuPipeline::spare_job() {
  if (spare_.empty()) return {.ready = make_event(device_), .done = make_event(device_)};
  Job job = std::move(spare_.back());
  spare_.pop_back();
  return job;
}

void GpuPipeline::follow(cuda::Handle stream, const cuda::Owned& event) {
  driver().record_event(event.get(), stream);
  driver().wait_for_event(work_.handle(), event.get(), 0);
}

void GpuPipeline::send_frames(std::span<const Frame> frames, int batch, void* producer, Job& job) {
  FrameUpload upload(frames, parts_.preprocessor, batch);
  if (upload.bytes() > job.upload.bytes()) {
    // Pinning memory takes milliseconds, so leave room for somewhat larger frames.
    const int64_t bytes = upload.bytes() + upload.bytes() / 2;
    job.staging = cuda::PinnedMemory(device_, bytes);
    job.upload = cuda::DeviceMemory(device_, bytes);
  }
  auto* staging = static_cast<char*>(job.staging.host());
  upload.write(staging, job.upload.address(), parts_.pool);
  // With nothing to overlap, a second stream would only add its hand-over.
  const bool overlaps = running_.size() > 1;
  (overlaps ? uploads_ : work_).upload(job.upload.address(), {staging, static_cast<size_t>(upload.bytes())});
  if (overlaps) follow(uploads_.handle(), job.ready);
  if (std::any_of(frames.begin(), frames.end(), [](const Frame& frame) { return frame.on_gpu; })) {
    follow(producer, job.ready);
  }
}

void GpuPipeline::start(std::span<const Frame> frames, void* producer) {
  const cuda::DeviceScope scope(device_);
  const PictureInput& input = parts_.preprocessor.input();
  const int batch = std::max(static_cast<int>(frames.size()), input.min_batch);
  Stage& stage = stage_for(batch, parts_.context.prepare({input.shape(batch)}));
  if (stage.offsets.back() > buffers_.bytes()) {
    work_.synchronize();
    buffers_ = {};
    buffers_ = cuda::DeviceMemory(device_, stage.offsets.back());
  }
  std::vector<cuda::DevicePointer> addresses;
  for (size_t i = 0; i < stage.types.size(); ++i) addresses.push_back(buffers_.address() + stage.offsets[i]);
  std::vector<void*> outputs(parts_.engine.outputs().size());
  std::transform(addresses.begin(), addresses.begin() + std::ssize(outputs), outputs.begin(), as_pointer);

  Job& job = running_.emplace_back(spare_job());
  job.stage = &stage;
  job.placements.clear();
  for (const Frame& frame : frames) job.placements.push_back(parts_.preprocessor.placement(frame));
  const int64_t result_bytes = stage.offsets[stage.end_read] - stage.offsets[stage.first_read];
  if (result_bytes > job.result_bytes) {
    job.results = cuda::PinnedMemory(device_, result_bytes);
    job.result_bytes = result_bytes;
  }

  send_frames(frames, batch, producer, job);
  stage.letterbox->launch({job.upload.address(), addresses.back()}, work_);
  parts_.context.enqueue({as_pointer(addresses.back())}, outputs, work_.handle());
  if (stage.suppression) stage.suppression->launch(addresses, work_);
  work_.download(job.results.host(), addresses[stage.first_read], result_bytes);
  driver().record_event(job.done.get(), work_.handle());
}

GpuPipeline::Batch GpuPipeline::finish() {
  const cuda::DeviceScope scope(device_);
  driver().synchronize_event(running_.front().done.get());
  parts_.context.check();
  Job& job = spare_.emplace_back(std::move(running_.front()));
  running_.pop_front();
  const Stage& stage = *job.stage;
  Batch batch{std::vector<Tensor>(stage.suppression ? 0 : stage.first_read), std::move(job.placements)};
  for (size_t i = stage.first_read; i < stage.end_read; ++i) {
    char* data = static_cast<char*>(job.results.host()) + (stage.offsets[i] - stage.offsets[stage.first_read]);
    batch.outputs.push_back(
        converted(Tensor::borrow(stage.types[i].type, stage.types[i].shape, data), DataType::float32));
  }
  return batch;
}

void GpuPipeline::abandon() noexcept {
  if (driver().push_context.attempt(device_.context) == 0) {
    driver().synchronize_stream.attempt(uploads_.handle());
    driver().synchronize_stream.attempt(work_.handle());
    cuda::Handle popped = nullptr;
    driver().pop_context.attempt(&popped);
  }
  running_.clear();
  try {
    parts_.context.check();
  } catch (const Error&) {  // a dropped batch's fault must not fail the next
  }
}

const cuda::Device* gpu_of(const Engine& engine) {
  const std::string name = engine.device();
  if (name == "cpu") return nullptr;
  return &cuda::Device::open(static_cast<int>(parse_integer(name.substr(name.find(':') + 1)).value_or(0)));
}

void check_gpu_frame(const Frame& frame, const cuda::Device* device) {
  if (device == nullptr) {
    throw Error("it is in GPU memory, but the engine runs on the CPU", "copy it to the host, or use a GPU engine");
  }
  const cuda::DeviceScope scope(*device);
  for (const auto& [first, last] : planes_of(frame)) {
    for (const uint8_t* row : {first, last}) {
      constexpr int device_pointer = 3;
      cuda::DevicePointer mapped = 0;
      if (driver().pointer_attribute.attempt(&mapped, device_pointer, reinterpret_cast<cuda::DevicePointer>(row)) !=
          0) {
        throw Error(fmt::format("its rows are not in memory that cuda:{} can read", device->ordinal),
                    "check on_gpu, the height and the pitch");
      }
    }
  }
}

Frame downloaded(const Frame& frame, const cuda::Device& device, void* producer, std::vector<uint8_t>& storage) {
  const auto planes = planes_of(frame);
  const size_t row_bytes = packed_pitch(frame);
  const size_t pixel_bytes = planes[0].second - planes[0].first + (planes.size() > 1 ? frame.width : row_bytes);
  const size_t chroma_bytes = planes.size() > 1 ? planes[1].second - planes[1].first + row_bytes : 0;
  storage.resize(pixel_bytes + chroma_bytes);
  Frame copy = frame;
  copy.on_gpu = false;
  copy.data = storage.data();
  copy.chroma = storage.data() + pixel_bytes;

  const cuda::DeviceScope scope(device);
  for (size_t plane = 0; plane < planes.size(); ++plane) {
    driver().copy_to_host(&storage[plane * pixel_bytes], reinterpret_cast<cuda::DevicePointer>(planes[plane].first),
                          plane == 0 ? pixel_bytes : chroma_bytes, producer);
  }
  driver().synchronize_stream(producer);
  return copy;
}

}  // namespace kiln::vision
