"""What a script sets ahead of a build."""

from collections.abc import Iterable
from typing import Any

from ._calibration import IInt8Calibrator, calls_to
from ._callbacks import IProgressMonitor
from ._logger import ILogger, forgiving
from ._runtime import IHostMemory
from ._subset import Object, removed_in_10
from ._types import (
    BuilderFlag,
    DeviceType,
    Dims,
    EngineCapability,
    HardwareCompatibilityLevel,
    MemoryPoolType,
    PreviewFeature,
    ProfilingVerbosity,
    QuantizationFlag,
)


class IOptimizationProfile(Object):
    extra_memory_target = 1.0  # has no effect

    def __init__(self) -> None:
        self._shapes: dict[str, list[list[int]]] = {}

    def set_shape(self, input: str, min: Iterable[int], opt: Iterable[int], max: Iterable[int]) -> None:
        self._shapes[input] = [list(Dims(shape)) for shape in (min, opt, max)]

    def get_shape(self, input: str) -> list[Dims]:
        return [Dims(shape) for shape in self._shapes.get(input, [])]


class ITimingCache(Object):
    """Gives back what it was given, so a script that saves it spoils no cache of TensorRT's. Kiln keeps its own."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._content)

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool) -> bool:
        self._content = self._content or input_cache._content
        return True

    def reset(self) -> bool:
        self._content = b""
        return True


def _monitor_calls(monitor: IProgressMonitor, logger: ILogger) -> dict[str, object]:
    return {
        "start": lambda phase, steps: forgiving(logger, monitor.phase_start)(phase, None, steps),
        "step": lambda phase, step: bool(forgiving(logger, monitor.step_complete)(phase, step)),
        "finish": forgiving(logger, monitor.phase_finish),
    }


@removed_in_10("max_workspace_size min_timing_iterations")
class IBuilderConfig(Object):
    flags = 0
    int8_calibrator: IInt8Calibrator | None = None
    progress_monitor: IProgressMonitor | None = None
    builder_optimization_level = 3
    default_device_type = DeviceType.GPU
    # These have no effect.
    max_workspace_size = 0
    profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
    avg_timing_iterations = min_timing_iterations = 1
    engine_capability = EngineCapability.STANDARD
    hardware_compatibility_level = HardwareCompatibilityLevel.NONE
    max_aux_streams = -1
    profile_stream = quantization_flags = 0
    DLA_core = -1

    def __init__(self) -> None:
        self._profiles: list[IOptimizationProfile] = []
        self._calibration_profile: IOptimizationProfile | None = None
        self._timing_cache = ITimingCache(b"")
        self._pool_limits: dict[MemoryPoolType, int] = {}
        self._tactic_sources = 0
        self._preview_features: dict[PreviewFeature, bool] = {}

    def _description(self, logger: ILogger) -> dict[str, object]:
        calibrator, monitor = self.int8_calibrator, self.progress_monitor
        return {
            "fp16": self.get_flag(BuilderFlag.FP16),
            "bf16": self.get_flag(BuilderFlag.BF16),
            "int8": self.get_flag(BuilderFlag.INT8),
            "dla": self.default_device_type == DeviceType.DLA,
            "optimization_level": self.builder_optimization_level,
            "profiles": [profile._shapes for profile in self._profiles],
            "calibration_profile": self._calibration_profile._shapes if self._calibration_profile else {},
            "calibrator": None if calibrator is None else calls_to(calibrator, logger),
            "monitor": None if monitor is None else _monitor_calls(monitor, logger),
        }

    def set_flag(self, flag: BuilderFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: BuilderFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: BuilderFlag) -> bool:
        return bool(self.flags >> flag & 1)

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        self._profiles.append(profile)
        return len(self._profiles) - 1

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile
        return True

    # The rest have no effect.

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        self._pool_limits[pool] = pool_size

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        return self._pool_limits.get(pool, 0)

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        self._tactic_sources = tactic_sources
        return True

    def get_tactic_sources(self) -> int:
        return self._tactic_sources

    def set_preview_feature(self, feature: PreviewFeature, enable: bool) -> None:
        self._preview_features[feature] = enable

    def get_preview_feature(self, feature: PreviewFeature) -> bool:
        return self._preview_features.get(feature, False)

    def set_quantization_flag(self, flag: QuantizationFlag) -> None:
        self.quantization_flags |= 1 << flag

    def clear_quantization_flag(self, flag: QuantizationFlag) -> None:
        self.quantization_flags &= ~(1 << flag)

    def get_quantization_flag(self, flag: QuantizationFlag) -> bool:
        return bool(self.quantization_flags >> flag & 1)

    def can_run_on_DLA(self, layer: object) -> bool:
        return False

    def create_timing_cache(self, serialized_timing_cache: Any) -> ITimingCache:
        return ITimingCache(bytes(memoryview(serialized_timing_cache)))

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        self._timing_cache = cache
        return True

    def get_timing_cache(self) -> ITimingCache:
        return self._timing_cache
