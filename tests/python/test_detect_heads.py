"""detect reads each kind of head, and prepares pictures as OpenCV does."""

import cv2
import numpy as np
import pytest
from detectors import CELLS, SIDE, centred, detect_lines, detect_rows, fixed_detector, noise, padded, save_picture
from harness import kiln, save_model, tensor_info
from onnx.helper import make_node
from PIL import Image

CLASSES = 3
# Corners, score and class. The third hides behind the first; the fourth overlaps it too, but in another class.
CANDIDATES = np.array(
    [[8, 8, 32, 40, 0.9, 2], [36, 20, 60, 52, 0.7, 0], [9, 9, 32, 40, 0.6, 2], [8, 9, 31, 40, 0.5, 1]]
)
FINAL = CANDIDATES[[0, 1, 3]]


def class_scores(rows, classes=CLASSES):
    return np.eye(classes)[rows[:, 5].astype(int)] * rows[:, 4:5]


def yolov5_table(rows=CANDIDATES, classes=CLASSES):
    objectness = np.full((len(rows), 1), 0.95)
    return padded(np.hstack([centred(rows), objectness, class_scores(rows, classes) / objectness]), 3 * CELLS)


def yolov8_table(extra_columns=0):
    extra = np.full((len(CANDIDATES), extra_columns), 30)
    return padded(np.hstack([centred(CANDIDATES), class_scores(CANDIDATES), extra]), CELLS).transpose(0, 2, 1)


def yolox_table():
    table = np.zeros((1, CELLS, 5 + CLASSES))
    places = [(10, 8, 2, 1), (64 + 6, 16, 2, 1), (64 + 16 + 2, 32, 0, 1), (11, 8, 3, 1)]  # row, stride, cell x and y
    for (row, stride, *cell), box, scores in zip(places, centred(CANDIDATES), class_scores(CANDIDATES), strict=True):
        table[0, row] = [*(box[:2] / stride - cell), *np.log(box[2:] / stride), 1, *scores]
    return table


def names(task):
    return {"names": "{0: 'a', 1: 'b', 2: 'c'}", "task": task}


HEADS = {
    "yolov5": ([yolov5_table()], {}, []),
    "yolov5 with spare outputs": ([np.zeros((1, 3, 8, 8, 8)), yolov5_table()], {}, []),
    "yolov8": ([yolov8_table()], {}, []),
    "yolov8 transposed": ([yolov8_table().transpose(0, 2, 1)], names("detect"), []),
    "yolov8 segmenter": ([yolov8_table(32), np.ones((1, 32, 16, 16))], {}, []),
    "yolov8 pose": ([yolov8_table(6)], names("pose"), []),
    "yolov8 with a class count": ([yolov8_table(6)], {}, ["--class-count", 3]),
    "yolox": ([yolox_table()], {}, []),
    "yolov10": ([padded(FINAL, 300)], names("detect"), []),
    "rtdetr": ([padded(np.hstack([centred(FINAL) / SIDE, class_scores(FINAL)]), 300)], {"description": "RT-DETR"}, []),
    "corners": ([padded(CANDIDATES, 50)], {}, ["--head", "corners"]),
    "boxes-scores": (
        [padded(class_scores(CANDIDATES), 50), padded(CANDIDATES[:, :4] / SIDE, 50)],
        {},
        ["--head", "boxes-scores"],
    ),
    "nms-plugin": ([[[3]], *(CANDIDATES[None, [0, 1, 3, 2], part] for part in (np.s_[:4], 4, 5))], {}, []),
    "nms-rows": ([np.hstack([np.zeros((3, 1)), FINAL[:, [0, 1, 2, 3, 5, 4]]])], {}, ["--head", "nms-rows"]),
}


@pytest.fixture
def square(tmp_path):
    return save_picture(tmp_path / "square.png", noise(SIDE, SIDE))


