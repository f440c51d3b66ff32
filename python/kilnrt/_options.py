"""Options that several functions take."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from . import _core

FilePath = str | os.PathLike[str]
# By input name, or a bare shape for a model's only input.
Shapes = Sequence[int] | Mapping[str, Sequence[int]]
# The largest magnitude of each ONNX tensor, or a file that holds them.
Ranges = FilePath | Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class Nms:
    """Decode and non-maximum suppression to append to a head that needs it."""

    head: str = "auto"
    confidence: float = 0.25
    iou: float = 0.45
    max_detections: int = 300
    class_agnostic: bool = False


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a detector expects and gives, spelled as on the command line. None comes from the model."""

    head: str | None = None
    class_count: int | None = None
    labels: Sequence[str] | None = None
    color: str | None = None
    resize: str | None = None
    pad: int | None = None
    mean: Sequence[float] | Literal["imagenet"] | None = None
    scale: Sequence[float] | None = None
    task: str | None = None
    keypoint_count: int | None = None
    interpolation: str | None = None
    resize_to: int | None = None


def shapes_by_name(shapes: Shapes | None) -> dict[str, Sequence[int]] | None:
    if shapes is None:
        return None
    return dict(shapes) if isinstance(shapes, Mapping) else {"": shapes}


def ranges_by_name(ranges: Ranges | None) -> dict[str, float] | None:
    if ranges is None:
        return None
    return dict(ranges) if isinstance(ranges, Mapping) else _core.read_ranges(os.fspath(ranges))


def fields_of(name: str, value: object, kind: type) -> dict[str, object] | None:
    if value is None:
        return None
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a kilnrt.{kind.__name__}, and is {type(value).__name__}")
    return vars(value)
