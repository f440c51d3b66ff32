"""Turns a network and a configuration into the options of a Kiln build."""

from collections.abc import Container
from typing import Literal

from .. import _core
from .._arrays import Shape
from .._building import build
from .._engine import Engine
from .._messages import Error
from ._calibration import Calibration, IInt8Calibrator
from ._config import IBuilderConfig, IOptimizationProfile
from ._export import Export, type_name
from ._logger import ILogger, Severity, logged
from ._network import INetworkDefinition
from ._runtime import ICudaEngine, IHostMemory, current_device
from ._subset import Object
from ._types import BuilderFlag, DataType, DeviceType, LayerType, NetworkDefinitionCreationFlag

_Precision = Literal["auto", "fp32", "fp16", "int8"]

# By builder_optimization_level, whose default is 3.
_EFFORTS = (0, 1, 1, 1, 2, 3)


def _is_quantized(network: INetworkDefinition) -> bool:
    return any(layer.type in (LayerType.QUANTIZE, LayerType.DEQUANTIZE) for layer in network)


# Scripts pin whole ranges of layers, and these leave no node in an engine.
_NOT_COMPUTING = {LayerType.CONSTANT, LayerType.SHAPE, LayerType.IDENTITY}


def _precision(network: INetworkDefinition, config: IBuilderConfig) -> _Precision:
    if _is_quantized(network):
        return "auto"
    if config.get_flag(BuilderFlag.INT8):
        return "int8"
    if network.get_flag(NetworkDefinitionCreationFlag.STRONGLY_TYPED):
        results = (layer._outputs[0] for layer in network if layer.type == LayerType.CONVOLUTION)
        return "fp16" if {tensor._facts()[0] for tensor in results} == {"float16"} else "fp32"
    if config.get_flag(BuilderFlag.BF16):
        return "auto"
    return "fp16" if config.get_flag(BuilderFlag.FP16) else "fp32"


def _layers_set_to(network: INetworkDefinition, dtype: DataType, kinds: Container[LayerType]) -> list[str]:
    return [layer._key for layer in network if layer._precision == dtype and layer.type in kinds]


def _calibration_inputs(network: INetworkDefinition, config: IBuilderConfig) -> dict[str, tuple[str, Shape]]:
    profile = config._calibration_profile or config._profile or IOptimizationProfile()
    inputs = {}
    for tensor in network._inputs:
        shape = profile._shapes[tensor.name][1] if tensor.name in profile._shapes else tensor.shape
        if -1 in shape:
            raise Error(f'input "{tensor.name}" has the dynamic shape {shape}', "add an optimization profile")
        inputs[tensor.name] = type_name(tensor), tuple(shape)
    return inputs


class Builder(Object):
    platform_has_fast_fp16 = platform_has_fast_int8 = True
    platform_has_tf32 = False
    num_DLA_cores = 0
    # TensorRT 7 has these on the builder, for build_cuda_engine().
    fp16_mode = int8_mode = False
    int8_calibrator: IInt8Calibrator | None = None
    # These have no effect.
    max_batch_size = 1
    max_workspace_size = 0
    strict_type_constraints = False

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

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
        return IHostMemory(self._build(network, config).serialize())

    def build_cuda_engine(self, network: INetworkDefinition) -> ICudaEngine | None:
        config = IBuilderConfig()
        config.flags = self.fp16_mode << BuilderFlag.FP16 | self.int8_mode << BuilderFlag.INT8
        config.int8_calibrator = self.int8_calibrator
        return self.build_engine(network, config)

    def _note_what_differs(self, config: IBuilderConfig) -> None:
        self._logger.log(Severity.INFO, f"this is Kiln {_core.version}: TensorRT cannot load the engine that it builds")
        if config.default_device_type == DeviceType.DLA:
            self._logger.log(Severity.WARNING, "Kiln does not use the DLA, and builds for the GPU")

    def _build(self, network: INetworkDefinition, config: IBuilderConfig) -> Engine:
        export, precision = Export(network), _precision(network, config)
        self._note_what_differs(config)
        ranges = export.ranges if precision == "int8" else {}
        calibration = None
        if precision == "int8" and config.int8_calibrator is not None:
            calibration = Calibration(config.int8_calibrator, self._logger)
            if cached := calibration.cached_ranges():
                ranges, calibration = cached | ranges, None
        if precision == "int8" and not ranges and calibration is None:
            raise Error("INT8 needs the range of each tensor", "set config.int8_calibrator, or dynamic ranges")
        shapes = (config._profile or IOptimizationProfile())._shapes
        least, usual, most = ({name: tuple(bounds[i]) for name, bounds in shapes.items()} for i in range(3))
        engine = build(
            export.content,
            device=current_device(),
            precision=precision,
            shape=usual,
            min_shape=least,
            max_shape=most,
            ranges=ranges,
            calibration=calibration.batches(_calibration_inputs(network, config)) if calibration else None,
            float_layers=_layers_set_to(network, DataType.HALF, [LayerType.CONVOLUTION]),
            fp32_layers=_layers_set_to(network, DataType.FLOAT, set(LayerType) - _NOT_COMPUTING),
            effort=_EFFORTS[min(max(config.builder_optimization_level, 0), len(_EFFORTS) - 1)],
        )
        if calibration:
            calibration.store(engine.ranges())
        return engine
