#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "onnx/model.h"

namespace kiln {

using NamedTensors = std::map<std::string, Tensor>;

struct ImportOptions {
  std::map<std::string, Shape> shapes;  ///< by input name; needed where the model has a dynamic size
  NamedTensors values;                  ///< an input that is given a value becomes a constant
  std::vector<std::string> outputs;     ///< any tensors; empty for the model's own outputs
};

/// The nodes that wait for a value known only at run time, and all that depends on them.
///
/// To go on, run the graph, and import `model` with the shapes of the graph's outputs that are named as its inputs, and
/// with the values of those in `needed_values`. That gives the next graph, and perhaps another remainder.
struct Remainder {
  onnx::Model model;  ///< its outputs are the wanted outputs that the graph lacks
  std::vector<std::string> needed_values;
};

struct ImportedOutput {
  std::string name;
  DataType type = DataType::float32;
  Shape shape;  ///< -1 where the data decides; for a deferred output, along every axis that the model declares
  Shape bound;  ///< the largest shape; -1 where none is known
  bool deferred = false;  ///< whether it comes from the remainder, and not from the graph's output of this name
};

struct Imported {
  /// Its inputs are the model's, in order, less those given values. Its outputs are the wanted ones that are not
  /// deferred, in order, and then whatever else the remainder reads. It may hold values that nothing uses.
  Graph graph;
  std::vector<ImportedOutput> outputs;  ///< all the wanted ones, in order
  std::optional<Remainder> remainder;
};

/// Binds shapes, folds constants and decomposes the needed nodes into Kiln's operators. Weights are shared with
/// `model`. Narrow floats are computed as float32, and remain only at inputs and outputs; float16 also as a round trip
/// for a Cast.
Imported import_model(const onnx::Model& model, const ImportOptions& options = {});

/// A whole model as one graph, whose tensors are padded to their largest shapes.
struct BoundedImport {
  /// It has no remainder. Each of the graph's outputs has its bound for a shape, and starts with its elements. Where
  /// any varies, or sizes are checked, a further output follows: an int64 vector of all outputs' real sizes, and a 0.
  Imported imported;
  int64_t padded_flops = 0, padded_bytes = 0;  ///< the work that the data may show to be needless
};

/// For a model to which import_model() gives a remainder. Throws Error, saying why, where a shape has no bound.
BoundedImport import_bounded(const onnx::Model& model, const ImportOptions& options);

/// The reference evaluation of a whole model: `outputs`, or else the model's own, in order.
std::vector<Tensor> evaluate(const onnx::Model& model, const NamedTensors& inputs,
                             const std::vector<std::string>& outputs = {});

struct ImportFault {
  int node = 0;         ///< its place in the model's graph
  std::string message;  ///< does not name the node
  std::string hint;
  bool unknown_operator = false;
};

struct KnownTensor {
  TensorType type;  ///< as the file has it, narrow floats included
  Tensor constant;  ///< set where the value is known at build time; narrow floats are held as float32
};

/// The types, shapes and constant values of a model's tensors, at one set of input shapes.
struct ShapeInference {
  std::map<std::string, Shape> shapes;  ///< of the inputs, as they were given
  std::vector<ImportFault> faults;
  /// Initializers and inputs too. It lacks what follows a fault, and what has a shape that depends on data.
  std::map<std::string, KnownTensor> tensors;

  /// Null for a tensor that `tensors` lacks.
  const KnownTensor* find(const std::string& name) const;
};

/// Imports every node, needed or not, and goes on past those that fail. Throws Error only for a fault in the inputs.
ShapeInference infer_shapes(const onnx::Model& model, const ImportOptions& options = {});

/// Whether import knows the node's operator. A call of a model-local function is not one.
bool is_known_operator(const onnx::Node& node);
/// Whether it is one of those that TensorRT would need a plugin for, built in or loaded.
bool is_plugin_operator(const onnx::Node& node);

}  // namespace kiln