@pytest.fixture
def yolov5(tmp_path):
    return fixed_detector(tmp_path / "v5.onnx", [yolov5_table()])


@pytest.mark.parametrize("name", HEADS)
def test_head(name, tmp_path, square):
    outputs, metadata, options = HEADS[name]
    model = fixed_detector(tmp_path / "m.onnx", outputs, metadata)
    np.testing.assert_allclose(detect_rows(model, square, *options), FINAL, atol=0.03)


def test_six_columns_are_not_guessed(tmp_path, square):
    rows = CANDIDATES[:2] * [1, 1, 1, 1, 1, 0]
    model = fixed_detector(tmp_path / "m.onnx", [yolov5_table(rows, classes=1)])
    assert "--head" in kiln("detect", model, square, status=1).stderr
    np.testing.assert_allclose(detect_rows(model, square, "--head", "yolov5"), rows, atol=0.03)


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        (["--conf", 0.6001], [0, 1]),
        (["--iou", 0.99], [0, 1, 2, 3]),
        (["--class-agnostic"], [0, 1]),
        (["--max-detections", 1], [0]),
        (["--classes", "0-1"], [1, 3]),
        (["--nms"], [0, 1, 3]),
        (["--nms", "--classes", "2,0"], [0, 1]),
    ],
)
def test_selection(options, kept, yolov5, square):
    np.testing.assert_allclose(detect_rows(yolov5, square, *options), CANDIDATES[kept], atol=0.03)


def test_classes_filter_and_do_not_relabel(tmp_path, square):
    table = padded(np.array([[20, 20, 9, 9, 0.9, 0.3, 0]]), CELLS).transpose(0, 2, 1)
    model = fixed_detector(tmp_path / "m.onnx", [table])
    assert not detect_rows(model, square, "--classes", 1).size
    assert not detect_rows(model, square, "--classes", 1, "--nms").size
    for options in ([], ["--nms"]):
        assert detect_rows(model, square, "--classes", 1, "--multi-label", *options)[:, 5].tolist() == [1]


def test_nms_sees_every_candidate(tmp_path, square):
    rows = np.array([[8, 8, 32, 40, 0.9, 0]] * 40_000 + [[40, 40, 60, 60, 0.5, 0]])
    model = fixed_detector(tmp_path / "m.onnx", [rows[None]])
    np.testing.assert_allclose(detect_rows(model, square, "--head", "corners"), rows[-2:], atol=0.03)


def test_an_option_that_the_engines_own_nms_rules_out_is_refused(yolov5, square, tmp_path):
    kiln("build", yolov5, "-o", engine := tmp_path / "nms.kiln", "--nms", "--conf", 0.55, "--max-detections", 5)
    for option in (["--conf", 0.25], ["--iou", 0.7], ["--max-detections", 6]):
        assert f"{option[0]} {option[1]} cannot take effect" in kiln("detect", engine, square, *option, status=1).stderr
    assert "scores below 0.55" in kiln("detect", engine, square).stderr
    np.testing.assert_allclose(detect_rows(engine, square, "--conf", 0.8), FINAL[:1], atol=0.03)


def test_nms_agrees_with_opencv(tmp_path, square):
    rng = np.random.default_rng(0)
    corner, size = rng.uniform(0, 34, (200, 2)), rng.uniform(15, 30, (200, 2))
    scores, classes = rng.permutation(200) / 200 + 0.002, rng.integers(0, CLASSES, 200)
    rows = np.column_stack([corner, corner + size, scores, classes])
    kept = cv2.dnn.NMSBoxesBatched(np.hstack([corner, size]).tolist(), scores.tolist(), classes.tolist(), 0.25, 0.45)
    model = fixed_detector(tmp_path / "m.onnx", [rows[None]])
    np.testing.assert_allclose(
        detect_rows(model, square, "--head", "corners", "--precision", "fp32"), rows[kept], atol=0.01
    )


