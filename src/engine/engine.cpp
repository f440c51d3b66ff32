#include "kiln/engine.h"

#include "base/files.h"
#include "engine/head.h"
#include "engine/state.h"
#include "heads/exporters.h"
#include "onnx/file.h"

namespace kiln {
namespace {

/// The engine file, in pieces.
std::vector<Blob> pack(const Engine& engine) {
  Engine::State& state = EngineAccess::state_of(engine);
  Summary summary = state.summary();
  summary.info.metadata.merge(prepare_head(engine));
  Recipe stored = state.recipe();
  stored.fp32_layers = state.fp32_layers();
  return pack_engine(summary, stored, Blob::from(state.save()), state.saves_model);
}

}  // namespace

Summary Engine::State::summary() {
  const PartitionPtr opt = opt_partition();
  return {.info = {.inputs = recipe().inputs,
                   .outputs = outputs(),
                   .metadata = recipe().metadata,
                   .device = device().name(),
                   .target = device().target(),
                   .precision = precision(),
                   .layers = layers_of(*opt),
                   .memory = opt->executable->memory()},
          .first_partition_outputs = first_partition_outputs(),
          .data_axes = data_axes()};
}

Engine::Engine(std::shared_ptr<State> state) : state_(std::move(state)) {}

void Engine::save(const std::filesystem::path& file) const {
  if (!state_->source.empty() && file_exists(file)) check_outputs({file}, onnx::files_of(state_->source));
  std::vector<Blob> pieces = pack(*this);
  if (file.extension() == ".engine") {
    pieces.insert(pieces.begin(), ultralytics_prefix(heads::ultralytics_header(metadata(), inputs())));
  }
  std::vector<std::string_view> parts;
  for (const Blob& piece : pieces) parts.push_back(piece.bytes);
  write_file(file, parts);
}

std::vector<std::byte> Engine::serialize() const {
  const std::vector<Blob> pieces = pack(*this);
  size_t size = 0;
  for (const Blob& piece : pieces) size += piece.bytes.size();
  std::vector<std::byte> bytes(size);
  char* end = reinterpret_cast<char*>(bytes.data());
  for (const Blob& piece : pieces) end += piece.bytes.copy(end, piece.bytes.size());
  return bytes;
}

std::string Engine::device() const { return state_->device().name(); }

Precision Engine::precision() const { return state_->precision(); }

const std::vector<TensorInfo>& Engine::inputs() const { return state_->recipe().inputs; }

const std::vector<TensorInfo>& Engine::outputs() const { return state_->outputs(); }

const std::map<std::string, std::string>& Engine::metadata() const { return state_->recipe().metadata; }

Ranges Engine::ranges() const { return state_->recipe().whole_ranges(); }

std::vector<LayerInfo> Engine::layers() const { return layers_of(*state_->opt_partition()); }

MemoryInfo Engine::memory() const { return state_->opt_partition()->executable->memory(); }

}  // namespace kiln
