// Nodes that import refuses for a reason that no other kind of fault explains.

#include "doctor/rules.h"

namespace kiln::doctor {

void find_invalid_nodes(ReleaseChecker& checker) {
  const ModelIndex& model = checker.model;
  const bool is_guess = model.are_shapes_guessed();
  for (const ImportFault& fault : model.inference().faults) {
    if (is_beyond_kiln(model, fault)) continue;
    const Node& node = model.graph().nodes.at(fault.node);
    std::string message = fault.message, remedy = fault.hint.empty()
                                                      ? "export the model again, and check that ONNX Runtime runs it"
                                                      : fault.hint;
    bool is_by_shape = is_guess;
    for (const std::string& input : node.inputs) {
      const KnownTensor* known = model.inference().find(input);
      if (known != nullptr)
        message += fmt::format("; \"{}\" is {}, {}", input, to_string(known->type), model.origin(input));
      is_by_shape &= known != nullptr || input.empty();
    }
    if (is_by_shape) {
      message = fmt::format("at every usual shape, such as {}: {}", describe(model.inference().shapes), message);
      remedy = "give a shape that the model takes with --shape, or else " + remedy;
    }
    checker
        .report("invalid-node", is_by_shape ? Severity::warning : Severity::error,
                node.outputs.empty() ? nullptr : &node, message)
        .remedy(remedy);
  }
  for (const std::string& name : output_names(model.graph())) {
    const auto& inputs = model.graph().inputs;
    const bool is_input =
        std::any_of(inputs.begin(), inputs.end(), [&](const auto& input) { return input.name == name; });
    if (is_input || model.is_defined(name)) continue;
    checker.report("missing-output", Severity::error, nullptr, fmt::format("no node gives the output \"{}\"", name))
        .remedy("choose the outputs with `kiln fix --outputs`");
  }
}

}  // namespace kiln::doctor