@pytest.mark.parametrize(
    ("mode", "first_box"),
    [("letterbox", [16, 0, 64, 48]), ("letterbox-top-left", [16, 16, 64, 64]), ("stretch", [16, 8, 64, 40])],
)
def test_boxes_are_in_the_pictures_pixels(mode, first_box, yolov5, tmp_path):
    wide = save_picture(tmp_path / "wide.png", noise(SIDE, 2 * SIDE))
    np.testing.assert_allclose(detect_rows(yolov5, wide, "--resize", mode)[0, :4], first_box, atol=0.05)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    "content",
    [
        "ant\r\nbee\r\ncafé au lait\r\n\r\n".encode("utf-8-sig"),
        "ant\nbee\ncafé au lait".encode("utf-16"),
        b'["ant", "bee", "caf\\u00e9 au lait"]',
        "path: x\nnames:\n  0: ant\n  2: café au lait # third\n  1: 'bee'\nnc: 3\n".encode(),
    ],
)
def test_label_files(content, yolov5, square, tmp_path):
    (tmp_path / "labels").write_bytes(content)
    (line,) = detect_lines(yolov5, square, "--labels", tmp_path / "labels", "--classes", "café au lait,bee")
    assert [found["label"] for found in line["detections"]] == ["café au lait", "bee"]


def test_an_engine_keeps_its_traits(tmp_path, square):
    model = fixed_detector(tmp_path / "m.onnx", [padded(CANDIDATES, 50)])
    (tmp_path / "labels.txt").write_text("x\ny\n\x1b[2Jz\n")
    kiln("build", model, "--head", "corners", "--labels", tmp_path / "labels.txt")
    said = kiln("detect", tmp_path / "m.kiln", square).stdout
    assert "3 objects" in said and "\\x1b[2Jz" in said and "\x1b" not in said


@pytest.mark.parametrize("options", [[], ["--nms"]])
def test_eighty_classes_get_cocos_names(options, tmp_path, square):
    kiln("build", fixed_detector(tmp_path / "m.onnx", [yolov5_table(classes=80)]), *options)
    (line,) = detect_lines(tmp_path / "m.kiln", square)
    assert [found["label"] for found in line["detections"]] == ["car", "person", "bicycle"]


def test_a_graph_that_ends_in_nms(tmp_path, square):
    nodes = [
        make_node("ReduceMax", ["images"], ["brightest"], keepdims=0),
        make_node("Mul", ["scores", "brightest"], ["lit"]),
        make_node("NonMaxSuppression", ["boxes", "lit", "most", "iou", "least"], ["chosen"]),
        make_node("Gather", ["chosen", "two"], ["indices"], axis=1),
        make_node("Gather", ["rows", "indices"], ["output"]),
    ]
    rows = CANDIDATES.astype(np.float32)
    constants = {"rows": rows, "boxes": rows[None, :, :4], "scores": class_scores(rows).T[None].astype(np.float32)}
    constants |= {"most": [9], "iou": np.float32([0.45]), "least": np.float32([0.25]), "two": 2}
    infos = [tensor_info("images", [1, 3, SIDE, SIDE])], [tensor_info("output", ["count", "columns"])]
    model = save_model(tmp_path / "m.onnx", nodes, *infos, constants=constants)
    np.testing.assert_allclose(detect_rows(model, square), FINAL, atol=0.03)
    assert "below 0.25" in kiln("detect", model, square, "--conf", 0.1, status=1).stderr
    assert not detect_rows(model, save_picture(tmp_path / "black.png", np.zeros((8, 8, 3), np.uint8))).size


def test_an_engine_for_timing_only_is_refused(tmp_path, square):
    model = fixed_detector(tmp_path / "m.onnx", [yolov5_table()], {"kiln.timing_only": "1"})
    assert "timing only" in kiln("detect", model, square, status=1).stderr


