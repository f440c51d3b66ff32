#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/detector.h"

namespace kiln::vision {

using Metadata = std::map<std::string, std::string>;

/// Empty where `key` is absent.
std::string_view entry_of(const Metadata& metadata, const std::string& key);

/// Sets a trait from its text, as the command line and an engine's metadata spell it. `name` is "head", "class-count",
/// "color", "resize", "pad", "mean" or "scale".
void set_trait(DetectorTraits& traits, std::string_view name, std::string_view text);

std::string name_of(Head head);
/// "yolov5, yolov8, ...".
std::string head_names();

/// `given`, with what it leaves unset taken from what to_metadata() stored.
DetectorTraits with_stored_traits(const DetectorTraits& given, const Metadata& metadata);

/// Sets what is unset of the preprocessing to what is usual for the head, or for YOLO if that is unset too.
void fill_in_preprocessing(DetectorTraits& traits, DataType input_type);

/// As options of the command line, for traits that have all of it.
std::string describe_preprocessing(const DetectorTraits& traits);

/// Throws Error where INT8's range for the input is far from what the preprocessing gives, as 255 is from 1.
void require_input_range(const Ranges& ranges, const TensorInfo& input, DetectorTraits traits);
/// Only warns, for a build: the engine may be meant for a program that prepares its own pictures.
void check_input_range(const Ranges& ranges, const TensorInfo& input, const DetectorTraits& traits);

}  // namespace kiln::vision
