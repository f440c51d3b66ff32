#pragma once

#include <deque>
#include <list>
#include <memory>
#include <span>

#include "heads/result_graph.h"
#include "kiln/engine.h"
#include "ops/heads/operand.h"
#include "plan/backend.h"
#include "vision/frame_upload.h"

namespace kiln::vision {

/// Takes batches of frames through three executables: the letterbox, the model, and the model's results.
///
/// As a rule all three are queued on the engine's device, which writes the results into host memory, and the next batch
/// is uploaded meanwhile. Where the model's shapes depend on its data, its results are read on the host. So they are,
/// and the frames are prepared there, for an engine that lacks the kernels on a machine that cannot compile them.
class Pipeline {
 public:
  /// `spec` and `options` must outlive it.
  Pipeline(const Engine& engine, const heads::HeadSpec& spec, const DetectorOptions& options);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() { abandon(); }

  const Queue& queue() const { return *queue_; }
  /// Whether the oldest batch should be finished before another starts.
  bool is_full() const { return running_.size() >= 2; }
  /// Whether the newest batch was not queued, and reads its frames until it is finished.
  bool must_finish() const {
    return !running_.empty() && (queue_->stream() == nullptr || !running_.back().stage->results);
  }

  /// The placements have one canvas. Frames in GPU memory are read after the work that is on `producer` now.
  void start(std::span<const Frame> frames, std::span<const heads::Placement> placements, void* producer);
  /// Waits for the oldest batch.
  std::vector<std::vector<Detection>> finish();
  /// Waits for all batches, and forgets them.
  void abandon() noexcept;

 private:
  /// A runner keeps only so many executables ready, so each kind has its own.
  struct Processor {
    Backend* backend = nullptr;
    std::unique_ptr<Runner> letterbox, results;
  };

  /// What a batch of one size and canvas needs.
  struct Stage {
    heads::ResultShapes shapes;
    std::vector<Shape> input_shapes;
    ExecutablePtr letterbox;
    bool letterboxes_on_host = false;  ///< and not on the engine's device
    ExecutablePtr results;             ///< null where they are read on the host
  };

  struct Job {
    std::shared_ptr<const Stage> stage;
    std::vector<heads::Placement> placements;
    std::vector<Tensor> further_inputs;
    std::vector<int64_t> further_inputs_at;  ///< in `upload`
    std::vector<std::vector<uint8_t>> downloaded_frames;
    Queue::Memory staging, upload, memory;
    std::vector<Operand> results;  ///< in `memory`; none where the model gave no rows
    Queue::Event done;
  };

  static Processor processor_for(Backend& backend);
  Processor& host();
  /// Null, with a note, where the device has no kernels for it.
  ExecutablePtr compile_for_device(const Graph& graph);
  std::shared_ptr<const Stage> stage_for(int batch, heads::Size canvas);

  void send_frames(std::span<const Frame> frames, void* producer, Job& job);
  void run(Job& job);
  /// After an overflow, which has widened the engine and may have spoilt any running batch.
  void run_all_again();
  void launch(Job& job);
  void run_queued(Job& job);
  void run_through_host(Job& job);
  /// Gives each result of `executable` its place in the job's memory.
  std::vector<void*> place_results(const Executable& executable, bool for_host, Job& job);
  void wait_for_oldest();

  Engine engine_;
  const heads::HeadSpec& spec_;
  const DetectorOptions& options_;
  Context context_;
  std::unique_ptr<Queue> queue_;
  std::unique_ptr<Backend> host_backend_;
  Processor device_, host_;
  bool device_lacks_kernels_ = false;
  ThreadPool pool_;
  int64_t mask_capacity_ = heads::ResultShapes().mask_capacity;
  std::list<std::shared_ptr<const Stage>> stages_;  ///< the most recently used first
  Queue::Memory model_ports_, shared_picture_;
  std::deque<Job> running_;
  std::vector<Job> spare_;
};

}  // namespace kiln::vision
