#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "kiln/engine.h"
#include "kiln/log.h"
#include "onnx/model.h"

namespace kiln::test {

/// Takes "x" [?, 3, ?, ?]. Has a stem, a residual, a pool, a resize and a Concat of unlike scales. Its convolutions
/// are named "stem", "a", "b", "mix" and "head", and each activation "NAME.out".
onnx::Model small_network();
/// One padded convolution of "x" [?, 2, ?, ?].
onnx::Model one_convolution();
/// The doubled elements of "x" [6] that are above 0, whose count depends on the data, and all of them negated.
/// With `in_stages` they pass through Unique, for which Kiln has no bounded form.
onnx::Model positive_elements(bool in_stages);

/// For the device that the tests run on, in FP32, with nothing timed.
BuildOptions options_for(const ShapeRange& shapes = {});
Engine build(const onnx::Model& model, const BuildOptions& options);
Engine load(const std::vector<std::byte>& file, const LoadOptions& options = {});

Tensor picture(const Shape& shape, uint64_t seed = 1);
/// The reference evaluator's outputs.
std::vector<Tensor> expected(const onnx::Model& model, const Tensor& x);

/// The message and the hint of the Error that `work` throws; empty if it throws none.
std::string error_of(const std::function<void()>& work);

/// Collects notes and warnings while it lives.
struct Log {
  std::string text;

  Log();
  ~Log() { set_log_callback(nullptr); }
};

/// An empty folder that goes with the object.
struct Folder {
  std::filesystem::path path;

  Folder();
  ~Folder();
};

}  // namespace kiln::test

#define EXPECT_HAS(text, part)                                         \
  do {                                                                 \
    const std::string whole_text = text;                               \
    EXPECT_NE(whole_text.find(part), std::string::npos) << whole_text; \
  } while (false)
