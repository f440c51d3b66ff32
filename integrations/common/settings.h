#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/handles.h"

namespace kiln::adapter {

struct ShapeRange {
  Shape min, opt, max;

  bool operator==(const ShapeRange&) const = default;
};

/// How to build an engine, from a provider's options or a Triton model's parameters.
struct Settings {
  std::string device = "auto", precision = "auto", ranges;
  int threads = 0, effort = 1;
  std::map<std::string, ShapeRange> shapes;  ///< by input name, or "" for the only input
  std::vector<std::string> fp32_layers;

  /// Throws, naming the option, for one that is unknown or misspelt.
  static Settings parse(const std::map<std::string, std::string>& options);

  /// The range that is given for one of a model's `input_count` inputs, with no part empty; or null.
  const ShapeRange* range_of(const std::string& input, size_t input_count) const;

  /// Calls the C API with these options, and throws its error.
  void call(const std::function<kiln_error*(const kiln_engine_options*)>& function) const;
};

/// Throws unless all of `text` is a whole number from 0 to `most`.
int64_t whole_number(std::string_view text, int64_t most);

}  // namespace kiln::adapter
