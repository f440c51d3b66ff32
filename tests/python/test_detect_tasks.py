"""Masks, key points and rotated boxes, against plain implementations, from the outputs to every form of result."""

import ctypes
import json
import struct

import cv2
import numpy as np
import onnxruntime
import pytest
from detectors import CELLS, SIDE, centred, detect_objects, fixed_detector, noise, padded, save_picture
from harness import KILN, kiln
from package_models import kilnrt
from PIL import Image
from pycocotools import mask as coco_masks

# The picture is letterboxed to 64 x 40, below 12 rows of padding.
HEIGHT, WIDTH, RATIO, TOP = 125, 200, 64 / 200, 12
# Corners in the input, score and class. The second hides behind the first.
CANDIDATES = np.array([[6.3, 15.3, 36.6, 45.1, 0.9, 1], [7, 15, 36, 44, 0.8, 1], [30.5, 5.5, 63.9, 60.2, 0.7, 0]])
KEPT = [0, 2]
RANDOM = np.random.default_rng(0)
PROTOTYPES = np.float32([cv2.resize(plane, (16, 16)) for plane in RANDOM.normal(size=(8, 5, 5))])
EXTRAS = {
    "segment": RANDOM.normal(size=(3, 8)),
    "pose": RANDOM.uniform([0, 5, 0], [64, 60, 1], (3, 4, 3)).reshape(3, 12),
    "obb": np.array([[0.5], [0.52], [2.0]]),
}


