#include "engine/supported_nodes.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cpu/executable.h"
#include "cuda/tactics/tactic.h"
#include "edit/input_shapes.h"
#include "engine/device.h"
#include "engine/weight_check.h"
#include "onnx/types.h"
#include "ops/conv.h"
#include "ops/import/importer.h"
#include "ops/import/schedule.h"
#include "ops/matmul.h"
#include "passes/optimize.h"
#include "plan/layer_info.h"
#include "plan/lower.h"

namespace kiln {
namespace {

/// Inference stops at a fault, so each round finds only the first on a path. After these, all behind one is left too.
constexpr int most_careful_rounds = 16;
/// In flops and bytes. The reference evaluator does less in about the time of a call from the host.
constexpr int64_t least_slow_work = 1 << 16;

bool has_kernel(const Plan& plan, const Group& single, const Device& device) {
  const Step& step = plan.steps[single.steps[0]];
  if (!std::holds_alternative<OpStep>(step.work)) return true;
  if (!device.cuda) return cpu::make_layer(plan, step, {cpu::chosen_isa()})->tactic() != "reference";
  const cuda::Gpu gpu = cuda::typical_gpu(80);  // any GPU has a kernel for what one has
  return !cuda::offers_for(single, {plan, gpu}).candidates.empty();
}

bool multiplies_matrices(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return node.op.as<Conv>() || node.op.as<ConvTranspose>() || node.op.as<MatMul>();
  });
}

class SupportFinder {
 public:
  SupportFinder(const onnx::Model& model, const BuildOptions& options)
      : model_(model),
        nodes_(model.graph.nodes),
        device_(device_for_build(options)),
        order_(importing::schedule(model.graph, nullptr)) {
    for (const auto* infos : {&model.graph.inputs, &model.graph.outputs, &model.graph.value_infos}) {
      for (const onnx::ValueInfo& info : *infos) declared_.try_emplace(info.name, info);
    }
    for (const onnx::NamedTensor& tensor : model.graph.initializers) constants_[tensor.name] = &tensor;
    for (const int index : order_) {
      for (const std::string& name : nodes_[index].outputs) producers_[name] = index;
    }
    for (const onnx::ValueInfo& input : model.graph.inputs) {
      for (const onnx::Dimension& each : input.shape.value_or(Dimensions())) input_symbols_.insert(each.symbol);
    }
    input_symbols_.erase("");
    for (const auto& [name, range] : options.shapes) take_shape(name, range);
  }

  std::vector<NodeSupport> find() {
    for (const int index : order_) {
      const std::vector<const onnx::Node*> unknown = importing::unknown_nodes(model_, nodes_[index]);
      if (!unknown.empty()) leave(index, "Kiln lacks the operator " + unknown[0]->op_type);
    }
    for (int round = 0; !try_subgraphs(round < most_careful_rounds);) ++round;

    std::vector<NodeSupport> support(nodes_.size());
    for (const auto& [index, reason] : left_) support[index].reason = reason;
    for (int number = 0; const std::vector<int>& members : worthwhile_) {
      for (const int index : members) support[index].subgraph = number;
      ++number;
    }
    return support;
  }

 private:
  using Dimensions = std::vector<onnx::Dimension>;

  void take_shape(const std::string& name, const ShapeRange& range) {
    const std::vector<std::string> inputs = importing::names_of(onnx::required_inputs(model_.graph));
    const std::string& input = name.empty() && inputs.size() == 1 ? inputs[0] : name;
    if (std::ranges::count(inputs, input) == 0) {
      fail("a shape is given for \"{}\", but the model's inputs are {}", name, joined(inputs, ", "));
    }
    shapes_[input] = !range.opt.empty() ? range.opt : range.max.empty() ? range.min : range.max;
  }

  void leave(int index, const std::string& why) {
    left_.try_emplace(index, why.empty() ? why : importing::place_of(nodes_[index]) + ": " + why);
  }

  /// A node goes into the earliest subgraph that no path through the host's nodes keeps it out of.
  std::map<int, std::vector<int>> subgraphs() const {
    std::map<int, std::vector<int>> by_level;
    std::vector<int> levels(nodes_.size());  // of a host's node, the earliest that may read it
    for (const int index : order_) {
      for (const std::string& name : onnx::tensors_read(nodes_[index])) {
        const auto producer = producers_.find(name);
        if (producer == producers_.end()) continue;
        const bool goes_to_host = left_.contains(index) && !left_.contains(producer->second);
        levels[index] = std::max(levels[index], levels[producer->second] + (goes_to_host ? 1 : 0));
      }
      if (!left_.contains(index)) by_level[levels[index]].push_back(index);
    }
    return by_level;
  }

  /// Whether all of them build. Else some of their nodes are now left to the host.
  bool try_subgraphs(bool is_careful) {
    worthwhile_.clear();
    const size_t before = left_.size();
    for (const auto& [level, members] : subgraphs()) {
      const size_t so_far = left_.size();
      try {
        const onnx::Model part = extract(members);
        if (left_.size() == so_far) check_import(part, members, is_careful);
        if (left_.size() == before) check_plan(part, members);
      } catch (const Error& error) {
        left_[members[0]] = error.what();
        for (const int index : members) leave(index, "");
      }
    }
    return left_.size() == before;
  }

