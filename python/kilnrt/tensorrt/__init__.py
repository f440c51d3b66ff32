"""The part of TensorRT's Python API that YOLO scripts use, on Kiln: `import kilnrt.tensorrt as trt`."""

from typing import TYPE_CHECKING

from . import _subset
from ._builder import Builder
from ._calibration import IInt8Calibrator, IInt8EntropyCalibrator, IInt8EntropyCalibrator2, IInt8MinMaxCalibrator
from ._config import IBuilderConfig, IOptimizationProfile, ITimingCache
from ._layers import IElementWiseLayer, ILayer, IShuffleLayer, ISliceLayer, ITensor
from ._logger import ILogger, Logger
from ._network import INetworkDefinition
from ._parser import OnnxParser, ParserError
from ._plugins import PluginField, PluginFieldCollection, get_plugin_registry, init_libnvinfer_plugins
from ._runtime import ICudaEngine, IExecutionContext, IHostMemory, Runtime
from ._subset import UnsupportedError
from ._types import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    DeviceType,
    Dims,
    ElementWiseOperation,
    LayerType,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    PluginFieldType,
    ProfilingVerbosity,
    TensorIOMode,
    nptype,
    volume,
)

__all__ = [
    "Builder",
    "BuilderFlag",
    "CalibrationAlgoType",
    "DataType",
    "DeviceType",
    "Dims",
    "ElementWiseOperation",
    "IBuilderConfig",
    "ICudaEngine",
    "IElementWiseLayer",
    "IExecutionContext",
    "IHostMemory",
    "IInt8Calibrator",
    "IInt8EntropyCalibrator",
    "IInt8EntropyCalibrator2",
    "IInt8MinMaxCalibrator",
    "ILayer",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IShuffleLayer",
    "ISliceLayer",
    "ITensor",
    "ITimingCache",
    "LayerType",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "ParserError",
    "PluginField",
    "PluginFieldCollection",
    "PluginFieldType",
    "ProfilingVerbosity",
    "Runtime",
    "TensorIOMode",
    "UnsupportedError",
    "bfloat16",
    "bool",
    "float16",
    "float32",
    "get_plugin_registry",
    "init_libnvinfer_plugins",
    "int8",
    "int32",
    "int64",
    "nptype",
    "uint8",
    "volume",
]

# Scripts choose their calls by the release. This one has both the bindings and the named tensors, as Kiln does.
__version__ = "8.6.1"

float32, float16, int8, int32, bool, uint8, bfloat16, int64 = DataType

if not TYPE_CHECKING:  # type checkers should find unknown names too

    def __getattr__(name: str) -> None:
        _subset.refuse(f"tensorrt.{name}")