@pytest.fixture
def picture(tmp_path):
    return save_picture(tmp_path / "wide.png", noise(HEIGHT, WIDTH) // 8)


def exported(folder, task, is_final=False):
    """As Ultralytics writes it."""
    if is_final:
        boxes = centred(CANDIDATES) if task == "obb" else CANDIDATES[:, :4]
        table = padded(np.hstack([boxes, CANDIDATES[:, 4:], EXTRAS[task]])[KEPT], 300)
    else:
        scores = np.eye(2)[CANDIDATES[:, 5].astype(int)] * CANDIDATES[:, 4:5]
        table = padded(np.hstack([centred(CANDIDATES), scores, EXTRAS[task]]), CELLS).transpose(0, 2, 1)
    metadata = {"task": task, "names": "{0: 'a', 1: 'b/c'}", "end2end": str(is_final), "stride": "32"}
    metadata |= {"kpt_shape": "[4, 3]"} if task == "pose" else {}
    return fixed_detector(folder / "m.onnx", [table, PROTOTYPES[None]] if task == "segment" else [table], metadata)


def in_picture(points):
    return (np.reshape(points, (-1, 2)) - [0, TOP]) / RATIO


def expected_mask(row):
    y, x = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
    places = ((x + 0.5) * RATIO / 4 - 0.5).clip(0, 15), (((y + 0.5) * RATIO + TOP) / 4 - 0.5).clip(0, 15)
    (left, right), (above, below) = ((np.floor(at).astype(int), np.ceil(at).astype(int)) for at in places)
    logits, (across, down) = np.tensordot(EXTRAS["segment"][row], PROTOTYPES, 1), (at % 1 for at in places)
    lines = [logits[line, left] * (1 - across) + logits[line, right] * across for line in (above, below)]
    (x1, y1), (x2, y2) = in_picture(CANDIDATES[row, :4])
    return (lines[0] * (1 - down) + lines[1] * down > 0) & (x >= x1) & (x < x2) & (y >= y1) & (y < y2)


def decoded(mask):
    return coco_masks.decode(mask).astype(bool)


def check_objects(objects, task):
    assert [one["class"] for one in objects] == [1, 0]
    for one, row in zip(objects, KEPT, strict=True):
        if task == "segment":
            expected = expected_mask(row)
            assert 100 < expected.sum() < expected.size / 2 and (decoded(one["mask"]) != expected).sum() <= 2
        elif task == "pose":
            points = EXTRAS["pose"][row].reshape(4, 3)
            expected = np.column_stack([in_picture(points[:, :2]).clip(0, [WIDTH, HEIGHT]), points[:, 2]])
            np.testing.assert_allclose(one["keypoints"], expected, atol=0.02)
        else:
            box = centred(CANDIDATES)[row]
            expected = [*in_picture(box[:2])[0], *box[2:] / RATIO, *EXTRAS["obb"][row]]
            np.testing.assert_allclose(one["obb"], expected, atol=0.02)
            corners = cv2.boxPoints((expected[:2], expected[2:4], np.degrees(expected[4]))).clip(0, [WIDTH, HEIGHT])
            np.testing.assert_allclose(one["box"], [*corners.min(0), *corners.max(0)], atol=0.02)


@pytest.mark.sanitize
@pytest.mark.parametrize("form", ["raw", "final", "--nms"])
@pytest.mark.parametrize("task", EXTRAS)
def test_each_task_in_each_form(task, form, picture, tmp_path):
    model = exported(tmp_path, task, form == "final")
    check_objects(detect_objects(model, picture, *([form] if form == "--nms" else [])), task)


@pytest.mark.parametrize("form", ["efficient", "batched", "standard"])
@pytest.mark.parametrize("task", EXTRAS)
def test_they_survive_the_nms_that_fix_appends(task, form, picture, tmp_path):
    arguments = "fix", exported(tmp_path, task), "-o", tmp_path / "fixed.onnx", "--nms", form, "--max-detections", 9
    if task == "obb" and form != "standard":
        assert "--nms standard" in kiln(*arguments, status=1).stderr
        return
    kiln(*arguments)
    check_objects(detect_objects(tmp_path / "fixed.onnx", picture), task)
    if form == "standard":
        session = onnxruntime.InferenceSession(tmp_path / "fixed.onnx", providers=["CPUExecutionProvider"])
        outputs = session.run(None, {"images": np.zeros((1, 3, SIDE, SIDE), np.float32)})
        assert outputs[0] == 2
        np.testing.assert_allclose(outputs[4][0, :2], EXTRAS[task][KEPT], atol=1e-5)


def test_rotated_nms_drops_what_any_better_box_overlaps(tmp_path):
    random = np.random.default_rng(1)
    rows = np.column_stack([random.uniform([20, 20, 8, 3], [44, 44, 30, 12], (CELLS, 4)), random.random(CELLS)])
    rows = np.column_stack([rows, random.uniform(-1, 3, CELLS)])[np.argsort(-rows[:, 4])]
    turns = np.array([[[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]] for angle in rows[:, 5]])
    spreads = turns * (rows[:, None, 2:4] ** 2 / 12) @ turns.transpose(0, 2, 1)
    mean, apart = (spreads[:, None] + spreads) / 2, rows[:, None, :2] - rows[:, :2]
    distance = np.einsum("ija,ijab,ijb->ij", apart, np.linalg.inv(mean), apart) / 8
    distance += np.log(np.linalg.det(mean) / np.sqrt(np.outer(*[np.linalg.det(spreads)] * 2))) / 2
    hidden = np.triu(1 - np.sqrt(1 - np.exp(-distance.clip(0))) > 0.45, 1).any(0)
    model = fixed_detector(tmp_path / "m.onnx", [rows.T[None]])
    objects = detect_objects(model, save_picture(tmp_path / "a.png", noise(SIDE, SIDE)), "--task", "obb")
    expected = rows[~hidden & (rows[:, 4] > 0.25)]
    assert 5 < len(expected) < 40
    np.testing.assert_allclose([one["obb"] for one in objects], expected[:, [0, 1, 2, 3, 5]], atol=0.01)


def test_columns_that_nothing_explains_are_not_taken_for_classes(picture, tmp_path):
    table = padded(np.hstack([centred(CANDIDATES), CANDIDATES[:, 4:5], EXTRAS["pose"]]), CELLS).transpose(0, 2, 1)
    kiln("build", fixed_detector(tmp_path / "m.onnx", [table]), "-o", engine := tmp_path / "m.kiln")
    assert "--keypoint-count" in kiln("detect", engine, picture, status=1).stderr
    assert "leave out 12 columns" in kiln("detect", engine, picture, "--class-count", 1).stderr
    assert np.shape(detect_objects(engine, picture, "--keypoint-count", 4)[0]["keypoints"]) == (4, 3)


def test_the_task_detect_gives_only_boxes(picture, tmp_path):
    model = exported(tmp_path, "segment")
    assert [set(one) for one in detect_objects(model, picture, "--task", "detect")] == [
        {"class", "label", "score", "box"}
    ] * 2
    assert "task" in kiln("detect", model, picture, "--task", "obb", status=1).stderr


@pytest.mark.sanitize
@pytest.mark.parametrize("task", EXTRAS)
def test_label_files_crops_and_drawings(task, picture, tmp_path):
    folders = [word for name in ("save", "save-txt", "save-crops") for word in (f"--{name}", tmp_path / name)]
    objects = detect_objects(exported(tmp_path, task), picture, *folders, "--save-conf")
    lines = [np.float64(line.split()) for line in (tmp_path / "save-txt/wide.txt").read_text().splitlines()]
    drawn = np.asarray(Image.open(tmp_path / "save/wide.png")).max(2) > 60
    for index, (one, line) in enumerate(zip(objects, lines, strict=True)):
        np.testing.assert_allclose(line[[0, -1]], [one["class"], one["score"]])
        crop = Image.open(tmp_path / "save-crops" / ["b_c", "a"][index] / f"wide.{index}.jpg")
        np.testing.assert_allclose(crop.size, np.subtract(one["box"][2:], one["box"][:2]), atol=2)
        if task == "segment":
            polygon = (line[1:-1].reshape(-1, 2) * [WIDTH, HEIGHT]).ravel().tolist()
            (code,) = coco_masks.frPyObjects([polygon], HEIGHT, WIDTH)
            assert coco_masks.iou([code], [one["mask"]], [0]) > 0.93 and drawn[decoded(one["mask"])].mean() > 0.9
        elif task == "pose":
            np.testing.assert_allclose(line[1:5] * ([WIDTH, HEIGHT] * 2), centred(np.array([one["box"]]))[0], atol=0.02)
            np.testing.assert_allclose(line[5:-1].reshape(4, 3) * [WIDTH, HEIGHT, 1], one["keypoints"], atol=0.02)
            assert all(drawn[min(int(y), HEIGHT - 1), int(x)] for x, y, score in one["keypoints"] if score > 0.5)
        else:
            corners = cv2.boxPoints((one["obb"][:2], one["obb"][2:4], np.degrees(one["obb"][4])))
            written = line[1:-1].reshape(4, 2) * [WIDTH, HEIGHT]
            np.testing.assert_allclose(np.sort(written, 0), np.sort(corners, 0), atol=0.05)
            assert all(drawn[int(y), int(x)] for x, y in corners if 0 <= y < HEIGHT and 0 <= x < WIDTH)


def test_crops_do_not_replace_their_sources(tmp_path):
    (tmp_path / "crops/a").mkdir(parents=True)
    source = save_picture(tmp_path / "crops/a/wide.1.jpg", noise(9, 9))
    done = kiln("detect", exported(tmp_path, "pose"), source, "--save-crops", tmp_path / "crops", status=1)
    assert "could replace" in done.stderr


@pytest.mark.parametrize("task", EXTRAS)
def test_python_gives_the_same(task, tmp_path):
    detector = kilnrt.Detector(exported(tmp_path, task))
    grey, with_alpha = np.zeros((HEIGHT, WIDTH), np.uint8), np.zeros((HEIGHT, WIDTH, 4), np.uint8)
    detector.submit([grey, with_alpha], format="bgr")
    detector.submit([grey[:8, :8]])
    for found in detector.collect():
        objects = [{"class": index} for index in found.classes]
        for row, one in enumerate(objects):
            if task == "segment":
                one["mask"] = found.masks[row].coco()
                assert np.array_equal(found.masks[row], decoded(one["mask"]))
            else:
                one |= {"box": found.boxes[row], "keypoints": found.keypoints, "obb": found.rotated}
                one |= {
                    key: value[row] for key, value in one.items() if key in ("keypoints", "obb") and value is not None
                }
        check_objects(objects, task)
    assert detector.task == task and len(detector.collect()) == 1
    assert kilnrt.Detector(tmp_path / "m.onnx", classes=["b/c"]).detect(grey).labels == ["b/c"]
    with pytest.raises(kilnrt.Error, match='no class is named "d"'):
        kilnrt.Detector(tmp_path / "m.onnx", classes=["d"])


@pytest.mark.parametrize("task", EXTRAS)
def test_the_c_api_gives_the_same(task, tmp_path):
    library = ctypes.CDLL(KILN.parent / "src/library/libkiln.so")
    engine, detector, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    assert not library.kiln_engine_open(bytes(exported(tmp_path, task)), None, ctypes.byref(engine))
    assert not library.kiln_detector_create(engine, None, ctypes.byref(detector))
    frame = struct.pack("NPPN4i", 48, pixels.ctypes.data, 0, 0, WIDTH, HEIGHT, 0, 0)
    assert not library.kiln_detector_detect(detector, frame, size(1), None)
    objects, layout = [], struct.Struct("NPi5fPPNPN")
    for index in range(library.kiln_detector_count(detector, size(0))):
        found = ctypes.create_string_buffer(struct.pack("N", layout.size), layout.size)
        assert not library.kiln_detector_result(detector, size(0), size(index), found)
        _, _, label, _, *box, rotated, points, point_count, runs, run_count = layout.unpack(found)
        objects.append(one := {"class": label, "box": box})
        if task == "segment":
            mask = kilnrt.Mask(HEIGHT, WIDTH, np.frombuffer(ctypes.string_at(runs, 4 * run_count), np.uint32))
            bitmap, one["mask"] = np.empty((HEIGHT, WIDTH), np.uint8), mask.coco()
            assert not library.kiln_detector_mask(detector, size(0), size(index), bitmap.ctypes, size(bitmap.size))
            assert np.array_equal(bitmap, mask)
        elif task == "pose":
            one["keypoints"] = np.frombuffer(ctypes.string_at(points, 12 * point_count), np.float32).reshape(-1, 3)
        else:
            one["obb"] = np.frombuffer(ctypes.string_at(rotated, 20), np.float32)
    library.kiln_detector_free(detector)
    library.kiln_engine_free(engine)
    check_objects(objects, task)


def test_an_engine_file_gets_ultralytics_header(picture, tmp_path):
    kiln("build", exported(tmp_path, "pose"), "-o", engine := tmp_path / "best.engine")
    content = engine.read_bytes()
    header = json.loads(content[4 : 4 + int.from_bytes(content[:4], "little")])
    assert header == {"task": "pose", "names": {"0": "a", "1": "b/c"}, "kpt_shape": [4, 3], "end2end": False} | {
        "stride": 32,
        "imgsz": [SIDE, SIDE],
        "batch": 1,
        "channels": 3,
    }
    check_objects(detect_objects(engine, picture), "pose")
