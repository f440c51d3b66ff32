#include "kiln/classifier.h"

#include "base/error.h"

namespace kiln {
namespace {

/// A classifier is a detector with one row and no box.
DetectorOptions classifier_options(int top, DetectorTraits traits) {
  if (top < 1) fail("the number of classes to give must be at least 1, not {}", top);
  traits.task = Task::classify;
  if (!traits.head) traits.head = Head::classifier;
  return {.confidence = 0, .max_detections = top, .traits = std::move(traits)};
}

}  // namespace

Classifier::Classifier(const Engine& engine, int top, const DetectorTraits& traits)
    : detector_(engine, classifier_options(top, traits)) {}

std::vector<std::vector<ClassScore>> Classifier::classify(const std::vector<Frame>& frames, void* stream) {
  std::vector<std::vector<ClassScore>> results;
  for (const std::vector<Detection>& found : detector_.detect(frames, stream)) {
    std::vector<ClassScore>& classes = results.emplace_back();
    for (const Detection& one : found) classes.push_back({one.class_index, one.score});
  }
  return results;
}

}  // namespace kiln
