#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "common/handles.h"
#include "triton/abi.h"

namespace kiln::triton {

/// A model's config.pbtxt, as the server has filled it in.
class Config {
 public:
  explicit Config(ServerModel* model);
  ~Config();

  /// The path of model.kiln or model.onnx, or of the file that the configuration names.
  std::string model_file() const;
  /// Less those that the server reads itself.
  std::map<std::string, std::string> parameters() const;
  /// Of the first instance.
  std::string first_device() const;
  int cpu_instances() const;

  /// 0 where the model is not batched.
  int64_t max_batch() const;
  /// The server's largest batch, where the configuration leaves it open whether the model is batched; else 0.
  int64_t offered_batch() const;
  /// With the batch, as the model sees it. Nothing where it is not listed.
  std::optional<adapter::Shape> input_shape(const std::string& name) const;

  /// Adds what is missing if the server allows that, and throws for whatever does not fit the engine.
  void complete(const adapter::Engine& engine, int64_t max_batch);

 private:
  ServerModel* model_;
  bool may_complete_ = false;
  std::unique_ptr<nlohmann::json> json_;
};

std::string device_name(InstanceKind kind, int gpu);

}  // namespace kiln::triton
