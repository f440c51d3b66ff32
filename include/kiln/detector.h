#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kiln/detector_types.h"
#include "kiln/engine.h"
#include "kiln/export.h"

namespace kiln {

/// For BuildOptions::metadata: an engine built with these entries needs no traits to be given again.
KILN_API std::map<std::string, std::string> to_metadata(const DetectorTraits& traits);

/// Finds objects in frames. One detector serves one thread at a time; detectors of one engine share its weights.
class KILN_API Detector {
 public:
  /// Throws Error, naming the trait to set, where the outputs can be read in more than one way.
  explicit Detector(const Engine& engine, const DetectorOptions& options = {});
  Detector(Detector&&) noexcept;
  Detector& operator=(Detector&&) noexcept;
  ~Detector();

  /// Each frame's objects, best first. Any number of frames will do, and their sizes and formats may differ.
  /// Frames on the GPU are read after the work that is queued on `stream`, a CUstream or cudaStream_t.
  std::vector<std::vector<Detection>> detect(const std::vector<Frame>& frames, void* stream = nullptr);

  /// Starts what detect() does; with a GPU engine it returns while the GPU works. Frames in host memory may be reused
  /// at once, and those on the GPU once their objects are collected.
  void submit(const std::vector<Frame>& frames, void* stream = nullptr);
  /// Waits for the oldest submission that is not yet collected. An Error other than one about a frame drops them all.
  std::vector<std::vector<Detection>> collect();

  /// The class's name, or its number where it has none.
  std::string label(int class_index) const;
  /// The traits in use. Only `resize_to`, the counts and the labels can be unset, where nothing tells them.
  const DetectorTraits& traits() const;
  /// The most frames that one inference takes.
  int max_batch() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln
