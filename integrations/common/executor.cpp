#include "common/executor.h"

#include <algorithm>
#include <utility>

namespace kiln::adapter {
namespace {

using Clock = std::chrono::steady_clock;

bool is_usable_in_place(const Pieces& pieces, int gpu) {
  constexpr uintptr_t alignment = 16;
  return pieces.size() == 1 && pieces[0].data != nullptr && pieces[0].gpu == gpu &&
         reinterpret_cast<uintptr_t>(pieces[0].data) % alignment == 0;
}

void check_size(const Pieces& pieces, const Port& port) {
  size_t bytes = 0;
  for (const Span& piece : pieces) bytes += piece.bytes;
  if (bytes != port.bytes) fail("\"{}\" has {} bytes, and its shape and type need {}", port.name, bytes, port.bytes);
}

Pieces checked(Pieces pieces, const Port& port) {
  check_size(pieces, port);
  return pieces;
}

Span take_front(Span& rest, size_t bytes) {
  return {std::exchange(rest.data, static_cast<char*>(rest.data) + bytes), bytes, rest.gpu};
}

}  // namespace

Executor::Executor(Engine engine)
    : engine_(std::move(engine)), input_copies_(engine_.inputs.size()), output_copies_(engine_.outputs.size()) {
  kiln_context* context = nullptr;
  check(kiln_context_create(engine_.handle.get(), &context));
  context_ = {context, kiln_context_free};
  describe_ports();
  if (engine_.gpu == no_gpu) return;
  void* stream = nullptr;
  check(kiln_gpu_stream_create(engine_.gpu, &stream));
  own_stream_ = {stream, [gpu = engine_.gpu](void* made) { kiln_gpu_stream_free(gpu, made); }};
}

void Executor::describe_ports() {
  inputs_.clear();  // so that no shapes count as set, should this throw
  outputs_ = ports_of(kiln_context_output, context_.get(), engine_.outputs.size());
  int32_t depends = 0;
  check(kiln_context_depends_on_data(context_.get(), &depends));
  depends_on_data_ = depends != 0;
  inputs_ = ports_of(kiln_context_input, context_.get(), engine_.inputs.size());
}

void Executor::set_shapes(const std::vector<Shape>& shapes) {
  if (std::ranges::equal(shapes, inputs_, {}, {}, &Port::shape)) return;
  std::vector<const int64_t*> sizes;
  std::vector<size_t> ranks;
  for (const Shape& shape : shapes) {
    sizes.push_back(shape.data());
    ranks.push_back(shape.size());
  }
  check(kiln_context_set_shapes(context_.get(), sizes.data(), ranks.data()));
  describe_ports();
}

void Executor::copy(const Span& to, const Span& from) {
  // A CPU engine may meet tensors on several GPUs.
  if (engine_.gpu == no_gpu) finish_copies();
  if (const int gpu = queue_copy(to, from, engine_.gpu, stream_); gpu != no_gpu) copying_ = gpu;
}

void Executor::finish_copies() { wait_for(std::exchange(copying_, no_gpu), stream_); }

const void* Executor::gather(size_t index, const Pieces& pieces, int gpu) {
  check_size(pieces, inputs_[index]);
  if (is_usable_in_place(pieces, gpu)) return pieces[0].data;
  const Span whole = input_copies_[index].at_least(inputs_[index].bytes, gpu);
  Span rest = whole;
  for (const Span& piece : pieces) copy(take_front(rest, piece.bytes), piece);
  return whole.data;
}

void Executor::scatter(Span whole, const Pieces& pieces) {
  for (const Span& piece : pieces) {
    const Span part = take_front(whole, piece.bytes);
    if (piece.data != nullptr && piece.data != part.data) copy(piece, part);
  }
}

ComputeTimes Executor::run_on_device(const std::vector<const void*>& sources, const PlaceOutput& place,
                                     bool places_late) {
  std::vector<Pieces> places(outputs_.size());
  std::vector<void*> results;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!places_late) places[i] = checked(place(i, outputs_[i]), outputs_[i]);
    const bool is_direct = is_usable_in_place(places[i], engine_.gpu);
    results.push_back(is_direct ? places[i][0].data : output_copies_[i].at_least(outputs_[i].bytes, engine_.gpu).data);
  }
  if (engine_.gpu == no_gpu) finish_copies();
  ComputeTimes times{Clock::now()};
  check(kiln_context_execute(context_.get(), sources.data(), results.data(), stream_));
  times.end = Clock::now();
  copying_ = no_gpu;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (places_late) places[i] = checked(place(i, outputs_[i]), outputs_[i]);
    scatter({results[i], outputs_[i].bytes, engine_.gpu}, places[i]);
  }
  return times;
}

ComputeTimes Executor::run_on_host_memory(const std::vector<const void*>& sources, const PlaceOutput& place) {
  struct Results {
    std::vector<Scratch>& memory;
    std::vector<Port> ports;
    std::exception_ptr error;
  } results{output_copies_};
  const auto allocate = [](void* user, size_t index, const kiln_tensor_info* output) noexcept -> void* {
    Results& own = *static_cast<Results*>(user);
    try {
      return own.memory[index].at_least(own.ports.emplace_back(*output).bytes, no_gpu).data;
    } catch (...) {
      own.error = std::current_exception();
      return nullptr;
    }
  };
  finish_copies();
  ComputeTimes times{Clock::now()};
  check(kiln_context_run_allocating(context_.get(), sources.data(), allocate, &results));
  times.end = Clock::now();
  if (results.error) std::rethrow_exception(results.error);
  for (size_t i = 0; i < results.ports.size(); ++i) {
    const Pieces pieces = checked(place(i, results.ports[i]), results.ports[i]);
    scatter(output_copies_[i].at_least(results.ports[i].bytes, no_gpu), pieces);
  }
  return times;
}

ComputeTimes Executor::run(const std::vector<Pieces>& inputs, const PlaceOutput& place, const RunOptions& options) {
  stream_ = options.stream.value_or(own_stream_.get());
  ComputeTimes times;
  try {
    std::vector<const void*> sources;
    for (size_t i = 0; i < inputs.size(); ++i) {
      sources.push_back(gather(i, inputs[i], depends_on_data_ ? no_gpu : engine_.gpu));
    }
    times = depends_on_data_ ? run_on_host_memory(sources, place) : run_on_device(sources, place, options.places_late);
  } catch (...) {
    finish_copies();  // the caller may free its memory next
    throw;
  }
  finish_copies();
  return times;
}

}  // namespace kiln::adapter
