#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "graph/op.h"
#include "kiln/engine.h"
#include "onnx/model.h"

namespace kiln {

/// An engine's inputs, each with the range of shapes that it takes.
using Profile = std::vector<TensorInfo>;
/// One shape for each input.
using Shapes = std::vector<Shape>;

/// In a range's `max`: any size. A profile that has one is tuned at `opt` alone.
constexpr int64_t unbounded_size = std::numeric_limits<int32_t>::max();

struct ResolvedProfile {
  Profile inputs;
  std::vector<std::string> notes;  ///< one for each input whose shape was chosen here
};

/// Checks `given` against the model, and chooses the sizes that both leave open.
ResolvedProfile resolve_profile(const onnx::Model& model, const std::map<std::string, ShapeRange>& given,
                                const std::map<std::string, std::string>& metadata);

bool is_dynamic(const Profile& profile);
bool is_unbounded(const Profile& profile);
Shapes opt_shapes(const Profile& profile);
/// Those of opt, min and max that differ, in this order.
std::vector<Shapes> tuned_shapes(const Profile& profile);
std::map<std::string, Shape> by_name(const Profile& profile, const Shapes& shapes);
Shapes shapes_of(Tensors tensors);

/// Throws Error, naming the input and what it takes, unless the profile holds `shapes`.
void check_shapes(const Profile& profile, const Shapes& shapes);
/// Throws Error unless there is a tensor of the right element type for each input.
void check_types(const Profile& profile, Tensors inputs);

/// Values that any model takes: floats from 0 to 1, any bytes, and wider integers that are 0 or 1.
std::vector<Tensor> random_inputs(const Profile& profile, const Shapes& shapes, uint64_t seed = 0);

}  // namespace kiln
