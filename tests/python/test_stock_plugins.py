"""TensorRT's stock plugins and mmdeploy's, against ONNX Runtime, OpenCV and plain implementations."""

import itertools
import math

import cv2
import numpy as np
import pytest
from harness import tensor_info
from model_runner import DEVICE, RefusedError, Runner, assert_same, onnx_runtime
from onnx import helper, numpy_helper

RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def one_node(op, inputs, outputs=1, domain="", constants=(), **attributes):
    names, results = [f"x{i}" for i in range(len(inputs))], [f"y{i}" for i in range(outputs)]
    given = {name: value for i, (name, value) in enumerate(zip(names, inputs, strict=True)) if i not in constants}
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        "plugin",
        [tensor_info(name, value.shape, value.dtype) for name, value in given.items()],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(inputs[i], names[i]) for i in constants],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9), given


def standard(op, *inputs, **attributes):
    return onnx_runtime(*one_node(op, inputs, **attributes))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with Runner(DEVICE, tmp_path_factory.mktemp("plugins")) as runner:
        yield lambda op, *inputs, **attributes: runner(*one_node(op, inputs, domain="mmdeploy", **attributes))


def bilinear(planes, y, x):
    """With zeros outside."""
    total = np.zeros(planes.shape[:-2], np.float32)
    for row, column in itertools.product((math.floor(y), math.floor(y) + 1), (math.floor(x), math.floor(x) + 1)):
        if 0 <= row < planes.shape[-2] and 0 <= column < planes.shape[-1]:
            total += planes[..., row, column] * (1 - abs(y - row)) * (1 - abs(x - column))
    return total


def clamped(planes, y, x):
    return bilinear(planes, np.clip(y, 0, planes.shape[-2] - 1), np.clip(x, 0, planes.shape[-1] - 1))


def pooled(planes, start, cell, samples, side, offset=0.5, combine=np.mean):
    """`start`, `cell` and `samples` are pairs for y and x."""
    result = np.zeros((len(planes), side, side), np.float32)
    for at in np.ndindex(side, side):
        places = [start + cell * (at + (np.array(each) + offset) / samples) for each in np.ndindex(*samples)]
        result[:, at[0], at[1]] = combine([clamped(planes, *place) for place in places], axis=0)
    return result


def regions(count, size):
    corners = np.sort(RNG.uniform(0, 1, (count, 2, 2)), 1)
    scales = 2.0 ** -(np.arange(count) % 4)[:, None, None]
    return (size * corners * scales).reshape(count, 4).astype(np.float32)


@pytest.mark.parametrize(("mode", "padding"), [(0, 0), (1, 1), (0, 2)])
def test_grid_sampler(run, mode, padding):
    x, grid = noise(2, 3, 5, 6), noise(2, 4, 3, 2)
    names = {"mode": ["bilinear", "nearest"][mode], "padding_mode": ["zeros", "border", "reflection"][padding]}
    got = run("grid_sampler", x, grid, interpolation_mode=mode, padding_mode=padding, align_corners=mode)
    assert_same(got, standard("GridSample", x, grid, align_corners=mode, **names))


def test_gather_topk(run):
    x, indices = noise(2, 9, 4), RNG.integers(0, 9, (2, 5), np.int32)
    assert_same(run("GatherTopk", x, indices), [np.take_along_axis(x, indices[..., None], 1)])


def test_grid_priors(run):
    anchors = noise(3, 4)
    got = run("GridPriorsTRT", anchors, noise(2, 0), noise(5, 0), stride_h=8, stride_w=4)
    assert_same(got, [np.concatenate([anchors + np.float32([4 * x, 8 * y] * 2) for y, x in np.ndindex(2, 5)])])


def test_instance_normalization(run):
    inputs = noise(2, 3, 4, 5), noise(3), noise(3)
    assert_same(
        run("TRTInstanceNormalization", *inputs, epsilon=0.1), standard("InstanceNormalization", *inputs, epsilon=0.1)
    )