  /// Why a tensor cannot be an engine's input, or else nothing.
  std::string obstacle_to_input(const std::string& name) const {
    const auto info = declared_.find(name);
    if (info == declared_.end() || info->second.element_type == 0)
      return fmt::format("\"{}\" is of no known tensor type", name);
    if (onnx::is_lacking_type(info->second.element_type))
      return "Kiln lacks the type " + onnx::type_name(info->second.element_type);
    return info->second.shape || shapes_.contains(name) ? "" : fmt::format("the rank of \"{}\" is unknown", name);
  }

  onnx::Model extract(const std::vector<int>& members) {
    onnx::Model part{.ir_version = model_.ir_version,
                     .opsets = model_.opsets,
                     .metadata = model_.metadata,
                     .functions = model_.functions};
    const std::set<int> inside(members.begin(), members.end());
    std::set<std::string> read_outside, present;
    for (const onnx::ValueInfo& output : model_.graph.outputs) read_outside.insert(output.name);
    for (const int index : order_) {
      if (inside.contains(index)) continue;
      for (const std::string& name : onnx::tensors_read(nodes_[index])) read_outside.insert(name);
    }
    for (const int index : members) {
      for (const std::string& name : onnx::tensors_read(nodes_[index])) {
        if (present.contains(name)) continue;
        if (const auto constant = constants_.find(name); constant != constants_.end()) {
          part.graph.initializers.push_back(*constant->second);
        } else if (const std::string obstacle = obstacle_to_input(name); obstacle.empty()) {
          part.graph.inputs.push_back(declared_.at(name));
        } else {
          leave(index, obstacle);
          continue;
        }
        present.insert(name);
      }
      part.graph.nodes.push_back(nodes_[index]);
      if (left_.contains(index)) continue;
      for (const std::string& name : nodes_[index].outputs) {
        present.insert(name);
        if (read_outside.contains(name)) part.graph.outputs.push_back({.name = name});
      }
    }
    return part;
  }

  edit::Shapes known_input_shapes(const onnx::Model& part) const {
    edit::Shapes shapes;
    for (const onnx::ValueInfo& input : part.graph.inputs) {
      if (const auto known = shapes_.find(input.name); known != shapes_.end()) shapes.insert(*known);
    }
    return shapes;
  }

  void check_import(const onnx::Model& part, const std::vector<int>& members, bool is_careful) {
    const ShapeInference inference = edit::infer_at_usual_shapes(part, {.given = known_input_shapes(part)});
    for (const auto& [name, tensor] : inference.tensors) shapes_[name] = tensor.type.shape;
    for (const ImportFault& fault : inference.faults) leave(members[fault.node], fault.message);
    const auto is_known = [&](const std::string& name) { return name.empty() || inference.find(name) != nullptr; };
    for (const int index : members) {
      if (left_.contains(index) || std::ranges::all_of(nodes_[index].outputs, is_known)) continue;
      if (std::ranges::all_of(onnx::tensors_read(nodes_[index]), is_known)) {
        leave(index, "its shapes depend on data");
        leave_varying_readers(index);
      } else if (!is_careful) {
        leave(index, "");
      }
    }
  }

  /// Whether the model declares its shape by numbers, and by the inputs' own dynamic sizes.
  bool follows_from_inputs(const std::string& name) const {
    const auto info = declared_.find(name);
    return info != declared_.end() && info->second.shape &&
           std::ranges::all_of(*info->second.shape, [&](const onnx::Dimension& each) {
             return each.size >= 0 || input_symbols_.contains(each.symbol);
           });
  }

  /// They would need a new plan in every inference.
  void leave_varying_readers(int first) {
    std::set<std::string> varying;
    for (const int index : order_) {
      const auto varies = [&](const std::string& name) { return varying.contains(name); };
      if (index != first && std::ranges::none_of(onnx::tensors_read(nodes_[index]), varies)) continue;
      leave(index, "");
      for (const std::string& name : nodes_[index].outputs) {
        if (!follows_from_inputs(name)) varying.insert(name);
      }
    }
  }

  void check_plan(const onnx::Model& part, const std::vector<int>& members) {
    if (part.graph.inputs.empty() || part.graph.outputs.empty()) fail("its results are constant or unused");
    const Graph graph = import_model(part, {.shapes = known_input_shapes(part)}).graph;
    // Light work between a host's nodes gains less than handing it over costs.
    if (members.size() < nodes_.size() && !multiplies_matrices(graph)) return;
    check_weights(graph);
    const Plan plan = make_plan(optimize(graph), {});
    for (const Group& single : single_groups(plan)) {
      const LayerInfo layer = layer_info(plan, single);
      if (layer.flops + layer.bytes < least_slow_work || has_kernel(plan, single, device_)) continue;
      for (const int index : members) {
        if (std::ranges::count(plan.steps[single.steps[0]].sources, nodes_[index].label()) == 0) continue;
        leave(index, "Kiln has no fast kernel for it");
      }
    }
    worthwhile_.push_back(members);
  }

  const onnx::Model& model_;
  const std::vector<onnx::Node>& nodes_;
  Device device_;
  std::vector<int> order_;
  std::map<std::string, onnx::ValueInfo> declared_;
  std::map<std::string, const onnx::NamedTensor*> constants_;
  std::map<std::string, int> producers_;
  std::set<std::string> input_symbols_;
  edit::Shapes shapes_;              ///< of the tensors that were given one, or that inference has reached
  std::map<int, std::string> left_;  ///< the host's nodes, with the reasons
  std::vector<std::vector<int>> worthwhile_;
};

}  // namespace

std::vector<NodeSupport> supported_nodes(const onnx::Model& model, const BuildOptions& options) {
  return SupportFinder(model, options).find();
}

}  // namespace kiln
