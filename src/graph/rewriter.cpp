#include "graph/rewriter.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr size_t largest_merged_constant = 32;  // bytes
/// Each attention layer makes its mask from its own list of positions, and equal masks should be computed once.
constexpr size_t largest_merged_indices = 1 << 17;
constexpr int most_passes = 64;

bool is_needed(const Node& node, const std::vector<int>& uses) {
  return std::any_of(node.outputs.begin(), node.outputs.end(), [&](ValueId id) { return uses[id] > 0; });
}

}  // namespace

std::vector<int> use_counts(const Graph& graph) {
  std::vector<int> uses(graph.value_count());
  for (const Port& output : graph.outputs()) ++uses[output.value];
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!is_needed(*node, uses)) continue;
    for (const ValueId id : node->inputs) ++uses[id];
  }
  return uses;
}

Rewriter::Rewriter(const Graph& old) : old_(old), old_uses_(use_counts(old)), translated_(old.value_count(), -1) {}

ValueId Rewriter::translated(ValueId old) {
  if (translated_[old] < 0) bind(old, add_constant(old_.constant(old)));
  return translated_[old];
}

ValueId Rewriter::add_constant(Tensor constant) {
  KILN_ASSERT(constant);
  const size_t largest = constant.type() == DataType::int64 ? largest_merged_indices : largest_merged_constant;
  if (constant.bytes() > largest) return graph_.add_constant(std::move(constant));
  const std::string key = to_string(type_of(constant)) + ':' + std::string(constant.data<char>(), constant.bytes());
  const auto [entry, is_new] = small_constants_.try_emplace(key);
  if (is_new) entry->second = graph_.add_constant(std::move(constant));
  return entry->second;
}

std::vector<ValueId> Rewriter::add_multi(Op op, std::vector<ValueId> inputs) {
  std::string key;
  for (const ValueId id : inputs) key += std::to_string(id) + ' ';
  key.append(op.name()).append(" ").append(op.describe());
  std::vector<ValueId>& outputs = results_[std::move(key)];
  if (outputs.empty()) outputs = builder().add_multi(std::move(op), std::move(inputs));
  return outputs;
}

ValueId Rewriter::add(Op op, std::vector<ValueId> inputs) {
  const std::vector<ValueId> outputs = add_multi(std::move(op), std::move(inputs));
  KILN_ASSERT(outputs.size() == 1);
  return outputs[0];
}

Graph& Rewriter::builder() {
  graph_.set_sources(current_sources());
  return graph_;
}

std::vector<std::string> Rewriter::current_sources() const {
  std::vector<int> absorbed = absorbed_;
  std::sort(absorbed.begin(), absorbed.end());
  std::vector<std::string> sources;
  for (const int index : absorbed) add_sources(sources, graph_.nodes()[index].sources);
  add_sources(sources, original_->sources);
  return sources;
}

void Rewriter::bind(ValueId old, ValueId value) {
  KILN_ASSERT(graph_.type(value) == old_.type(old));
  translated_[old] = value;
  uses_.resize(graph_.value_count());
  uses_[value] += old_uses_[old];
  for (const std::string& name : old_.value(old).names) graph_.add_name(value, name);
}

std::string_view Rewriter::rewrite_node(const Node& old_node, std::span<const Rule> rules) {
  original_ = &old_node;
  note_ = old_node.note;
  Node node{.op = old_node.op, .sources = old_node.sources};
  for (const ValueId id : old_node.inputs) node.inputs.push_back(translated(id));

  std::string_view applied;
  Replacement outputs;
  const bool folds =
      std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return bool(constant(id)); });
  for (const Rule& rule : folds ? std::span<const Rule>() : rules) {
    outputs = rule.apply(*this, node);
    absorbed_.clear();
    if (outputs.empty()) continue;
    applied = rule.name;
    break;
  }
  if (outputs.empty()) {
    outputs = add_multi(node.op, node.inputs);
    graph_.annotate(outputs[0], std::move(note_));
  }

  KILN_ASSERT(outputs.size() == old_node.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (type(outputs[i]) != old_.type(old_node.outputs[i])) {
      internal_error(fmt::format("the rule \"{}\" keeps the type of {}", applied, node.op.name()).c_str(), __FILE__,
                     __LINE__);
    }
    bind(old_node.outputs[i], outputs[i]);
  }
  return applied;
}

std::string_view Rewriter::run(std::span<const Rule> rules) {
  for (const Port& input : old_.inputs()) bind(input.value, graph_.add_input(input.name, old_.type(input.value)));
  std::string_view last;
  for (const Node& node : old_.nodes()) {
    if (!is_needed(node, old_uses_)) continue;
    const std::string_view applied = rewrite_node(node, rules);
    if (!applied.empty()) last = applied;
  }
  for (const Port& output : old_.outputs()) graph_.add_output(output.name, translated(output.value));
  return last;
}

Graph rewrite_once(const Graph& graph, std::span<const Rule> rules) {
  Rewriter rewriter(graph);
  if (rewriter.run(rules).empty()) return std::move(rewriter.graph_);
  return rewrite_once(rewriter.graph_, {});
}

Graph rewrite(const Graph& graph, std::span<const Rule> rules) {
  Graph result;
  for (int pass = 0; pass < most_passes; ++pass) {
    Rewriter rewriter(pass == 0 ? graph : result);
    const bool changed = !rewriter.run(rules).empty();
    // Merging nodes changes the use counts that rules go by, so the first pass is never the last.
    const bool settled = !changed && pass > 0;
    result = std::move(rewriter.graph_);
    if (settled) return result;
  }
  return rewrite_once(result, {});
}

}  // namespace kiln
