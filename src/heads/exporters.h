#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "heads/model_inputs.h"
#include "heads/traits.h"
#include "onnx/model.h"

// What exporters write about a model, in it or beside it.
namespace kiln::heads {

/// Throws Error where they are there, but cannot be read.
std::vector<std::string> exported_names(const Metadata& metadata);

/// Ultralytics' task and key points, and RF-DETR's levels.
DetectorTraits exported_traits(const Metadata& metadata);

/// The values that Ultralytics' metadata gives each key point: 2 or 3, or 0 where it does not say.
int exported_keypoint_values(const Metadata& metadata);

/// The key for the longest side that a picture may be resized to.
constexpr const char* longest_side_key = "kiln.head.longest-side";

/// What the text of a Hugging Face preprocessor_config.json says, as metadata.
Metadata image_processor_entries(std::string_view text);

/// For a Hugging Face export, puts what config.json and preprocessor_config.json say into the model's metadata. They
/// lie in its `folder`, or above one that is named onnx. An Error names the file.
void adopt_hugging_face_files(onnx::Model& model, const std::filesystem::path& folder);

/// Replaces the entries of the same keys.
void set_metadata(onnx::Model& model, const Metadata& entries);
Metadata metadata_in(const onnx::Model& model);

/// The JSON that Ultralytics expects ahead of an engine, or nothing for a model that it did not export.
std::string ultralytics_header(const Metadata& metadata, const std::vector<TensorInfo>& inputs);

}  // namespace kiln::heads
