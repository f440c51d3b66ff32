"""BF16 and FP8, against ml_dtypes and ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from detectors import EXAMPLE, EXAMPLE_PICTURE
from faulty_models import model_of, noise, saved
from harness import kiln_json, run_model
from model_runner import DEVICE, Runner, onnx_runtime
from onnx import helper, numpy_helper
from package_models import kilnrt

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
TYPES = [BF16, E4M3, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz]


@pytest.fixture(params=["reference", DEVICE])
def run(request, tmp_path):
    with Runner(request.param, tmp_path) as runner:
        yield runner


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size).astype(f"u{size}").view(dtype)


def ties_and_neighbours(dtype):
    with np.errstate(all="ignore"):
        values = np.unique(every_value(dtype).astype(np.float32))
        ties = values[1:] / 2 + values[:-1] / 2
        x = np.concatenate([values, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), values * 1.07])
    # A CPU engine flushes what is subnormal in float32.
    return np.concatenate([x[np.abs(x) > 1e-37], np.float32([0, np.inf, -np.inf, np.nan])])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("saturate", [0, 1])
def test_casts_round_to_the_nearest_even(dtype, saturate, run):
    x, code = ties_and_neighbours(dtype), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    body = f"{{ n = Cast<to={code}, saturate={saturate}>(x)  y = Cast<to=1>(n)  z = Cast<to=1>(all) }}"
    model = model_of(21, "(float[n] x, float[m] all) => (float[n] n, float[n] y, float[m] z)" + body)
    model.graph.input[1].type.tensor_type.elem_type = model.graph.output[0].type.tensor_type.elem_type = code
    n, y, z = run(model, {"x": x, "all": every_value(dtype)})
    largest = float(ml_dtypes.finfo(dtype).max) if saturate and dtype != BF16 else np.inf
    assert n.dtype == dtype
    with np.errstate(all="ignore"):
        expected = np.clip(x, -largest, largest).astype(dtype).astype(np.float32)
        np.testing.assert_array_equal(n.astype(np.float32), expected)
        np.testing.assert_array_equal(y, expected)
        np.testing.assert_array_equal(z, every_value(dtype).astype(np.float32))


def fp8_layer(quantize, dequantize, zero):
    body = f"""{{ q = {quantize}(x, s{zero})  t = Transpose(q)  d = {dequantize}(t, s{zero})
        wq = {quantize}<axis=1>(w, ws{zero}s)  wd = {dequantize}<axis=1>(wq, ws{zero}s)  y = MatMul(d, wd) }}"""
    zeros = {"z": np.zeros((), E4M3), "zs": np.zeros(24, E4M3)} if zero else {}
    scales = {"s": 0.004, "ws": np.linspace(0.002, 0.02, 24)}
    text = "(float[32,9] x) => (float[9,24] y)" + body.replace("wss", "ws")
    return model_of(21, text, w=noise(32, 24, seed=1), **scales, **zeros)


@pytest.mark.parametrize("prefix", ["", "local.TRT_FP8"])
def test_fp8_quantizers(prefix, tmp_path):
    standard, inputs = fp8_layer("QuantizeLinear", "DequantizeLinear", ", z"), {"x": noise(32, 9)}
    model = fp8_layer(f"{prefix}QuantizeLinear", f"{prefix}DequantizeLinear", "") if prefix else standard
    path = saved(model, tmp_path)
    [got] = run_model(path, inputs, "--device", DEVICE)
    np.testing.assert_allclose(got, onnx_runtime(standard, inputs)[0], atol=1e-4 if DEVICE == "cpu" else 0.01)
    kiln_json("build", path, "-o", tmp_path / "m.kiln", "--device", DEVICE)
    engine = kiln_json("inspect", tmp_path / "m.kiln")
    assert engine["precision"] != "int8" and all(layer["tactic"] != "reference" for layer in engine["layers"])


def fp8_block(rows, width=512):
    """Linear layers behind a map, another linear layer and a LayerNorm, with an input and the exact results."""
    x = noise(rows, width)
    constants, body, results = {"z": np.zeros((), E4M3), "g": np.ones(width, np.float32)}, "", []
    value = x.astype(float)
    for i, (source, step) in enumerate([("x", 0.006), ("r", 0.002), ("n", 0.02)]):
        w = noise(width, width, seed=i + 1) / width**0.5
        w[:, 3] = 0
        # The largest level differs from filter to filter.
        scales = np.float32((np.abs(w).max(0) + 1e-6) / np.linspace(3, 448, width))
        levels = (w / scales).astype(E4M3)
        constants |= {f"w{i}": levels, f"c{i}": scales, f"s{i}": step}
        body += f"""q{i} = QuantizeLinear({source}, s{i}, z)  d{i} = DequantizeLinear(q{i}, s{i}, z)
            v{i} = DequantizeLinear<axis=1>(w{i}, c{i})  y{i} = MatMul(d{i}, v{i})  """
        body += ["r = Relu(y0) ", "n = LayerNormalization(y1, g) ", ""][i]
        quantized = np.clip(np.float32(value) / np.float32(step), -448, 448).astype(E4M3).astype(float) * step
        results.append(y := quantized @ (levels.astype(float) * scales))
        value = np.maximum(y, 0) if i == 0 else (y - y.mean(1, keepdims=True)) / np.sqrt(y.var(1, keepdims=True) + 1e-5)
    shape = f"float[{rows},{width}]"
    return model_of(21, f"({shape} x) => ({shape} y0, {shape} y2) {{ {body} }}", **constants), x, results[::2]


def test_large_fp8_layers(tmp_path):
    model, x, (first, last) = fp8_block(40)
    got = run_model(saved(model, tmp_path), {"x": x}, "--device", DEVICE, "--effort", 0)
    np.testing.assert_allclose(got[0], first, atol=2e-3 * np.abs(first).max())
    # A sum that is near a tie may round to the other level.
    assert np.linalg.norm(got[1] - last) < 0.03 * np.linalg.norm(last)


@pytest.mark.parametrize("size", [1e-15, 1e15])
def test_bfloat16_keeps_its_range(size, tmp_path):
    w, x = (noise(32, 16, seed=1) * size).astype(BF16), (noise(5, 32) * size).astype(BF16)
    path = saved(
        model_of(17, "(bfloat16[5,32] x) => (bfloat16[5,16] y) { m = MatMul(x, w) y = Relu(m) }", w=w), tmp_path
    )
    expected = np.maximum(x.astype(float) @ w.astype(float), 0)
    engine = kilnrt.build(path, device=DEVICE)
    assert (engine.precision, engine.inputs[0].dtype) == ("fp32", BF16)
    [y] = engine.run(x)
    assert y.dtype == BF16
    np.testing.assert_allclose(y.astype(float), expected, rtol=2**-8, atol=1e-5 * size**2)
    # A .npy file holds BF16 as float32.
    np.testing.assert_array_equal(run_model(path, {"x": x.astype(np.float32)}, "--device", DEVICE)[0], y.astype("f4"))
    with pytest.raises(TypeError, match="bfloat16"):
        engine.run(x.view(np.uint16))


def test_a_detector_with_bfloat16_inputs_and_outputs(tmp_path):
    model = onnx.load(EXAMPLE)
    [picture], [result] = model.graph.input, model.graph.output
    model.graph.node.insert(0, helper.make_node("Cast", ["brief"], [picture.name], to=onnx.TensorProto.FLOAT))
    model.graph.node.append(helper.make_node("Cast", [result.name], ["rounded"], to=onnx.TensorProto.BFLOAT16))
    for port, name in ((picture, "brief"), (result, "rounded")):
        port.name, port.type.tensor_type.elem_type = name, onnx.TensorProto.BFLOAT16
    got, expected = (
        kiln_json("detect", path, EXAMPLE_PICTURE, "--device", DEVICE, "--effort", 0)["detections"]
        for path in (saved(model, tmp_path), EXAMPLE)
    )
    assert len(expected) > 0
    np.testing.assert_allclose(*(sorted([d["class"], *d["box"]] for d in found) for found in (got, expected)), atol=4)


def test_weights_that_are_stored_as_lists(tmp_path):
    model = model_of(21, "(float[2] x) => (float[2] y) { a = Cast<to=1>(b) c = Cast<to=1>(f) y = Sum(x, a, c) }")
    for name, dtype in (("b", BF16), ("f", E4M3)):
        tensor = numpy_helper.from_array(values := np.array([1.5, -20], dtype), name)
        tensor.ClearField("raw_data")
        tensor.int32_data.extend(values.view(f"u{values.itemsize}").tolist())
        model.graph.initializer.append(tensor)
    onnx.checker.check_model(model)
    assert run_model(saved(model, tmp_path), {"x": np.float32([0, 1])}, "--device", DEVICE)[0].tolist() == [3, -39]
