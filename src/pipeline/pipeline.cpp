#include "kiln/pipeline.h"

#include <algorithm>
#include <list>
#include <thread>

#include "base/error.h"
#include "base/fork.h"
#include "pipeline/lane.h"
#include "pipeline/reader.h"
#include "video/address.h"

namespace kiln {
namespace {

using pipeline::Clock;
using pipeline::Item;
using pipeline::Lane;
using pipeline::Source;

PipelineOptions checked(const PipelineOptions& options) {
  constexpr double longest_wait = 1e6;
  if (options.batch < 0) fail("the batch cannot be {}", options.batch);
  if (options.stride < 1) fail("the stride must be at least 1, not {}", options.stride);
  if (options.max_frames < 0) fail("max_frames cannot be {}", options.max_frames);
  if (!(options.max_delay >= 0 && options.max_delay <= longest_wait))
    fail("max_delay cannot be {} s", options.max_delay);
  if (!(options.timeout > 0 && options.timeout <= longest_wait)) fail("the timeout cannot be {} s", options.timeout);
  if (options.tracker) Tracker{*options.tracker};
  return options;
}

}  // namespace

struct Pipeline::State {
  struct Reading {
    std::thread thread;
    bool has_ended = false;
  };

  State(const std::vector<Engine>& engines, const PipelineOptions& given) : options(checked(given)) {
    if (engines.empty()) fail("a pipeline needs an engine");
    for (const Engine& engine : engines) most_results += 2 * lanes.emplace_back(engine, options, mutex).batch();
  }

  ~State() {
    {
      const std::lock_guard lock(mutex);
      is_closing = true;
      for (Source& source : sources) source.stop();
      for (Lane& lane : lanes) lane.close();
    }
    has_room.notify_all();
    for (std::thread& worker : workers) worker.join();
    for (Reading& reading : readings) reading.thread.join();
  }

  void work(Lane& lane) {
    try {
      lane.run([this](std::vector<Item>& items, std::unique_lock<std::mutex>& lock) {
        has_room.wait(lock, [&] { return is_closing || results.size() < most_results; });
        std::ranges::move(items, std::back_inserter(results));
        has_results.notify_all();
        start_waiting();
      });
    } catch (...) {
      const std::lock_guard lock(mutex);
      failure = std::current_exception();
      has_results.notify_all();
    }
  }

  std::unique_lock<std::mutex> locked() {
    if (generation != fork_generation())
      throw Error("a pipeline's threads do not survive a fork", "make it in the new process");
    return std::unique_lock(mutex);
  }

  Source& source_at(size_t index) {
    if (index >= sources.size()) fail("there is no source {}", index);
    return sources[index];
  }

  void start(Source& source, Lane& lane) {
    std::erase_if(readings, [](Reading& one) { return one.has_ended && (one.thread.join(), true); });
    source.status.state = SourceStatus::State::connecting;
    lane.attach(source);
    const std::optional<int> gpu = options.hardware_decoding ? lane.gpu() : std::nullopt;
    std::list<Reading> started(1);
    try {
      started.front().thread = std::thread([this, &source, &reading = started.front(), gpu] {
        pipeline::read_source(source, options, gpu);
        const std::lock_guard lock(mutex);
        reading.has_ended = true;
      });
      readings.splice(readings.end(), started);
    } catch (const std::system_error& error) {
      source.end(Error(fmt::format("cannot start a thread for it: {}", error.what())));
    }
  }

  /// Files wait for their turn, since more of them at once would only take more memory.
  void start_waiting() {
    // An H100 has seven decoders, which want two streams each. FFmpeg spreads one file over the cores.
    constexpr int most_on_gpu = 16, most_on_cpu = 2;
    const auto room_in = [&](const Lane& lane) {
      return (lane.gpu() ? most_on_gpu : most_on_cpu) - std::ranges::count_if(lane.sources(), &Source::takes_turns);
    };
    while (!is_closing && !waiting.empty()) {
      Lane& lane = *std::ranges::max_element(lanes, {}, room_in);
      if (room_in(lane) <= 0) return;
      start(*waiting.front(), lane);
      waiting.pop_front();
    }
  }

