#pragma once

#include <optional>

#include "common/settings.h"
#include "onnxruntime/abi.h"

namespace kiln::ort {

constexpr const char* provider_name = "KilnExecutionProvider";

/// One session's provider: it claims subgraphs, and makes a FusedNode of each.
class Provider : public Ep {
 public:
  /// `gpu` is where the session keeps its tensors. Throws for a bad option.
  Provider(const SessionOptions* options, const Logger* logger, int gpu);

 private:
  void claim(const Graph* graph, SupportInfo* support);
  void log(Severity severity, const std::string& message) const;

  const Logger* logger_;
  adapter::Settings settings_;
  std::optional<void*> stream_;
  std::string last_reasons_;
};

}  // namespace kiln::ort
