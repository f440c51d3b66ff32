#include "base/spellings.h"
#include "engine/device.h"
#include "engine/recipe.h"
#include "kiln/ranges.h"
#include "library/boundary.h"

namespace kiln::c_api {

static_assert(KILN_UNBOUNDED == unbounded_size);

OpenOptions open_options(const kiln_engine_options* given) {
  const auto options = read_sized<kiln_engine_options>(given, KILN_ENGINE_OPTIONS_INIT, "kiln_engine_options");
  if (options.effort < 0 || options.effort > most_effort) {
    fail("the effort must be from 0 to {}, not {}", most_effort, options.effort);
  }
  BuildOptions build{.device = required(options.device, "the device"),
                     .effort = static_cast<int>(options.effort),
                     .threads = options.threads};
  build.precision =
      with_context("the precision", [&] { return parse_choice<Precision>(required(options.precision, "it")); });
  for (size_t i = 0; i < options.shape_count; ++i) {
    const kiln_shape_range& range = required(options.shapes, "the list of shapes")[i];
    const auto shape = [&](const int64_t* sizes) {
      return sizes != nullptr ? Shape(sizes, sizes + range.rank) : Shape();
    };
    build.shapes[required(range.name, "a shape's name")] = {shape(range.min), shape(range.opt), shape(range.max)};
  }
  for (size_t i = 0; i < options.fp32_layer_count; ++i) {
    build.fp32_layers.emplace_back(required(required(options.fp32_layers, "fp32_layers")[i], "a pattern"));
  }
  if (options.ranges != nullptr) build.int8.ranges = read_ranges(options.ranges);
  return {build, {.device = build.device, .threads = options.threads, .rebuild = options.rebuild != 0}};
}

}  // namespace kiln::c_api

kiln_error* kiln_engine_options_check(const kiln_engine_options* options) {
  return kiln::c_api::guarded([&] { kiln::device_for_build(kiln::c_api::open_options(options).build); });
}
