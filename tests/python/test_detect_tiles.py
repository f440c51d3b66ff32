"""Tiles find the small objects of a large picture, each once."""

import numpy as np
import pytest
from detectors import CELLS, EXAMPLE, EXAMPLE_PICTURE, detect_objects, detect_rows, fixed_detector, padded, save_picture
from PIL import Image
from pycocotools import mask as coco_masks


def test_each_small_object_is_found_once(tmp_path):
    scene = np.asarray(Image.open(EXAMPLE_PICTURE))
    height, width, _ = scene.shape
    large = np.full((3 * height, 4 * width, 3), scene.mean((0, 1)), np.uint8)
    large[height + 31 :, 2 * width + 77 :][:height, :width] = scene
    expected = detect_rows(EXAMPLE, EXAMPLE_PICTURE)
    expected[:, :4] += [2 * width + 77, height + 31] * 2
    rows = detect_rows(EXAMPLE, save_picture(tmp_path / "large.png", large), "--tile", width, "--conf", 0.95)
    assert len(rows) == len(expected) > 3
    for row in expected:
        nearest = rows[np.abs(rows[:, :4] - row[:4]).max(1).argmin()]
        assert nearest[5] == row[5] and np.abs(nearest[:4] - row[:4]).max() < 0.03 * width


@pytest.mark.sanitize
def test_masks_move_with_their_tiles(tmp_path):
    table = padded(np.array([[32, 32, 8, 64, 0.9, 1]]), CELLS).transpose(0, 2, 1)
    model = fixed_detector(tmp_path / "m.onnx", [table, np.ones((1, 1, 16, 16))])
    objects = detect_objects(model, save_picture(tmp_path / "a.png", np.zeros((100, 150, 3), np.uint8)), "--tile", 64)
    assert len(objects) > 3
    y, x = np.mgrid[:100, :150]
    for one in objects:
        x1, y1, x2, y2 = one["box"]
        assert np.array_equal(coco_masks.decode(one["mask"]), (x >= x1) & (x < x2) & (y >= y1) & (y < y2))