  void stop(Source& source) {
    source.stop();
    if (source.status.state != SourceStatus::State::waiting) return;
    waiting.erase(std::ranges::find(waiting, &source));
    source.status.state = SourceStatus::State::ended;
    results.push_back(source.take());
    has_results.notify_all();
  }

  const PipelineOptions options;
  const int generation = fork_generation();
  std::mutex mutex;
  std::condition_variable has_results, has_room;
  std::deque<Source> sources;
  std::deque<Source*> waiting;
  std::list<Lane> lanes;
  std::vector<std::thread> workers;
  std::list<Reading> readings;
  std::deque<Item> results;
  size_t most_results = 0, ended = 0;
  std::exception_ptr failure;
  bool is_closing = false;
};

Pipeline::Pipeline(const Engine& engine, const PipelineOptions& options) : Pipeline(std::vector{engine}, options) {}

Pipeline::Pipeline(const std::vector<Engine>& engines, const PipelineOptions& options)
    : state_(std::make_unique<State>(engines, options)) {
  for (Lane& lane : state_->lanes) state_->workers.emplace_back(&State::work, state_.get(), std::ref(lane));
}

Pipeline::Pipeline(Pipeline&&) noexcept = default;

Pipeline& Pipeline::operator=(Pipeline&& other) noexcept {
  Pipeline replaced(std::move(other));
  std::swap(state_, replaced.state_);
  return *this;
}

Pipeline::~Pipeline() {
  // A forked process has no threads to wait for, and their locks may be held.
  if (state_ && state_->generation != fork_generation()) std::ignore = state_.release();
}

size_t Pipeline::add(const std::string& source, std::string start) {
  State& state = *state_;
  const bool takes_turns = !state.options.realtime && video::kind_of_source(source) == video::SourceKind::file;
  const auto lock = state.locked();
  Source& added =
      state.sources.emplace_back(state.sources.size(), source, std::move(start), state.options, state.mutex);
  added.takes_turns = takes_turns;
  if (takes_turns) {
    state.waiting.push_back(&added);
    state.start_waiting();
  } else {
    state.start(added,
                *std::ranges::min_element(state.lanes, {}, [](const Lane& lane) { return lane.sources().size(); }));
  }
  return added.index;
}

std::optional<PipelineResult> Pipeline::next(std::optional<double> timeout) {
  State& state = *state_;
  auto lock = state.locked();
  const auto has_answer = [&] {
    return !state.results.empty() || state.failure || state.ended == state.sources.size();
  };
  constexpr double as_good_as_never = 1e9;
  state.has_results.wait_for(lock, video::as_duration(std::min(as_good_as_never, timeout.value_or(as_good_as_never))),
                             has_answer);
  if (state.results.empty() && state.failure) std::rethrow_exception(state.failure);
  if (state.results.empty()) return std::nullopt;

  Item item = std::move(state.results.front());
  state.results.pop_front();
  state.has_room.notify_all();
  Source& source = state.sources[item.result.source];
  if (item.is_frame()) {
    const Clock::time_point now = Clock::now();
    item.result.delay = video::as_seconds(now - item.arrival);
    source.count_result(now, item.result.delay);
  } else if (item.result.kind == PipelineResult::Kind::end) {
    source.count_end();
    ++state.ended;
    state.has_results.notify_all();
  }
  return std::move(item.result);
}

bool Pipeline::is_done() const {
  const auto lock = state_->locked();
  return state_->ended == state_->sources.size();
}

void Pipeline::stop(size_t source) {
  const auto lock = state_->locked();
  state_->stop(state_->source_at(source));
}

void Pipeline::stop() {
  const auto lock = state_->locked();
  for (Source& source : state_->sources) state_->stop(source);
}

SourceStatus Pipeline::status(size_t source) const {
  const auto lock = state_->locked();
  return state_->source_at(source).status_at(Clock::now());
}

}  // namespace kiln
