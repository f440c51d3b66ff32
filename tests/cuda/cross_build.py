"""Builds engines for every GPU with each NVRTC, and needs no GPU. scripts/cross-build installs them and runs this."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
from harness import kiln, kiln_json, save_model, tensor_info

TARGETS = {
    11: [60, 61, 70, 72, 75, 80, 86, 87, 89],
    12: [60, 61, 70, 75, 80, 86, 87, 89, 90, 100, 120],
    13: [75, 80, 86, 87, 89, 90, 100, 110, 120],
}
JETPACKS = {(11, 72): "5.1", (11, 87): "5", (12, 87): "6.2", (13, 110): "7"}


def weights(*shape):
    return np.random.default_rng(1).normal(0, 0.1, shape).astype(np.float32)


def convolutions(path, channels=512):
    """A stem, then an FP16 and an INT8 layer. By default their weights are too large for a chain."""
    nodes = [
        make_node("Conv", ["x", "w0"], ["a"], strides=[2, 2], pads=[1] * 4),
        make_node("Conv", ["a", "w1"], ["b"], pads=[1] * 4),
        make_node("QuantizeLinear", ["b", "scale", "zero"], ["q"]),
        make_node("DequantizeLinear", ["q", "scale", "zero"], ["c"]),
        make_node("DequantizeLinear", ["w2", "scale", "zero"], ["w"]),
        make_node("Conv", ["c", "w"], ["y"]),
    ]
    constants = {"w0": weights(channels, 3, 3, 3), "w1": weights(channels, channels, 3, 3)}
    constants |= {"scale": np.float32(0.1), "zero": np.int8(0)}
    constants["w2"] = (weights(channels, channels, 1, 1) * 200).astype(np.int8)
    return save_model(path, nodes, [tensor_info("x", [1, 3, 32, 32])], [tensor_info("y", None)], constants=constants)


def other_layers(path):
    """One layer for each of the remaining kernels that detectors use."""
    nms = {"score_threshold": 0.25, "iou_threshold": 0.5, "max_output_boxes": 10, "background_class": -1}
    nms |= {"score_activation": 0, "box_coding": 0}
    pool = {"kernel_shape": [5, 5], "pads": [2] * 4}
    nodes = [
        make_node("Conv", ["x", "depthwise"], ["a"], group=16, pads=[1] * 4),
        make_node("MaxPool", ["a"], ["b"], **pool),
        make_node("MaxPool", ["b"], ["c"], **pool),
        make_node("AveragePool", ["c"], ["d"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Resize", ["d", "", "twice"], ["e"], mode="linear"),
        make_node("GridSample", ["e", "grid"], ["f"]),
        make_node("MatMul", ["f", "a"], ["g"]),
        make_node("Softmax", ["g"], ["h"]),
        make_node("TopK", ["h", "four"], ["values", "positions"]),
        make_node("GatherElements", ["g", "positions"], ["i"], axis=3),
        make_node("Reshape", ["i", "rows"], ["boxes"]),
        make_node("Reshape", ["values", "rows"], ["scores"]),
        make_node("EfficientNMS_TRT", ["boxes", "scores"], ["n", "k", "s", "l"], **nms),
    ]
    constants = {"depthwise": weights(16, 1, 3, 3), "twice": np.float32([1, 1, 2, 2]), "grid": weights(1, 16, 16, 2)}
    constants |= {"four": [4], "rows": [1, -1, 4]}
    return save_model(path, nodes, [tensor_info("x", [1, 16, 16, 16])], [tensor_info("k", None)], constants=constants)


def bounded_layers(path):
    """A count, a check of it, and the NMS of rotated boxes."""
    nms = {"keep_topk": 4, "background_label_id": -1}
    nodes = [
        make_node("NonZero", ["scores"], ["found"]),
        make_node("Squeeze", ["found", "one"], ["place"]),
        make_node("TRTBatchedRotatedNMS", ["boxes", "scores"], ["kept", "labels"], **nms),
        make_node("EfficientRotatedNMS_TRT", ["boxes", "scores"], ["n", "k", "s", "l"]),
    ]
    inputs = [tensor_info("boxes", [1, 4, 5]), tensor_info("scores", [1, 4, 512])]
    outputs = [tensor_info("place", None, np.int64), tensor_info("kept", None), tensor_info("k", None)]
    return save_model(path, nodes, inputs, outputs, constants={"one": [1]})


def build(model, major, sm, *options):
    """The engine's layers. A kernel that fails to compile is only a warning to the builder, but a failure here."""
    jetpack = JETPACKS.get((major, sm))
    version = ["--jetpack", jetpack] if jetpack else ["--cuda-version", major]
    env = {
        "KILN_NVRTC_DIR": f"{os.environ['KILN_NVRTC_ROOT']}/{major}/nvidia/*/lib",
        "KILN_CACHE_DIR": str(model.parent),
    }
    engine = model.with_suffix(".kiln")
    done = kiln("build", model, "-o", engine, "--target", f"sm_{sm}", *version, *options, env=env)
    assert "warning" not in done.stderr
    layers = kiln_json("inspect", engine)["layers"]
    assert all(layer["tactic"] != "reference" for layer in layers)
    return layers


