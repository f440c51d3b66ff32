#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// The plain data of "kiln/detector.h" and "kiln/classifier.h".
namespace kiln {

/// Eight bits a sample. Alpha is ignored.
enum class PixelFormat { rgb, bgr, nv12, grey, rgba, bgra };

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

struct Keypoint {
  float x = 0, y = 0;
  float score = 1;  ///< how likely it is to be visible; 1 where the model does not say
};

/// The width lies along (cos angle, sin angle), with y downward. The angle is in radians, as the model gives it.
struct RotatedBox {
  float x = 0, y = 0;  ///< the centre
  float width = 0, height = 0, angle = 0;
};

/// An object's pixels in COCO's run-length code, at the frame's size.
struct Mask {
  int width = 0, height = 0;
  /// Down each column in turn: the length of a run outside the object, which may be 0, then of one inside, and so on.
  std::vector<std::uint32_t> counts{};

  /// Calls `visit(x, y)` for each of the object's pixels.
  template <class Visit>
  void for_each_pixel(Visit visit) const {
    std::size_t at = 0;
    for (std::size_t run = 0; run < counts.size(); at += counts[run++]) {
      for (std::size_t i = at; run % 2 == 1 && i < at + counts[run]; ++i) {
        visit(static_cast<int>(i / height), static_cast<int>(i % height));
      }
    }
  }

  /// A byte for each pixel, row after row: 1 inside the object, else 0.
  std::vector<std::uint8_t> bitmap() const {
    std::vector<std::uint8_t> pixels(static_cast<std::size_t>(width) * height);
    for_each_pixel([&](int x, int y) { pixels[static_cast<std::size_t>(y) * width + x] = 1; });
    return pixels;
  }
};

/// One object, in the frame's pixels. It has a mask, key points or a rotated box where the model's task gives them.
struct Detection {
  int class_index = 0;
  float score = 0;
  float x1 = 0, y1 = 0, x2 = 0, y2 = 0;  ///< cut to the frame; for a rotated box, the upright one around it
  std::optional<Mask> mask{};
  std::vector<Keypoint> keypoints{};
  std::optional<RotatedBox> rotated{};
  std::optional<std::int64_t> track{};  ///< from a Tracker: the same for an object from frame to frame
};

/// How a model's outputs hold its results. docs/heads.md has each one's layout.
enum class Head {
  yolov5,        ///< centre, size, objectness and class scores: also YOLOv6, YOLOv7 and YOLOR
  yolov8,        ///< centre, size and class scores: also YOLOv9 and YOLO11
  yolox,         ///< as yolov5, with boxes relative to the cells of grids of stride 8, 16, 32 and 64
  yolov10,       ///< final corners, score and class: also YOLO26, and graphs that end in NMS with six columns
  rtdetr,        ///< Ultralytics' RT-DETR: as yolov8, but final
  corners,       ///< corners, score and class, before NMS
  boxes_scores,  ///< one output of corners and one of class scores, before NMS
  nms_plugin,    ///< count, boxes, scores and classes, as TensorRT's NMS plugins give them
  nms_rows,      ///< final rows of picture index, corners, class and score
  deim,          ///< final labels, boxes and scores: the authors' RT-DETR, D-FINE and DEIM
  rf_detr,       ///< `dets`, and logits named `labels`
  detr,          ///< `logits` for a softmax whose last class is "no object", and `pred_boxes`
  detr_sigmoid,  ///< the same with a sigmoid: Conditional and Deformable DETR, and Hugging Face's RT-DETR and D-FINE
  paddle,        ///< PaddleDetection's three forms
  yolo_nas,      ///< YOLO-NAS's three forms
  mmdeploy,      ///< `dets` of corners and score, and `labels`
  torchvision,   ///< one picture's boxes, labels and scores
  yolov4,        ///< `boxes` as fractions, and `confs`
  classifier,    ///< a score for each class, and no boxes
};

/// What comes with each box: nothing, a mask, key points or an angle.
enum class Task { detect, segment, pose, obb, classify };

enum class ColorOrder { rgb, bgr };

enum class ResizeMode {
  letterbox,           ///< keeps the proportions, and pads around the picture
  letterbox_top_left,  ///< pads to its right and below
  stretch,
  letterbox_stride,  ///< pads only to a multiple of the model's stride, where the engine's shapes vary
  short_side,        ///< gives the input the picture's proportions, as far as the engine's shapes allow
  center_crop,       ///< covers the input, and cuts off the rest
};

/// The first two are OpenCV's, and the antialiased ones Pillow's.
enum class Interpolation { linear, cubic, linear_antialiased, cubic_antialiased };

/// What a model expects and gives. What is left unset comes from the engine's metadata, shapes and graph.
struct DetectorTraits {
  std::optional<Head> head;
  std::optional<int> class_count;  ///< where columns of masks or key points follow the class scores
  std::vector<std::string> labels;
  std::optional<ColorOrder> color;
  std::optional<ResizeMode> resize;
  std::optional<int> pad_value;
  /// The model gets (pixel - mean) * scale. One value, or one for each of the model's channels.
  std::vector<double> mean, scale;
  std::optional<Task> task{};  ///< `detect` leaves out what any other task adds
  std::optional<int> keypoint_count{};
  std::optional<Interpolation> interpolation{};
  /// The side that a square picture gets, where that is not the input's: 256 ahead of a crop to 224.
  std::optional<int> resize_to{};
};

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
  /// Above 0, a larger frame is also searched in overlapping squares of this many pixels, for its small objects.
  int tile = 0;
};

struct ClassScore {
  int class_index = 0;
  float score = 0;  ///< a probability
};

}  // namespace kiln
