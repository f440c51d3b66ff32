#include "tensorrt/nvinfer/config.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

namespace kiln::nvinfer {
namespace {

class TimingCache final : public ITimingCache {
 public:
  TimingCache(ILogger& logger, std::vector<std::byte> content) : logger_(logger), content_(std::move(content)) {}

  IHostMemory* serialize() const noexcept override {
    return or_null(logger_, "ITimingCache::serialize", [&] { return host_memory(content_); });
  }
  bool combine(const ITimingCache& other, bool /*ignore_mismatch*/) noexcept override {
    return succeeds(logger_, "ITimingCache::combine", [&] {
      if (content_.empty()) content_ = static_cast<const TimingCache&>(other).content_;
    });
  }
  bool reset() noexcept override {
    content_.clear();
    return true;
  }

 private:
  ILogger& logger_;
  std::vector<std::byte> content_;
};

std::shared_ptr<const Profile> shared(const IOptimizationProfile* profile) {
  if (profile == nullptr) throw Error("the profile is null");
  return static_cast<const Profile*>(profile)->shared_from_this();
}

trt::Calibrator calls_to(IInt8Calibrator& calibrator) {
  const auto next_batch = [&calibrator](const std::vector<std::string>& inputs) {
    std::vector<const char*> names;
    for (const std::string& input : inputs) names.push_back(input.c_str());
    std::vector<void*> addresses(names.size());
    if (!calibrator.getBatch(addresses.data(), names.data(), static_cast<int32_t>(names.size()))) addresses.clear();
    return std::vector<const void*>(addresses.begin(), addresses.end());
  };
  const auto read_cache = [&calibrator] {
    size_t length = 0;
    const void* cache = calibrator.readCalibrationCache(length);
    return cache != nullptr ? std::string(static_cast<const char*>(cache), length) : std::string();
  };
  return {next_batch, read_cache,
          [&calibrator](const std::string& cache) { calibrator.writeCalibrationCache(cache.data(), cache.size()); }};
}

trt::ProgressMonitor calls_to(IProgressMonitor& monitor) {
  return {[&monitor](const std::string& phase, int steps) { monitor.phaseStart(phase.c_str(), nullptr, steps); },
          [&monitor](const std::string& phase, int step) { return monitor.stepComplete(phase.c_str(), step); },
          [&monitor](const std::string& phase) { monitor.phaseFinish(phase.c_str()); }};
}

}  // namespace

bool Profile::isValid() const noexcept {
  return std::ranges::all_of(shapes_, [](const auto& entry) {
    const ShapeRange& range = entry.second;
    return std::ranges::equal(range.min, range.opt, std::less_equal()) &&
           std::ranges::equal(range.opt, range.max, std::less_equal());
  });
}

bool Profile::setDimensions64(const char* name, OptProfileSelector select, const Dims64& dims) noexcept {
  return succeeds(logger_, "IOptimizationProfile::setDimensions", [&] {
    const std::string input = required_name(name);
    const Shape shape = shape_of(dims);
    if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
      throw Error("a size of \"" + input + "\" is negative", "give a number for each dynamic size");
    }
    bound_of(shapes_[input], select) = shape;
  });
}

Dims64 Profile::getDimensions64(const char* name, OptProfileSelector select) const noexcept {
  return guarded(logger_, "IOptimizationProfile::getDimensions", no_dims, [&] {
    const auto found = shapes_.find(required_name(name));
    if (found == shapes_.end()) return no_dims;
    ShapeRange range = found->second;
    return dims_of(bound_of(range, select));
  });
}

int32_t BuilderConfig::addOptimizationProfile(const IOptimizationProfile* profile) noexcept {
  return guarded(logger_, "IBuilderConfig::addOptimizationProfile", -1, [&] {
    profiles_.push_back(shared(profile));
    return getNbOptimizationProfiles() - 1;
  });
}

bool BuilderConfig::setCalibrationProfile(const IOptimizationProfile* profile) noexcept {
  return succeeds(logger_, "IBuilderConfig::setCalibrationProfile", [&] { calibration_profile_ = shared(profile); });
}

ITimingCache* BuilderConfig::createTimingCache(const void* blob, size_t size) const noexcept {
  return or_null(logger_, "IBuilderConfig::createTimingCache", [&] {
    const auto* bytes = static_cast<const std::byte*>(blob);
    return new TimingCache(logger_, {bytes, bytes + (blob != nullptr ? size : 0)});
  });
}

trt::Config BuilderConfig::description() const {
  constexpr std::pair<BuilderFlag, const char*> lacking[] = {{BuilderFlag::kREFIT, "kREFIT"},
                                                             {BuilderFlag::kREFIT_IDENTICAL, "kREFIT_IDENTICAL"},
                                                             {BuilderFlag::kSAFETY_SCOPE, "kSAFETY_SCOPE"},
                                                             {BuilderFlag::kSTRIP_PLAN, "kSTRIP_PLAN"},
                                                             {BuilderFlag::kWEIGHT_STREAMING, "kWEIGHT_STREAMING"}};
  for (const auto& [flag, name] : lacking) {
    if (!getFlag(flag)) continue;
    logger_.log(ILogger::Severity::kWARNING,
                (std::string("Kiln lacks BuilderFlag::") + name + ", and builds without it").c_str());
  }
  trt::Config config{.fp16 = getFlag(BuilderFlag::kFP16),
                     .bf16 = getFlag(BuilderFlag::kBF16),
                     .int8 = getFlag(BuilderFlag::kINT8),
                     .dla = getDefaultDeviceType() == DeviceType::kDLA,
                     .optimization_level = getBuilderOptimizationLevel()};
  for (const auto& profile : profiles_) config.profiles.push_back(profile->shapes());
  if (calibration_profile_) config.calibration_profile = calibration_profile_->shapes();
  if (getInt8Calibrator() != nullptr) config.calibrator = calls_to(*getInt8Calibrator());
  if (getProgressMonitor() != nullptr) config.monitor = calls_to(*getProgressMonitor());
  return config;
}

}  // namespace kiln::nvinfer
