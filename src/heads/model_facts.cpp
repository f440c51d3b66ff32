#include "heads/model_facts.h"

#include <algorithm>

#include "base/text.h"
#include "heads/exporters.h"
#include "heads/feed.h"

namespace kiln::heads {

ModelFacts::ModelFacts(ModelInputs model_inputs, const std::vector<TensorInfo>& ports, Metadata entries,
                       GraphEvidence evidence, Run run)
    : inputs(std::move(model_inputs)), metadata(std::move(entries)), graph(evidence), run_(std::move(run)) {
  for (const TensorInfo& port : ports) {
    const bool varies = std::ranges::count(port.shape, -1) > 0;
    outputs.push_back({port.name, port.type, varies ? probe().at(outputs.size()).shape() : port.shape, varies});
  }
  try {
    names = exported_names(metadata);
  } catch (const Error& error) {
    names_fault = error.what();
  }
}

const std::vector<Tensor>& ModelFacts::probe() const {
  if (probed_) return *probed_;
  const std::vector<Placement> placements(inputs.batch, {inputs.size, inputs.size, inputs.size});
  const std::vector<Shape> shapes = inputs.shapes(inputs.batch, inputs.size);
  std::vector<Tensor> blank;
  for (size_t i = 0; i < shapes.size(); ++i) blank.push_back(further_input(inputs, i, shapes[i], placements));
  return probed_.emplace(run_(blank));
}

bool ModelFacts::mentions(const std::string& key, std::string_view word) const {
  return lower_case(entry_of(metadata, key)).find(word) != std::string::npos;
}

std::string ModelFacts::describe_outputs() const {
  std::vector<std::string> parts;
  for (const Output& output : outputs) parts.push_back(output.name + " " + to_string(output.shape));
  return joined(parts, ", ");
}

}  // namespace kiln::heads