def test_deformable_convolutions(run):
    x, offsets, mask, weights, bias = (
        noise(2, 4, 7, 6),
        noise(2, 36, 4, 4),
        noise(2, 18, 4, 4),
        noise(6, 2, 3, 3),
        noise(6),
    )

    def expected(mask, bias):
        y = np.zeros((2, 6, 4, 4), np.float32) + bias[:, None, None]
        for n, group, i, j, row, column in np.ndindex(2, 2, 3, 3, 4, 4):
            tap = 9 * group + 3 * i + j
            dy, dx = offsets[n, 2 * tap : 2 * tap + 2, row, column]
            sample = bilinear(x[n, 2 * group : 2 * group + 2], 2 * row - 1 + i + dy, column + j + dx)
            filters = slice(3 * group, 3 * group + 3)
            y[n, filters, row, column] += weights[filters, :, i, j] @ sample * mask[n, tap, row, column]
        return [y]

    mmcv = {"stride": [2, 1], "dilation": [1, 1], "groups": 2, "deform_groups": 2}
    got = run("MMCVModulatedDeformConv2d", x, offsets, mask, weights, bias, constants=(3, 4), padding=[1, 0], **mmcv)
    assert_same(got, expected(mask, bias), atol=1e-4)
    stock = {"stride": [1, 2], "padding": [0, 1], "dilation": [1, 1], "group": 2, "deformable_group": 2}
    assert_same(run("ModulatedDeformConv2d", x, offsets, mask, weights, bias, constants=(3, 4), **stock), got)
    got = run("MMCVDeformConv2d", x, offsets, weights, constants=(2,), padding=[1, 1, 0, 0], **mmcv)
    assert_same(got, expected(np.ones_like(mask), 0 * bias), atol=1e-4)
    with pytest.raises(RefusedError, match="offsets of shape 2x36x4x4 do not suit"):
        run("MMCVDeformConv2d", x, offsets, weights)


def test_deformable_attention(run):
    sizes, starts = np.int32([[3, 4], [2, 2]]), np.int32([0, 12])
    values, places, weights = noise(2, 16, 2, 8), noise(2, 3, 2, 2, 3, 2) / 3 + 0.5, noise(2, 3, 2, 2, 3)
    expected = np.zeros((2, 3, 2, 8), np.float32)
    for n, query, head, level, point in np.ndindex(weights.shape):
        (height, width), (x, y) = sizes[level], places[n, query, head, level, point]
        planes = values[n, starts[level] :, head][: height * width].T.reshape(8, height, width)
        expected[n, query, head] += weights[n, query, head, level, point] * bilinear(
            planes, y * height - 0.5, x * width - 0.5
        )
    inputs = values, sizes, starts, places, weights
    assert_same(run("MultiscaleDeformableAttnPlugin_TRT", *inputs, constants=(1, 2)), [expected])
    assert_same(run("MMCVMultiScaleDeformableAttention", *inputs), [expected.reshape(2, 3, 16)])


@pytest.mark.parametrize("crop", [(3, 4), (1, 2)])
def test_crop_and_resize(run, crop):
    x, boxes = noise(2, 3, 5, 7), RNG.uniform(-0.2, 1.2, (2, 4, 4)).astype(np.float32)
    boxes[0, 0] = [0.1, 0.3, 1, 1]
    expected = np.zeros((2, 4, 3, *crop), np.float32)
    for n, box, i, j in np.ndindex(2, 4, *crop):
        y1, x1, y2, x2 = boxes[n, box].astype(float)
        row, column = np.linspace(y1, y2, crop[0])[i] if crop[0] > 1 else (y1 + y2) / 2, np.linspace(x1, x2, crop[1])[j]
        if 0 <= row <= 1 and 0 <= column <= 1:
            expected[n, box, :, i, j] = bilinear(x[n], 4 * row, 6 * column)
    assert_same(run("CropAndResizeDynamic", x, boxes[..., None], crop_height=crop[0], crop_width=crop[1]), [expected])


