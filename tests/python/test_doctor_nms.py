"""NMS that is appended or converted, against a plain implementation."""

import numpy as np
import pytest
from faulty_models import assert_same, findings, fixed, model_of, reference, saved
from harness import kiln, run_model, tensor_info
from onnx import helper

CLASSES, KEPT, CELLS = 3, 12, 16 + 4 + 1
GRID = np.array([(x, y, s) for s in (8, 16, 32) for y in range(32 // s) for x in range(32 // s)], np.float32)


def boxes_and_scores(count):
    random = np.random.default_rng(count)
    boxes = np.concatenate([random.uniform(0, 32, (2, count, 2)), random.uniform(8, 24, (2, count, 2))], 2)
    scores = random.random((2, count, CLASSES)) ** 4
    scores[1, 4:] = 0
    return boxes.astype(np.float32), scores.astype(np.float32)


def corners_of(boxes):
    return np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)


def overlap(a, b, margin):
    shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + margin, 0, None))
    return shared / (np.prod(a[2:] - a[:2] + margin) + np.prod(b[2:] - b[:2] + margin) - shared)


def suppress(corners, scores, agnostic=False, margin=0, unused_class=0):
    """Count, boxes, scores and classes."""
    counts, rows = [], np.zeros((len(scores), KEPT, 6), np.float32)
    rows[..., 5] = unused_class
    for boxes, table, result in zip(corners, scores, rows, strict=True):
        kept = []
        for box, label in sorted(np.argwhere(table > 0.25), key=lambda pair: -table[tuple(pair)]):
            if all(overlap(boxes[box], row[:4], margin) <= 0.45 for row in kept if agnostic or row[5] == label):
                kept.append(np.array([*boxes[box], table[box, label], label]))
        counts.append([min(len(kept), KEPT)])
        result[: len(kept)] = kept[:KEPT]
    return [np.array(counts), rows[..., :4], rows[..., 4], rows[..., 5]]


def head(kind):
    """A model that passes on a table, that table, and the boxes and scores that it stands for."""
    boxes, scores = boxes_and_scores(3 * CELLS if kind == "yolov5" else CELLS)
    objectness = np.linspace(0.8, 1, boxes.shape[1], dtype=np.float32)[None, :, None].repeat(2, 0)
    table = np.concatenate([boxes, objectness, scores / objectness], 2)
    if kind == "yolov8":
        table = np.concatenate([boxes, scores], 2).transpose(0, 2, 1)
    if kind == "yolox":
        table[..., :2] = boxes[..., :2] / GRID[:, 2:] - GRID[:, :2]
        table[..., 2:4] = np.log(boxes[..., 2:] / GRID[:, 2:])
    shape = ",".join(map(str, table.shape))
    model = model_of(12, f"(float[2,3,32,32] images, float[{shape}] t) => (float[{shape}] y) {{ y = Identity(t) }}")
    inputs = {"images": np.zeros((2, 3, 32, 32), np.float32), "t": np.ascontiguousarray(table)}
    return model, inputs, corners_of(boxes), scores


def run_in_kiln(folder, inputs):
    return run_model(folder / "fixed.onnx", inputs, "--precision", "fp32")


@pytest.mark.parametrize("form", ["efficient", "batched", "standard"])
@pytest.mark.parametrize("kind", ["yolov5", "yolov8", "yolox"])
def test_nms_is_appended(kind, form, tmp_path):
    model, inputs, corners, scores = head(kind)
    named = ("--head", kind) if kind == "yolox" else ()
    result, _ = fixed(saved(model, tmp_path), "--nms", form, "--max-detections", KEPT, "--tensorrt", "8.6", *named)
    assert [output.name for output in result.graph.output] == ["num_dets", "det_boxes", "det_scores", "det_classes"]
    got = reference(result, inputs) if form == "standard" else run_in_kiln(tmp_path, inputs)
    assert_same(got, suppress(corners, scores, unused_class=-1 if form == "batched" else 0))


def test_standard_nms_across_classes(tmp_path):
    model, inputs, corners, scores = head("yolov5")
    result, _ = fixed(saved(model, tmp_path), "--nms", "standard", "--max-detections", KEPT, "--class-agnostic")
    assert_same(reference(result, inputs), suppress(corners, scores, agnostic=True))


