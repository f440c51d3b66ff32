"""eval scores masks and key points as pycocotools does, and rotated boxes by their polygons."""

import json

import cv2
import numpy as np
import pytest
from detectors import CELLS, detect_objects, fixed_detector, noise, save_picture
from harness import kiln, kiln_json
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

SIZES = [(90, 120), (101, 77), (64, 64)]


def random_model(path, task):
    random = np.random.default_rng(0)
    boxes = random.uniform([16, 16, 10, 10], [48, 48, 30, 30], (CELLS, 4))
    points = np.dstack([boxes[:, None, :2] + random.normal(0, 4, (CELLS, 17, 2)), random.random((CELLS, 17))])
    extras = {
        "segment": random.normal(size=(CELLS, 4)),
        "pose": points.reshape(CELLS, 51),
        "obb": random.random((CELLS, 1)),
    }
    outputs = [np.hstack([boxes, random.random((CELLS, 2)) ** 3, extras[task]]).T[None]]
    if task == "segment":
        outputs.append(np.float32([[cv2.resize(plane, (16, 16)) for plane in random.normal(size=(4, 3, 3))]]))
    return fixed_detector(path, outputs, {"task": task, "names": "['a', 'b']"})


@pytest.fixture
def pictures(tmp_path):
    (tmp_path / "images").mkdir()
    return [save_picture(tmp_path / f"images/{index}.png", noise(*size)) for index, size in enumerate(SIZES)]


def annotation(one, index, random):
    """Roughly what the model found."""
    x1, y1, x2, y2 = one["box"]
    item = {"category_id": one["class"] + 1, "bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1) / 2}
    item["iscrowd"] = int(index % 7 == 3)
    if "keypoints" in one:
        points = np.array(one["keypoints"]) + random.normal(0, index % 4 * 0.7, (17, 3))
        points[:, 2] = random.integers(0, 3, 17) * (index % 5 != 2)
        return item | {"keypoints": points.ravel().tolist(), "num_keypoints": int((points[:, 2] > 0).sum())}
    pixels = coco_masks.decode(one["mask"])
    contours = cv2.findContours(np.ascontiguousarray(pixels), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    polygons = [(line + random.normal(0.5, 1, line.shape)).ravel().tolist() for line in contours if len(line) > 2]
    if item["iscrowd"]:
        edges = np.flatnonzero(np.diff(pixels.T.ravel(), prepend=0))
        runs = np.diff(edges, prepend=0, append=pixels.size).tolist()
        return item | {"segmentation": {"size": pixels.shape, "counts": runs}}
    return item | {"segmentation": polygons if polygons and index % 3 else one["mask"]}


@pytest.mark.sanitize
@pytest.mark.parametrize(("task", "key", "kind"), [("segment", "masks", "segm"), ("pose", "keypoints", "keypoints")])
def test_it_equals_pycocotools(task, key, kind, pictures, tmp_path):
    model, random, items = random_model(tmp_path / "m.onnx", task), np.random.default_rng(1), []
    for picture, file in enumerate(pictures):
        for one in detect_objects(model, file)[picture::2]:
            items.append(annotation(one, len(items), random) | {"id": len(items) + 1, "image_id": picture})
    images = [{"id": at, "file_name": f"{at}.png", "height": h, "width": w} for at, (h, w) in enumerate(SIZES)]
    truth = {"images": images, "annotations": items, "categories": [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]}
    (truth_file := tmp_path / "truth.json").write_text(json.dumps(truth | {"info": {}}))
    arguments = "eval", model, "--images", tmp_path / "images", "--annotations", truth_file
    result = kiln_json(*arguments, "--save-detections", tmp_path / "found.json")

    scoring = COCOeval(coco := COCO(truth_file), coco.loadRes(str(tmp_path / "found.json")), kind)
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert result["scored"] == ["boxes", key] and 3 < result[key]["map"] < 90
    np.testing.assert_allclose(
        [result[key][name] for name in ("map", "map50", "map75")], 100 * scoring.stats[:3], atol=0.001
    )

    for item in items:
        del item["segmentation" if task == "segment" else "keypoints"]
    truth_file.write_text(json.dumps(truth))
    assert "only boxes are scored" in kiln(*arguments).stderr


@pytest.mark.parametrize(("task", "key"), [("segment", "masks"), ("pose", "keypoints"), ("obb", "obb")])
def test_saved_label_files_are_a_data_set(task, key, pictures, tmp_path):
    model = random_model(tmp_path / "m.onnx", task)
    options = "--conf", 0.7, "--iou", 0.3
    kiln("detect", model, *pictures, "--save-txt", tmp_path / "labels", "--multi-label", *options)
    (tmp_path / "data.yaml").write_text("val: images\nnames: [a, b]\n" + "kpt_shape: [17, 3]\n" * (task == "pose"))
    result = kiln_json("eval", model, "--annotations", tmp_path / "data.yaml", *options)
    assert result[key]["map50"] > 90 if task == "segment" else result[key]["map"] == pytest.approx(100)


def test_rotated_boxes_overlap_as_polygons_do(tmp_path):
    table = np.zeros((1, 6, CELLS))
    table[0, :, 0] = [32, 32, 40, 10, 0.9, 0.4]
    model = fixed_detector(tmp_path / "m.onnx", [table], {"task": "obb", "names": "['ship']"})
    save_picture(tmp_path / "sea.png", noise(64, 64))
    found, truth = ((32, 32), (40, 10), np.degrees(0.4)), ((33, 32), (38, 11), np.degrees(0.55))
    shared = cv2.contourArea(cv2.rotatedRectangleIntersection(found, truth)[1])
    (tmp_path / "sea.txt").write_text("0 " + " ".join(map(str, cv2.boxPoints(truth).ravel() / 64)))
    result = kiln_json("eval", model, "--images", tmp_path, "--annotations", tmp_path)
    passed = (np.arange(0.5, 1, 0.05) <= shared / (400 + 418 - shared)).sum()
    assert 1 < passed < 9 and result["obb"]["map"] == pytest.approx(10 * passed)