@pytest.mark.parametrize(("major", "sm"), [(major, sm) for major, targets in TARGETS.items() for sm in targets])
def test_convolutions_take_the_fastest_instructions(tmp_path, major, sm):
    layers = build(convolutions(tmp_path / "model.onnx"), major, sm)
    families = {60: "half2 tiled", 61: "tiled dp4a", 70: "wmma dp4a", 72: "wmma wmma", 90: "wgmma wgmma"}
    taken = [layer["tactic"].split()[0].removesuffix("-fp16-sums") for layer in layers[1:]]
    assert taken == families.get(sm, "mma mma").split()
    assert layers[-1]["precision"] == "int8"


@pytest.mark.parametrize(("major", "sm"), [(11, 75), (11, 87), (12, 89), (12, 90), (13, 90), (13, 120)])
def test_chains_compile(tmp_path, major, sm):
    assert build(convolutions(tmp_path / "model.onnx", 32), major, sm)[0]["tactic"].startswith("chain")


@pytest.mark.parametrize(("major", "sm"), [(11, 75), (11, 87), (12, 89), (13, 120)])
def test_fp16_sums_compile(tmp_path, monkeypatch, major, sm):
    monkeypatch.setenv("KILN_FP16_SUMS", "on")
    assert build(convolutions(tmp_path / "model.onnx"), major, sm)[1]["tactic"].startswith("mma-fp16-sums")


@pytest.mark.parametrize(("major", "sm"), [(11, 72), (12, 70)])
def test_volta_multiplies_activations_on_tensor_cores(tmp_path, major, sm):
    nodes = [
        make_node("MatMul", ["x", "w"], ["a"]),
        make_node("Transpose", ["a"], ["turned"], perm=[0, 2, 1]),
        make_node("MatMul", ["a", "turned"], ["scores"]),
        make_node("Softmax", ["scores"], ["shares"], axis=-1),
        make_node("MatMul", ["shares", "a"], ["b"]),
        make_node("MatMul", ["turned", "b"], ["y"]),
    ]
    ports = [tensor_info("x", [1, 80, 32])], [tensor_info("y", None)]
    layers = build(save_model(tmp_path / "model.onnx", nodes, *ports, constants={"w": weights(32, 32)}), major, sm)
    assert {"wmma-attention", "wmma-matmul"} <= {layer["tactic"].split()[0] for layer in layers}


@pytest.mark.parametrize(
    ("major", "sm", "precision"),
    [(11, 61, "fp16"), (11, 72, "fp16"), (11, 87, "fp16"), (12, 75, "fp16"), (13, 90, "fp32")],
)
def test_other_layers_have_kernels(tmp_path, major, sm, precision):
    assert len(build(other_layers(tmp_path / "model.onnx"), major, sm, "--precision", precision)) >= 9


@pytest.mark.parametrize(("major", "sm"), [(11, 60), (12, 87), (13, 120)])
def test_bounded_layers_compile(tmp_path, major, sm):
    layers = build(bounded_layers(tmp_path / "model.onnx"), major, sm)
    assert {"non-zero", "assertion", "nms"} <= {layer["tactic"] for layer in layers}