def test_an_unclear_head_is_asked_for(tmp_path):
    path = saved(head("yolox")[0], tmp_path)
    assert "--head" in kiln("fix", path, "-o", tmp_path / "fixed.onnx", "--nms", "efficient", status=1).stderr
    assert not (tmp_path / "fixed.onnx").exists()


BATCHED = {"shareLocation": 1, "backgroundLabelId": -1, "numClasses": CLASSES, "topK": 100, "keepTopK": KEPT}
BATCHED |= {"scoreThreshold": 0.25, "iouThreshold": 0.45, "isNormalized": 0, "clipBoxes": 0}
EFFICIENT = {"background_class": [-1], "box_coding": [0], "max_output_boxes": KEPT, "score_activation": 0}
EFFICIENT |= {"score_threshold": 0.25, "iou_threshold": 0.45}


def plugin(op_type, **changes):
    is_batched = op_type.startswith("Batched")
    outputs = [
        tensor_info("count", [2] if op_type == "BatchedNMS_TRT" else [2, 1], np.int32),
        tensor_info("kept", [2, KEPT, 4]),
        tensor_info("best", [2, KEPT]),
        tensor_info("classes", [2, KEPT], np.float32 if is_batched else np.int32),
    ]
    attributes = {k: v for k, v in ((BATCHED if is_batched else EFFICIENT) | changes).items() if v is not None}
    node = helper.make_node(op_type, ["boxes", "scores"], [o.name for o in outputs], domain="TRT", **attributes)
    inputs = [tensor_info("boxes", [2, 40, 1, 4]), tensor_info("scores", [2, 40, CLASSES])]
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("TRT", 1)]
    return helper.make_model(helper.make_graph([node], "nms", inputs, outputs), opset_imports=opsets, ir_version=8)


@pytest.mark.parametrize(
    ("op_type", "changes", "options", "code"),
    [
        ("BatchedNMSDynamic_TRT", {}, "--tensorrt 11", "missing-plugin"),
        ("BatchedNMS_TRT", {}, "--tensorrt 11 --nms standard", "nms-form"),
        ("BatchedNMSDynamic_TRT", {}, "--tensorrt 7.1", "missing-plugin"),
        ("EfficientNMS_TRT", {}, "--tensorrt 7.2", "missing-plugin"),
        ("EfficientNMS_TRT", {"score_activation": None}, "--tensorrt 8.6", "nms-missing-attribute"),
        ("BatchedNMSDynamic_TRT", {"topK": 11}, "", "nms-top-k"),
        ("BatchedNMSDynamic_TRT", {"clipBoxes": 1}, "", "nms-clipped-boxes"),
    ],
)
def test_a_plugin_is_converted_or_set_right(op_type, changes, options, code, tmp_path):
    result, report = fixed(saved(plugin(op_type, **changes), tmp_path), *options.split())
    assert code in [finding["code"] for finding in report["repaired"]]
    boxes, scores = boxes_and_scores(40)
    inputs = {"boxes": corners_of(boxes)[:, :, None], "scores": scores}
    got = reference(result, inputs) if "standard" in options else run_in_kiln(tmp_path, inputs)
    is_batched = op_type.startswith("Batched")
    expected = suppress(corners_of(boxes), scores, margin=int(is_batched), unused_class=-int(is_batched))
    assert_same(got, [expected[0].ravel() if op_type == "BatchedNMS_TRT" else expected[0], *expected[1:]])


def test_clipping_suits_boxes_that_are_fractions(tmp_path):
    assert not findings(saved(plugin("BatchedNMS_TRT", isNormalized=1, clipBoxes=1), tmp_path), status=0)


@pytest.mark.parametrize(("names", "disagrees"), [("{0: 'a', 1: \"it's, b\", 2: 'c'}", False), ("['a', 'b']", True)])
def test_the_class_count_is_held_against_the_names(names, disagrees, tmp_path):
    model = head("yolov5")[0]
    helper.set_model_props(model, {"names": names})
    assert ("class-count" in findings(saved(model, tmp_path), status=0)) == disagrees
