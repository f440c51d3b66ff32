// enqueue_bench ENGINE compares NvInfer.h's enqueueV3 with Context::enqueue, on a GPU engine of fixed shapes.
#include <NvInferRuntime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <memory>
#include <vector>

#include "kiln/c_api.h"
#include "kiln/engine.h"
#include "kiln/error.h"

namespace {

constexpr int rounds = 3000;

struct Printer : nvinfer1::ILogger {
  void log(Severity severity, const char* message) override {
    if (severity <= Severity::kWARNING) std::fprintf(stderr, "%s\n", message);
  }
};

void require(kiln_error* error) {
  if (error != nullptr) throw kiln::Error(kiln_error_message(error));
}

/// Microseconds until the call returns, and until its stream has ended.
struct Times {
  std::vector<double> call, whole;

  void add(const std::function<void()>& enqueue, void* stream) {
    const auto start = std::chrono::steady_clock::now();
    const auto elapsed = [&] {
      return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    };
    enqueue();
    const double queued = elapsed();
    require(kiln_gpu_stream_wait(0, stream));
    whole.push_back(elapsed());
    call.push_back(queued);
  }
};

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void compare(const char* file) {
  const kiln::Engine engine = kiln::Engine::load(file, {.device = "cuda:0"});
  kiln::Context own(engine);
  Printer logger;
  const std::vector<std::byte> bytes = engine.serialize();
  const std::unique_ptr<nvinfer1::IRuntime> runtime(nvinfer1::createInferRuntime(logger));
  const std::unique_ptr<nvinfer1::ICudaEngine> loaded(runtime->deserializeCudaEngine(bytes.data(), bytes.size()));
  const std::unique_ptr<nvinfer1::IExecutionContext> context(loaded ? loaded->createExecutionContext() : nullptr);
  if (!context) throw kiln::Error("the engine does not load");

  const auto buffer_for = [&](const kiln::TensorInfo& port) {
    const kiln::Tensor zeros(port.type, port.shape);
    void* memory = nullptr;
    require(kiln_gpu_allocate(0, zeros.bytes(), &memory));
    require(kiln_gpu_copy(0, memory, zeros.data(), zeros.bytes(), KILN_HOST_TO_GPU, nullptr));
    context->setTensorAddress(port.name.c_str(), memory);
    return memory;
  };
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const kiln::TensorInfo& port : engine.inputs()) inputs.push_back(buffer_for(port));
  for (const kiln::TensorInfo& port : engine.outputs()) outputs.push_back(buffer_for(port));
  void* stream = nullptr;
  require(kiln_gpu_stream_create(0, &stream));

  const auto enqueue_v3 = [&] {
    if (!context->enqueueV3(static_cast<cudaStream_t>(stream))) throw kiln::Error("enqueueV3 failed");
  };
  Times direct, adapted;
  for (int round = 0; round < rounds; ++round) {
    direct.add([&] { own.enqueue(inputs, outputs, stream); }, stream);
    adapted.add(enqueue_v3, stream);
  }
  std::printf("median of %d, in us   call   with the wait\n", rounds);
  std::printf("Context::enqueue     %7.2f %9.2f\n", median(direct.call), median(direct.whole));
  std::printf("enqueueV3            %7.2f %9.2f\n", median(adapted.call), median(adapted.whole));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw kiln::Error("usage: enqueue_bench ENGINE");
    compare(argv[1]);
  } catch (const kiln::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
