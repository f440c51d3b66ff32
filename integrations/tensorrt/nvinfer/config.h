#pragma once

#include <memory>
#include <vector>

#include "tensorrt/nvinfer/boundary.h"

namespace kiln::nvinfer {

class Profile final : public IOptimizationProfile, public std::enable_shared_from_this<Profile> {
 public:
  explicit Profile(ILogger& logger) : logger_(logger) {}

  bool isValid() const noexcept override;
  const trt::OptimizationProfile& shapes() const { return shapes_; }

 private:
  bool setDimensions64(const char* name, OptProfileSelector select, const Dims64& dims) noexcept override;
  Dims64 getDimensions64(const char* name, OptProfileSelector select) const noexcept override;

  ILogger& logger_;
  trt::OptimizationProfile shapes_;
};

class BuilderConfig final : public IBuilderConfig {
 public:
  explicit BuilderConfig(ILogger& logger) : logger_(logger) {}

  int32_t addOptimizationProfile(const IOptimizationProfile* profile) noexcept override;
  int32_t getNbOptimizationProfiles() const noexcept override { return static_cast<int32_t>(profiles_.size()); }
  bool setCalibrationProfile(const IOptimizationProfile* profile) noexcept override;
  const IOptimizationProfile* getCalibrationProfile() noexcept override { return calibration_profile_.get(); }
  ITimingCache* createTimingCache(const void* blob, size_t size) const noexcept override;

  trt::Config description() const;

 private:
  ILogger& logger_;
  std::vector<std::shared_ptr<const Profile>> profiles_;
  std::shared_ptr<const Profile> calibration_profile_;
};

}  // namespace kiln::nvinfer
