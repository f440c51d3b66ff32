#include "engine/engine_cache.h"

#include <sys/stat.h>

#include "base/disk_cache.h"
#include "base/files.h"
#include "base/log.h"
#include "engine/plugins.h"

namespace kiln {
namespace {

// The kinds of entry. An engine has one of each.
constexpr std::string_view summaries = "summaries";
constexpr std::string_view plans = "plans";

/// Changes whenever the library or program that holds this code is built or installed anew.
std::string code_identity() {
  struct stat status{};
  if (stat(own_code_file().c_str(), &status) != 0) stat("/proc/self/exe", &status);
  return fmt::format("{} {}", status.st_size, status.st_mtime);
}

}  // namespace

std::shared_ptr<Engine::State> tune(const Recipe& recipe, const Device& device, int threads,
                                    const ProgressCallback& progress) {
  auto state = std::make_shared<Engine::State>(recipe, device, threads);
  state->tune(progress);
  return state;
}

std::shared_ptr<Engine::State> tune_or_recall(const Recipe& recipe, const Device& device, int threads,
                                              const ProgressCallback& progress) {
  // A plugin can change without the model.
  if (recipe.metadata.contains(custom_operators_key)) return tune(recipe, device, threads, progress);
  const std::string key = fmt::format("{} {} {} {} {} {} {}", code_identity(), device.name(), device.target(),
                                      device.cuda ? cuda_identity(*device.cuda) + " " + cuda_planning_settings() : "",
                                      device.cuda ? device.cuda->cuda_major : 0, threads, fingerprint(recipe));
  const std::optional<Blob> summary = disk_cache::find(summaries, key);
  if (const std::optional<Blob> saved = summary ? disk_cache::find(plans, key) : std::nullopt) {
    try {
      auto state = std::make_shared<Engine::State>(recipe, device, threads);
      state->restore(*saved, decode_summary(summary->bytes));
      return state;
    } catch (const Error& error) {
      log_debug("the cached plans do not fit: {}", error.what());
    }
  }
  auto state = tune(recipe, device, threads, progress);
  disk_cache::store(plans, key, state->save());
  disk_cache::store(summaries, key, encode_summary(state->summary()));
  return state;
}

}  // namespace kiln
