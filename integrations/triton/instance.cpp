#include "triton/instance.h"

#include <algorithm>
#include <set>

namespace kiln::triton {
namespace {

using adapter::fail;
using adapter::Port;
using adapter::Shape;
using TimePoint = std::chrono::steady_clock::time_point;

uint64_t nanoseconds_of(TimePoint time) { return std::chrono::nanoseconds(time.time_since_epoch()).count(); }
uint64_t nanoseconds_now() { return nanoseconds_of(std::chrono::steady_clock::now()); }

/// Where a buffer should lie and, after the server's answer, where it does.
struct Location {
  explicit Location(int gpu)
      : type(gpu == adapter::no_gpu ? MemoryType::cpu : MemoryType::gpu), device(std::max(gpu, 0)) {}
  int gpu() const { return type == MemoryType::gpu ? static_cast<int>(device) : adapter::no_gpu; }

  MemoryType type;
  int64_t device;
};

}  // namespace

/// A request on its way to an answer.
struct Instance::Job {
  Request* request = nullptr;
  std::vector<Shape> shapes;
  std::vector<adapter::Pieces> inputs;
  std::set<std::string> wanted;
  int64_t rows = 1;
  Response* started = nullptr;
  std::optional<std::string> error;
  uint64_t start = 0, compute_start = 0, compute_end = 0;

  Response* response() {
    if (started == nullptr) check(TRITONBACKEND_ResponseNew(&started, request));
    return started;
  }
};

Instance::Instance(ServerInstance* instance, adapter::Engine engine, int64_t max_batch)
    : instance_(instance), engine_(std::move(engine)), max_batch_(max_batch), executor_(engine_) {}

void Instance::read(Job& job) const {
  for (const Port& port : engine_.inputs) {
    Input* input = nullptr;
    check(TRITONBACKEND_RequestInput(job.request, port.name.c_str(), &input));
    DataType type{};
    const int64_t* sizes = nullptr;
    uint32_t rank = 0, buffer_count = 0;
    check(TRITONBACKEND_InputProperties(input, nullptr, &type, &sizes, &rank, nullptr, &buffer_count));
    if (const std::string_view given = TRITONSERVER_DataTypeString(type); given != type_name(port.type)) {
      fail("input \"{}\" has the type {}, and the model takes {}", port.name, given, type_name(port.type));
    }
    Shape& shape = job.shapes.emplace_back(sizes, sizes + rank);
    if (shape == served_shape({}) && port.shape.empty()) shape.clear();
    if (max_batch_ > 0) job.rows = shape.at(0);
    adapter::Pieces& pieces = job.inputs.emplace_back();
    for (uint32_t index = 0; index < buffer_count; ++index) {
      const void* data = nullptr;
      uint64_t bytes = 0;
      Location where(engine_.gpu);
      check(TRITONBACKEND_InputBuffer(input, index, &data, &bytes, &where.type, &where.device));
      pieces.push_back({const_cast<void*>(data), bytes, where.gpu()});
    }
  }
  uint32_t count = 0;
  check(TRITONBACKEND_RequestOutputCount(job.request, &count));
  for (uint32_t index = 0; index < count; ++index) {
    const char* name = nullptr;
    check(TRITONBACKEND_RequestOutputName(job.request, index, &name));
    job.wanted.insert(name);
  }
}

/// Rows must agree in bytes too: a short request and a long one could add up to the right total.
bool Instance::can_join(std::span<Job* const> batch, const Job& job) const {
  const Job& first = *batch[0];
  int64_t rows = job.rows;
  for (const Job* each : batch) rows += each->rows;
  if (rows > max_batch_) return false;
  const auto bytes_of = [](const adapter::Pieces& pieces) {
    size_t bytes = 0;
    for (const adapter::Span& piece : pieces) bytes += piece.bytes;
    return bytes;
  };
  for (size_t i = 0; i < job.shapes.size(); ++i) {
    const Shape &a = first.shapes[i], &b = job.shapes[i];
    if (!std::equal(a.begin() + 1, a.end(), b.begin() + 1, b.end())) return false;
    if (bytes_of(first.inputs[i]) * job.rows != bytes_of(job.inputs[i]) * first.rows) return false;
  }
  return true;
}

adapter::Span Instance::place(Job& job, const Port& output, const Shape& shape, size_t bytes) const {
  adapter::Span span{.bytes = bytes};
  if (job.error || !job.wanted.contains(output.name)) return span;
  try {
    Output* made = nullptr;
    const DataType type = TRITONSERVER_StringToDataType(type_name(output.type).c_str());
    check(TRITONBACKEND_ResponseOutput(job.response(), &made, output.name.c_str(), type, shape.data(), shape.size()));
    Location where(engine_.gpu);
    void* data = nullptr;
    check(TRITONBACKEND_OutputBuffer(made, &data, bytes, &where.type, &where.device));
    span = {data, bytes, where.gpu()};
  } catch (const std::runtime_error& error) {
    job.error = fmt::format("output \"{}\": {}", output.name, error.what());
  }
  return span;
}

void Instance::infer(std::span<Job* const> batch) {
  const uint64_t start = nanoseconds_now();
  std::vector<Shape> shapes = batch[0]->shapes;
  std::vector<adapter::Pieces> inputs(shapes.size());
  int64_t rows = 0;
  for (Job* job : batch) {
    rows += job->rows;
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i].insert(inputs[i].end(), job->inputs[i].begin(), job->inputs[i].end());
  }
  const bool is_joined = batch.size() > 1;
  if (is_joined) {
    for (Shape& shape : shapes) shape[0] = rows;
  }
  executor_.set_shapes(shapes);
  const auto lacks_rows = [&](const Port& output) { return output.shape.empty() || output.shape[0] != rows; };
  if (is_joined && (executor_.depends_on_data() || std::ranges::any_of(executor_.outputs(), lacks_rows))) {
    fail("the rows of the outputs cannot be told apart");
  }

