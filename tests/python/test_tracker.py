"""The tracker on seeded scenes with crossings and gaps. scripts/test-ultralytics also runs it against Ultralytics'."""

import importlib.util
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from package_models import kilnrt

FRAMES = 150


def overlaps(a, b):
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    both = sides.clip(0).prod(2)
    return both / ((a[:, 2:] - a[:, :2]).prod(1)[:, None] + (b[:, 2:] - b[:, :2]).prod(1) - both)


def scene(seed, count, speed):
    """For each frame the true boxes, and a detector's boxes and scores. An object behind another scores low or is
    missed, each is also missed for a while, and there are false alarms."""
    rng = np.random.default_rng(seed)
    size = rng.uniform(30, 70, (count, 1)) * [1, 2]
    velocity = rng.normal(0, speed, (count, 2)) * [1, 0.4]
    centre = rng.uniform([300, 200], [900, 500], (count, 2)) - velocity * FRAMES / 2
    gap_start, gap_length = rng.integers(10, FRAMES, count), rng.integers(3, 20, count)
    for frame in range(FRAMES):
        velocity += rng.normal(0, speed / 30, (count, 2))
        centre += velocity
        truth = np.hstack([centre - size / 2, centre + size / 2])
        hidden = np.tril(overlaps(truth, truth), -1).max(1)
        scores = rng.normal(0.85, 0.07, count).clip(max=0.99) - 1.3 * hidden
        seen = (scores > 0.1) & (rng.random(count) > 0.03) & ((frame < gap_start) | (frame >= gap_start + gap_length))
        corners = rng.uniform(0, 1000, (rng.poisson(0.7), 2))
        boxes = np.vstack(
            [(truth + rng.normal(0, 0.03, (count, 4)) * np.tile(size, 2))[seen], np.hstack([corners, corners + 60])]
        )
        yield truth, np.float32(boxes), np.float32([*scores[seen], *rng.uniform(0.1, 0.5, len(corners))])


def detections(boxes, scores):
    return kilnrt.Detections(np.float32(boxes), np.float32(scores), np.zeros(len(scores), np.int32), [""] * len(scores))


def kiln_tracker():
    tracker = kilnrt.Tracker()

    def update(boxes, scores):
        tracks = tracker.update(detections(boxes, scores)).tracks
        return boxes[tracks > 0], tracks[tracks > 0]

    return update


def ultralytics_tracker():
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers import BYTETracker
    from ultralytics.utils import ROOT, YAML

    tracker = BYTETracker(SimpleNamespace(**YAML.load(ROOT / "cfg/trackers/bytetrack.yaml")))

    def update(boxes, scores):
        rows = tracker.update(Boxes(np.column_stack([boxes, scores, 0 * scores]), (720, 1280))).reshape(-1, 8)
        return rows[:, :4], rows[:, 4]

    return update


def idf1(update, frames):
    from scipy.optimize import linear_sum_assignment

    together, total = Counter(), 0
    for truth, boxes, scores in frames:
        found, tracks = update(boxes, scores)
        total += len(truth) + len(found)
        together.update((one, int(tracks[other])) for one, other in np.argwhere(overlaps(truth, found) > 0.5))
    table = np.zeros(np.max(list(together), 0) + 1)
    table[tuple(np.transpose(list(together)))] = list(together.values())
    return 2 * table[linear_sum_assignment(-table)].sum() / total


@pytest.mark.skipif(not importlib.util.find_spec("ultralytics"), reason="scripts/test-ultralytics runs it")
@pytest.mark.parametrize(("count", "speed"), [(8, 3), (25, 2), (20, 7)])
def test_idf1_is_no_lower_than_that_of_ultralytics(count, speed, tmp_path, monkeypatch):
    for name, value in {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    importlib.import_module("ultralytics").settings.update(sync=False)
    ours, theirs = (
        [idf1(make(), scene(seed, count, speed)) for seed in range(6)] for make in (kiln_tracker, ultralytics_tracker)
    )
    print(f"IDF1 {np.mean(ours):.3f}, and Ultralytics {np.mean(theirs):.3f}; {np.subtract(ours, theirs).round(3)}")
    assert np.mean(ours) >= np.mean(theirs) > 0.5


def box(x):
    return [x, 0, x + 40, 80]


def test_objects_keep_their_tracks_through_a_crossing():
    tracker = kilnrt.Tracker()
    for frame in range(40):
        is_hidden = abs(frame - 20) < 3
        boxes = [box(5 * frame), box(200 - 5 * frame)][: 1 if is_hidden else 2]
        assert tracker.update(detections(boxes, [0.9, 0.8][: len(boxes)])).tracks.tolist() == [1, 2][: len(boxes)]


def test_a_low_score_continues_a_track_and_starts_none():
    tracker = kilnrt.Tracker()
    tracker.update(detections([box(0)], [0.9]))
    for _ in range(3):
        assert tracker.update(detections([box(500), box(2)], [0.2, 0.15])).tracks.tolist() == [0, 1]


@pytest.mark.parametrize(("gap", "track"), [(5, 1), (6, 2)])
def test_a_track_outlives_only_the_longest_gap(gap, track):
    tracker = kilnrt.Tracker(kilnrt.Tracking(max_gap=5))
    tracker.update(detections([box(0)], [0.9]))
    assert tracker.update(detections([box(0)], [0.9]), steps=gap + 1).tracks.tolist() == [track]
