"""Arrays and streams of other libraries, in the form that the core takes."""

import operator
from typing import Any, Protocol

import numpy as np

from . import _core

Shape = tuple[int, ...]
# A NumPy array, or any object with __dlpack__. Libraries disagree on that method's signature.
Array = Any
# A raw CUDA stream, or a stream of PyTorch, CuPy or PyCUDA; None is the default stream.
Stream = Any

_DLPACK_GPU_TYPES = (2, 13)
_DLPACK_DEFAULT_STREAM = 1


class DeviceArray(Protocol):
    """An output in GPU memory. `torch.from_dlpack` and its like take it without a copy."""

    def __dlpack__(self, **options: Any) -> Any: ...

    def __dlpack_device__(self) -> tuple[int, int]: ...


def _is_beyond_numpy(name: str) -> bool:
    return "bfloat16" in name or "float8" in name


def numpy_type(name: str) -> np.dtype[Any]:
    """The type that Kiln calls `name`."""
    if not _is_beyond_numpy(name):
        return np.dtype(name)
    import ml_dtypes

    scalar: type[np.generic] = getattr(ml_dtypes, name.replace("float8", "float8_"))
    return np.dtype(scalar)


def stream_handle(stream: Stream) -> int:
    if stream is None:
        return 0
    for name in ("cuda_stream", "ptr", "handle"):
        stream = getattr(stream, name, stream)
    try:
        return operator.index(stream)
    except TypeError:
        raise TypeError(f"stream must be a CUDA stream or its address, and is {type(stream).__name__}") from None


def exchanged(value: Array, stream: int) -> Array:
    """A NumPy array for what is on the host; for what is on a GPU, a capsule that is ready for work on `stream`.

    Anything else is left for the core to refuse by name.
    """
    if isinstance(value, np.ndarray):
        return value
    # The table knows nothing of subclasses, and would pass a tensor that __dlpack__ refuses for its gradient.
    table = vars(type(value)).get("__dlpack_c_exchange_api__")
    if table and not getattr(value, "requires_grad", False):
        capsule = _core.capsule_on_stream(value, table, stream)
        if capsule is not None:
            return capsule
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_GPU_TYPES:
        return value.__dlpack__(stream=stream or _DLPACK_DEFAULT_STREAM)
    if hasattr(value, "__dlpack__") and _is_beyond_numpy(str(getattr(value, "dtype", ""))):
        return value.__dlpack__()
    if hasattr(value, "__array_interface__") or hasattr(value, "__array__"):
        return np.asarray(value)
    return np.from_dlpack(value) if hasattr(value, "__dlpack__") else value


def dense(value: Array, stream: int = 0) -> Array:
    """As exchanged(), with a copy of a host array that is not row-major."""
    value = exchanged(value, stream)
    if isinstance(value, np.ndarray) and not ((flags := value.flags).c_contiguous and flags.aligned):
        return value.copy()
    return value
