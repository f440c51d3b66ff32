"""Frames in; objects or classes out."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Array, Stream, exchanged, stream_handle
from ._engine import Engine, core_of
from ._options import FilePath, Traits, fields_of

PixelFormat = Literal["rgb", "bgr", "nv12", "grey", "rgba", "bgra"]
ColorMatrix = Literal["auto", "bt601", "bt709", "bt2020"]
ColorRange = Literal["limited", "full"]


@dataclass(frozen=True, eq=False)
class Mask:
    """An object's pixels in COCO's run-length code. `np.asarray(mask)` has a boolean for each pixel of the frame."""

    height: int
    width: int
    counts: NDArray[np.uint32]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        columns = np.repeat(np.arange(len(self.counts)) % 2 == 1, self.counts)
        return np.ascontiguousarray(columns.reshape(self.width, self.height).T, dtype)

    def coco(self) -> dict[str, Any]:
        """As pycocotools takes it, and `kiln detect --json` writes it."""
        return {"size": [self.height, self.width], "counts": _core.encode_counts(self.counts.tolist())}


@dataclass(frozen=True, eq=False)
class Detections:
    """One frame's objects, best first, in the frame's pixels. A row of `boxes` is x1, y1, x2, y2.

    The rest is None unless the model gives it. `keypoints` has x, y and a score for each point of each object. A row of
    `rotated` is the centre, the width, the height and the angle in radians. `tracks` comes from a tracker: it counts
    from 1, and is 0 for an object that has none yet.
    """

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    classes: NDArray[np.int32]
    labels: list[str]
    masks: list[Mask] | None = None
    keypoints: NDArray[np.float32] | None = None
    rotated: NDArray[np.float32] | None = None
    tracks: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class Classes:
    """One frame's best classes, with their probabilities."""

    scores: NDArray[np.float32]
    classes: NDArray[np.int32]
    labels: list[str]


def _with_packed_rows(frame: Array) -> Array:
    """A crop of a picture is read in place; a flipped or transposed one is copied."""
    if not isinstance(frame, np.ndarray) or frame.ndim < 2 or frame.size == 0:
        return frame
    return frame if frame[0].flags.c_contiguous and frame.strides[0] >= frame[0].nbytes else frame.copy()


def _as_pixels(frame: Array) -> Array:
    """The values of Pillow's other modes are a palette's indices or inks, not colours."""
    is_pillow = isinstance(mode := getattr(frame, "mode", None), str) and hasattr(frame, "convert")
    return frame.convert("RGB") if is_pillow and mode in ("1", "P", "PA", "LA", "CMYK", "YCbCr", "HSV") else frame


def _batch(
    frames: Iterable[Array], format: PixelFormat, matrix: ColorMatrix, range: ColorRange, stream: Stream
) -> tuple[list[Array], dict[str, object], int]:
    handle = stream_handle(stream)
    arrays = [_with_packed_rows(exchanged(_as_pixels(frame), handle)) for frame in frames]
    return arrays, {"format": format, "matrix": matrix, "range": range}, handle


def engine_for(model: Engine | FilePath, traits: dict[str, object]) -> _core.Engine:
    if isinstance(model, str | os.PathLike):
        return _core.load(os.fspath(model), {"traits": traits})
    return core_of(model)


def selection(
    confidence: float | None,
    iou: float | None,
    max_detections: int | None,
    classes: Sequence[int | str] | None,
    class_agnostic: bool,
    multi_label: bool,
    tile: int,
    traits: dict[str, object],
) -> dict[str, object]:
    wanted = [] if classes is None else [classes] if isinstance(classes, str) else list(classes)
    return {
        "confidence": confidence,
        "iou": iou,
        "max_detections": max_detections,
        "classes": [one for one in wanted if not isinstance(one, str)],
        "class_names": [one for one in wanted if isinstance(one, str)],
        "class_agnostic": class_agnostic,
        "multi_label": multi_label,
        "tile": tile,
        "traits": traits,
    }


def detections_of(arrays: tuple[Any, ...], label: Callable[[int], str]) -> Detections:
    boxes, scores, classes, masks, keypoints, rotated = arrays
    outlines = None if masks is None else [Mask(*mask) for mask in masks]
    return Detections(boxes, scores, classes, list(map(label, classes.tolist())), outlines, keypoints, rotated)


