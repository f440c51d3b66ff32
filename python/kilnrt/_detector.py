"""Frames in, boxes out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Array, Stream, exchanged, stream_handle
from ._engine import Engine, core_of
from ._options import Traits, fields_of

PixelFormat = Literal["rgb", "bgr", "nv12"]
ColorMatrix = Literal["auto", "bt601", "bt709", "bt2020"]
ColorRange = Literal["limited", "full"]


@dataclass(frozen=True, eq=False)
class Detections:
    """One frame's objects, best first. A row of `boxes` is x1, y1, x2, y2 in the frame's pixels."""

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    classes: NDArray[np.int32]
    labels: list[str]

    def __len__(self) -> int:
        return len(self.labels)


def _with_packed_rows(frame: Array) -> Array:
    """A crop of a picture is read in place; a flipped or transposed one is copied."""
    if not isinstance(frame, np.ndarray) or frame.ndim < 2 or frame.size == 0:
        return frame
    return frame if frame[0].flags.c_contiguous and frame.strides[0] >= frame[0].nbytes else frame.copy()


class Detector:
    """Finds objects in frames. The options are those of `kiln detect`. Threads that share one take turns.

    `confidence`, `iou` and `max_detections` default to 0.25, 0.45 and 300, or to what the model's own NMS allows.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        confidence: float | None = None,
        iou: float | None = None,
        max_detections: int | None = None,
        classes: Sequence[int] | None = None,
        class_agnostic: bool = False,
        multi_label: bool = False,
        traits: Traits | None = None,
    ) -> None:
        options = {
            "confidence": confidence,
            "iou": iou,
            "max_detections": max_detections,
            "classes": classes,
            "class_agnostic": class_agnostic,
            "multi_label": multi_label,
            "traits": fields_of("traits", traits, Traits) or {},
        }
        self._core = _core.Detector(core_of(engine), options)
        self.head = self._core.head()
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

        An NV12 frame has two dimensions, with its chroma rows below its luma rows. `matrix` and `range` say how it
        codes its colours: "auto" is BT.709 for HD sizes, else BT.601.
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
        handle = stream_handle(stream)
        arrays = [_with_packed_rows(exchanged(frame, handle)) for frame in frames]
        return [
            Detections(boxes, scores, classes, [self._core.label(index) for index in classes.tolist()])
            for boxes, scores, classes in self._core.detect(
                arrays, {"format": format, "matrix": matrix, "range": range}, handle
            )
        ]
