#include "cli/trtexec/lane.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "base/tensor.h"
#include "cuda/runtime/device.h"
#include "engine/state.h"

namespace kiln::cli::trtexec {
namespace {

using cuda::driver;

double ms_since(Lane::Clock::time_point origin) {
  return std::chrono::duration<double, std::milli>(Lane::Clock::now() - origin).count();
}

/// A context that has run once, so that whatever overflows FP16 is widened before the timing.
struct PreparedContext {
  PreparedContext(const Engine& engine, const std::vector<Tensor>& given) : context(engine), inputs(given) {
    context.prepare(shapes_of(inputs));
    for (const Tensor& output : context.run(inputs)) result_bytes.push_back(output.bytes());
    is_staged = std::ranges::count(context.layers(), "staged", &LayerInfo::tactic) > 0;
    for (const Shape& bound : context.output_bounds()) {
      is_staged = is_staged || std::ranges::count(bound, -1) > 0;
      bounds.push_back({engine.outputs()[bounds.size()].type, bound});
    }
  }

  Context context;
  std::vector<Tensor> inputs;
  std::vector<size_t> result_bytes;
  std::vector<TensorType> bounds;
  bool is_staged = false;  ///< whether only run() takes the model
};

/// For work that has ended when its call returns.
class HostLane final : public Lane {
 public:
  explicit HostLane(PreparedContext prepared) : prepared_(std::move(prepared)) {
    if (prepared_.is_staged) return;
    for (const Tensor& input : prepared_.inputs) inputs_.push_back(input.data());
    for (const TensorType& bound : prepared_.bounds)
      outputs_.push_back(results_.emplace_back(bound.type, bound.shape).data());
  }

  void start(Clock::time_point origin) override { origin_ = origin; }

  void submit(std::vector<Query>& ended) override {
    const double start = ms_since(origin_);
    prepared_.is_staged ? void(prepared_.context.run(prepared_.inputs)) : prepared_.context.enqueue(inputs_, outputs_);
    const double end = ms_since(origin_);
    ended.push_back({{start, end}, {start, start}, {start, end}, {end, end}});
  }

 private:
  PreparedContext prepared_;
  std::vector<Tensor> results_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  Clock::time_point origin_;
};

/// Copies in, computes and copies out on three streams, with an event before and after each. As in trtexec, queries
/// share the buffers, so only their times are of use.
class GpuLane final : public Lane {
 public:
  GpuLane(PreparedContext prepared, const cuda::Device& device, const TimingOptions& options)
      : prepared_(std::move(prepared)),
        device_(device),
        copies_(options.counts_transfers),
        uploads_(device),
        work_(device),
        downloads_(device),
        origin_event_(make_event(options)),
        slots_(options.overlaps ? 2 : 1) {
    for (const Tensor& input : prepared_.inputs) {
      const Buffer& buffer = sent_.emplace_back(device, input.bytes(), input.bytes());
      std::memcpy(buffer.host.host(), input.data(), input.bytes());
      inputs_.push_back(buffer.address());
    }
    for (const TensorType& bound : prepared_.bounds) {
      outputs_.push_back(
          received_.emplace_back(device, bound.bytes(), prepared_.result_bytes[outputs_.size()]).address());
    }
    for (Slot& slot : slots_) std::ranges::generate(slot.events, [&] { return make_event(options); });
    upload();
    uploads_.synchronize();
  }

  void start(Clock::time_point origin) override {
    const cuda::DeviceScope scope(device_);
    driver().record_event(origin_event_.get(), work_.handle());
    work_.synchronize();
    origin_ = origin;
    origin_event_ms_ = ms_since(origin);
  }

