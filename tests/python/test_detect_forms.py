"""The forms of other families than YOLO's, their further inputs and their preprocessing."""

import json

import numpy as np
import pytest
from detectors import (
    CELLS,
    SIDE,
    centred,
    detect_lines,
    detect_objects,
    detect_rows,
    fixed_detector,
    noise,
    padded,
    save_picture,
)
from harness import kiln, kiln_json, save_model, tensor_info
from onnx.helper import make_node
from package_models import kilnrt
from pycocotools import mask as coco_masks

HEIGHT, WIDTH = 32, 128
# Corners as fractions of the picture, score and class.
OBJECTS = np.array([[0.125, 0.25, 0.5, 0.75, 0.9, 2], [0.5, 0.125, 0.875, 0.5, 0.6, 0]])
BOXES, SCORES, LABELS = OBJECTS[:, :4], OBJECTS[:, 4:5], OBJECTS[:, 5:]
EXPECTED = OBJECTS * [WIDTH, HEIGHT, WIDTH, HEIGHT, 1, 1]
TABLE = np.eye(3)[[2, 0]] * SCORES
LETTERBOXED = BOXES * [64, 16, 64, 16] + [0, 24, 0, 24]
LOGITS = np.log((padded(TABLE, 9) + 1e-9) / (1 - padded(TABLE, 9)))
IMAGENET = "--mean 123.675,116.28,103.53 --scale 1/58.395,1/57.12,1/57.375"


def picture_input(name="images", dtype=np.float32):
    return tensor_info(name, [1, 3, SIDE, SIDE], dtype)


def deim():
    nodes = [
        make_node("Cast", ["orig_target_sizes"], ["size"], to=1),
        make_node("Concat", ["size", "size"], ["sizes"], axis=1),
        make_node("Mul", ["_boxes_value", "sizes"], ["boxes"]),
    ]
    outputs = {"labels": np.int64(padded(LABELS[:, 0], 9)), "boxes": tensor_info("boxes", [1, 9, 4])}
    outputs |= {"scores": padded(SCORES[:, 0], 9), "_boxes": padded(BOXES, 9)}
    return {
        "outputs": outputs,
        "inputs": [picture_input(), tensor_info("orig_target_sizes", [1, 2], np.int64)],
        "nodes": nodes,
    }


def paddle(has_nms):
    nodes = [
        make_node("Div", ["im_shape", "scale_factor"], ["size"]),
        make_node("Split", ["size"], ["height", "width"], axis=1),
        make_node("Concat", ["width", "height"] * 2, ["sizes"], axis=1),
        make_node("Mul", ["_boxes_value", "sizes"], ["corners"]),
    ]
    if has_nms:
        nodes.append(make_node("Concat", ["_rest_value", "corners"], ["rows"], axis=1))
        outputs = {"rows": tensor_info("rows", [3, 6]), "count": np.int32([2]), "_boxes": BOXES[[0, 1, 1]]}
        outputs["_rest"] = np.vstack([OBJECTS[:, [5, 4]], [1, 0.8]])
    else:
        outputs = {"corners": tensor_info("corners", [1, 9, 4]), "_boxes": padded(BOXES, 9)}
        outputs["by_class"] = padded(TABLE, 9).transpose(0, 2, 1)
    inputs = [picture_input("image"), tensor_info("im_shape", [1, 2]), tensor_info("scale_factor", [1, 2])]
    return {"outputs": outputs, "inputs": inputs, "nodes": nodes}


def hugging_face(logits):
    return {
        "outputs": {"logits": logits, "pred_boxes": padded(centred(BOXES), 9)},
        "inputs": [picture_input("pixel_values")],
    }