  const auto place_rows = [&](size_t, const Port& output) {
    if (!is_joined) return adapter::Pieces{place(*batch[0], output, served_shape(output.shape), output.bytes)};
    adapter::Pieces pieces;
    Shape shape = output.shape;
    for (Job* job : batch) {
      shape[0] = job->rows;
      pieces.push_back(place(*job, output, shape, output.bytes / rows * job->rows));
    }
    return pieces;
  };
  // A response cannot take an output back, and a joined batch may have to run again.
  const adapter::ComputeTimes times = executor_.run(inputs, place_rows, {.places_late = is_joined});
  for (Job* job : batch) {
    job->start = start;
    job->compute_start = nanoseconds_of(times.start);
    job->compute_end = nanoseconds_of(times.end);
  }
  log_failure(TRITONBACKEND_ModelInstanceReportBatchStatistics(instance_, rows, start, nanoseconds_of(times.start),
                                                               nanoseconds_of(times.end), nanoseconds_now()));
}

/// A batch that fails is run again request by request, since one request's values may be at fault.
void Instance::run(std::span<Job* const> batch) {
  try {
    infer(batch);
  } catch (const std::exception& error) {
    if (batch.size() > 1 && std::ranges::none_of(batch, &Job::started)) {
      for (Job* job : batch) run({&job, 1});
      return;
    }
    for (Job* job : batch) job->error = error.what();
  }
  for (Job* job : batch) answer(*job);
}

/// The statistics come first, so that a client who has its answer finds it counted.
void Instance::answer(Job& job) const noexcept {
  log_failure(TRITONBACKEND_ModelInstanceReportStatistics(instance_, job.request, !job.error, job.start,
                                                          job.compute_start, job.compute_end, nanoseconds_now()));
  log_failure(guarded([&] {
    Response* response = job.response();
    Error* error = job.error ? TRITONSERVER_ErrorNew(ErrorCode::invalid_argument, job.error->c_str()) : nullptr;
    log_failure(TRITONBACKEND_ResponseSend(response, final_response, error));
    if (error != nullptr) TRITONSERVER_ErrorDelete(error);
  }));
}

void Instance::serve(std::span<Request* const> requests) noexcept {
  log_failure(guarded([&] {
    std::vector<Job> jobs(requests.size());
    std::vector<std::vector<Job*>> batches;
    for (size_t i = 0; i < jobs.size(); ++i) {
      Job& job = jobs[i];
      job.request = requests[i];
      try {
        read(job);
      } catch (const std::exception& error) {
        job.error = error.what();
        answer(job);
        continue;
      }
      const auto open = std::ranges::find_if(batches, [&](const auto& batch) { return can_join(batch, job); });
      (open != batches.end() ? *open : batches.emplace_back()).push_back(&job);
    }
    for (const std::vector<Job*>& batch : batches) run(batch);
  }));
  for (Request* request : requests) log_failure(TRITONBACKEND_RequestRelease(request, release_all));
}

}  // namespace kiln::triton
