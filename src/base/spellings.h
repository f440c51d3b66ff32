#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

// The words for each option's values, in the order of its enumerators. The command, C, Python and an engine's metadata
// all take them from here.

namespace kiln {

enum class CalibrationMethod;
enum class ColorMatrix;
enum class ColorOrder;
enum class ColorRange;
enum class Head;
enum class Interpolation;
enum class NmsForm;
enum class PixelFormat;
enum class Precision;
enum class ResizeMode;
enum class Task;

constexpr std::string_view spellings(CalibrationMethod) { return "mse, entropy, min-max, percentile"; }
constexpr std::string_view spellings(ColorMatrix) { return "auto, bt601, bt709, bt2020"; }
constexpr std::string_view spellings(ColorOrder) { return "rgb, bgr"; }
constexpr std::string_view spellings(ColorRange) { return "limited, full"; }
constexpr std::string_view spellings(Head) {
  return "yolov5, yolov8, yolox, yolov10, rtdetr, corners, boxes-scores, nms-plugin, nms-rows, deim, rf-detr, detr, "
         "detr-sigmoid, paddle, yolo-nas, mmdeploy, torchvision, yolov4, classifier";
}
constexpr std::string_view spellings(Interpolation) { return "linear, cubic, linear-antialiased, cubic-antialiased"; }
constexpr std::string_view spellings(NmsForm) { return "efficient, batched, standard"; }
constexpr std::string_view spellings(PixelFormat) { return "rgb, bgr, nv12, grey, rgba, bgra"; }
constexpr std::string_view spellings(Precision) { return "auto, fp32, fp16, int8, bf16"; }
constexpr std::string_view spellings(ResizeMode) {
  return "letterbox, letterbox-top-left, stretch, letterbox-stride, short-side, center-crop";
}
constexpr std::string_view spellings(Task) { return "detect, segment, pose, obb, classify"; }

/// In any case. Throws Error, listing the words, for any other text.
template <class Enum>
Enum parse_choice(std::string_view text) {
  const std::vector<std::string_view> words = split(spellings(Enum{}), ",");
  return static_cast<Enum>(index_of_choice(text, {words.begin(), words.end()}));
}

template <class Enum>
std::string spelling_of(Enum value) {
  return std::string(split(spellings(value), ",").at(static_cast<size_t>(value)));
}

}  // namespace kiln
