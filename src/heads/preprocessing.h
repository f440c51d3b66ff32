#pragma once

#include "heads/forms.h"

namespace kiln::heads {

/// In the metadata of an engine whose uint8 input is only cast to the floats that its model takes.
constexpr const char* cast_input_key = "kiln.cast_input";

/// Sets what `traits` leaves unset of the preprocessing to what is usual for the form. Where the form's family has
/// several kinds, the graph decides; throws Error, asking for the levels, where it cannot.
DetectorTraits with_preprocessing(DetectorTraits traits, const Form& form, const ModelFacts& model,
                                  bool head_was_named);

/// For a model that has no known head: a stretch, and the levels that `traits` must give.
DetectorTraits with_plain_preprocessing(DetectorTraits traits, DataType input_type);

/// Throws Error where INT8's range for the input is far from what the preprocessing gives, as 255 is from 1.
void require_input_range(const Ranges& ranges, const HeadSpec& spec);

/// For a model whose height and width are open, and whose preprocessing varies them: the range of its picture's shapes.
/// Else nothing.
std::map<std::string, ShapeRange> shapes_for_preprocessing(const onnx::Model& model, const Metadata& metadata,
                                                           const std::vector<TensorInfo>& usual_inputs);

}  // namespace kiln::heads
