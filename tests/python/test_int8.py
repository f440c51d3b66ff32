"""Quantized models, as other tools write them, against ONNX Runtime."""

import os

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from harness import kiln, kiln_json, run_model, save_model, tensor_info
from onnx import helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

DEVICE = os.environ.get("KILN_TEST_DEVICE", "cpu")
SHAPE = (1, 8, 12, 12)


def sample(seed):
    return {"x": np.random.default_rng(seed).random(SHAPE, np.float32)}


def float_model(path, opset=13):
    """Conv + SiLU, Conv + ReLU with a residual, pooling, a resize and a Concat."""
    random, node = np.random.default_rng(0), helper.make_node
    constants = {"twice": np.array([1, 1, 2, 2], np.float32), "no_region": np.zeros(0, np.float32)}

    def conv(name, source, filters, channels, size):
        weights = random.normal(0, (channels * size * size) ** -0.5, (filters, channels, size, size))
        constants[f"{name}.w"] = weights.astype(np.float32)
        constants[f"{name}.b"] = random.normal(0, 0.1, filters).astype(np.float32)
        return node("Conv", [source, f"{name}.w", f"{name}.b"], [name], name, pads=[size // 2] * 4)

    nodes = [
        conv("a", "x", 16, 8, 3),
        node("Sigmoid", ["a"], ["gate"]),
        node("Mul", ["a", "gate"], ["silu"]),
        conv("b", "silu", 16, 16, 3),
        node("Relu", ["b"], ["relu"]),
        node("Add", ["silu", "relu"], ["sum"]),
        node("MaxPool", ["sum"], ["pool"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Resize", ["pool", "no_region", "twice"], ["up"]),
        node("Concat", ["silu", "up"], ["both"], axis=1),
        conv("c", "both", 6, 32, 1),
    ]
    if opset < 13:  # operators whose spelling changed in opset 13
        nodes += [
            node("Split", ["c"], ["part", "rest"], axis=1, split=[4, 2]),
            node("Unsqueeze", ["part"], ["tall"], axes=[0]),
            node("Softmax", ["tall"], ["shares"], axis=3),
            node("ReduceSum", ["shares"], ["y"], axes=[0], keepdims=0),
        ]
    output = tensor_info(nodes[-1].output[0], [None] * 4)
    return save_model(path, nodes, [tensor_info("x", SHAPE)], [output], constants=constants, opset=opset)


def reference(model, inputs):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run(None, inputs)[0]


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def int8_share(engine):
    layers = kiln_json("inspect", engine)["layers"]
    return sum(x["flops"] for x in layers if x["precision"] == "int8") / sum(x["flops"] for x in layers)


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = [sample(seed) for seed in range(4)]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize(
    "options",
    [
        {"per_channel": True},
        {"activation_type": QuantType.QUInt8},
        {"extra_options": {"ActivationSymmetric": True, "AddQDQPairToWeight": True, "DedicatedQDQPair": True}},
        # Seven-bit weights keep ONNX Runtime's own AVX2 kernels from saturating.
        {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8, "reduce_range": True},
        {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
    ],
    ids=["per channel", "uint8", "float weights", "qlinear", "weight zero points"],
)
def test_a_quantized_model_runs_in_int8(tmp_path, options):
    model, engine = tmp_path / "quantized.onnx", tmp_path / "model.kiln"
    quantization.quantize_static(float_model(tmp_path / "float.onnx"), model, Samples(), **options)
    kiln("build", model, "-o", engine, "--device", DEVICE, "--effort", 0)
    assert int8_share(engine) == 1
    assert error(run_model(engine, sample(9))[0], reference(model, sample(9))) < 0.02


def test_a_dynamically_quantized_model_agrees(tmp_path):
    model = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(float_model(tmp_path / "float.onnx"), model, weight_type=QuantType.QUInt8)
    assert error(run_model(model, sample(9), "--device", DEVICE)[0], reference(model, sample(9))) < 0.005


@pytest.mark.parametrize(
    ("op", "x_shape", "w_shape"),
    [("ConvInteger", (1, 16, 6, 6), (16, 16, 3, 3)), ("MatMulInteger", (2, 5, 64), (64, 32))],
)
def test_integer_sums_are_exact_with_weights_past_int8(tmp_path, op, x_shape, w_shape):
    random = np.random.default_rng(0)
    x, weights = (random.integers(0, 256, shape, np.uint8) for shape in (x_shape, w_shape))
    model = save_model(
        tmp_path / "model.onnx",
        [helper.make_node(op, ["x", "w", "x_zero", "w_zero"], ["y"])],
        [tensor_info("x", x_shape, np.uint8)],
        [tensor_info("y", None, np.int32)],
        constants={"w": weights, "x_zero": np.uint8(3), "w_zero": np.uint8(7)},
    )
    np.testing.assert_array_equal(run_model(model, {"x": x}, "--device", DEVICE)[0], reference(model, {"x": x}))


@pytest.mark.parametrize("opset", [12, 13])
def test_calibration_goes_to_a_cache_and_on_to_symmetric_qdq(tmp_path, opset):
    model, cache, fixed = float_model(tmp_path / "float.onnx", opset), tmp_path / "m.cache", tmp_path / "qdq.onnx"
    (tmp_path / "samples").mkdir()
    for seed in range(4):
        np.save(tmp_path / "samples" / f"{seed}.npy", sample(seed)["x"])
    kiln("build", model, "-o", tmp_path / "m.kiln", "--calibrate", tmp_path / "samples", "--save-ranges", cache)
    kiln("fix", model, "-o", fixed, "--ranges", cache)

    onnx.checker.check_model(fixed, full_check=True)
    graph = onnx.load(fixed).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    quantizers = [node for node in graph.node if node.op_type == "QuantizeLinear"]
    assert len(quantizers) == 6
    assert all((constants[q.input[1]] > 0).all() and not constants[q.input[2]].any() for q in quantizers)
    assert error(reference(fixed, sample(9)), reference(model, sample(9))) < 0.03


def test_a_projected_shortcut_waits_in_int8(tmp_path):
    random, node = np.random.default_rng(0), helper.make_node
    layers = {"inner": ("x", 16, 8), "main": ("relu", 64, 16), "shortcut": ("x", 64, 8), "y": ("sum", 8, 64)}
    constants = {f"{name}.w": random.normal(0, 0.2, (*sizes, 1, 1)).astype("f") for name, (_, *sizes) in layers.items()}
    constants["shortcut.w"] *= np.geomspace(0.1, 1, 64, dtype="f")[:, None, None, None]
    constants["inner.w"] = np.pad(constants["inner.w"], [(0, 0), (0, 0), (1, 1), (1, 1)])
    conv = {
        name: node("Conv", [source, f"{name}.w"], [name], name, auto_pad="SAME_UPPER")
        for name, (source, *_) in layers.items()
    }
    nodes = [conv["inner"], node("Relu", ["inner"], ["relu"]), conv["main"], conv["shortcut"]]
    nodes += [node("Add", ["main", "shortcut"], ["sum"]), conv["y"]]
    model = save_model(
        tmp_path / "m.onnx", nodes, [tensor_info("x", SHAPE)], [tensor_info("y", SHAPE)], constants=constants
    )
    (tmp_path / "samples").mkdir()
    for seed in range(4):
        np.save(tmp_path / "samples" / f"{seed}.npy", sample(seed)["x"])
    engine = tmp_path / "m.kiln"
    kiln("build", model, "-o", engine, "--calibrate", tmp_path / "samples", "--device", "cpu", "--effort", 0)
    (shortcut,) = [
        each for each in kiln_json("inspect", engine, "--verbose")["layers"] if each["name"].startswith("shortcut")
    ]
    assert shortcut["precision"] == "int8"
    assert shortcut["bytes"] < 2 * 64 * SHAPE[2] * SHAPE[3]
    assert error(run_model(engine, sample(9))[0], reference(model, sample(9))) < 0.03
