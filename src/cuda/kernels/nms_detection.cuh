// Reading a candidate from the inputs of DetectionNms, and writing it to the outputs.
#pragma once

#include "nms_candidates.cuh"

struct Detection {
  float box[BOX_VALUES], score;
  int label, row;
};

DEVICE Detection read_detection(const Args& args, int picture, uint64_t key) {
  Detection detection;
  int column = position_of(key);
  detection.row = split(column, args.box_count);
  detection.score = widen(*scores(args).at(picture, detection.row, column));
  detection.label = args.has_labels ? *labels(args).at(picture, detection.row) : column;
#pragma unroll
  for (int i = 0; i < BOX_VALUES; ++i) detection.box[i] = widen(*boxes(args).at(picture, detection.row, column, i));
  return detection;
}

DEVICE void write_detection(const Args& args, int picture, int row, const Detection& detection) {
#pragma unroll
  for (int i = 0; i < BOX_VALUES; ++i) copy_pack<1>(kept_boxes(args).at(picture, row, i), detection.box + i);
  copy_pack<1>(kept_scores(args).at(picture, row), &detection.score);
  *kept_classes(args).at(picture, row) = detection.label;
  *kept_rows(args).at(picture, row) = detection.row;
}
