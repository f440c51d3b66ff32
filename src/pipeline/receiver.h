#pragma once

#include <thread>
#include <variant>

#include "pipeline/source.h"
#include "video/input.h"

namespace kiln::pipeline {

/// Reads a live source on a thread of its own, so that a slow decoder never holds up the socket, and connects again
/// when it breaks off.
class Receiver {
 public:
  /// A connection's end.
  struct Break {
    std::optional<Error> cause;
    bool is_final = false;
  };
  /// The packets up to a key frame, which were too late to be worth decoding.
  struct Gap {
    int64_t frames = 0;
    std::vector<video::Packet> sound;
  };
  using Entry = std::variant<video::Packet, Break, Gap>;

  /// Packets that have waited for `patience` are late.
  Receiver(Source& source, std::unique_ptr<video::Input> input, const video::InputOptions& options, double patience);
  Receiver(const Receiver&) = delete;
  Receiver& operator=(const Receiver&) = delete;
  /// The source must be stopped.
  ~Receiver();

  /// Waits for it. The last is a final Break.
  Entry next();

 private:
  void run(std::unique_ptr<video::Input> input);
  /// Returns whether the connection gave any frame.
  bool receive(video::Input& input);
  void replay(video::Input& input);
  std::unique_ptr<video::Input> connect_again(Clock::duration& pause);
  bool is_repeated(const video::Packet& packet);
  void put(Entry entry);
  std::optional<Gap> skip_late();

  Source& source_;
  video::InputOptions options_;
  Clock::duration patience_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> entries_;
  int64_t bytes_ = 0;
  bool is_abandoned_ = false;
  std::deque<std::pair<int64_t, int>> recent_;  ///< each packet's timestamp and size
  std::thread thread_;
};

}  // namespace kiln::pipeline
