"""Following objects from frame to frame."""

from dataclasses import dataclass, replace

import numpy as np

from . import _core
from ._detector import Detections
from ._options import fields_of


@dataclass(frozen=True, kw_only=True)
class Tracking:
    """A detection below `start_score` can only continue a track, and one at or below `min_score` is ignored. A track
    outlives its last detection by `max_gap` frames."""

    start_score: float = 0.25
    min_score: float = 0.1
    max_gap: int = 30


class Tracker:
    """ByteTrack, for one source's detections. It does best with those of a `Detector` whose confidence is 0.1."""

    def __init__(self, options: Tracking | None = None) -> None:
        self._core = _core.Tracker(fields_of("options", options, Tracking) or {})

    def update(self, detections: Detections, *, steps: float = 1) -> Detections:
        """The same objects, with their `tracks`. `steps` is the number of frames since the last call."""
        columns = (np.asarray(one).tolist() for one in (detections.boxes, detections.scores, detections.classes))
        boxes, scores, classes = columns
        return replace(detections, tracks=self._core.update(boxes, scores, classes, steps))