NAS_INPUTS = [picture_input("input", np.uint8)]
FORMS = {
    "deim": deim(),
    "paddle": paddle(True),
    "paddle without NMS": paddle(False),
    "rf-detr": {"outputs": {"dets": padded(centred(BOXES), 9), "labels": LOGITS}},
    "mmdeploy": {
        "outputs": {"dets": padded(np.hstack([LETTERBOXED, SCORES]), 9), "labels": np.int64(padded([2, 0], 9))}
    },
    "yolo-nas flat": {
        "outputs": {"graph2_flat_predictions": np.hstack([0 * LABELS, LETTERBOXED, SCORES, LABELS])},
        "inputs": NAS_INPUTS,
    },
    "yolo-nas raw": {"outputs": {"911": padded(LETTERBOXED, CELLS), "904": padded(TABLE, CELLS)}, "inputs": NAS_INPUTS},
    "torchvision": {
        "outputs": {"3": BOXES * [64, 16, 64, 16], "4": SCORES[:, 0], "5": np.int64([2, 0])},
        "inputs": [tensor_info("images", [3, SIDE, SIDE])],
    },
    "yolov4": {"outputs": {"boxes": padded(BOXES[:, None], 252), "confs": padded(TABLE, 252)}},
    "scores by class": {"outputs": {"scores": padded(TABLE, 9).transpose(0, 2, 1), "boxes": padded(LETTERBOXED, 9)}},
}


@pytest.fixture
def picture(tmp_path):
    return save_picture(tmp_path / "wide.png", noise(HEIGHT, WIDTH))


@pytest.mark.sanitize
@pytest.mark.parametrize("name", FORMS)
def test_form(name, picture, tmp_path):
    kiln("build", fixed_detector(tmp_path / "m.onnx", **FORMS[name]), "--precision", "fp32")
    np.testing.assert_allclose(detect_rows(tmp_path / "m.kiln", picture), EXPECTED, atol=0.02)


@pytest.mark.parametrize("has_mod", [True, False])
def test_the_graph_tells_a_detrs_class_count(has_mod, picture, tmp_path):
    form = deim()
    form["outputs"] |= {"labels": tensor_info("labels", [1, 9], np.int64), "_count": np.array(80)}
    form["outputs"]["_pairs"] = padded(np.eye(80)[[2, 0]] * SCORES, 9).reshape(1, -1)
    form["nodes"] += [
        make_node("Constant", [], ["k"], value_ints=[9]),
        make_node("Cast", ["_count_value"], ["n"], to=7),
        make_node("TopK", ["_pairs_value", "k"], ["best", "places"]),
        make_node("Div", ["places", "n"], ["queries"]),
        make_node("Mul", ["queries", "n"], ["starts"]),
        make_node("Mod", ["places", "n"], ["labels"])
        if has_mod
        else make_node("Sub", ["places", "starts"], ["labels"]),
    ]
    objects = detect_objects(fixed_detector(tmp_path / "m.onnx", **form), picture)
    assert [one["label"] for one in objects] == ["car", "person"]


def test_further_inputs_follow_a_letterbox(picture, tmp_path):
    rows = detect_rows(fixed_detector(tmp_path / "m.onnx", **deim()), picture, "--resize", "letterbox-top-left")
    np.testing.assert_allclose(rows[:, :4], (BOXES * WIDTH).clip(0, [WIDTH, HEIGHT] * 2), atol=0.02)


def test_rf_detr_masks_cover_the_picture(picture, tmp_path):
    masks = np.full((1, 9, 16, 16), -5.0)
    masks[0, 0, 4:, :2] = masks[0, 1, :8] = 5
    model = fixed_detector(tmp_path / "m.onnx", FORMS["rf-detr"]["outputs"] | {"masks": masks})
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    first, second = (coco_masks.decode(one["mask"]) for one in detect_objects(model, picture))
    assert (first != ((y >= 8) & (x < 16))).sum() < 8 and np.array_equal(second, y < 16)


@pytest.mark.parametrize("has_softmax", [False, True])
def test_hugging_faces_files_settle_the_score_rule_and_the_preprocessing(has_softmax, picture, tmp_path):
    shares = padded(TABLE, 9) + 1e-9
    logits = np.log(np.dstack([shares, 1 - shares.sum(2)])) if has_softmax else LOGITS
    (tmp_path / "onnx").mkdir()
    model = fixed_detector(tmp_path / "onnx/model.onnx", **hugging_face(logits))
    said = kiln("detect", model, picture, status=1).stderr
    assert "detr, detr-sigmoid" in said

    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"0": "ant", "1": "bee", "2": "café"}}))
    settings = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3, "size": {"height": SIDE, "width": SIDE}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    np.testing.assert_allclose(detect_rows(model, picture), EXPECTED, atol=0.02)
    kiln("build", model, "-o", engine := tmp_path / "m.kiln")
    assert [one["label"] for one in detect_objects(engine, picture)] == ["café", "ant"]
    assert kilnrt.load(engine).metadata["kiln.head.mean"] == "127.5,127.5,127.5"