  void submit(std::vector<Query>& ended) override {
    const cuda::DeviceScope scope(device_);
    Slot& slot = slots_[next_++ % slots_.size()];
    collect(slot, ended);
    const auto record = [&](int event, const cuda::Stream& stream) {
      driver().record_event(slot.events[event].get(), stream.handle());
    };
    const auto await = [&](int event, const cuda::Stream& stream) {
      driver().wait_for_event(stream.handle(), slot.events[event].get(), 0);
    };
    if (copies_) {
      record(upload_start, uploads_);
      upload();
      record(upload_start + 1, uploads_);
      await(upload_start + 1, work_);
    }
    record(compute_start, work_);
    const double start = ms_since(origin_);
    prepared_.context.enqueue(inputs_, outputs_, work_.handle());
    slot.enqueue = {start, ms_since(origin_)};
    record(compute_start + 1, work_);
    if (copies_) {
      await(compute_start + 1, downloads_);
      record(download_start, downloads_);
      for (const Buffer& buffer : received_)
        downloads_.download(buffer.host.host(), buffer.device.address(), buffer.copied);
      record(download_start + 1, downloads_);
    }
  }

  void drain(std::vector<Query>& ended) override {
    const cuda::DeviceScope scope(device_);
    for (size_t left = slots_.size(); left > 0; --left) collect(slots_[next_++ % slots_.size()], ended);
    prepared_.context.check();
  }

 private:
  /// Each is followed by the event of its end.
  static constexpr int upload_start = 0, compute_start = 2, download_start = 4;

  struct Buffer {
    Buffer(const cuda::Device& gpu, size_t bytes, size_t copied_bytes)
        : device(gpu, static_cast<int64_t>(bytes)),
          host(gpu, static_cast<int64_t>(copied_bytes)),
          copied(copied_bytes) {}
    void* address() const { return reinterpret_cast<void*>(device.address()); }

    cuda::DeviceMemory device;
    cuda::PinnedMemory host;
    size_t copied;
  };

  struct Slot {
    std::array<cuda::Owned, 6> events;
    std::optional<Span> enqueue;  ///< set while its query is under way
  };

  cuda::Owned make_event(const TimingOptions& options) const {
    constexpr unsigned blocking = 1;
    cuda::Handle event = nullptr;
    driver().create_event(&event, options.spins ? 0 : blocking);
    return cuda::own(device_, event, driver().destroy_event);
  }

  void upload() const {
    for (const Buffer& buffer : sent_) {
      uploads_.upload(buffer.device.address(), {static_cast<const char*>(buffer.host.host()), buffer.copied});
    }
  }

  /// The length is asked for by itself, since a float loses digits as the run goes on.
  Span span_of(const Slot& slot, int event) const {
    float start = 0, length = 0;
    driver().elapsed_time(&start, origin_event_.get(), slot.events[event].get());
    driver().elapsed_time(&length, slot.events[event].get(), slot.events[event + 1].get());
    return {origin_event_ms_ + start, origin_event_ms_ + start + length};
  }

  void collect(Slot& slot, std::vector<Query>& ended) const {
    if (!slot.enqueue) return;
    driver().synchronize_event(slot.events[(copies_ ? download_start : compute_start) + 1].get());
    const Span compute = span_of(slot, compute_start);
    ended.push_back({*slot.enqueue, copies_ ? span_of(slot, upload_start) : Span{compute.start, compute.start}, compute,
                     copies_ ? span_of(slot, download_start) : Span{compute.end, compute.end}});
    slot.enqueue.reset();
  }

  PreparedContext prepared_;
  const cuda::Device& device_;
  bool copies_;
  cuda::Stream uploads_, work_, downloads_;
  std::vector<Buffer> sent_, received_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  Clock::time_point origin_;
  cuda::Owned origin_event_;
  double origin_event_ms_ = 0;
  std::vector<Slot> slots_;
  size_t next_ = 0;
};

}  // namespace

std::unique_ptr<Lane> make_lane(const Engine& engine, const std::vector<Tensor>& inputs, const TimingOptions& options) {
  PreparedContext prepared(engine, inputs);
  const std::optional<CudaOptions>& gpu = EngineAccess::state_of(engine).device().cuda;
  if (!gpu || prepared.is_staged) return std::make_unique<HostLane>(std::move(prepared));
  const cuda::Device& device = cuda::Device::open(gpu->ordinal);
  const cuda::DeviceScope scope(device);
  return std::make_unique<GpuLane>(std::move(prepared), device, options);
}

}  // namespace kiln::cli::trtexec
