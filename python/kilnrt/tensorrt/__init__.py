"""The part of TensorRT's Python API that runs ONNX models, on Kiln: `import kilnrt.tensorrt as trt`."""

import os
from typing import TYPE_CHECKING

from . import _subset
from ._builder import Builder
from ._calibration import (
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8LegacyCalibrator,
    IInt8MinMaxCalibrator,
)
from ._callbacks import IOutputAllocator, IProfiler, IProgressMonitor, IStreamReader, Profiler
from ._config import IBuilderConfig, IOptimizationProfile, ITimingCache
from ._context import IExecutionContext
from ._layers import (
    IConvolutionLayer,
    IDeconvolutionLayer,
    IElementWiseLayer,
    ILayer,
    IPoolingLayer,
    IResizeLayer,
    IShuffleLayer,
    ISliceLayer,
    ITensor,
)
from ._logger import ILogger, Logger
from ._network import INetworkDefinition
from ._parser import OnnxParser, ParserError
from ._plugins import PluginField, PluginFieldCollection, get_plugin_registry, init_libnvinfer_plugins
from ._runtime import EngineInspector, ICudaEngine, IHostMemory, Runtime
from ._subset import UnsupportedError
from ._types import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    DeviceType,
    Dims,
    Dims2,
    Dims3,
    Dims4,
    DimsHW,
    ElementWiseOperation,
    EngineCapability,
    ExecutionContextAllocationStrategy,
    HardwareCompatibilityLevel,
    LayerInformationFormat,
    LayerType,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    Permutation,
    PluginFieldType,
    PreviewFeature,
    ProfilingVerbosity,
    QuantizationFlag,
    TacticSource,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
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
    "Dims2",
    "Dims3",
    "Dims4",
    "DimsHW",
    "ElementWiseOperation",
    "EngineCapability",
    "EngineInspector",
    "ExecutionContextAllocationStrategy",
    "HardwareCompatibilityLevel",
    "IBuilderConfig",
    "IConvolutionLayer",
    "ICudaEngine",
    "IDeconvolutionLayer",
    "IElementWiseLayer",
    "IExecutionContext",
    "IHostMemory",
    "IInt8Calibrator",
    "IInt8EntropyCalibrator",
    "IInt8EntropyCalibrator2",
    "IInt8LegacyCalibrator",
    "IInt8MinMaxCalibrator",
    "ILayer",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IOutputAllocator",
    "IPoolingLayer",
    "IProfiler",
    "IProgressMonitor",
    "IResizeLayer",
    "IShuffleLayer",
    "ISliceLayer",
    "IStreamReader",
    "ITensor",
    "ITimingCache",
    "LayerInformationFormat",
    "LayerType",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "OnnxParserFlag",
    "ParserError",
    "Permutation",
    "PluginField",
    "PluginFieldCollection",
    "PluginFieldType",
    "PreviewFeature",
    "Profiler",
    "ProfilingVerbosity",
    "QuantizationFlag",
    "Runtime",
    "TacticSource",
    "TensorFormat",
    "TensorIOMode",
    "TensorLocation",
    "UnsupportedError",
    "bfloat16",
    "bool",
    "float16",
    "float32",
    "fp8",
    "get_plugin_registry",
    "init_libnvinfer_plugins",
    "int8",
    "int32",
    "int64",
    "nptype",
    "uint8",
    "volume",
]

# Scripts choose their calls by the release, and may set another. 8.6 has both the bindings and the named tensors.
__version__ = os.environ.get("KILN_TENSORRT_VERSION", "").strip() or "8.6.1"

float32, float16, int8, int32, bool, uint8, fp8, bfloat16, int64 = DataType

if not TYPE_CHECKING:  # type checkers should find unknown names too

    def __getattr__(name: str) -> None:
        _subset.refuse(f"tensorrt.{name}")