def input_seen(tmp_path, shape, picture, *options):
    """What the model is given, through a model that makes each input value the score of a class of its own."""
    count = int(np.prod(shape))
    nodes = [
        make_node("Reshape", ["images", "column"], ["values"]),
        make_node("Add", ["values", "two"], ["positive"]),
        make_node("Div", ["positive", "four"], ["scores"]),
        make_node("Concat", ["boxes", "scores", "classes"], ["output"], axis=2),
    ]
    constants = {
        "column": np.array([1, count, 1]),
        "two": np.float32(2),
        "four": np.float32(4),
        "boxes": np.tile(np.float32([0, 0, 9, 9]), (1, count, 1)),
        "classes": np.arange(count, dtype=np.float32).reshape(1, count, 1),
    }
    infos = [tensor_info("images", shape)], [tensor_info("output", [1, count, 6])]
    model = save_model(tmp_path / "echo.onnx", nodes, *infos, constants=constants)
    file = save_picture(tmp_path / "in.png", picture)
    rows = detect_rows(model, file, "--head=yolov10", "--precision=fp32", "--conf=0", "--max-detections=9999", *options)
    return rows[np.argsort(rows[:, 5]), 4].reshape(shape[1:]) * 4 - 2


@pytest.mark.sanitize
@pytest.mark.parametrize(("height", "width"), [(101, 67), (13, 29), (32, 40), (64, 80), (300, 1)])
def test_letterbox_is_opencvs(height, width, tmp_path):
    picture, scale = noise(height, width), min(32 / height, 40 / width)
    rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
    expected = np.full((32, 40, 3), 114)
    top, left = (32 - rows) // 2, (40 - columns) // 2
    expected[top : top + rows, left : left + columns] = cv2.resize(picture, (columns, rows))
    seen = input_seen(tmp_path, [1, 3, 32, 40], picture).transpose(1, 2, 0) * 255
    # OpenCV's own vector and scalar code differ by one level.
    assert np.abs(seen - expected).max() < 1.02 and np.abs(seen - expected).mean() < 0.2


@pytest.mark.sanitize
@pytest.mark.parametrize(("height", "width"), [(101, 67), (13, 29), (5, 300)])
@pytest.mark.parametrize("kind", ["cubic", "linear-antialiased", "cubic-antialiased"])
def test_other_interpolations_are_opencvs_and_pillows(kind, height, width, tmp_path):
    picture = noise(height, width)
    if kind == "cubic":
        expected = cv2.resize(picture, (24, 20), interpolation=cv2.INTER_CUBIC)
    else:
        expected = Image.fromarray(picture).resize((24, 20), Image.BICUBIC if "cubic" in kind else Image.BILINEAR)
    seen = input_seen(tmp_path, [1, 20, 24, 3], picture, "--resize=stretch", "--interpolation", kind) * 255
    assert np.abs(seen - expected).max() < 1.02 and np.abs(seen - expected).mean() < 0.1


def test_a_crop_is_from_the_centre(tmp_path):
    picture = noise(50, 77)
    expected = np.asarray(Image.fromarray(picture).resize((36, 24), Image.BILINEAR))[2:22, 8:28]
    options = "--resize=center-crop", "--resize-to=24", "--interpolation=linear-antialiased"
    np.testing.assert_allclose(input_seen(tmp_path, [1, 20, 20, 3], picture, *options) * 255, expected, atol=1.02)


def test_colour_order_mean_and_scale(tmp_path):
    picture = noise(16, 24)
    seen = input_seen(tmp_path, [1, 16, 24, 3], picture, "--color=bgr", "--mean=100,120,140", "--scale=1/128")
    np.testing.assert_allclose(seen, (picture[..., ::-1] - [100, 120, 140]) / 128, atol=1e-4)


def test_grey_input(tmp_path):
    picture = noise(16, 24)
    seen = input_seen(tmp_path, [1, 1, 16, 24], picture)
    np.testing.assert_allclose(seen[0] * 255, cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), atol=1.02)