@pytest.mark.parametrize(
    ("outputs", "head", "offered"),
    [
        (hugging_face(LOGITS)["outputs"], "rtdetr", "detr-sigmoid"),
        (hugging_face(LOGITS)["outputs"], "boxes-scores", "detr-sigmoid"),
        ([padded(np.hstack([centred(LETTERBOXED), SCORES, LABELS]), 9)], "yolov10", "rtdetr"),
        ([padded(np.hstack([LETTERBOXED, SCORES, TABLE]), 3 * CELLS)], "yolov8", "yolov5"),
        ([np.hstack([0 * LABELS, LETTERBOXED, SCORES, LABELS])], "nms-rows", "yolo-nas"),
    ],
)
def test_a_head_that_does_not_fit_is_refused(outputs, head, offered, picture, tmp_path):
    model = fixed_detector(tmp_path / "m.onnx", outputs)
    assert offered in kiln("detect", model, picture, "--head", head, status=1).stderr


def undecoded(table):
    """The outputs and nodes of a model whose convolution gives `table`, as [1, N, columns], undecoded."""
    rows, columns = table.shape[1:]
    nodes = [
        make_node("Conv", ["_cells_value", "_same_value"], ["map"]),
        make_node("Squeeze", ["map", "axis"], ["columns"]),
        make_node("Transpose", ["columns"], ["output"], perm=[0, 2, 1]),
    ]
    outputs = {"output": tensor_info("output", table.shape), "_same": np.eye(columns)[..., None, None]}
    outputs["_cells"] = table[0].T.reshape(1, columns, rows, 1)
    return {"outputs": outputs, "nodes": [make_node("Constant", [], ["axis"], value_ints=[3]), *nodes]}


def repeated(row, count):
    return np.tile(np.float64(row), (1, count, 1))


FINAL = {"task": "detect", "head": "Detect", "end2end": "True"}
OFFSETS = undecoded(repeated([0.5, -0.2, 1.5, 2.5, 0.1, 0.5, 0.2], CELLS))
RAW = {"outputs": [repeated([30, 30, 9, 9, 0.1, 0.1, 0.4], CELLS).transpose(0, 2, 1)]}
LEVELS = {"outputs": [repeated([30, 30, 9, 9, 0.1, 0.1, 0.4], count) for count in (64, 16, 4)]}
PAIR = {"a": repeated([9, 9, 30, 30], 9), "b": repeated([-9, -9], 9)}


@pytest.mark.parametrize(
    ("model", "head", "cause", "offered"),
    [
        ({"outputs": [repeated([9, 9, 30, 30, 0.1, 7], 30)]}, "yolov5", "from 0 to 1", "yolov10"),
        ({"outputs": [repeated([9, 9, 30, 30, 0.1, 0], 30)], "metadata": FINAL}, "yolov5", "final", "yolov10"),
        ({"outputs": [repeated([9, 9, 30, 30, 0.1, 0], 30)], "metadata": FINAL}, "rtdetr", "corners", "yolov10"),
        ({"outputs": [repeated([9, 9, 30, 30, 0.1, 0.3], 30)]}, "corners", "whole", "yolov5"),
        ({"outputs": [repeated([30, 30, 9, 9, 0.1, 0], 30)]}, "yolov10", "wrong way round", "rtdetr"),
        ({"outputs": PAIR}, "rf-detr", "pixels", None),
        (OFFSETS, "yolov5", "decoded", "yolox"),
        (OFFSETS, "yolov8", "decoded", "yolox"),
        (RAW | {"metadata": {"task": "obb", "names": "['a', 'b']"}}, "rtdetr", "names 2", "yolov8"),
        (FORMS["deim"], "yolov4", "one class", "deim"),
        (LEVELS, "yolov5", "each stride", None),
    ],
)
def test_a_head_that_fits_only_the_shapes_is_refused(model, head, cause, offered, picture, tmp_path):
    said = kiln("detect", fixed_detector(tmp_path / "m.onnx", **model), picture, "--head", head, status=1).stderr
    message, hint = said.split("hint:")
    assert cause in message and (offered or "no --head fits") in hint and f" {head}," not in hint