class Detector:
    """Finds objects in frames. The options are those of `kiln detect`. Threads that share one take turns.

    `engine` may be the path of an engine or an ONNX file, which is opened as by `load`. `classes` are numbers or
    labels. `confidence`, `iou` and `max_detections` default to 0.25, 0.45 and 300, or to what the model's own NMS
    allows.
    """

    def __init__(
        self,
        engine: Engine | FilePath,
        *,
        confidence: float | None = None,
        iou: float | None = None,
        max_detections: int | None = None,
        classes: Sequence[int | str] | None = None,
        class_agnostic: bool = False,
        multi_label: bool = False,
        tile: int = 0,
        traits: Traits | None = None,
    ) -> None:
        described = fields_of("traits", traits, Traits) or {}
        options = selection(confidence, iou, max_detections, classes, class_agnostic, multi_label, tile, described)
        self._core = _core.Detector(engine_for(engine, described), options)
        self.head = self._core.head()
        self.task = self._core.task()
        self.max_batch = self._core.max_batch()

    def detect(
        self,
        frame: Array,
        *,
        format: PixelFormat = "rgb",
        matrix: ColorMatrix = "auto",
        range: ColorRange = "limited",
        stream: Stream = None,
    ) -> Detections:
        """`frame` is uint8, height x width x 3, on the host or the engine's GPU. OpenCV's frames are "bgr".

        Under "rgb" and "bgr" a frame may also be grey, or have alpha as a fourth channel. An NV12 frame has two
        dimensions, with its chroma rows below its luma rows. `matrix` and `range` say how it codes its colours: "auto"
        is BT.709 for HD sizes, else BT.601.
        """
        return self.detect_batch([frame], format=format, matrix=matrix, range=range, stream=stream)[0]

    def detect_batch(
        self,
        frames: Iterable[Array],
        *,
        format: PixelFormat = "rgb",
        matrix: ColorMatrix = "auto",
        range: ColorRange = "limited",
        stream: Stream = None,
    ) -> list[Detections]:
        """Takes any number of frames, of any sizes, `max_batch` to an inference."""
        return self._results(self._core.detect(*_batch(frames, format, matrix, range, stream)))

    def submit(
        self,
        frames: Iterable[Array],
        *,
        format: PixelFormat = "rgb",
        matrix: ColorMatrix = "auto",
        range: ColorRange = "limited",
        stream: Stream = None,
    ) -> None:
        """Starts what `detect_batch` does; with a GPU engine it returns while the GPU works.

        Frames on the host may be changed at once. Those on the GPU are kept alive, and must stay unchanged, until
        their objects are collected.
        """
        self._core.submit(*_batch(frames, format, matrix, range, stream))

    def collect(self) -> list[Detections]:
        """Waits for the oldest submission that is not yet collected."""
        return self._results(self._core.collect())

    def _results(self, rows: list[tuple[Any, ...]]) -> list[Detections]:
        return [detections_of(arrays, self._core.label) for arrays in rows]


class Classifier:
    """Names what whole frames show, as `kiln classify` does. `engine` and the frames are as for a `Detector`."""

    def __init__(self, engine: Engine | FilePath, *, top: int = 5, traits: Traits | None = None) -> None:
        described = (fields_of("traits", traits, Traits) or {}) | {"head": "classifier", "task": "classify"}
        options = {"confidence": 0.0, "max_detections": top, "traits": described}
        self._core = _core.Detector(engine_for(engine, described), options)
        self.max_batch = self._core.max_batch()

    def classify(
        self,
        frame: Array,
        *,
        format: PixelFormat = "rgb",
        matrix: ColorMatrix = "auto",
        range: ColorRange = "limited",
        stream: Stream = None,
    ) -> Classes:
        return self.classify_batch([frame], format=format, matrix=matrix, range=range, stream=stream)[0]

    def classify_batch(
        self,
        frames: Iterable[Array],
        *,
        format: PixelFormat = "rgb",
        matrix: ColorMatrix = "auto",
        range: ColorRange = "limited",
        stream: Stream = None,
    ) -> list[Classes]:
        return [
            Classes(scores, classes, [self._core.label(index) for index in classes.tolist()])
            for _, scores, classes, *_ in self._core.detect(*_batch(frames, format, matrix, range, stream))
        ]
