"""Scales, Q/DQ nodes that TensorRT refuses, and range files."""

import numpy as np
import pytest
from faulty_models import (
    assert_same,
    constants_of,
    findings,
    fixed,
    inputs_for,
    model_of,
    noise,
    operators,
    reference,
    repaired,
    saved,
)
from harness import kiln, run_model

PORTS = "(float[1,4,5,5] x) => (float[1,4,5,5] y)"
WEIGHTS = noise(4, 4, 1, 1)
STEPS = np.abs(WEIGHTS).max((1, 2, 3)) / 127
INTEGERS = np.round(WEIGHTS / STEPS[:, None, None, None]).astype(np.int8)
ZEROS = np.zeros(4, np.int8)
ALIVE = np.array([1, 0, 1, 1], np.int8)


def trained(steps=STEPS, weights=WEIGHTS, step=0.05):
    body = """{ q = QuantizeLinear(x, step, zero) d = DequantizeLinear(q, step, zero) same = Identity(steps)
        wq = QuantizeLinear<axis=0>(w, same, zeros) wd = DequantizeLinear<axis=0>(wq, same, zeros) y = Conv(d, wd) }"""
    return model_of(13, PORTS + body, w=weights, steps=steps, zeros=ZEROS, step=step, zero=np.int8(0))


def stored(steps=STEPS, integers=INTEGERS, zeros=ZEROS):
    body = "{ wd = DequantizeLinear<axis=0>(w, steps, zeros) y = Conv(x, wd) }"
    return model_of(13, PORTS + body, w=integers, steps=steps, zeros=zeros)


def pair(step, zero, attributes="", between="Identity"):
    body = f"{{ q = QuantizeLinear{attributes}(x, s, z) y = DequantizeLinear{attributes}(q, s, z) }}"
    if between != "Identity":
        body = body.replace(" y = ", f" m = {between}(q) y = ").replace("(q, s", "(m, s")
    return model_of(13, PORTS + body, s=step, z=zero)


UNQUANTIZED_INPUT = model_of(13, PORTS + "{ y = Identity(x) }")
BAD_SCALES = {
    "dead channel": (trained(STEPS * ALIVE), trained(weights=WEIGHTS * ALIVE[:, None, None, None])),
    "negative channel": (trained(STEPS * (2 * ALIVE - 1)), trained()),
    "lost channel": (trained(np.where(ALIVE, STEPS, np.nan)), trained()),
    "dead stored channel": (stored(STEPS * ALIVE), None),
    "negative stored channel": (stored(STEPS * (2 * ALIVE - 1), zeros=ZEROS + 3), None),
    "dead activation": (trained(step=0.0), trained(weights=WEIGHTS * 0)),
    "negative activation": (pair(-0.02, np.uint8(100)), None),
    "lost activation": (pair(np.nan, np.int8(0)), UNQUANTIZED_INPUT),
}


@pytest.mark.parametrize(("faulty", "sound"), BAD_SCALES.values(), ids=BAD_SCALES)
def test_a_bad_scale_is_repaired(faulty, sound, tmp_path):
    result = repaired(faulty, tmp_path, None, "bad-scale", sound)
    scales = [value for name, value in constants_of(result).items() if name in ("s", "step", "steps", "same")]
    assert all((scale > 0).all() for scale in scales)


def test_a_build_repairs_a_scale_unless_it_is_strict(tmp_path):
    faulty, sound = BAD_SCALES["dead channel"]
    path, engine, inputs = saved(faulty, tmp_path), tmp_path / "model.kiln", inputs_for(sound)
    assert "zero" in kiln("build", path, "-o", engine, "--strict", status=1).stderr
    assert not engine.exists()
    assert "zero" in kiln("build", path, "-o", engine, "--device", "cpu").stderr
    assert_same(run_model(engine, inputs), reference(sound, inputs), 0.05)


def test_stored_integers_without_their_scale_are_beyond_repair(tmp_path):
    path = saved(stored(np.where(ALIVE, STEPS, np.nan)), tmp_path)
    assert not findings(path, status=1)["bad-scale"]["repairable"]
    assert "NaN" in kiln("build", path, "-o", tmp_path / "model.kiln", status=1).stderr


BIAS = "{ b = DequantizeLinear(i, s) y = Conv(x, w, b) }"
NO_AXIS = "{ wd = DequantizeLinear(w, steps, zeros) y = Conv(x, wd) }"
NO_ZERO = "{ wd = DequantizeLinear<axis=0>(w, steps) y = Conv(x, wd) }"
OPERATORS = """{ q = QuantizeLinear(x, s, z) c = QLinearConv(q, s, z, w, steps, zeros, s, z, bias)
    a = com.microsoft.QLinearAdd(c, s, z, q, s, z, s, z) y = DequantizeLinear(a, s, z) }"""
