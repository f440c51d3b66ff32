"""Enumerations, with TensorRT's values, and shapes."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

import numpy as np

from .._arrays import numpy_type
from ._subset import Enum, refuse


class DataType(Enum):
    FLOAT = 0
    HALF = 1
    INT8 = 2
    INT32 = 3
    BOOL = 4
    UINT8 = 5
    BF16 = 7
    INT64 = 8

    @property
    def itemsize(self) -> int:
        return np.dtype(nptype(self)).itemsize


class BuilderFlag(Enum):
    FP16 = 0
    INT8 = 1
    GPU_FALLBACK = 3
    STRICT_TYPES = 4
    DISABLE_TIMING_CACHE = 6
    TF32 = 7
    SPARSE_WEIGHTS = 8
    OBEY_PRECISION_CONSTRAINTS = 10
    PREFER_PRECISION_CONSTRAINTS = 11
    FP8 = 16
    BF16 = 17


class NetworkDefinitionCreationFlag(Enum):
    EXPLICIT_BATCH = 0
    EXPLICIT_PRECISION = 1
    STRONGLY_TYPED = 2


class MemoryPoolType(Enum):
    WORKSPACE = 0


class ProfilingVerbosity(Enum):
    LAYER_NAMES_ONLY = 0
    NONE = 1
    DETAILED = 2


class DeviceType(Enum):
    GPU = 0
    DLA = 1


class TensorIOMode(Enum):
    NONE = 0
    INPUT = 1
    OUTPUT = 2


class CalibrationAlgoType(Enum):
    LEGACY_CALIBRATION = 0
    ENTROPY_CALIBRATION = 1
    ENTROPY_CALIBRATION_2 = 2
    MINMAX_CALIBRATION = 3


class ElementWiseOperation(Enum):
    SUM = 0
    PROD = 1
    MAX = 2
    MIN = 3
    SUB = 4
    DIV = 5


class PluginFieldType(Enum):
    FLOAT32 = 1
    INT32 = 5


class LayerType(Enum):
    CONVOLUTION = 0
    FULLY_CONNECTED = 1
    ACTIVATION = 2
    POOLING = 3
    SCALE = 5
    SOFTMAX = 6
    DECONVOLUTION = 7
    CONCATENATION = 8
    ELEMENTWISE = 9
    PLUGIN = 10
    UNARY = 11
    PADDING = 12
    SHUFFLE = 13
    REDUCE = 14
    TOPK = 15
    GATHER = 16
    MATRIX_MULTIPLY = 17
    CONSTANT = 19
    IDENTITY = 21
    PLUGIN_V2 = 22
    SLICE = 23
    SHAPE = 24
    PARAMETRIC_RELU = 25
    RESIZE = 26
    SELECT = 31
    FILL = 32
    QUANTIZE = 33
    DEQUANTIZE = 34
    SCATTER = 38
    CAST = 47


_NUMPY_TYPES: dict[DataType, type[np.generic]] = {
    DataType.FLOAT: np.float32,
    DataType.HALF: np.float16,
    DataType.INT8: np.int8,
    DataType.INT32: np.int32,
    DataType.BOOL: np.bool_,
    DataType.UINT8: np.uint8,
    DataType.INT64: np.int64,
}


def nptype(trt_type: DataType) -> type[np.generic]:
    return numpy_type("bfloat16").type if trt_type == DataType.BF16 else _NUMPY_TYPES[trt_type]


def data_type_of(dtype: Any) -> DataType:
    if str(dtype) == "bfloat16":
        return DataType.BF16
    for trt_type, known in _NUMPY_TYPES.items():
        if np.dtype(dtype) == known:
            return trt_type
    refuse(f"tensors of {np.dtype(dtype)}")


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


class Dims(Sequence[int]):
    """A shape whose sizes can be assigned. Equal to any list or tuple of the same sizes."""

    def __init__(self, shape: Iterable[int] = ()) -> None:
        self._sizes = [operator.index(size) for size in shape]

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[int, ...]: ...
    def __getitem__(self, index: int | slice) -> int | tuple[int, ...]:
        return tuple(self._sizes)[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._sizes[index] = Dims(value) if isinstance(index, slice) else operator.index(value)

    def __iter__(self) -> Iterator[int]:
        return iter(self._sizes)

    def __len__(self) -> int:
        return len(self._sizes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._sizes == list(other)

    def __repr__(self) -> str:
        return repr(tuple(self._sizes))