def with_first_layer(path, form, size, gain):
    """The form, and a convolution of the picture whose filters have the norm `gain`."""
    form = dict(FORMS[form])
    weights = np.full((4, 3, size, size), gain / np.sqrt(3 * size * size))
    nodes = [make_node("Conv", ["pixels", "_weights_value"], ["features"], strides=[size] * 2)]
    outputs = form.pop("outputs") | {"_weights": weights, "features": tensor_info("features", [1, 4, None, None])}
    return fixed_detector(path, outputs, inputs=form.get("inputs"), nodes=[*form.get("nodes", []), *nodes])


@pytest.mark.parametrize(
    ("form", "size", "gain", "levels"),
    [("deim", 2, 1, "--mean 0 --scale 1/255"), ("deim", 16, 1, IMAGENET), ("paddle", 2, 12, "--mean 0 --scale 1/255")],
)
def test_the_graph_settles_the_levels(form, size, gain, levels, picture, tmp_path):
    model = with_first_layer(tmp_path / "m.onnx", form, size, gain)
    assert levels in kiln("build", model, "--calibrate", tmp_path, "--effort", 0).stderr


def test_levels_that_nothing_settles_are_asked_for(picture, tmp_path):
    model = with_first_layer(tmp_path / "m.onnx", "paddle", 2, 1)
    assert "--mean imagenet" in kiln("detect", model, picture, status=1).stderr
    np.testing.assert_allclose(detect_rows(model, picture, "--mean", "imagenet"), EXPECTED, atol=0.02)


def test_scores_that_were_rounded_away_are_named(picture, tmp_path):
    table = padded(np.hstack([centred(LETTERBOXED), TABLE]), CELLS).transpose(0, 2, 1)
    nodes = [
        make_node("QuantizeLinear", ["_table_value", "_step_value"], ["steps"]),
        make_node("DequantizeLinear", ["steps", "_step_value"], ["output"]),
    ]
    outputs = {"_table": table, "_step": np.array(2.5), "output": tensor_info("output", table.shape)}
    model = fixed_detector(tmp_path / "m.onnx", outputs, nodes=nodes)
    assert "kiln fix" in kiln("detect", model, picture, status=1).stderr


def test_nms_for_one_picture_refuses_a_batch(picture, tmp_path):
    inputs = [tensor_info("images", ["batch", 3, SIDE, SIDE])]
    model = fixed_detector(tmp_path / "m.onnx", FORMS["torchvision"]["outputs"], inputs=inputs)
    assert "fixed at 1 picture" in kiln("detect", model, picture, "--batch", 2, status=1).stderr
    assert "fixed at 1" in kiln("detect", model, picture, "--shape", "2x3x64x64", status=1).stderr


def test_a_yolox_keeps_its_preprocessing_behind_nms(picture, tmp_path):
    table = np.zeros((1, CELLS, 8))
    table[0, 10] = [0.5, -0.25, 1, 0, 1, 0, 0.9, 0]
    model = fixed_detector(tmp_path / "m.onnx", [table])
    kiln("fix", model, "-o", tmp_path / "fixed.onnx", "--nms", "efficient")
    kilnrt.build(model, nms=kilnrt.Nms(), effort=0).save(tmp_path / "python.kiln")
    for path in (model, tmp_path / "fixed.onnx", tmp_path / "python.kiln"):
        np.testing.assert_allclose(
            detect_rows(path, picture), [[40 - 8 * np.e, 4, 40 + 8 * np.e, 20, 0.9, 1]], atol=0.02
        )