QUANTIZED = {"w": INTEGERS, "steps": STEPS, "zeros": ZEROS}
REFUSED = [
    ("8.6", "quantized-type", pair(0.02, np.uint8(128), between="Transpose<perm=[0,1,3,2]>")),
    ("8.6", "quantized-type", model_of(13, PORTS + BIAS, w=WEIGHTS, i=np.int32([900, -70000, 3, 4]), s=1e-4)),
    ("8.6", "zero-point", pair(0.02, np.uint8(17), between="MaxPool<kernel_shape=[1,1]>")),
    ("8.6", "zero-point", stored(integers=INTEGERS // 2, zeros=ZEROS + 9)),
    ("8.6", "zero-point", stored(integers=INTEGERS.view(np.uint8), zeros=np.uint8([0, 9, 200, 255]))),
    ("10.3", "activation-by-channel", pair(STEPS, ZEROS, "<axis=1>")),
    ("8.6", "missing-axis", model_of(13, PORTS + NO_AXIS, **QUANTIZED)),
    ("8.6", "missing-zero-point", model_of(13, PORTS + NO_ZERO, w=INTEGERS, steps=STEPS)),
    ("7.2", "weights-by-channel", trained()),
    (
        "8.6",
        "missing-operator",
        model_of(13, PORTS + OPERATORS, s=0.05, z=np.int8(0), bias=np.int32([9, 99, 999, 0]), **QUANTIZED),
    ),
]


@pytest.mark.parametrize(("release", "code", "model"), REFUSED, ids=[code for _, code, _ in REFUSED])
def test_a_refused_quantizer_keeps_its_values(release, code, model, tmp_path):
    result = repaired(model, tmp_path, release, code)
    points = [constants_of(result)[n.input[2]] for n in result.graph.node if n.op_type.endswith("uantizeLinear")]
    assert all(point.dtype == np.int8 and not point.any() for point in points)


def test_scores_are_freed_from_the_boxes_scale(tmp_path):
    ports = "(float[1,4,9] boxes, float[1,2,9] x) => (float[1,6,9] y)"
    head = "{ scores = Sigmoid(x) both = Concat<axis=1>(boxes, scores) "
    faulty = model_of(
        13, ports + head + "q = QuantizeLinear(both, s, z) y = DequantizeLinear(q, s, z) }", s=2.5, z=np.int8(0)
    )
    repaired(faulty, tmp_path, None, "collapsed-scores", model_of(13, ports + head + "y = Identity(both) }"))


JOINED = model_of(
    12,
    PORTS
    + """{ c = Conv(x, w) s = Sigmoid(c) a = Mul(c, s) b = Conv(a, w) both = Concat<axis=1>(a, b)
    y = Conv(both, wide) }""",
    w=WEIGHTS / 2,
    wide=noise(4, 8, 1, 1) / 4,
)


def ranges_file(folder, text="x:7\na:9\nb:12\n"):
    (folder / "ranges.txt").write_text(text)
    return folder / "ranges.txt"


@pytest.mark.parametrize(
    ("release", "code"), [("7.1", "unequal-concat-scales"), ("8.4.0", "int8-silu"), ("11", "ranges-need-qdq")]
)
def test_ranges_that_a_release_stumbles_over(release, code, tmp_path):
    path, ranges = saved(JOINED, tmp_path), ranges_file(tmp_path)
    assert findings(path, "--ranges", ranges, "--tensorrt", release, status=1)[code]["severity"] == "error"
    findings(path, "--ranges", ranges, "--tensorrt", "8.4", status=0)


@pytest.mark.parametrize(("text", "status"), [("x:7\nother:1\n", 0), ("other:1\n", 1)])
def test_names_that_match_no_tensor_are_shown(text, status, tmp_path):
    found = findings(saved(JOINED, tmp_path), "--ranges", ranges_file(tmp_path, text), status=status)
    assert '"other"' in found["unmatched-ranges"]["message"]


@pytest.mark.parametrize("release", ["7.1", "11"])
def test_ranges_become_nodes_with_shared_concat_scales(release, tmp_path):
    result, _ = fixed(saved(JOINED, tmp_path), "--ranges", ranges_file(tmp_path), "--tensorrt", release)
    values = constants_of(result)
    scales = {n.input[0]: values[n.input[1]] for n in result.graph.node if n.op_type == "QuantizeLinear"}
    assert scales["a"] == scales["both"] == pytest.approx(12 / 127)
    assert scales["x"] == pytest.approx(7 / 127)
    assert operators(result).count("Conv") == 3
    assert_same(reference(result, inputs_for(JOINED)), reference(JOINED, inputs_for(JOINED)), 0.2)
