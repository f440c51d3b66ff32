#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.h"

/// The most that a model may ask for. docs/limits.md describes each.
namespace kiln::limits {

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr int64_t shrink = 4096;  // keeps a fuzzer's runs short
#else
constexpr int64_t shrink = 1;
#endif

constexpr int64_t model_bytes = (int64_t{1} << 31) - 1;  // protobuf's own bound
constexpr int64_t nodes = 1'000'000 / shrink;
constexpr int64_t functions = 10'000;
constexpr int64_t list_entries = 8'000'000;
constexpr int nesting = 32;
constexpr int rank = 16;
constexpr int64_t tensor_bytes = int64_t{1} << 36;
constexpr int64_t folded_tensor_bytes = (int64_t{1} << 30) / shrink;
constexpr int64_t constant_bytes = (int64_t{1} << 33) / shrink;
constexpr int64_t bounded_elements = (int64_t{1} << 26) / shrink;
constexpr int64_t loop_trips = 50'000 / shrink;
constexpr int64_t window_extent = int64_t{1} << 24;

/// Throws Error where `count`, of `what`, is past `limit`.
inline void require(int64_t count, int64_t limit, std::string_view what) {
  if (count <= limit) return;
  throw Error(fmt::format("the model is past the limit of {} {}", limit, what), "docs/limits.md lists Kiln's limits");
}

}  // namespace kiln::limits