def size_teller(path):
    """A detector of any size, whose one box's class is 1000 * height + width."""
    nodes = [
        make_node("Shape", ["images"], ["shape"]),
        make_node("Cast", ["shape"], ["sizes"], to=1),
        make_node("MatMul", ["sizes", "_weights_value"], ["told"]),
        make_node("Add", ["_row_value", "told"], ["output"]),
    ]
    outputs = {"_weights": np.outer([0, 0, 1000, 1], np.eye(6)[5]), "_row": np.array([[[0, 0, 64, 64, 0.9, 0]]])}
    outputs["output"] = tensor_info("output", [1, 1, 6])
    return fixed_detector(path, outputs, {"imgsz": "[256, 256]"}, [tensor_info("images", [1, 3, "h", "w"])], nodes)


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ([], [256_256, 256_256]),
        (["--resize", "letterbox-stride"], [160_256, 256_128]),
        (["--resize", "short-side", "--resize-to", 150], [128_224, 224_128]),
    ],
)
def test_a_dynamic_model_takes_the_pictures_proportions(options, sizes, tmp_path):
    files = [save_picture(tmp_path / f"{shape}.png", noise(*shape)) for shape in [(90, 160), (200, 50)]]
    lines = detect_lines(size_teller(tmp_path / "m.onnx"), *files, "--head=yolov10", "--precision=fp32", *options)
    assert [line["detections"][0]["class"] for line in lines] == sizes


def classifier(path, metadata=None, last="Identity"):
    """Its three logits are ten times the means of the three colours."""
    nodes = [
        make_node("ReduceMean", ["images"], ["means"], axes=[2, 3], keepdims=0),
        make_node("Mul", ["means", "ten"], ["logits"]),
        make_node(last, ["logits"], ["output"]),
    ]
    infos = [tensor_info("images", ["batch", 3, 16, 16])], [tensor_info("output", ["batch", 3])]
    return save_model(path, nodes, *infos, constants={"ten": np.float32(10)}, metadata=metadata)


@pytest.mark.sanitize
def test_classify(tmp_path):
    pixels = np.zeros((32, 96, 3), np.uint8)
    pixels[:, 24:72] = [20, 51, 30]
    file = save_picture(tmp_path / "a.png", pixels)
    shares = np.exp(np.array([20, 51, 30]) / 25.5) / np.exp(np.array([20, 51, 30]) / 25.5).sum()
    model = classifier(tmp_path / "m.onnx", {"task": "classify", "names": "['r', 'g', 'b']"}, "Softmax")
    found = kiln_json("classify", model, file, "--top", 2, "--batch", 2)["classes"]
    assert [one["label"] for one in found] == ["g", "b"]
    np.testing.assert_allclose([one["score"] for one in found], shares[1:], atol=1e-3)
    assert "kiln classify" in kiln("detect", model, file, status=1).stderr
    save_picture(file, noise(32, 96))
    assert "--resize center-crop" in kiln("build", model, "--calibrate", tmp_path).stderr

    of_logits = kilnrt.Classifier(classifier(tmp_path / "logits.onnx")).classify(pixels)
    np.testing.assert_allclose(of_logits.scores, shares[of_logits.classes], atol=1e-3)
    assert of_logits.labels == ["1", "2", "0"]


def test_an_overflow_spoils_no_batch_in_flight(tmp_path):
    """The right side of the box is a fifth of the red level, by way of values that a half cannot hold."""
    nodes = [
        make_node("Conv", ["images", "_up_value"], ["large"]),
        make_node("Conv", ["large", "_down_value"], ["small"], pads=[1] * 4),
        make_node("ReduceMax", ["small"], ["peaks"], axes=[2, 3], keepdims=0),
        make_node("Add", ["_row_value", "peaks"], ["output"]),
    ]
    up, down = np.zeros((16, 3, 1, 1)), np.zeros((6, 16, 3, 3))
    up[0, 0], down[2, 0, 1, 1] = 4000, 1 / 20000
    outputs = {"_up": up, "_down": down, "_row": np.array([[[0, 0, 0, 9, 0.9, 0]]])}
    outputs["output"] = tensor_info("output", [1, 1, 6])
    model = fixed_detector(tmp_path / "m.onnx", outputs, nodes=nodes)
    detector = kilnrt.Detector(model, traits=kilnrt.Traits(head="yolov10", scale=[1]))
    levels = [10, 200, 250, 12]
    found = detector.detect_batch([np.full((SIDE, SIDE, 3), level, np.uint8) for level in levels])
    np.testing.assert_allclose([5 * one.boxes[0, 2] for one in found], levels, rtol=0.01)
