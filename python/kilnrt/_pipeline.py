"""Videos and cameras in; detections and tracks out."""

import logging
import os
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._detector import Detections, detections_of, engine_for, selection
from ._engine import Engine
from ._messages import Error, sink
from ._options import FilePath, Traits, fields_of
from ._tracker import Tracking

# Python runs a Ctrl-C's handler only between two calls.
_LONGEST_WAIT = 0.1


@dataclass(frozen=True, eq=False)
class FrameResult:
    """`source` is the number that `Pipeline.add` gave. `frame` counts from 0, the frames that were not run included.

    `time` is in seconds since the source's first frame, and `delay` in seconds since this one arrived. `pixels` is
    the frame in RGB, under `keep_frames`.
    """

    source: int
    frame: int
    time: float
    delay: float
    width: int
    height: int
    detections: Detections
    pixels: NDArray[np.uint8] | None


@dataclass(frozen=True)
class SourceStatus:
    """`name` has "***" for any password. `length` is 0 where the source does not say. `rate` is in frames a second."""

    name: str
    state: Literal["waiting", "connecting", "running", "reconnecting", "ended"]
    is_live: bool
    is_decoded_on_gpu: bool
    length: int
    frames: int
    dropped: int
    rate: float
    delay: float


class Pipeline:
    """Runs videos and cameras side by side, and is an iterator over their frames' results.

    `engine` is as for a `Detector`, or a list of one model's engines for several GPUs. The options are those of
    `kiln detect`. A source that fails raises `Error` from the iteration, which can then go on with the others; or it
    calls `on_error` with its number and the error. An outage is logged as a warning.
    """

    def __init__(
        self,
        engine: Engine | FilePath | Sequence[Engine],
        sources: FilePath | Iterable[FilePath] = (),
        *,
        track: bool | Tracking = False,
        stride: int = 1,
        max_frames: int | None = None,
        max_delay: float = 1,
        timeout: float = 10,
        realtime: bool = False,
        hardware_decoding: bool = True,
        keep_frames: bool = False,
        batch: int | None = None,
        on_error: Callable[[int, Error], object] | None = None,
        confidence: float | None = None,
        iou: float | None = None,
        max_detections: int | None = None,
        classes: Sequence[int | str] | None = None,
        class_agnostic: bool = False,
        multi_label: bool = False,
        tile: int = 0,
        traits: Traits | None = None,
    ) -> None:
        if track is True:
            track = Tracking() if confidence is None else Tracking(start_score=confidence, min_score=confidence)
        described = fields_of("traits", traits, Traits) or {}
        options = selection(confidence, iou, max_detections, classes, class_agnostic, multi_label, tile, described) | {
            "tracker": fields_of("track", track or None, Tracking),
            "stride": stride,
            "max_frames": max_frames,
            "max_delay": max_delay,
            "timeout": timeout,
            "realtime": realtime,
            "hardware_decoding": hardware_decoding,
            "keep_frames": keep_frames,
            "batch": batch,
        }
        engines = [engine] if isinstance(engine, str | os.PathLike | Engine) else list(engine)
        self._core = _core.Pipeline([engine_for(one, described) for one in engines], options)
        self._labels = dict(enumerate(self._core.labels()))
        self._on_error = on_error
        # Its threads log, and so must end before the interpreter does.
        self._close = weakref.finalize(self, self._core.close)
        for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
            self.add(source)

    def add(self, source: FilePath) -> int:
        """Starts a file, a named pipe, a V4L2 device or an address, and returns its number, counted from 0."""
        return self._core.add(os.fsencode(source))

    def next(self, timeout: float | None = None) -> FrameResult | None:
        """Waits for a frame's result. None once every source has ended, or after `timeout` seconds."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            match self._core.next(min(max(deadline - time.monotonic(), 0), _LONGEST_WAIT)):
                case ("frame", source, fields):
                    return self._result(source, *fields)
                case ("outage", _, (message, _)):
                    sink.get()(logging.WARNING, f"{message}; connecting again")
                case ("end", source, (message, hint)):
                    if self._on_error is None:
                        raise Error(message, hint)
                    self._on_error(source, Error(message, hint))
                case None if self.is_done or time.monotonic() >= deadline:
                    return None

    def _result(self, source: int, *fields: Any) -> FrameResult:
        frame, seconds, delay, width, height, arrays, tracks, pixels = fields
        found = replace(detections_of(arrays, lambda index: self._labels.get(index) or str(index)), tracks=tracks)
        return FrameResult(source, frame, seconds, delay, width, height, found, pixels)

    @property
    def is_done(self) -> bool:
        """Whether every source so far has ended, and its results are taken."""
        return self._core.is_done()

    def status(self, source: int) -> SourceStatus:
        return SourceStatus(*self._core.status(source))

    def stop(self, source: int | None = None) -> None:
        """Ends one source, or all. The frames that are being run still come. Any thread may call it."""
        if source is None:
            self._core.stop_all()
        else:
            self._core.stop(source)

    def close(self) -> None:
        """Ends the sources and the threads, and frees their memory."""
        self._close()

    def __iter__(self) -> "Pipeline":
        return self

    def __next__(self) -> FrameResult:
        if (result := self.next()) is None:
            raise StopIteration
        return result

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
