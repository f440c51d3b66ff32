#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kiln/detector.h"
#include "kiln/error.h"
#include "kiln/export.h"
#include "kiln/tracker.h"

namespace kiln {

struct PipelineOptions {
  /// With a tracker, a `confidence` that is left at its default yields to the tracker's `min_score`.
  DetectorOptions detector;
  /// Each source gets its own. Detections below its `start_score` are then given only where they continue a track.
  std::optional<TrackerOptions> tracker;
  int batch = 0;                  ///< the most frames in one inference; 0 for what the engine was tuned for
  int stride = 1;                 ///< runs the frames whose number it divides
  std::int64_t max_frames = 0;    ///< to run of each source; 0 for all
  double max_delay = 1;           ///< the seconds that a live frame may wait, before it gives way to a newer one
  double timeout = 10;            ///< the seconds that a server or a camera may stay silent
  bool realtime = false;          ///< plays stored video at its own rate, and as if it were live
  bool hardware_decoding = true;  ///< whether a GPU engine's sources go through NVDEC, where it takes them
  bool keep_frames = false;       ///< whether results carry their pixels
};

/// A decoded frame, which keeps its memory for as long as it lives.
class DecodedFrame {
 public:
  virtual ~DecodedFrame() = default;
  /// As it was decoded: NV12 or RGB, on the host or the GPU.
  virtual Frame frame() const = 0;
  /// A copy on the host, in packed rows.
  virtual std::vector<std::uint8_t> rgb() const = 0;
};

struct PipelineResult {
  enum class Kind {
    frame,
    outage,  ///< a live source has broken off, and will be connected again
    end,     ///< a source's last result
  };

  Kind kind = Kind::frame;
  std::size_t source = 0;  ///< as add() numbered it
  std::int64_t frame = 0;  ///< counts from 0, the frames that were passed over or dropped included
  double time = 0;         ///< seconds since the source's first frame
  double delay = 0;        ///< seconds since this one arrived
  int width = 0, height = 0;
  std::vector<Detection> detections{};
  std::shared_ptr<const DecodedFrame> pixels{};
  std::optional<Error> error{};  ///< the cause of an outage, and of an end that is a failure
};

struct SourceStatus {
  enum class State { waiting, connecting, running, reconnecting, ended };

  std::string name;  ///< its path, or its address with "***" for any password
  State state = State::waiting;
  bool is_live = false;
  bool is_decoded_on_gpu = false;
  std::int64_t length = 0;  ///< its frames, where it says; else 0
  std::int64_t frames = 0;  ///< that were run
  std::int64_t dropped = 0;
  double rate = 0;   ///< frames run in a second, of late
  double delay = 0;  ///< of the last result
};

/// Videos and cameras in, detections and tracks out. All sources run at once, on threads of the pipeline's, and share
/// batches. Each one's results come in order. Any thread may call any member. It needs FFmpeg's libraries at run time.
class KILN_API Pipeline {
 public:
  explicit Pipeline(const Engine& engine, const PipelineOptions& options = {});
  /// With one model's engines for several GPUs. A source stays with the one that was least busy when it started.
  explicit Pipeline(const std::vector<Engine>& engines, const PipelineOptions& options = {});
  Pipeline(Pipeline&&) noexcept;
  Pipeline& operator=(Pipeline&&) noexcept;
  ~Pipeline();

  /// Takes a file, a named pipe, a V4L2 device or an address, and returns its number, counted from 0. It does not wait:
  /// a source that cannot be opened ends with an error. `start` is what the caller has already read from a pipe.
  std::size_t add(const std::string& source, std::string start = {});

  /// Waits for a result. Gives nothing once is_done(), or after `timeout` seconds. Throws Error if an engine has
  /// failed.
  std::optional<PipelineResult> next(std::optional<double> timeout = std::nullopt);
  /// Whether next() has given the end of each source so far.
  bool is_done() const;

  /// Ends one source, or all so far. The frames that are being run still come, and then each one's end.
  void stop(std::size_t source);
  void stop();

  SourceStatus status(std::size_t source) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln
