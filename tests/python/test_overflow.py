"""Values past FP16's range, where a GPU must still give ONNX Runtime's results, and weights that are no numbers."""

import os

import numpy as np
import onnxruntime as ort
import pytest
from harness import kiln, kiln_json, run_model, save_model, tensor_info
from onnx.helper import make_node

DEVICE = os.environ.get("KILN_TEST_DEVICE", "cpu")
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="a CPU computes in FP32")


def weights(*shape, gain=1.0):
    return np.float32(np.random.default_rng(sum(shape)).standard_normal(shape) * gain / np.sqrt(np.prod(shape[1:])))


def chain(path, steps, channels):
    """Each step is an operator with its further inputs, where "x" and "last" name tensors, and its attributes."""
    nodes, constants, last = [], {}, "x"
    for index, (op, operands, attributes) in enumerate(steps):
        names = [last]
        for operand in operands:
            names.append(f"c{len(constants)}" if not isinstance(operand, str) else operand.replace("last", last))
            if not isinstance(operand, str):
                constants[names[-1]] = operand
        nodes.append(make_node(op, names, [last := f"t{index}"], f"n{index}", **attributes))
    ports = [tensor_info("x", [1, channels, 16, 16])], [tensor_info(last, None)]
    return save_model(path / "model.onnx", nodes, *ports, constants=constants)


def conv(filters, channels, gain=1.0, side=1, **attributes):
    return "Conv", [weights(filters, channels, side, side, gain=gain)], {"pads": [side // 2] * 4} | attributes


RELU, SIGMOID, DOWN = ("Relu", [], {}), ("Sigmoid", [], {}), conv(8, 32, 1e-3, 3)
POOL = ("MaxPool", [], {"kernel_shape": [2, 2], "strides": [2, 2]})
# The input's channels, its largest value, and the steps. None overflows on numbers from 0 to 1.
CASES = {
    "stem": (3, 255, [conv(32, 3, 1000), RELU, DOWN]),
    "picture": (3, 1e6, [conv(32, 3, 1e-2), RELU, DOWN]),
    "wide_input": (16, 1e6, [conv(32, 16, 1e-2), RELU, DOWN]),
    "inner": (3, 255, [conv(32, 3), conv(32, 32, 1000, 3), RELU, DOWN]),
    "in_registers": (3, 255, [conv(32, 3), conv(32, 32, 1000, 3), conv(8, 32, 1e-3)]),
    "pooled": (3, 255, [conv(32, 3), conv(32, 32, 1000, 3), POOL, DOWN]),
    "depthwise": (3, 255, [conv(32, 3), conv(32, 1, 1000, 3, group=32), DOWN]),
    "hidden_by_sigmoid": (3, 255, [conv(32, 3, 1000), conv(32, 32, 1e-5, 3), SIGMOID, DOWN]),
    "hidden_by_relu": (3, 255, [conv(32, 3, 1000), ("Conv", [-abs(weights(32, 32, 3, 3))], {}), RELU, DOWN]),
    "matrix_product": (3, 255, [conv(32, 3), ("MatMul", ["last"], {}), DOWN]),
    "many_layers": (3, 255, [conv(32, 3, 1000), *[conv(32, 32, 1, 3)] * 12, DOWN]),
}


@needs_gpu
@pytest.mark.parametrize("name", CASES)
def test_an_overflow_gives_the_right_result_or_names_its_layer(tmp_path, name):
    channels, largest, steps = CASES[name]
    model = chain(tmp_path, steps, channels)
    x = np.float32(np.random.default_rng(1).random((1, channels, 16, 16)) * largest)
    (expected,) = ort.InferenceSession(model).run(None, {"x": x})
    (got,) = run_model(model, {"x": x}, "--device", DEVICE, "--effort", 0)
    assert np.linalg.norm(got - expected) <= 0.01 * np.linalg.norm(expected)

    np.save(tmp_path / "x.npy", x)
    kiln("build", model, "-o", engine := tmp_path / "m.kiln", "--device", DEVICE, "--effort", 0, "--no-recipe")
    said = kiln("run", engine, "--input", tmp_path / "x.npy", "--output-dir", tmp_path, status=1).stderr
    assert 'layer "n' in said and "=fp32" in said


@needs_gpu
def test_a_build_widens_what_always_overflows_and_no_more(tmp_path):
    model = chain(tmp_path, [conv(32, 3), conv(32, 32, 3e4, 3), ("Mul", ["last"], {}), conv(32, 32, 1e-10, 3), DOWN], 3)
    kiln("build", model, "-o", engine := tmp_path / "m.kiln", "--device", DEVICE, "--no-recipe")
    assert [layer["precision"] for layer in kiln_json("inspect", engine)["layers"]] == ["fp16", "fp32", "fp32", "fp16"]


@needs_gpu
def test_an_input_that_is_nan_widens_nothing(tmp_path):
    np.save(tmp_path / "x.npy", np.full((1, 3, 16, 16), np.nan, "f"))
    model = chain(tmp_path, [conv(32, 3), DOWN], 3)
    said = kiln("run", model, "--input", tmp_path / "x.npy", "--output-dir", tmp_path, "--device", DEVICE).stderr
    assert "FP32" not in said


def spoilt(array, value):
    array.flat[3] = value
    return array


@pytest.mark.parametrize("command", ["build", "verify"])
@pytest.mark.parametrize(
    ("step", "word"),
    [
        (("Conv", [spoilt(weights(8, 8, 1, 1), np.nan)], {}), "NaN"),
        (("Conv", [spoilt(weights(8, 8, 1, 1), np.inf)], {}), "infinity"),
        (("Conv", [weights(8, 8, 1, 1), spoilt(weights(8), np.nan)], {}), "NaN"),
        (("MatMul", [spoilt(weights(16, 16), np.nan)], {}), "NaN"),
        (("BatchNormalization", [weights(8), weights(8), weights(8), spoilt(np.ones(8, "f"), np.nan)], {}), "NaN"),
        (("LayerNormalization", [spoilt(weights(16), np.nan)], {}), "NaN"),
    ],
)
def test_weights_that_are_no_numbers_are_refused(tmp_path, command, step, word):
    said = kiln(command, chain(tmp_path, [conv(8, 3), step], 3), "--device", DEVICE, status=1).stderr
    assert 'node "n1"' in said and word in said


def test_a_mask_of_infinities_is_no_fault(tmp_path):
    mask = ("Add", [spoilt(np.zeros(16, "f"), -np.inf)], {})
    assert (
        "PASSED"
        in kiln("verify", chain(tmp_path, [conv(8, 3), mask, ("Softmax", [], {})], 3), "--device", DEVICE).stdout
    )


def test_verify_does_not_pass_nan(tmp_path):
    assert (
        "NaN" in kiln("verify", chain(tmp_path, [conv(8, 3), ("Sqrt", [], {})], 3), "--device", DEVICE, status=1).stderr
    )
