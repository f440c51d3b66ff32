"""Builds a network under a configuration."""

from .. import _core
from ._calibration import IInt8Calibrator
from ._config import IBuilderConfig, IOptimizationProfile
from ._logger import ILogger, logged
from ._network import INetworkDefinition
from ._plugins import IPluginRegistry
from ._runtime import ICudaEngine, IHostMemory
from ._subset import Object, removed_in_10
from ._types import BuilderFlag


@removed_in_10("build_engine build_cuda_engine max_batch_size max_workspace_size fp16_mode int8_mode int8_calibrator")
class Builder(Object):
    platform_has_fast_fp16 = platform_has_fast_int8 = True
    platform_has_tf32 = False
    num_DLA_cores = 0
    # TensorRT 7 has these on the builder, for build_cuda_engine().
    fp16_mode = int8_mode = False
    int8_calibrator: IInt8Calibrator | None = None
    # These have no effect.
    max_batch_size = max_threads = 1
    max_workspace_size = 0
    strict_type_constraints = False

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    @property
    def logger(self) -> ILogger:
        return self._logger

    def get_plugin_registry(self) -> IPluginRegistry:
        return IPluginRegistry(self._logger)

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(flags)

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig()

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    @logged(None)
    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine:
        return ICudaEngine(self._build(network, config), self._logger)

    @logged(None)
    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig) -> IHostMemory:
        return IHostMemory(self._build(network, config).engine().serialize())

    def build_cuda_engine(self, network: INetworkDefinition) -> ICudaEngine | None:
        config = IBuilderConfig()
        config.flags = self.fp16_mode << BuilderFlag.FP16 | self.int8_mode << BuilderFlag.INT8
        config.int8_calibrator = self.int8_calibrator
        return self.build_engine(network, config)

    def _build(self, network: INetworkDefinition, config: IBuilderConfig) -> _core.CudaEngine:
        return _core.CudaEngine.build(network._description(), config._description(self._logger))
