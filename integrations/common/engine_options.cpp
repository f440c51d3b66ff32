// Settings as the C API takes them. The parser stands apart, so that the fuzzer needs no library.
#include "common/settings.h"

namespace kiln::adapter {

void Settings::call(const std::function<kiln_error*(const kiln_engine_options*)>& function) const {
  std::vector<kiln_shape_range> listed;
  for (const auto& [name, range] : shapes) {
    listed.push_back({name.c_str(), range.opt.size(), range.min.data(), range.opt.data(), range.max.data()});
  }
  std::vector<const char*> patterns;
  for (const std::string& pattern : fp32_layers) patterns.push_back(pattern.c_str());

  kiln_engine_options options = KILN_ENGINE_OPTIONS_INIT;
  options.device = device.c_str();
  options.precision = precision.c_str();
  options.threads = threads;
  options.effort = effort;
  options.ranges = ranges.empty() ? nullptr : ranges.c_str();
  options.shapes = listed.data();
  options.shape_count = listed.size();
  options.fp32_layers = patterns.data();
  options.fp32_layer_count = patterns.size();
  check(function(&options));
}

}  // namespace kiln::adapter
