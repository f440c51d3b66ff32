#include "ops/plugin_registry.h"

#include <dlfcn.h>

#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/files.h"
#include "base/fork.h"

namespace kiln {
namespace {

struct PluginRegistry {
  std::mutex mutex;
  std::map<void*, std::list<CustomOperator>> by_library;

  /// Never destroyed, since engines may outlive static objects.
  static PluginRegistry& instance() {
    static auto* const registry = new PluginRegistry;
    return *registry;
  }

  const CustomOperator* find(const std::string& name) const {
    for (const auto& [library, operators] : by_library) {
      const auto found = std::ranges::find(operators, name, &CustomOperator::name);
      if (found != operators.end()) return &*found;
    }
    return nullptr;
  }
};

std::list<CustomOperator> operators_in(void* handle, const std::filesystem::path& library) {
  constexpr size_t most_operators = 4096;
  const auto operator_at = reinterpret_cast<decltype(&kiln_plugin_operator)>(dlsym(handle, "kiln_plugin_operator"));
  if (operator_at == nullptr) {
    throw Error("it is no plugin for Kiln: it lacks the function kiln_plugin_operator",
                "a TensorRT plugin needs porting, unless its operators are built in; see docs/plugins.md");
  }
  std::list<CustomOperator> operators;
  while (const kiln_operator* given = operator_at(operators.size())) {
    if (operators.size() == most_operators) fail("kiln_plugin_operator does not return NULL after the last operator");
    if (given->size < sizeof(kiln_operator)) fail("the size of operator {} is not set", operators.size());
    if (given->name == nullptr || *given->name == 0) fail("operator {} has no name", operators.size());
    const bool has_domain = given->domain != nullptr && *given->domain != 0;
    const std::string name = has_domain ? fmt::format("{}.{}", given->domain, given->name) : given->name;
    if (given->infer == nullptr || (given->run_cpu == nullptr && given->run_cuda == nullptr)) {
      fail("the operator {} needs infer, and run_cpu or run_cuda", name);
    }
    if (std::ranges::find(operators, name, &CustomOperator::name) != operators.end()) fail("it lists {} twice", name);
    operators.push_back({*given, name, library});
  }
  if (operators.empty()) fail("it has no operators");
  return operators;
}

}  // namespace

std::vector<const CustomOperator*> register_plugin(const std::filesystem::path& library) {
  return with_context(library.string(), [&] {
    if (!file_exists(library)) throw Error("there is no such file", "give the plugin's path; no folders are searched");
    // A library stays loaded even if it is refused, since its constructors have run.
    void* const handle = dlopen(std::filesystem::absolute(library).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
      throw Error(fmt::format("it cannot be loaded: {}", dlerror()),
                  "give a shared library that was built for this machine, and install what it links");
    }
    std::list<CustomOperator> operators = operators_in(handle, library);
    PluginRegistry& registry = PluginRegistry::instance();
    const ForkGuard guard;
    const std::lock_guard lock(registry.mutex);
    for (const CustomOperator& each : operators) {
      const CustomOperator* rival = registry.by_library.contains(handle) ? nullptr : registry.find(each.name);
      if (rival == nullptr) continue;
      throw Error(fmt::format("{} has given the operator {} already", rival->library.string(), each.name),
                  "load only one of the two");
    }
    std::vector<const CustomOperator*> registered;
    for (const CustomOperator& each : registry.by_library.try_emplace(handle, std::move(operators)).first->second) {
      registered.push_back(&each);
    }
    return registered;
  });
}

std::vector<const CustomOperator*> custom_operators() {
  PluginRegistry& registry = PluginRegistry::instance();
  const ForkGuard guard;
  const std::lock_guard lock(registry.mutex);
  std::vector<const CustomOperator*> all;
  for (const auto& [library, operators] : registry.by_library) {
    for (const CustomOperator& each : operators) all.push_back(&each);
  }
  return all;
}

const CustomOperator* find_custom_operator(const std::string& domain, const std::string& name) {
  PluginRegistry& registry = PluginRegistry::instance();
  const ForkGuard guard;
  const std::lock_guard lock(registry.mutex);
  const CustomOperator* exact = domain.empty() ? nullptr : registry.find(domain + "." + name);
  return exact != nullptr ? exact : registry.find(name);
}

}  // namespace kiln
