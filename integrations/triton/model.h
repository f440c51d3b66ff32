#pragma once

#include <mutex>

#include "common/settings.h"
#include "triton/config.h"

namespace kiln::triton {

/// One version of a model. Its instances on one device share an engine, and so the weights.
class Model {
 public:
  /// Opens the first instance's engine, and completes the configuration from it.
  explicit Model(ServerModel* model);

  adapter::Engine engine_on(const std::string& device);
  /// 0 where it is not batched.
  int64_t max_batch() const { return max_batch_; }

 private:
  void choose_shapes(const Config& config, const adapter::Settings& given, int64_t max_batch);

  std::string file_;
  adapter::Settings settings_;
  int64_t max_batch_ = 0;
  std::mutex mutex_;
  std::map<std::string, adapter::Engine> engines_;
};

}  // namespace kiln::triton
