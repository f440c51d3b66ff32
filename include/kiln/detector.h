#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kiln/engine.h"
#include "kiln/export.h"

namespace kiln {

/// Eight bits a sample.
enum class PixelFormat { rgb, bgr, nv12 };

/// How an NV12 frame codes its colours. `automatic` is BT.709 from 1280 pixels wide or 577 high on, else BT.601.
enum class ColorMatrix { automatic, bt601, bt709, bt2020 };
/// Whether an NV12 frame's luma spans 16 to 235, as most video's does, or 0 to 255, as JPEG's does.
enum class ColorRange { limited, full };

/// A picture, which the caller owns.
struct Frame {
  const void* data = nullptr;
  int width = 0;
  int height = 0;
  std::size_t pitch = 0;  ///< bytes from one row to the next; 0 where rows are packed
  PixelFormat format = PixelFormat::rgb;
  const void* chroma = nullptr;  ///< NV12's second plane, at the same pitch; null where it follows the first
  bool on_gpu = false;           ///< whether the planes are in the memory of the engine's GPU
  ColorMatrix matrix = ColorMatrix::automatic;
  ColorRange range = ColorRange::limited;
};

/// One object, with its corners in the frame's pixels.
struct Detection {
  int class_index = 0;
  float score = 0;
  float x1 = 0, y1 = 0, x2 = 0, y2 = 0;
};

/// How a model's outputs hold its boxes.
enum class Head {
  yolov5,        ///< centre, size, objectness and class scores: also YOLOv6, YOLOv7 and YOLOR
  yolov8,        ///< centre, size and class scores: also YOLOv9 and YOLO11
  yolox,         ///< as yolov5, with boxes relative to the cells of grids of stride 8, 16, 32 and 64
  yolov10,       ///< final corners, score and class: also YOLO26, and graphs that end in NMS with six columns
  rtdetr,        ///< as yolov8, but final
  corners,       ///< corners, score and class, before NMS
  boxes_scores,  ///< one output of corners and one of class scores, before NMS
  nms_plugin,    ///< count, boxes, scores and classes, as TensorRT's NMS plugins give them
  nms_rows,      ///< final rows of picture index, corners, class and score
};

enum class ColorOrder { rgb, bgr };

/// A letterbox keeps the proportions and pads around the picture, or to its right and below.
enum class ResizeMode { letterbox, letterbox_top_left, stretch };

/// What a model expects and gives. What is left unset comes from the engine's metadata and shapes.
struct DetectorTraits {
  std::optional<Head> head;
  std::optional<int> class_count;  ///< where columns of masks or key points follow the class scores
  std::vector<std::string> labels;
  std::optional<ColorOrder> color;
  std::optional<ResizeMode> resize;
  std::optional<int> pad_value;
  /// The model gets (pixel - mean) * scale. One value, or one for each of the model's channels.
  std::vector<double> mean, scale;
};

/// For BuildOptions::metadata: an engine built with these entries needs no traits to be given again.
KILN_API std::map<std::string, std::string> to_metadata(const DetectorTraits& traits);

/// Where the model has an NMS of its own, the first three yield to that one's. One that is not the default, and that
/// the model rules out, is an error.
struct DetectorOptions {
  float confidence = 0.25F;  ///< the score to exceed
  float iou = 0.45F;         ///< a box that overlaps a better one by more than this is dropped
  int max_detections = 300;
  std::vector<int> classes;     ///< those to keep, once each box has its class; empty for all
  bool class_agnostic = false;  ///< whether boxes of different classes suppress each other
  bool multi_label = false;     ///< whether a box counts for every class that scores enough, or for its best only
  DetectorTraits traits;
};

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
  /// The traits in use. Only `class_count` and `labels` can be unset, where the model does not tell them.
  const DetectorTraits& traits() const;
  /// The most frames that one inference takes.
  int max_batch() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln
