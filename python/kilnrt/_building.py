"""The ways to come by an engine."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Array, dense
from ._engine import Engine
from ._options import FilePath, Nms, Ranges, Shapes, Traits, fields_of, ranges_by_name, shapes_by_name

# A path, or a file's content.
Model = FilePath | bytes | bytearray | memoryview
# Told the stage, how much of it is done, and how much there is. An exception ends the work.
Progress = Callable[[str, int, int], object]


def _source(model: Model) -> str | bytes:
    if isinstance(model, bytes):
        return model
    return bytes(model) if isinstance(model, bytearray | memoryview) else os.fspath(model)


def _sample_reader(samples: Iterable[Array | Sequence[Array]]) -> Callable[[], list[NDArray[Any]]]:
    if isinstance(samples, str | os.PathLike):
        raise TypeError("calibration takes arrays; for a folder of pictures, use `kiln build --calibrate`")
    remaining = iter(samples)

    def read_sample() -> list[NDArray[Any]]:
        for sample in remaining:
            arrays = [dense(array) for array in (sample if isinstance(sample, list | tuple) else [sample])]
            if not arrays or not all(isinstance(array, np.ndarray) for array in arrays):
                raise TypeError("a calibration sample must be a host array, or a tuple of one for each input")
            return arrays
        return []

    return read_sample


def build(
    model: Model,
    *,
    device: str = "auto",
    target: str | None = None,
    cuda_major: int | None = None,
    precision: Literal["auto", "fp32", "fp16", "bf16", "int8"] = "auto",
    shape: Shapes | None = None,
    min_shape: Shapes | None = None,
    max_shape: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    nms: Nms | None = None,
    traits: Traits | None = None,
    ranges: Ranges | None = None,
    calibration: Iterable[Array | Sequence[Array]] | None = None,
    method: Literal["mse", "entropy", "min-max", "percentile"] = "mse",
    percentile: float | None = None,
    float_layers: Sequence[str] | None = None,
    fp32_layers: Sequence[str] | None = None,
    max_error: float | None = None,
    strict: bool = False,
    recipe: bool = True,
    effort: int = 1,
    threads: int = 0,
    metadata: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Engine:
    """Builds from an ONNX model, or anew from an engine's recipe. docs/python.md lists the options.

    `shape` is the one to tune for. `calibration` gives samples as `Engine.run` takes them, a tuple for several inputs.
    """
    options = {
        "device": device,
        "target": target,
        "cuda_major": cuda_major,
        "precision": precision,
        "shape": shapes_by_name(shape),
        "min_shape": shapes_by_name(min_shape),
        "max_shape": shapes_by_name(max_shape),
        "outputs": outputs,
        "nms": fields_of("nms", nms, Nms),
        "traits": fields_of("traits", traits, Traits),
        "ranges": ranges_by_name(ranges),
        "calibration": None if calibration is None else _sample_reader(calibration),
        "method": method,
        "percentile": percentile,
        "float_layers": float_layers,
        "fp32_layers": fp32_layers,
        "max_error": max_error,
        "strict": strict,
        "recipe": recipe,
        "effort": effort,
        "threads": threads,
        "metadata": metadata,
        "progress": progress,
    }
    return Engine(_core.build(_source(model), options))


def load(
    model: Model,
    *,
    device: str = "auto",
    threads: int = 0,
    rebuild: bool = True,
    ignore_plans: bool = False,
    progress: Progress | None = None,
) -> Engine:
    """Loads an engine. Given the path of an ONNX file, builds it with the default options and caches the engine."""
    options = {
        "device": device,
        "threads": threads,
        "rebuild": rebuild,
        "ignore_plans": ignore_plans,
        "progress": progress,
    }
    return Engine(_core.load(_source(model), options))
