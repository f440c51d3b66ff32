#include "onnxruntime/provider.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "onnxruntime/fused_node.h"
#include "onnxruntime/model_writer.h"

namespace kiln::ort {
namespace {

constexpr size_t most_reasons_logged = 8;

std::map<std::string, std::string> own_options(const SessionOptions* session) {
  constexpr std::string_view prefix = "ep.kilnexecutionprovider.";
  const OwnedKeyValues entries(session_entries(session));
  const char *const *keys = nullptr, *const *values = nullptr;
  size_t count = 0;
  list_key_values(entries.get(), &keys, &values, &count);
  std::map<std::string, std::string> options;
  for (size_t i = 0; i < count; ++i) {
    if (std::string_view(keys[i]).starts_with(prefix)) options[keys[i] + prefix.size()] = values[i];
  }
  return options;
}

}  // namespace

Provider::Provider(const SessionOptions* session, const Logger* logger, int gpu) : Ep{}, logger_(logger) {
  name = [](const Ep*) { return provider_name; };
  get_capability = [](Ep* self, const Graph* graph, SupportInfo* support) {
    return guarded([&] { static_cast<Provider*>(self)->claim(graph, support); });
  };
  compile = [](Ep* self, const Graph** graphs, const Node** fused, size_t count, ComputeInfo** infos, Node**) {
    const Provider& own = *static_cast<Provider*>(self);
    return guarded([&] {
      for (size_t i = 0; i < count; ++i) infos[i] = new FusedNode(graphs[i], fused[i], own.settings_, own.stream_);
    });
  };
  release_compute_infos = [](Ep*, ComputeInfo** infos, size_t count) {
    for (size_t i = 0; i < count; ++i) delete static_cast<FusedNode*>(infos[i]);
  };

  std::map<std::string, std::string> options = own_options(session);
  if (const auto stream = options.extract("user_compute_stream")) {
    stream_ = reinterpret_cast<void*>(adapter::whole_number(stream.mapped(), std::numeric_limits<int64_t>::max()));
  }
  // The session has mostly chosen its GPU by this option already.
  const auto chosen = options.extract("device_id");
  const int64_t wanted = chosen ? adapter::whole_number(chosen.mapped(), std::numeric_limits<int>::max()) : gpu;
  if (wanted > 0) options.try_emplace("device", fmt::format("cuda:{}", wanted));
  settings_ = adapter::Settings::parse(options);
  settings_.call(kiln_engine_options_check);
  if (gpu != adapter::no_gpu && settings_.device == "cpu") {
    log(Severity::warning,
        "the session keeps its tensors on a GPU, and Kiln is to run on the CPU. To spare the copies, "
        "make the session with kilnrt.onnxruntime.add_to(), or hide the GPU by CUDA_VISIBLE_DEVICES");
  }
}

void Provider::log(Severity severity, const std::string& message) const {
  check(log_message(logger_, severity, message.c_str(), "provider.cpp", __LINE__, provider_name));
}

void Provider::claim(const Graph* graph, SupportInfo* support) {
  // The bodies of If and Loop come first. Kiln takes them with their node, or not at all.
  const std::vector<const Node*> nodes = graph_nodes(graph);
  if (parent_node(graph) != nullptr || nodes.empty()) return;

  const std::vector<const ValueInfo*> inputs = graph_inputs(graph);
  if (settings_.shapes.contains("")) {
    const auto is_given = [](const ValueInfo* input) { return !is_constant(input); };
    if (std::ranges::count_if(inputs, is_given) != 1)
      adapter::fail("the model has several inputs, so a shape needs a name");
    auto unnamed = settings_.shapes.extract("");
    unnamed.key() = value_name(*std::ranges::find_if(inputs, is_given));
    settings_.shapes.insert(std::move(unnamed));
  }

  kiln_model* loaded = nullptr;
  const std::string bytes = whole_model(graph);
  adapter::check(kiln_model_load(bytes.data(), bytes.size(), &loaded));
  const adapter::ModelHandle model(loaded, kiln_model_free);
  std::vector<int32_t> places(nodes.size());
  std::vector<const char*> reasons(nodes.size());
  settings_.call(
      [&](const auto* options) { return kiln_model_partition(loaded, options, places.data(), reasons.data()); });

  std::map<int32_t, std::vector<const Node*>> subgraphs;
  size_t taken = 0, explained = 0;
  std::string why;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (places[i] >= 0) {
      subgraphs[places[i]].push_back(nodes[i]);
      ++taken;
    } else if (*reasons[i] != '\0' && !has_provider(nodes[i]) && ++explained <= most_reasons_logged) {
      why += fmt::format("\n  {}", reasons[i]);
    }
  }
  if (explained > most_reasons_logged) why += fmt::format("\n  and {} more", explained - most_reasons_logged);
  // The host asks again after it has inlined functions.
  const bool is_news = explained > 0 && why != std::exchange(last_reasons_, why);
  log(is_news ? Severity::warning : Severity::info,
      fmt::format("Kiln takes {} of {} nodes, in {} subgraph{}{}{}", taken, nodes.size(), subgraphs.size(),
                  subgraphs.size() == 1 ? "" : "s", explained > 0 ? ". It leaves:" : "", why));

  const FusionOptions fusion;
  for (const auto& [place, members] : subgraphs) check(fuse_nodes(support, members.data(), members.size(), &fusion));
}

}  // namespace kiln::ort