@pytest.mark.parametrize("half_pixel", [0, 1])
def test_roi_align(run, half_pixel):
    x, boxes, pictures = noise(2, 3, 8, 8), regions(5, 16), np.int64([0, 1, 1, 0, 1])
    sizes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    transform = ["output_half_pixel", "half_pixel"][half_pixel]
    expected = standard("RoiAlign", x, boxes, pictures, coordinate_transformation_mode=transform, **sizes)
    assert_same(
        run("ROIAlign_TRT", x, boxes, np.int32(pictures), coordinate_transformation_mode=half_pixel, **sizes), expected
    )
    rows = np.float32(np.c_[pictures, boxes])
    assert_same(run("MMCVRoiAlign", x, rows, aligned=half_pixel, mode="avg", **sizes), expected)


@pytest.mark.parametrize("pool_mode", [0, 1])
def test_multi_level_roi_align(run, pool_mode):
    levels, boxes = [noise(2, 3, 64 // stride, 64 // stride) for stride in (4, 8, 16)], regions(12, 64)
    expected, used = [], set()
    for i, (x1, y1, x2, y2) in enumerate(boxes):
        level = int(np.clip(np.log2(np.sqrt((x2 - x1) * (y2 - y1)) / 3), 0, 2))
        start, extent = np.array([y1, x1]) / (4 << level) - 0.5, np.array([y2 - y1, x2 - x1]) / (4 << level)
        expected.append(
            pooled(levels[level][i % 2], start, extent / 2, (2, 2), 2, combine=[np.max, np.mean][pool_mode])
        )
        used.add(level)
    assert used == {0, 1, 2}
    attributes = {"featmap_strides": [4.0, 8.0, 16.0], "finest_scale": 3, "output_height": 2, "output_width": 2}
    rows = np.float32(np.c_[np.arange(12) % 2, boxes])
    assert_same(
        run("MMCVMultiLevelRoiAlign", rows, *levels, aligned=1, pool_mode=pool_mode, **attributes), [np.array(expected)]
    )


@pytest.mark.parametrize(("transform", "ratio"), [(2, 0), (1, 2), (0, 0), (-1, 1)])
def test_pyramid_roi_align(run, transform, ratio):
    levels = [noise(2, 3, 32 >> level, 16 >> level) for level in range(4)]
    boxes = regions(16, np.array([70, 140])).reshape(2, 8, 4)
    boxes[0, :2] = [[9, 9, 9, 9], [60, 120, -5, 3]]
    expected = np.zeros((2, 8, 3, 2, 2), np.float32)
    for n, box in np.ndindex(2, 8):
        low, high = np.clip(np.sort(boxes[n, box].reshape(2, 2), 0)[:, ::-1] / [128, 64], 0, 1)
        x = levels[sum(np.prod((high - low) * [128, 64]) > 8**2 * 4**k for k in range(3))][n]
        size = np.array(x.shape[1:]) - (transform < 0)
        cell = (high - low) * size / (1 if transform < 0 else 2)
        samples = (ratio, ratio) if ratio else np.maximum(np.ceil(cell), 1).astype(int)
        expected[n, box] = pooled(x, low * size - (transform == 2) / 2, cell, samples, 2, (transform > 0) / 2)
    attributes = {"pooled_size": 2, "image_size": [128, 64], "fpn_scale": 16, "sampling_ratio": ratio}
    assert_same(run("PyramidROIAlign_TRT", boxes, *levels, roi_coords_transform=transform, **attributes), [expected])


def exact_iou(a, b):
    _, points = cv2.rotatedRectangleIntersection(*((box[:2], box[2:4], math.degrees(box[4])) for box in (a, b)))
    shared = 0 if points is None else cv2.contourArea(cv2.convexHull(points))
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def prob_iou(a, b):
    def covariance(box):
        turn = np.array([[math.cos(box[4]), -math.sin(box[4])], [math.sin(box[4]), math.cos(box[4])]])
        return turn @ np.diag(np.square(box[2:4]) / 12) @ turn.T

    first, second, apart = covariance(a), covariance(b), np.subtract(a[:2], b[:2])
    mean, det = (first + second) / 2, np.linalg.det
    distance = apart @ np.linalg.solve(mean, apart) / 8 + math.log(det(mean) / math.sqrt(det(first) * det(second))) / 2
    return 1 - math.sqrt(1 - math.exp(-distance))


def survivors(boxes, scores, overlap):
    """Boxes and classes, best first, at a score of 0.3 and an overlap of 0.3."""
    kept = []
    for box, label in sorted(np.argwhere(scores > 0.3).tolist(), key=lambda pair: -scores[tuple(pair)]):
        if all(label != other or overlap(boxes[better].tolist(), boxes[box].tolist()) < 0.3 for better, other in kept):
            kept.append((box, label))
    assert 10 < len(kept) < 60
    return np.array(kept).T


def up_to_60(rows, fill, dtype=np.float32):
    return np.concatenate([rows, np.full((60 - len(rows), *rows.shape[1:]), fill)]).astype(dtype)[None]


TURNED = np.float32(np.c_[RNG.uniform(0, 30, (70, 2)), RNG.uniform(4, 20, (70, 2)), RNG.uniform(-4, 4, 70)])
SCORES = RNG.uniform(size=(70, 2)).astype(np.float32)
CORNERS = np.c_[TURNED[:, :2] - TURNED[:, 2:4] / 2, TURNED[:, :2] + TURNED[:, 2:4] / 2]
THRESHOLDS = {"score_threshold": 0.3, "iou_threshold": 0.3}
MMDEPLOY = {"num_classes": 2, "background_label_id": -1, "topk": 70, "keep_topk": 60, "clip_boxes": 0, **THRESHOLDS}


def test_upright_nms_with_indices(run):
    at, labels = survivors(TURNED * np.float32([1, 1, 1, 1, 0]), SCORES, exact_iou)
    got = run("TRTBatchedNMS", CORNERS[None, :, None], SCORES[None], outputs=3, return_index=1, **MMDEPLOY)
    rows = up_to_60(np.c_[CORNERS[at], SCORES[at, labels]], 0)
    assert_same(got, [rows, up_to_60(labels, -1, np.int32), up_to_60(at, -1, np.int32)])
    got = run("EfficientIdxNMS_TRT", CORNERS[None], SCORES[None], outputs=5, max_output_boxes=60, **THRESHOLDS)
    integers = up_to_60(labels, 0, np.int32), up_to_60(at, 0, np.int32)
    assert_same(got, [np.int32([[len(at)]]), rows[..., :4], rows[..., 4], *integers])


def test_mmdeploy_rotated_nms(run):
    at, labels = survivors(TURNED, SCORES, exact_iou)
    got = run("TRTBatchedRotatedNMS", TURNED[None, :, None], SCORES[None], outputs=2, **MMDEPLOY)
    assert_same(got, [up_to_60(np.c_[TURNED[at], SCORES[at, labels]], 0), up_to_60(labels, -1, np.int32)])


@pytest.mark.parametrize("box_coding", [0, 1])
def test_efficient_rotated_nms(run, box_coding):
    at, labels = survivors(TURNED, SCORES, prob_iou)
    corners = np.c_[CORNERS, TURNED[:, 4]]
    boxes = TURNED if box_coding else corners
    got = run(
        "EfficientRotatedNMS_TRT",
        boxes[None],
        SCORES[None],
        outputs=4,
        max_output_boxes=60,
        box_coding=box_coding,
        **THRESHOLDS,
    )
    kept = up_to_60(corners[at], 0), up_to_60(SCORES[at, labels], 0), up_to_60(labels, 0, np.int32)
    assert_same(got, [np.int32([[len(at)]]), *kept])
