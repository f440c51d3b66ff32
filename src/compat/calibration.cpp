#include "compat/calibration.h"

#include "base/log.h"
#include "base/text.h"
#include "compat/addresses.h"
#include "compat/types.h"
#include "cuda/runtime/caller_context.h"
#include "kiln/ranges.h"

namespace kiln::trt {

Ranges cached_ranges(const Calibrator& calibrator) {
  const std::string cache = calibrator.read_cache();
  try {
    return cache.empty() ? Ranges() : parse_ranges(cache);
  } catch (const Error& error) {
    log_warning("the calibration cache goes unused: {}", error.what());
    return {};
  }
}

InputSource calibrator_batches(const Calibrator& calibrator, const Profile& inputs, int release) {
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs) names.push_back(input.name);
  const std::optional<int> ordinal = cuda::current_gpu();
  const cuda::Device* gpu = ordinal ? &cuda::Device::open(*ordinal) : nullptr;
  return [&calibrator, inputs, names, release, gpu](int64_t index) {
    const std::vector<const void*> addresses = calibrator.next_batch(names);
    if (addresses.empty())
      log_note("calibrated by least squared error on {}", index == 1 ? "1 batch" : fmt::format("{} batches", index));
    if (!addresses.empty() && addresses.size() != names.size()) {
      fail("the calibrator gave {} addresses for the inputs {}", addresses.size(), joined(names, ", "));
    }
    std::vector<Tensor> batch;
    for (size_t i = 0; i < addresses.size(); ++i) {
      if (addresses[i] == nullptr) fail("the calibrator gave no address for the input \"{}\"", names[i]);
      const DataType type = inputs[i].type;
      const TensorType given{is_float(type) ? DataType::float32 : type_in_release(type, release), inputs[i].range.opt};
      batch.push_back(converted(read_address(gpu, addresses[i], given, nullptr), type));
    }
    return batch;
  };
}

}  // namespace kiln::trt
